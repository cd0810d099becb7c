"""Categories with many levels: a bounded table of each level's shrunken mean residual.

Tallies add up, so late ones do no harm. What a table predicts also enters the regression as one
column, which corrects for tables that overlap or mislead.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress, repeat

import numpy as np

from streamlr.batch import Category, Floats, Ints
from streamlr.learner.bounds import bounded

MOST_LEVELS = 131_072  # over all categories
MEMORY_ROWS = 256.0  # a level remembers about this many of its records
ROWS, MASS, PULL, SQUARES, SEEN = range(5)  # sums of 1, v², v·residual, residual²; the last visit


@dataclass(eq=False)
class Tally:
    name: str
    levels: list[str]
    sums: Floats  # ROWS to SQUARES, by level
    one_hot: bool  # whether the batch's moments have a column for each level


def used(category: Category) -> Ints:
    """The codes that some row has."""
    return np.flatnonzero(np.bincount(category.codes + 1)[1:])


def tally(category: Category, residuals: Floats, weights: Floats | None, one_hot: bool) -> Tally:
    residuals = bounded(residuals)
    scale = np.ones(len(residuals)) if category.values is None else category.values
    weighted = residuals if weights is None else residuals * weights
    masses = scale**2 if weights is None else scale**2 * weights
    codes, size = category.codes + 1, len(category.levels) + 1
    terms = (None, masses, scale * weighted, residuals * weighted)
    sums = np.array([np.bincount(codes, term, size)[1:] for term in terms], dtype=float)
    kept = np.flatnonzero(sums[MASS])
    levels = [category.levels[code] for code in kept.tolist()]
    return Tally(category.name, levels, sums[:, kept], one_hot)


@dataclass(eq=False)
class LevelTable:
    one_hot: bool = True  # the levels are few, and have columns of their own for now
    places: dict[str, int] = field(default_factory=dict)
    cells: Floats = field(default_factory=lambda: np.zeros((5, 8)))  # the last is always empty
    shrinkage: float | None = None  # None until levels are seen to matter
    unreviewed: int = 0

    def locate(self, levels: Sequence[str]) -> Ints:
        return np.fromiter(map(self.places.get, levels, repeat(-1)), np.intp, len(levels))

    def effects(self, places: Ints) -> Floats:
        if self.one_hot or self.shrinkage is None:
            return np.zeros(len(places))
        effects: Floats = self.cells[PULL, places] / (self.cells[MASS, places] + self.shrinkage)
        return effects

    def predict(self, category: Category) -> Floats:
        # The extra place at the end is what code -1 picks.
        effects = self.effects(np.append(self.locate(category.levels), -1))[category.codes]
        return bounded(effects if category.values is None else effects * category.values)

    def add(self, tally: Tally, now: int) -> None:
        places = self.locate(tally.levels)
        new = places < 0
        if new.any():
            places[new] = len(self.places) + np.arange(np.count_nonzero(new))
            self.places.update(zip(compress(tally.levels, new), places[new].tolist(), strict=True))
            if len(self.places) >= self.cells.shape[1]:
                self.cells = np.pad(self.cells, ((0, 0), (0, len(self.places) // 4 + new.size)))
        sums = self.cells[:SEEN, places]
        sums *= np.exp(-tally.sums[ROWS] / MEMORY_ROWS)
        self.cells[:SEEN, places] = sums + tally.sums
        self.cells[SEEN, places] = now
        self.unreviewed += len(places)
        if self.unreviewed * 8 >= len(self.places):
            self._review()

    def _review(self) -> None:
        """Estimate noise over signal by a one-way analysis of variance."""
        self.unreviewed, self.shrinkage = 0, None
        rows, mass, pull, squares, _ = self.cells[:, : len(self.places)]
        repeats = rows.sum() - len(rows)
        if repeats >= 1:
            between = pull @ (pull / mass)
            noise = max(squares.sum() - between, 0.0) / repeats
            signal = (between - noise * len(rows) * (1 + 2 / repeats**0.5)) / mass.sum()
            if signal > 0:
                self.shrinkage = float(noise / signal) + 1e-280

    def worth(self, now: int) -> Floats:
        """Frequent and recent levels are worth most, and none of a column that never repeats."""
        rows, _, _, _, seen = self.cells[:, : len(self.places)]
        repeating = 1 - len(rows) / (rows.sum() + 1)
        worth: Floats = rows * repeating / (now - seen + 1)
        return worth

    def keep(self, places: Ints) -> None:
        levels = list(self.places)
        self.places = {levels[old]: new for new, old in enumerate(places.tolist())}
        self.cells = self.cells.take(np.append(places, -1), axis=1)


def evict(tables: Sequence[LevelTable], now: int) -> None:
    """Free a quarter of the room once it is full."""
    if sum(len(table.places) for table in tables) <= MOST_LEVELS:
        return
    worths = [table.worth(now) for table in tables]
    kept = np.zeros(sum(map(len, worths)), dtype=bool)
    kept[np.argsort(-np.concatenate(worths), kind="stable")[: MOST_LEVELS * 3 // 4]] = True
    for table, mask in zip(tables, np.split(kept, np.cumsum([*map(len, worths)])), strict=False):
        table.keep(np.flatnonzero(mask))


def too_many(counts: dict[str, int], room: int) -> list[str]:
    """The categories to leave without one-hot columns, largest first, so that the rest fit."""
    names = sorted(counts, key=lambda name: (counts[name], name))
    totals = np.cumsum([counts[name] for name in names])
    return list(compress(names, totals > room))
