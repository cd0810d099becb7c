"""The arrays that stages pass: a `Table` of decoded columns, then a `Batch` of features."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Scalar: TypeAlias = str | float | int | bool | None
Column: TypeAlias = Floats | Sequence[Scalar]


@dataclass(frozen=True, slots=True)
class Coded(Sequence[Scalar]):
    """A column that holds each of its values once, so that work on text is not repeated."""

    values: Sequence[Scalar]
    codes: Ints  # an index into `values` for each row

    @classmethod
    def of(cls, cells: Column) -> "Coded":
        if isinstance(cells, Coded):
            return cells
        coder = Coder()
        codes = coder.encode(cells.tolist() if isinstance(cells, np.ndarray) else cells)
        return cls(coder.values(), codes)

    def __len__(self) -> int:
        return len(self.codes)

    def __iter__(self) -> Iterator[Scalar]:
        return map(self.values.__getitem__, self.codes.tolist())

    def __getitem__(self, rows: Any) -> Any:
        if not isinstance(rows, slice):
            return self.values[self.codes[rows]]
        codes = self.codes[rows]
        is_used = np.bincount(codes) > 0
        return Coded(list(compress(self.values, is_used.tolist())), is_used.cumsum()[codes] - 1)


class Coder:
    """Numbers values in the order in which they first come."""

    def __init__(self) -> None:
        self._codes: dict[Scalar, int] = defaultdict(count().__next__)

    def encode(self, cells: Sequence[Scalar]) -> Ints:
        return np.fromiter(map(self._codes.__getitem__, cells), np.intp, len(cells))

    def values(self) -> list[Scalar]:
        return list(self._codes)


@dataclass(frozen=True, slots=True)
class Table:
    """Records by column, as their source wrote them. NaN and None are missing."""

    columns: dict[str, Column]
    origins: Ints  # for each row, the index of its message or line within the delivery


@dataclass(frozen=True, slots=True)
class Category:
    """A one-hot feature, with levels numbered for this batch alone."""

    name: str
    levels: Sequence[str]  # distinct; some may be unused
    codes: Ints  # an index into `levels` for each row, or -1 where missing
    values: Floats | None = None  # what stands in place of the 1, in "category times number"


@dataclass(frozen=True, slots=True)
class Batch:
    """Encoded records. Names can come, go and change order from one batch to the next."""

    names: tuple[str, ...]
    x: Floats  # rows by names, in either memory order; NaN is missing, the rest within ±1e100
    y: Floats  # within ±1e100; NaN only in a batch that is to be predicted
    categories: tuple[Category, ...] = ()
    weights: Floats | None = None  # finite and not negative

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: slice | Ints | Mask) -> "Batch":
        categories = tuple(
            replace(c, codes=c.codes[rows], values=None if c.values is None else c.values[rows])
            for c in self.categories
        )
        weights = None if self.weights is None else self.weights[rows]
        return Batch(self.names, self.x[rows], self.y[rows], categories, weights)
