"""A batch, reduced to what learning needs of it."""

from dataclasses import dataclass

from streamlr.batch import Floats


@dataclass(frozen=True, slots=True)
class Score:
    """Errors summed over a batch, each record scored before it is learned."""

    records: int = 0
    squared_error: float = 0.0
    absolute_error: float = 0.0
    baseline_squared_error: float = 0.0  # of predicting the running mean
    outliers: int = 0


@dataclass(frozen=True, eq=False)
class Summary:
    score: Score
    columns: tuple[tuple[str, str | None], ...]
    count: float
    mean: Floats
    scatter: Floats
