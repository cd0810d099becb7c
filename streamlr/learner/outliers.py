"""Wild values are bounded, unless they last or recur.

Distances are measured in widths of the range that a column has shown so far. A long tail has no
gaps, so it extends that range step by step and keeps its share of the mean.
"""

from dataclasses import dataclass, field

import numpy as np

from streamlr.batch import Floats, Mask
from streamlr.learner.columns import TARGET, Key
from streamlr.learner.ranges import Inputs, Ranges, describe

WILD_TARGET = 5.0
WILD_FEATURE = 1000.0
NOVEL = 0.5  # a feature this far out is wild too, if its row contradicts a well-known weight:
SURPRISING = 5.0  # the error is this many times the usual,
WELL_KNOWN = 50.0  # and the weight, times the width, is this many standard errors
RECURRING = 150.0  # targets this close are a rare part of the distribution, once seen ENOUGH times
ENOUGH = 8
LASTING_SHARE = 0.25  # wild values are a lasting change once they exceed this share of the rows
LASTING_EXCESS = 6.0  # by this many, which is eight in a row
FIRST_VALUES = 3  # what it takes to give a new or constant column a range
UPHEAVAL = 5.0  # a lasting change with errors this large makes the past useless


@dataclass(frozen=True)
class Span:
    low: float = np.inf
    high: float = -np.inf

    @property
    def width(self) -> float:
        return max(self.high - self.low, 0.0)

    def excludes(self, values: Floats, widths: float) -> Mask:
        slack = widths * self.width
        return (values < self.low - slack) | (values > self.high + slack)

    def with_bulk(self, values: Floats) -> "Span":
        """Take in the values, up to the first tenfold gap in their outer quarter."""
        distances = np.abs(values - np.sort(values)[len(values) // 2])
        steps = np.sort(distances[distances > 0])
        outer = steps[int((len(steps) - 1) * (1 - LASTING_SHARE)) :]
        gaps = np.flatnonzero(outer[1:] > 10 * outer[:-1])
        if len(steps) == 1 and len(values) >= FIRST_VALUES:
            values = values[distances == 0]
        elif gaps.size:
            values = values[distances <= outer[gaps[0]]]
        return Span(min(self.low, float(values.min())), max(self.high, float(values.max())))


@dataclass(frozen=True)
class Doubt:
    """The latest wild values of one column."""

    key: Key
    values: tuple[float, ...] = ()
    excess: float = 0.0  # of wild rows over LASTING_SHARE
    at: int = 0  # the number of records learned at the time


@dataclass(eq=False)
class Verdict:
    inputs: Inputs  # what is left to learn
    rows: Mask | None = None  # the rows that are left; None if no value was in doubt
    outliers: int = 0
    doubts: list[Doubt] = field(default_factory=list)
    lasting: bool = False


@dataclass(eq=False)
class Guard:
    """Judges one batch, by what was learned before it."""

    ranges: Ranges
    doubts: tuple[Doubt, ...]
    records: int
    predictions: Floats
    errors: Floats
    usual_error: float | None  # None while there is no model to predict with

    def screen(self, inputs: Inputs) -> Verdict:
        """Drop the rows with a wild feature, and pull in wild targets."""
        seen, known = inputs.ranges, self.ranges.select(inputs.ranges.keys)
        verdict = Verdict(inputs)
        if not (np.count_nonzero(seen.low < known.low) or np.count_nonzero(seen.high > known.high)):
            return verdict
        slack = NOVEL * np.maximum(known.high - known.low, 0.0)
        novel = (seen.low < known.low - slack) | (seen.high > known.high + slack)

        values = inputs.values
        dropped, pulled = np.zeros((2, len(values)), dtype=bool)
        for place in np.flatnonzero(novel):
            column = values[:, place]
            span = Span(float(known.low[place]), float(known.high[place]))
            span = self._widen(span, seen.keys[place], column, verdict)
            wild = self._find_wild(span, seen.keys[place], column)
            if place == 0:
                pulled = wild
                column[wild] = self._pull_in(span, column)[wild]
            elif span.width:
                dropped |= wild
            else:
                column[wild] = np.nan  # too early to tell, and the rest of the row is of use
        if not verdict.doubts:
            return verdict

        verdict.outliers = int(np.count_nonzero(dropped | pulled))
        if verdict.lasting:
            dropped |= self._before_upheaval()
        rows = verdict.rows = ~dropped
        weights = None if inputs.weights is None else inputs.weights[rows]
        verdict.inputs = describe(seen.keys, values[rows] if dropped.any() else values, weights)
        # A pulled target must not widen the range, or each would make room for the next.
        accepted = values[rows & ~pulled, 0]
        verdict.inputs.ranges.low[0] = accepted.min(initial=np.inf)
        verdict.inputs.ranges.high[0] = accepted.max(initial=-np.inf)
        return verdict

    def _widen(self, span: Span, key: Key, column: Floats, verdict: Verdict) -> Span:
        """Let a column's range take in the wild values that belong, and note the others."""
        doubt = next((doubt for doubt in self.doubts if doubt.key == key), Doubt(key))
        wild = column[self._find_wild(span, key, column)]
        if not span.width and wild.size and wild.size + len(doubt.values) >= FIRST_VALUES:
            span = span.with_bulk(np.concatenate([doubt.values, wild]))
            wild = column[self._find_wild(span, key, column)]
        excess = max(doubt.excess - LASTING_SHARE * max(self.records - doubt.at, 0), 0.0)
        if not wild.size:
            verdict.lasting |= excess > 1  # the model has caught up with a run of wild values
            return span

        suspects = np.concatenate([doubt.values, wild])
        excess += wild.size - LASTING_SHARE * len(column)
        if excess >= LASTING_EXCESS:
            verdict.lasting = True
            span = span.with_bulk(suspects[-max(ENOUGH, wild.size) :])
            excess = LASTING_EXCESS
        elif key == TARGET:
            near = span.excludes(suspects, WILD_TARGET) & ~span.excludes(suspects, RECURRING)
            if np.count_nonzero(near) >= ENOUGH:
                span = span.with_bulk(suspects[near])
        latest = tuple(suspects[-2 * ENOUGH :].tolist())
        verdict.doubts.append(Doubt(key, latest, excess, self.records + len(column)))
        return span

    def _find_wild(self, span: Span, key: Key, column: Floats) -> Mask:
        if span.low > span.high:
            return ~np.isnan(column)
        if key == TARGET:
            unforeseen: Mask = self._pull_in(span, column) != column
            return span.excludes(column, WILD_TARGET) & unforeseen
        wild = span.excludes(column, NOVEL)
        if span.width and self.usual_error is not None:
            # Where the weight was only a guess, a far value is just what corrects it.
            widths = np.abs(column - np.clip(column, span.low, span.high)) / span.width
            surprise = np.maximum(widths * WELL_KNOWN / (self.records + 1) ** 0.5, SURPRISING)
            wild &= (widths > WILD_FEATURE) | (np.abs(self.errors) >= surprise * self.usual_error)
        return wild

    def _pull_in(self, span: Span, targets: Floats) -> Floats:
        """Bound targets around their predictions, loosely where those leave the range themselves.

        So a rare group with far larger targets is learned, if the features can tell it apart.
        """
        if self.usual_error is None:
            return np.clip(targets, span.low, span.high)
        predictions = self.predictions
        outside = np.abs(predictions - np.clip(predictions, span.low, span.high))
        limit = span.width / 2 + 3 * outside
        return np.clip(targets, predictions - limit, predictions + limit)

    def _before_upheaval(self) -> Mask:
        calm = np.abs(self.errors) < upheaval_error(self.ranges)
        returns = calm[np.argmin(calm) :].any()
        return calm & ~returns


def upheaval_error(ranges: Ranges) -> float:
    width = float(ranges.high[0] - ranges.low[0])
    return UPHEAVAL * width if width > 0 else np.inf
