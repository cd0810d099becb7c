"""The second step of learning: add a digest to the state."""

from collections.abc import Callable
from dataclasses import replace
from itertools import filterfalse

import numpy as np

from streamlr.batch import Floats
from streamlr.learner import exact, experts, fallback, levels, opening, sgd, wide
from streamlr.learner.blend import Evidence
from streamlr.learner.bounds import LARGEST_WEIGHT, bounded
from streamlr.learner.chance import Chance
from streamlr.learner.change import Change
from streamlr.learner.columns import LEVEL, NUMBER, TARGET, Key, locate, of_kind, pick, union
from streamlr.learner.design import is_wide
from streamlr.learner.moments import Lines, Moments
from streamlr.learner.outliers import ENOUGH, upheaval_error
from streamlr.learner.ranges import Ranges
from streamlr.learner.state import LearnerOptions, LearnerState
from streamlr.learner.summary import Digest

STRIDE = 16  # records between two looks at what moves slowly


def half_lives(options: LearnerOptions) -> Floats:
    if options.half_life is not None:
        return np.array([options.half_life])
    return experts.HALF_LIVES if options.optimizer == "auto" else experts.HALF_LIVES[:1]


def absorb(state: LearnerState, digest: Digest) -> None:
    if digest.ranges is not None and digest.moments is not None:
        if digest.lasting or state.fallback:
            fallback.review(state, digest.ranges, digest.records, digest.lasting)
        if digest.lasting and _is_upheaval(state, digest.ranges, digest.moments):
            _start_afresh(state)
        _regress(state, digest, digest.ranges, digest.moments)
        if digest.tallies:
            _count_levels(state, digest)
        if digest.proposal is not None or is_wide(state, ()):
            _go_wide(state, digest)
    if digest.doubts:
        state.doubts = tuple({doubt.key: doubt for doubt in state.doubts + digest.doubts}.values())
    state.records += digest.records
    state.rises += digest.rises
    state.falls += digest.falls
    state.last_target = digest.last_target


def _regress(state: LearnerState, digest: Digest, seen: Ranges, batch: Moments) -> None:
    options = state.options
    kept = 0.5 ** (digest.records / half_lives(options))
    if not seen.is_full():
        seen = seen.select(tuple(k for k, mass in zip(seen.keys, seen.mass, strict=True) if mass))
    ranges = state.ranges.merged(seen, kept[0])
    old, batch = _align(state.moments, batch, ranges, options)
    lines = _select(state.lines, state.moments, old)
    is_first = not old.mass[0]
    if is_first and len(kept) > 1:
        count = len(experts.MEMORIES)
        lines = Lines(np.tile(lines.slopes[0], (count, 1)), np.zeros(count))
    moments = old.merged(batch, kept)

    if options.optimizer == "sgd":
        largest = max(abs(ranges.low[0]), abs(ranges.high[0]))
        lines = sgd.step(lines, batch, options.learning_rate, options.l2, largest)
    elif options.optimizer == "exact":
        lines = exact.solve(moments, options.l2)
    else:
        caution = opening.caution(state, moments)
        # The ridge depends on the previous solution, which a large batch leaves far behind.
        for _ in range(3 if batch.rows[0] > old.rows[0] / 2 else 0):
            lines = experts.solve(moments, lines, options.l2, caution)
        lines = experts.solve(moments, lines, options.l2, caution)

    if not np.vdot(lines.slopes, lines.slopes) < np.inf:
        lines = Lines(bounded(lines.slopes, LARGEST_WEIGHT), bounded(lines.bias, 1e305))

    # Only sgd can fail, and up to here nothing has changed.
    if state.evidence is not None:
        state.evidence.frozen = _select(state.evidence.frozen, state.moments, moments)
        recent = min(len(kept) - 1, experts.SETTLED + 1)
        variance = float(moments.scatter[recent, 0, 0] / moments.mass[recent])
        state.evidence.score(batch, digest.records, state.records, variance)
        state.evidence.renew(lines)
    elif moments.rows[0] >= len(moments.keys) + 2 * ENOUGH or state.records > 1000:
        state.evidence = Evidence.start(lines)
    state.ranges, state.moments, state.lines = ranges, moments, lines
    strides = (state.records + digest.records) // STRIDE - state.records // STRIDE
    if strides and state.evidence is not None and len(kept) > 1:
        state.chance = state.chance.observed(moments, lines, strides * STRIDE)
        state.change = state.change.observed(moments, lines, strides * STRIDE)


def _align(
    old: Moments, batch: Moments, ranges: Ranges, options: LearnerOptions
) -> tuple[Moments, Moments]:
    """Give both the same columns. An absent number is at its mean, and the other kinds are 0."""
    is_exact = options.optimizer == "exact"
    if old.keys == batch.keys and not is_exact:
        return old, batch
    keys = union(old.keys, batch.keys)
    if is_exact:
        keys = union(keys, keys + exact.gap_keys(old, batch))
        means = ranges.select(keys).mean
        return exact.refilled(old, keys, means), exact.refilled(batch, keys, means)
    means = ranges.select(keys).mean
    return old if old.keys == keys else old.select(keys, means), batch.select(keys, means)


def _select(lines: Lines, before: Moments, after: Moments) -> Lines:
    if before.keys == after.keys:
        return lines
    return Lines(pick(lines.slopes, locate(after.keys, before.keys)), lines.bias)


def forget(state: LearnerState, names: set[str]) -> None:
    def is_gone(key: Key) -> bool:
        return key[1] in names and key != TARGET and key not in wide.KEYS

    _drop_columns(state, is_gone)
    state.opening, state.fallback = (), None
    state.ranges = state.ranges.select(tuple(filterfalse(is_gone, state.ranges.keys)))
    state.doubts = tuple(doubt for doubt in state.doubts if not is_gone(doubt.key))
    state.tables = {name: table for name, table in state.tables.items() if name not in names}
    if state.wide is not None:
        state.wide = state.wide.select(tuple(filterfalse(is_gone, state.wide.keys)))


def _drop_columns(state: LearnerState, is_gone: Callable[[Key], bool]) -> None:
    """The bias takes over their average contribution."""
    before = state.moments
    gone = np.array([is_gone(key) for key in before.keys])
    if not gone.any():
        return
    keys = tuple(key for key in before.keys if not is_gone(key))
    state.moments = before.select(keys, np.zeros(len(keys)))

    def without(lines: Lines) -> Lines:
        bias = lines.bias - lines.slopes[..., gone] @ before.mean[0, gone]
        return _select(replace(lines, bias=bias), before, state.moments)

    state.lines = without(state.lines)
    if state.evidence is not None:
        state.evidence.frozen = without(state.evidence.frozen)


def _count_levels(state: LearnerState, digest: Digest) -> None:
    for tally in digest.tallies:
        table = state.tables.get(tally.name) or levels.LevelTable()
        state.tables[tally.name] = table
        table.add(tally, state.records)
        table.one_hot &= tally.one_hot
    counts = {name: len(table.places) for name, table in state.tables.items() if table.one_hot}
    for name in levels.too_many(counts, state.options.one_hot_room):
        state.tables[name].one_hot = False
    spilled = {name for name, table in state.tables.items() if not table.one_hot}
    if spilled:
        _drop_columns(state, lambda key: key[0] == LEVEL and key[1] in spilled)
        levels.evict([state.tables[name] for name in sorted(spilled)], state.records)


def _go_wide(state: LearnerState, digest: Digest) -> None:
    places, keys = of_kind(NUMBER, state.moments.keys)
    if state.wide is None:
        weights = np.tile(-state.lines.slopes[0, places], (len(wide.KEYS), 1))
        rows = float(state.moments.rows[0]) if keys else 0.0
        state.wide = wide.Wide(keys, weights, state.moments.variance()[0, places], rows)
    if keys:
        _drop_columns(state, lambda key: key[0] == NUMBER)
    if digest.proposal is not None:
        state.wide = state.wide.updated(digest.proposal, digest.records, state.records)


def _is_upheaval(state: LearnerState, seen: Ranges, batch: Moments) -> bool:
    _, batch = _align(state.moments, batch, state.ranges.merged(seen), state.options)
    errors = _select(state.lines, state.moments, batch).error_products(batch)
    return not abs(errors[0, 0]) ** 0.5 <= upheaval_error(state.ranges)


def _start_afresh(state: LearnerState) -> None:
    """The ranges stay, so that a return to the old values is no upheaval."""
    state.moments, state.lines, state.evidence = Moments(), Lines(), None
    state.chance, state.change = Chance(), Change()
    state.ranges = replace(state.ranges, mass=state.ranges.mass * 1e-100)
