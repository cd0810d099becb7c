"""Learning all the rows at once, whatever their order."""

import math
from dataclasses import replace

import numpy as np

from streamlr.batch import Batch, Category, Floats
from streamlr.learner import design, digest, levels, update
from streamlr.learner.bounds import SAMPLE_WEIGHTS, unwarned
from streamlr.learner.forecast import blend
from streamlr.learner.learner import Learner
from streamlr.learner.outliers import ENOUGH
from streamlr.learner.state import LearnerOptions, LearnerState
from streamlr.learner.summary import Digest
from streamlr.model import Model

MOST_PASSES = 30
WIDE_STEPS = 25


@unwarned
def fit(
    batch: Batch, options: LearnerOptions, max_iter: int = 1000, batch_size: int | None = None
) -> Learner:
    """`max_iter` and `batch_size` are for `sgd`, which makes that many passes from zero."""
    if options.optimizer == "sgd":
        return _descend(batch, options, max_iter, batch_size or len(batch))
    if batch.weights is not None:
        rows = batch.weights > 0
        batch = replace(batch, weights=np.clip(batch.weights, *SAMPLE_WEIGHTS)).take(rows)
    state = LearnerState(options)
    if not len(batch):
        return Learner(options)

    # Outliers, tables and the wide part each depend on the rest of the model, hence the passes.
    scored = digest.score(state, blend(state, 1), batch)
    for number in range(MOST_PASSES):
        state, outliers = _refit(state, scored)
        previous, scored = scored, digest.score(state, blend(state, 1), batch)
        is_direct = state.wide is None and all(table.one_hot for table in state.tables.values())
        change = np.abs(scored.predictions - previous.predictions).mean()
        if is_direct and not outliers and (number or options.optimizer == "exact"):
            break
        if number and change <= 1e-3 * np.median(np.abs(scored.errors)):
            break

    # The short memories count the rows as no more than they would hold of a stream.
    moments, full = state.moments, update.half_lives(options) / math.log(2)
    if len(full) > 1 and moments.mass[0]:
        kept = np.minimum(full / moments.rows, 1.0)
        moments.rows, moments.mass = moments.rows * kept, moments.mass * kept
        moments.scatter *= kept[:, None, None]
    if rmse := blend(state, 1).rmse:
        freedom = max(len(batch) - len(state.moments.keys), 1) / len(batch)
        state.spread = float(np.quantile(np.abs(scored.errors), 0.9) / rmse / freedom) or 1.0
    return Learner.restore(state)


def _descend(batch: Batch, options: LearnerOptions, passes: int, size: int) -> Learner:
    learner = Learner(options)
    pieces = [batch.take(slice(start, start + size)) for start in range(0, len(batch), size)]
    for _ in range(passes):
        for piece in pieces:
            learner.apply(learner.summarise(piece))
    return learner


def _refit(last: LearnerState, scored: digest.Scored) -> tuple[LearnerState, int]:
    """A new state, with the rows judged by the last one's predictions."""
    judge = LearnerState(last.options, last.records, moments=last.moments)
    verdict = digest.screen(judge, blend(last, 1), scored)
    inputs, outliers = verdict.inputs, verdict.outliers
    rows = slice(None) if verdict.rows is None else verdict.rows
    targets, predictions = inputs.values[:, 0], scored.predictions[rows]
    is_judged = last.options.optimizer == "auto" and last.records
    if is_judged and len(targets) >= max(ENOUGH, 2 * len(last.moments.keys)):
        outliers += _pull_in(targets, predictions)
    errors = targets - predictions
    errors -= errors.mean()

    categories = digest.screened_categories(scored.batch.categories, verdict)
    room = last.options.one_hot_room
    tables = _refit_tables(scored.model, categories, errors, inputs.weights, room)
    state = LearnerState(last.options, tables=tables)
    reduced = Digest(len(scored.batch), ranges=inputs.ranges)
    columns = design.numbers(state, inputs)
    if design.is_wide(state, columns.keys):
        vectors = (last.wide or digest.EMPTY_WIDE).select(columns.keys[1:])
        x = columns.columns[:, 1:]
        reduced.proposal = vectors.propose(x, errors, inputs.weights, 0, WIDE_STEPS)
        vectors = replace(vectors, weights=np.tile(reduced.proposal.weights, (3, 1)))
        columns, _ = design.narrowed(columns, vectors)
    design.add_categories(columns, state, categories, weigh_tables=False)
    reduced.moments = columns.measure(inputs.weights)
    update.absorb(state, reduced)
    return state, outliers


def _pull_in(targets: Floats, predictions: Floats) -> int:
    """No row may move the mean by more than a standard error (after Catoni, 2012).

    The limit grows with the number of rows, so a skewed target keeps its mean.
    """
    errors = targets - predictions
    squares = np.sort(errors**2)[: -math.ceil(math.log2(len(errors)) / 2)]
    limit = math.sqrt(len(errors) * squares.mean())
    wild = np.abs(errors) > limit
    targets[wild] = predictions[wild] + np.sign(errors[wild]) * limit
    return int(np.count_nonzero(wild))


def _refit_tables(
    last: Model, categories: tuple[Category, ...], errors: Floats, weights: Floats | None, room: int
) -> dict[str, levels.LevelTable]:
    """Backfitting: each table in turn takes what the rest of the model leaves."""
    counts = {c.name: len(levels.used(c)) for c in categories}
    spilled = levels.too_many(counts, room)
    tables = {}
    for category in categories:
        table = tables[category.name] = levels.LevelTable(one_hot=category.name not in spilled)
        residuals = errors + last.effect(category)
        table.add(levels.tally(category, residuals, weights, table.one_hot), now=0)
        if not table.one_hot:
            errors = residuals - table.predict(category)
    levels.evict([tables[name] for name in spilled], now=0)
    return tables
