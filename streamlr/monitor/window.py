"""Errors over the latest records. A window, unlike a decaying mean, forgets a huge error wholly."""

import math
from collections import deque
from collections.abc import Sequence

RECORDS = 1000


class Window:
    """The fewest batches that hold `RECORDS` records. Each is a count followed by some sums."""

    def __init__(self, sums: int) -> None:
        self._batches: deque[Sequence[float]] = deque()
        self._records = 0.0
        self._sums = sums

    def add(self, records: int, *sums: float) -> None:
        if records:
            self._batches.append((records, *sums))
            self._records += records
            while self._records - self._batches[0][0] >= RECORDS:
                self._records -= self._batches.popleft()[0]

    def means(self) -> list[float | None]:
        if not self._batches:
            return [None] * self._sums
        _, *columns = zip(*self._batches, strict=True)
        return [min(sum(column) / self._records, 1e300) for column in columns]


def root(mean_square: float | None) -> float | None:
    return None if mean_square is None else math.sqrt(mean_square)
