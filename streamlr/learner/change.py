"""A change that came lately and has lasted.

Evidence at a long horizon is slow to show one, because it takes as long to gather as the horizon.
"""

from dataclasses import dataclass

import numpy as np

from streamlr.batch import Floats
from streamlr.learner.blend import LONGEST_HOLD, RESOLUTION
from streamlr.learner.experts import HALF_LIVES
from streamlr.learner.moments import Lines, Moments

RECENT = 3  # the memory that stands for the present
CLEAR = 1.5  # the longest memory is astray while its squared error is this many times that one's
LASTING = 512  # records
LONG_HORIZON = 8192
FADED = 8  # half-lives, after which a memory holds nothing of the time before


@dataclass(frozen=True)
class Change:
    """How many records the longest memory has been astray for."""

    now: int = 0
    earlier: int = 0

    def observed(self, moments: Moments, lines: Lines, rows: int) -> "Change":
        """After `rows` more records."""
        floor = RESOLUTION * moments.scatter[0, 0, 0] / moments.mass[0]
        errors = recent_errors(moments, lines).diagonal()
        if errors[0] > CLEAR * abs(errors[RECENT]) + floor:
            return Change(self.now + rows, self.earlier)
        return Change(0, self.earlier + self.now)

    def memory(self, horizon: float, records: int) -> int | None:
        """The longest memory that knows only the new regime, if a model should rest on that alone.

        What has happened before, as with seasons or runs of partitions, will pass again.
        """
        is_new = max(LASTING, self.earlier) < self.now < LONGEST_HOLD * records
        if not is_new or horizon <= max(LONG_HORIZON, self.now):
            return None
        return int(np.count_nonzero(FADED * HALF_LIVES[:RECENT] > self.now))


def recent_errors(moments: Moments, lines: Lines) -> Floats:
    """The mean product of each pair of candidates' errors on the recent records."""
    return lines.error_products(moments.memory(RECENT))
