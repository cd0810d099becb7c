"""Errors over the latest records. A window, unlike a decaying mean, forgets a huge error wholly."""

import math
from collections import deque
from typing import NamedTuple

RECORDS = 1000
# On a slow stream those could span days, so old ones go as long as a few are left.
SECONDS, FEWEST_RECORDS = 600.0, 30


class Scored(NamedTuple):
    at: float
    records: int
    sums: tuple[float, ...]


class Window:
    """The fewest whole batches that hold enough records."""

    def __init__(self, sums: int) -> None:
        self._batches: deque[Scored] = deque()
        self._records = 0
        self._sums = sums

    def add(self, now: float, records: int, *sums: float) -> None:
        if not records:
            return
        self._batches.append(Scored(now, records, sums))
        self._records += records
        while True:
            oldest = self._batches[0]
            enough = RECORDS if oldest.at > now - SECONDS else FEWEST_RECORDS
            if self._records - oldest.records < enough:
                return
            self._records -= self._batches.popleft().records

    def means(self) -> list[float | None]:
        if not self._batches:
            return [None] * self._sums
        columns = zip(*(batch.sums for batch in self._batches), strict=True)
        return [min(sum(column) / self._records, 1e300) for column in columns]


def root(mean_square: float | None) -> float | None:
    return None if mean_square is None else math.sqrt(mean_square)
