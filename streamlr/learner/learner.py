"""Learning in two steps: summarise a batch, then apply the summary."""

from collections.abc import Iterable
from copy import deepcopy

import numpy as np

from streamlr.batch import Batch
from streamlr.errors import Diverged
from streamlr.learner.state import LearnerOptions, LearnerState
from streamlr.learner.summary import Score, Summary
from streamlr.model import Model

DEFAULTS = LearnerOptions()


class Learner:
    def __init__(self, options: LearnerOptions = DEFAULTS) -> None:
        self._state = LearnerState(options)

    @classmethod
    def restore(cls, state: LearnerState) -> "Learner":
        learner = cls(state.options)
        learner._state = deepcopy(state)
        return learner

    def state(self) -> LearnerState:
        return deepcopy(self._state)

    @property
    def memory_length(self) -> float:
        return self._state.count

    def summarise(self, batch: Batch) -> Summary:
        model = self.model()
        errors = batch.y - model.predict(batch)
        baseline = batch.y - self._state.mean[0]
        score = Score(
            len(batch), float(errors @ errors), float(abs(errors).sum()), float(baseline @ baseline)
        )
        columns: list[tuple[str, str | None]] = [(name, None) for name in batch.names]
        fill = dict(zip(model.names, model.fill, strict=True))
        parts = [batch.y]
        for name, x in zip(batch.names, batch.x.T, strict=True):
            seen = x[~np.isnan(x)]
            parts.append(np.where(np.isnan(x), fill.get(name, seen.mean() if seen.size else 0), x))
        for category in batch.categories:
            for code, level in enumerate(category.levels[:64]):
                if len(self._state.columns) < 256 or (category.name, level) in self._state.columns:
                    columns.append((category.name, level))
                    values = 1.0 if category.values is None else category.values
                    parts.append((category.codes == code) * values)
        rows = np.column_stack(parts)
        weights = np.ones(len(batch)) if batch.weights is None else batch.weights
        count = float(weights.sum())
        mean = weights @ rows / (count or 1.0)
        rows -= mean
        return Summary(score, tuple(columns), count, mean, (rows.T * weights) @ rows)

    def apply(self, summary: Summary) -> None:
        old = self._state
        if not summary.count:
            return
        columns = tuple(dict.fromkeys(old.columns + summary.columns))
        grown = len(columns) - len(old.columns)
        places = [0, *(columns.index(column) + 1 for column in summary.columns)]
        numeric = np.array([True, *(level is None for _, level in columns)])
        mean = np.pad(old.mean, (0, grown))
        batch_mean = mean * numeric
        batch_mean[places] = summary.mean
        mean[len(old.mean) :] = (batch_mean * numeric)[len(old.mean) :]
        batch_scatter = np.zeros((len(mean), len(mean)))
        batch_scatter[np.ix_(places, places)] = summary.scatter
        count = old.count + summary.count
        gap = batch_mean - mean
        scatter = np.pad(old.scatter, (0, grown)) + batch_scatter
        scatter += np.outer(gap, gap) * (old.count * summary.count / count)
        mean += gap * (summary.count / count)
        if old.options.optimizer == "sgd":
            weights = np.pad(old.weights, (0, grown))
            error = float(batch_mean[1:] @ weights + old.bias - batch_mean[0])
            gradient = (batch_scatter[1:, 1:] @ weights - batch_scatter[1:, 0]) / summary.count
            gradient += error * batch_mean[1:] + old.options.l2 * weights
            weights -= old.options.learning_rate * gradient
            bias = old.bias - old.options.learning_rate * error
            if not abs(weights).sum() + abs(bias) < 1e30:
                raise Diverged("sgd diverged: lower --learning-rate, or use --optimizer auto")
        else:
            scale = np.sqrt(scatter.diagonal()[1:])
            scale[scale == 0] = 1
            ridge = old.options.l2 / scale**2 + (old.options.optimizer == "auto") * 0.01 / count
            matrix = scatter[1:, 1:] / np.outer(scale, scale) + np.diag(ridge)
            weights = np.linalg.lstsq(matrix, scatter[1:, 0] / scale)[0] / scale
            bias = float(mean[0] - mean[1:] @ weights)
        self._state = LearnerState(old.options, columns, count, mean, scatter, weights, bias)

    def model(self, horizon: float | None = None) -> Model:
        state = self._state
        numeric = [place for place, (_, level) in enumerate(state.columns) if level is None]
        levels: dict[str, dict[str, float]] = {}
        for (name, level), weight in zip(state.columns, state.weights.tolist(), strict=True):
            if level is not None:
                levels.setdefault(name, {})[level] = weight
        names = tuple(state.columns[place][0] for place in numeric)
        unexplained = state.scatter[0, 0] - state.scatter[1:, 0] @ state.weights
        margin = 1.645 * float(abs(unexplained) / state.count) ** 0.5 if state.count else None
        fill = state.mean[1:][numeric]
        return Model(names, state.weights[numeric], state.bias, fill, levels, margin)

    def forget(self, names: Iterable[str]) -> None:
        state, gone = self._state, set(names)
        kept = [place for place, (name, _) in enumerate(state.columns) if name not in gone]
        places = [0, *(place + 1 for place in kept)]
        state.columns = tuple(state.columns[place] for place in kept)
        state.weights = state.weights[kept]
        state.mean = state.mean[places]
        state.scatter = state.scatter[np.ix_(places, places)]


def fit(
    batch: Batch, options: LearnerOptions, max_iter: int = 1000, batch_size: int | None = None
) -> Learner:
    """Learn all the rows at once."""
    learner = Learner(options)
    if options.optimizer != "sgd":
        learner.apply(learner.summarise(batch))
        return learner
    size = batch_size or len(batch)
    for _ in range(max_iter):
        for start in range(0, len(batch), size):
            learner.apply(learner.summarise(batch.take(slice(start, start + size))))
    return learner
