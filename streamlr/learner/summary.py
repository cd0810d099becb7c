"""A batch, reduced to what learning needs of it."""

from dataclasses import dataclass

from streamlr.batch import Batch
from streamlr.learner.levels import Tally
from streamlr.learner.moments import Moments
from streamlr.learner.outliers import Doubt
from streamlr.learner.ranges import Ranges
from streamlr.learner.wide import Proposal


@dataclass(frozen=True, slots=True)
class Score:
    """Errors summed over a batch, each record scored before it is learned."""

    records: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    baseline_squared_error: float = 0.0  # of predicting the running mean
    outliers: int = 0


@dataclass(eq=False)
class Digest:
    """Statistics of consecutive rows. Columns and levels go by name, so any learner can add it."""

    records: int
    outliers: int = 0
    doubts: tuple[Doubt, ...] = ()
    lasting: bool = False  # the rows left the known range for good
    ranges: Ranges | None = None  # this and the rest are absent if no row was left to learn
    moments: Moments | None = None
    tallies: tuple[Tally, ...] = ()
    proposal: Proposal | None = None
    rises: int = 0  # how often the target went up from one row to the next
    falls: int = 0
    last_target: float = 0.0


@dataclass(frozen=True, eq=False)
class Summary:
    """Either a digest, or the rows themselves where the one who applies them can do better."""

    score: Score
    spread: float | None  # the interval's width that these errors suggest
    digest: Digest | None = None
    rows: Batch | None = None
