"""Learning in two steps: summarise a batch, then apply the summary."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamlr.batch import Batch, Category
from streamlr.learner import digest, experts, opening, update
from streamlr.learner.bounds import unwarned
from streamlr.learner.forecast import Forecast, blend, to_model
from streamlr.learner.interval import next_spread
from streamlr.learner.outliers import ENOUGH
from streamlr.learner.state import LearnerOptions, LearnerState, clone
from streamlr.learner.summary import Score, Summary
from streamlr.learner.wide import WIDEST_DENSE
from streamlr.model import Model

DEFAULTS = LearnerOptions()
SMALLEST_PIECE = 32
GROWTH = 8  # a piece is 1/GROWTH of its batch, or of what a young learner has seen
MOST_RAW_VALUES = 90_000  # keeps a summary that holds rows under 1 MiB
EDGE = 128  # rows at each end of a batch that tell whether the stream changed inside it


class Learner:
    def __init__(self, options: LearnerOptions = DEFAULTS) -> None:
        self._state = LearnerState(options)
        self._next: Forecast | None = None  # the blend for the next batch, once it is needed
        self._uncounted = 0  # outliers among the first rows, found after those were scored

    @classmethod
    def restore(cls, state: LearnerState) -> "Learner":
        learner = cls(state.options)
        learner._state = clone(state)
        return learner

    def state(self) -> LearnerState:
        copy: LearnerState = clone(self._state)
        return copy

    @unwarned
    def summarise(self, batch: Batch, local: bool = False) -> Summary:
        """Score a batch and reduce it. This changes nothing, so a stale copy can do it.

        A `local` summary stays in this process, so it need not fit in a Kafka message.
        """
        state, forecast = self._state, self._forecast()
        scored = digest.score(state, forecast, batch)
        spread = next_spread(state.spread, scored.model.margin, scored.errors)
        if self._needs_pieces(scored, local):
            verdict = digest.screen(state, forecast, digest.weighted(scored, None))
            return Summary(self._score(scored, verdict.outliers), spread, rows=_own_copy(batch))
        reduced = digest.reduce(state, forecast, scored)
        score = self._score(scored, reduced.outliers)
        if reduced.doubts and len(batch) < SMALLEST_PIECE:
            # Too few rows to show a lasting change: only a current state can tell.
            return Summary(score, spread, rows=_own_copy(batch))
        return Summary(score, spread, reduced)

    @unwarned
    def apply(self, summary: Summary) -> None:
        self._uncounted = 0
        if summary.digest is not None:
            update.absorb(self._state, summary.digest)
        elif summary.rows is not None:
            found = self._learn_in_pieces(summary.rows)
            self._uncounted = max(found - summary.score.outliers, 0)
        self._state.spread = summary.spread or self._state.spread
        self._state.batch_size = summary.score.records
        self._next = None

    @unwarned
    def model(self, horizon: float | None = None, only: Batch | None = None) -> Model:
        """The best model to hold for `horizon` records; by default, as many as the last batch.

        With `only`, it lists just the levels that this batch needs, which is quicker.
        """
        if horizon is None or horizon == self._state.batch_size:
            return to_model(self._state, self._forecast(), only)
        return to_model(self._state, blend(self._state, horizon), only)

    @unwarned
    def forget(self, names: Iterable[str]) -> None:
        update.forget(self._state, set(names))
        self._next = None

    @property
    @unwarned
    def memory_length(self) -> float:
        """The half-life in use, in records: the blend's geometric mean, at most all records."""
        shares = np.abs(self._forecast().shares)
        lengths = update.half_lives(self._state.options)[experts.MEMORIES[: len(shares)]]
        if self._state.options.half_life is not None or not self._state.records:
            return self._state.options.half_life or 0.0
        logs = np.log(np.minimum(lengths, self._state.records))
        return float(np.exp(shares @ logs / shares.sum()))

    def _forecast(self) -> Forecast:
        if self._next is None:
            self._next = blend(self._state, self._state.batch_size)
        return self._next

    def _score(self, scored: digest.Scored, outliers: int) -> Score:
        errors = np.abs(scored.errors)
        baseline = scored.batch.y - self._state.ranges.mean[0]
        squares = float(errors.dot(errors)), float(baseline.dot(baseline))
        outliers += self._uncounted
        return Score(len(errors), squares[0], float(errors.sum()), squares[1], outliers)

    def _needs_pieces(self, scored: digest.Scored, local: bool) -> bool:
        """Whether the batch is a large part of the stream, or the stream changed inside it."""
        state, batch = self._state, scored.batch
        is_large = state.records < max(opening.ROWS, GROWTH * len(batch))
        size = len(batch) * (len(batch.names) + 2 + 6 * len(batch.categories))
        fits = size <= MOST_RAW_VALUES or (local and len(batch.names) <= WIDEST_DENSE)
        is_possible = state.options.optimizer == "auto" and fits
        return is_possible and (is_large or _straddles_change(scored))

    def _learn_in_pieces(self, batch: Batch) -> int:
        """Small steps give the blend evidence, and keep regimes apart. Counts the outliers."""
        start = outliers = 0
        is_young = self._state.records < GROWTH * len(batch)
        while start < len(batch):
            size = max(SMALLEST_PIECE, (self._state.records if is_young else len(batch)) // GROWTH)
            piece = batch.take(slice(start, start + size))
            learn = self._open if self._state.records < opening.ROWS else self._learn
            outliers += learn(piece)
            start += size
        return outliers

    def _open(self, piece: Batch) -> int:
        """Each time the first rows have doubled, learn them again with hindsight."""
        before = self._state.records
        after = before + len(piece)
        pieces = (*self._state.opening, piece)
        is_whole = sum(map(len, pieces)) == after  # not so after `fit`
        if is_whole and after >= ENOUGH and after.bit_length() > before.bit_length():
            counted = self._state.opening_outliers
            self._state = opening.informed_start(self._state.options, pieces)
            outliers = sum(map(self._learn, pieces)) - counted
            self._state.opening_outliers = counted
        else:
            outliers = self._learn(piece)
        self._state.opening_outliers += outliers
        self._state.opening = pieces if after < opening.ROWS else ()
        return outliers

    def _learn(self, piece: Batch) -> int:
        state = self._state
        forecast = blend(state, len(piece))
        scored = digest.score(state, forecast, piece)
        reduced = digest.reduce(state, forecast, scored)
        update.absorb(state, reduced)
        state.spread = next_spread(state.spread, scored.model.margin, scored.errors) or state.spread
        return reduced.outliers


def _straddles_change(scored: digest.Scored) -> bool:
    """Whether the first rows are mostly inside the interval, and the last mostly outside."""
    errors, margin = scored.errors, scored.model.margin
    if margin is None or len(errors) < GROWTH * EDGE:
        return False
    first, last = (np.count_nonzero(abs(edge) > margin) for edge in (errors[:EDGE], errors[-EDGE:]))
    return bool(first < EDGE / 4 and last > EDGE / 2)


def _own_copy(batch: Batch) -> Batch:
    """Free of the caller's arrays, and of levels that no row uses."""
    categories = []
    for category in batch.categories:
        used, codes = np.unique(np.append(category.codes, -1), return_inverse=True)
        levels = [category.levels[code] for code in used[1:].tolist()]
        categories.append(Category(category.name, levels, codes[:-1] - 1, clone(category.values)))
    x, y, weights = batch.x.copy(), batch.y.copy(), clone(batch.weights)
    return replace(batch, x=x, y=y, categories=tuple(categories), weights=weights)
