"""A run of wild values is learned as a lasting change, but it may have been a passing fault.

Its huge squares would then outweigh the good records for ages. So the state from before the run
is kept aside, and comes back if the values return to their old range and stay there.
"""

from dataclasses import replace

import numpy as np

from streamlr.learner.outliers import WILD_TARGET
from streamlr.learner.ranges import Ranges
from streamlr.learner.state import Fallback, LearnerState, clone

GROSS = 2 * WILD_TARGET  # in widths; the short memories cope with less
CALM_RECORDS = 64  # how long the return must last: as long as the run did, within these bounds
MOST_CALM_RECORDS = 1024


def review(state: LearnerState, seen: Ranges, records: int, lasting: bool) -> None:
    """Call before learning `records` rows that span `seen`."""
    kept = state.fallback
    if lasting and _leaves(seen, state.ranges):
        if kept is None or state.records > kept.moved_at + CALM_RECORDS:
            before = clone(replace(state, fallback=None, doubts=()))
            kept = state.fallback = Fallback(before)
        kept.moved_at = state.records + records
    if kept is None:
        return
    if _leaves(seen, kept.state.ranges):
        kept.calm = 0
        return
    kept.calm += records
    run = state.records + records - kept.calm - kept.state.records
    if kept.calm >= min(max(run, CALM_RECORDS), MOST_CALM_RECORDS):
        vars(state).update(vars(kept.state), options=state.options, records=state.records)


def _leaves(seen: Ranges, known: Ranges) -> bool:
    known = known.select(seen.keys)
    slack = GROSS * (known.high - known.low)
    far = (seen.low < known.low - slack) | (seen.high > known.high + slack)
    return bool(np.any(far & (slack > 0)))
