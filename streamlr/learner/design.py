"""The columns that the regression sees, built from a batch's screened inputs."""

from dataclasses import dataclass, field

import numpy as np

from streamlr.batch import Category, Floats, Mask
from streamlr.learner import levels, wide
from streamlr.learner.bounds import bounded
from streamlr.learner.columns import GAP, LEVEL, NUMBER, TABLE, TARGET, Key, Keys, of_kind, union
from streamlr.learner.moments import Moments, measure
from streamlr.learner.ranges import Inputs
from streamlr.learner.state import LearnerState


@dataclass(eq=False)
class Design:
    keys: Keys
    centre: Floats
    columns: Floats  # less `centre`
    extra_keys: list[Key] = field(default_factory=list)
    extras: list[Floats | Mask] = field(default_factory=list)  # each is columns by rows

    def add(self, keys: Keys | list[Key], columns: Floats | Mask) -> None:
        self.extra_keys += keys
        self.extras.append(columns)

    def measure(self, weights: Floats | None) -> Moments:
        if not self.extras:
            return measure(self.keys, self.centre, self.columns, weights)
        centre = np.concatenate([self.centre, np.zeros(len(self.extra_keys))])
        columns = np.concatenate([self.columns.T, *self.extras], dtype=np.float64).T
        return measure((*self.keys, *self.extra_keys), centre, columns, weights)


def numbers(state: LearnerState, inputs: Inputs) -> Design:
    """The target and the numeric features, with gaps filled. This uses up `inputs.values`."""
    seen = inputs.ranges
    width = 1 + len(of_kind(NUMBER, seen.keys)[1])
    keys, columns, centre = seen.keys[:width], inputs.values[:, :width], seen.mean[:width]
    if not seen.is_full():
        present = np.flatnonzero(seen.mass[:width])
        keys, columns, centre = (
            tuple(keys[p] for p in present),
            columns[:, present],
            centre[present],
        )
    is_exact = state.options.optimizer == "exact"
    if is_wide(state, keys):
        centre = state.ranges.merged(seen).select(keys).mean
    columns -= centre
    design = Design(keys, centre, columns)
    if inputs.gaps:
        gaps = np.isnan(columns)
        if is_exact:
            places = np.flatnonzero(gaps.any(axis=0))
            design.add([(GAP, keys[place][1], "") for place in places], gaps.T[places])
        fill = centre if is_exact else state.ranges.merged(seen).select(keys).mean
        np.copyto(columns, fill - centre, where=gaps)
    return design


def is_wide(state: LearnerState, keys: Keys) -> bool:
    if state.wide is not None:
        return True
    if (
        state.options.optimizer != "auto"
        or len(state.moments.keys) + len(keys) <= wide.WIDEST_DENSE
    ):
        return False
    return len(of_kind(NUMBER, union(state.moments.keys, keys))[1]) > wide.WIDEST_DENSE


def narrowed(design: Design, vectors: wide.Wide) -> tuple[Design, Floats]:
    """Put the wide part's predictions in the place of the features, and return them too."""
    x = design.columns[:, 1:]
    predictions = bounded(np.array([x @ w for w in vectors.weights]))  # one product would copy x
    target = design.columns[:, :1] - predictions[0][:, None]
    return Design((TARGET,), design.centre[:1], target), predictions


def add_categories(
    design: Design, state: LearnerState, categories: tuple[Category, ...], weigh_tables: bool = True
) -> set[str]:
    """Returns the names of those that got one-hot columns."""
    counts = {name: len(table.places) for name, table in state.tables.items() if table.one_hot}
    used = {}
    for category in categories:
        table = state.tables.get(category.name) or levels.LevelTable()
        if table.one_hot:
            used[category.name] = levels.used(category)
            new = table.locate(category.levels)[used[category.name]] < 0
            counts[category.name] = len(table.places) + int(np.count_nonzero(new))
    one_hot = used.keys() - levels.too_many(counts, state.options.one_hot_room)

    for category in categories:
        name = category.name
        if name in one_hot:
            keys = [(LEVEL, name, category.levels[code]) for code in used[name].tolist()]
            hot = used[name][:, None] == category.codes
            design.add(keys, hot if category.values is None else hot * category.values)
        elif (known := state.tables.get(name)) and not known.one_hot and known.shrinkage:
            predictions = known.predict(category)
            design.columns[:, 0] -= predictions
            if weigh_tables:
                design.add([(TABLE, name, "")], predictions[None])
    return one_hot
