"""The first step of learning: reduce rows to statistics. Nothing here changes the state."""

from dataclasses import dataclass, replace

import numpy as np

from streamlr.batch import Batch, Category, Floats
from streamlr.learner import design, levels, wide
from streamlr.learner.bounds import SAMPLE_WEIGHTS, bounded
from streamlr.learner.columns import VALUES
from streamlr.learner.forecast import Forecast, to_model, wide_shares
from streamlr.learner.outliers import ENOUGH, Guard, Verdict
from streamlr.learner.ranges import gather
from streamlr.learner.state import LearnerState
from streamlr.learner.summary import Digest
from streamlr.learner.wide import Wide
from streamlr.model import Model

MANY_ROWS = 64  # enough for their mean error to be the model's, and not chance
EMPTY_WIDE = Wide((), np.zeros((0, 0)), np.zeros(0))


@dataclass(eq=False)
class Scored:
    """Rows, with what the model made of them."""

    batch: Batch
    model: Model
    predictions: Floats
    errors: Floats


def score(state: LearnerState, forecast: Forecast, batch: Batch) -> Scored:
    model = to_model(state, forecast, batch)
    predictions = bounded(model.predict(batch))
    return Scored(batch, model, predictions, batch.y - predictions)


def weighted(scored: Scored, half_life: float | None) -> Scored:
    """Discount the older rows for a fixed half-life, and leave out rows that weigh nothing."""
    batch = scored.batch
    if batch.weights is None and half_life is None:
        return scored
    weights = np.ones(len(batch)) if batch.weights is None else batch.weights
    rows = slice(None) if weights.all() else weights > 0
    if half_life is not None:
        weights = weights * _discounts(len(batch), half_life)
    batch = replace(batch, weights=np.clip(weights, *SAMPLE_WEIGHTS)).take(rows)
    return Scored(batch, scored.model, scored.predictions[rows], scored.errors[rows])


def _discounts(rows: int, half_life: float) -> Floats:
    return 0.5 ** (np.arange(rows)[::-1] / half_life)


def screen(state: LearnerState, forecast: Forecast, scored: Scored) -> Verdict:
    inputs = gather(scored.batch)
    too_early = state.records + len(scored.batch) < ENOUGH and not state.informed
    if state.options.optimizer != "auto" or too_early:
        return Verdict(inputs)
    usual_error = forecast.rmse
    if usual_error is None and state.moments.mass[0]:  # fewer rows than columns so far
        usual_error = float(state.moments.variance()[0, 0]) ** 0.5
    guard = Guard(
        state.ranges, state.doubts, state.records, scored.predictions, scored.errors, usual_error
    )
    return guard.screen(inputs)


def reduce(state: LearnerState, forecast: Forecast, scored: Scored) -> Digest:
    digest = Digest(len(scored.batch))
    _note_order(digest, state, scored.batch.y)
    half_life = state.options.half_life
    scored = weighted(scored, half_life)
    verdict = screen(state, forecast, scored)
    digest.outliers, digest.doubts = verdict.outliers, tuple(verdict.doubts)
    digest.lasting = verdict.lasting
    inputs = verdict.inputs
    if not len(inputs.values):
        return digest

    errors, categories = scored.errors, scored.batch.categories
    if verdict.rows is not None:
        errors = inputs.values[:, 0] - scored.predictions[verdict.rows]
        categories = screened_categories(categories, verdict)
    columns = design.numbers(state, inputs)
    is_wide = design.is_wide(state, columns.keys)
    if (categories or is_wide) and (len(errors) >= MANY_ROWS or not state.moments.mass[0]):
        errors = errors - errors.mean()  # a stale bias is not theirs to correct

    if is_wide:
        vectors = (state.wide or EMPTY_WIDE).select(columns.keys[1:])
        x = columns.columns[:, 1:]
        columns, predictions = design.narrowed(columns, vectors)
        residuals = errors + bounded(wide_shares(state, forecast) @ predictions) - predictions[-1]
        digest.proposal = vectors.propose(x, residuals, inputs.weights, state.records)
        columns.add(wide.KEYS, predictions)
    if categories:
        one_hot = design.add_categories(columns, state, categories)
        digest.tallies = tuple(
            levels.tally(c, errors + scored.model.effect(c), inputs.weights, c.name in one_hot)
            for c in categories
        )
    digest.ranges, digest.moments = inputs.ranges, columns.measure(inputs.weights)
    if half_life is not None:
        digest.moments.rows = _discounts(len(errors), half_life).sum(keepdims=True)
    return digest


def screened_categories(categories: tuple[Category, ...], verdict: Verdict) -> tuple[Category, ...]:
    inputs = verdict.inputs
    rows = slice(None) if verdict.rows is None else verdict.rows
    screened = []
    for category in categories:
        values = None
        if category.values is not None:
            place = inputs.ranges.keys.index((VALUES, category.name, ""))
            values = np.nan_to_num(inputs.values[:, place])
        screened.append(replace(category, codes=category.codes[rows], values=values))
    return tuple(screened)


def _note_order(digest: Digest, state: LearnerState, y: Floats) -> None:
    first, digest.last_target = float(y[0]), float(y[-1])
    previous = state.last_target if state.records else first
    digest.rises, digest.falls = int(first > previous), int(first < previous)
    if len(y) > 1:
        digest.rises += int(np.count_nonzero(y[1:] > y[:-1]))
        digest.falls += int(np.count_nonzero(y[1:] < y[:-1]))
