"""What predictors hold: weights and a bias, in the records' own units."""

from dataclasses import dataclass, field
from itertools import repeat

import numpy as np

from streamlr.batch import Batch, Category, Floats


@dataclass(frozen=True, eq=False)
class Model:
    names: tuple[str, ...]
    weights: Floats
    bias: float
    fill: Floats  # the value that each feature takes when it is missing
    levels: dict[str, dict[str, float]] = field(default_factory=dict)  # others weigh 0
    margin: float | None = None  # half the width of the 90% interval, once there are errors to see

    def predict(self, batch: Batch) -> Floats:
        x = self.align(batch)
        predictions: Floats = x @ self.weights
        (gaps,) = np.isnan(predictions).nonzero()
        if gaps.size:
            predictions[gaps] = self.filled(x[gaps]) @ self.weights
        predictions += self.bias
        for category in batch.categories:
            predictions += self.effect(category)
        return predictions

    def interval(self, prediction: float) -> tuple[float, float] | None:
        return None if self.margin is None else (prediction - self.margin, prediction + self.margin)

    def named_weights(self) -> dict[str, float]:
        weights = dict(zip(self.names, self.weights.tolist(), strict=True))
        for name, levels in self.levels.items():
            weights.update((f"{name}={level}", weight) for level, weight in levels.items())
        return weights

    def align(self, batch: Batch) -> Floats:
        """The batch's numbers in this model's column order."""
        if batch.names == self.names:
            return batch.x
        places = {name: place for place, name in enumerate(batch.names)}
        shared = [place for place, name in enumerate(self.names) if name in places]
        x = np.full((len(batch), len(self.names)), np.nan, order="F")
        x[:, shared] = batch.x[:, [places[self.names[place]] for place in shared]]
        return x

    def filled(self, x: Floats) -> Floats:
        return np.where(np.isnan(x), self.fill, x)

    def effect(self, category: Category) -> Floats:
        known = self.levels.get(category.name, {})
        # The extra 0 at the end is what code -1 picks.
        weights = np.array([*map(known.get, category.levels, repeat(0.0)), 0.0])
        effect: Floats = weights[category.codes]
        return effect if category.values is None else effect * category.values
