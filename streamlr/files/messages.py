"""A table's rows as messages that train the same model as the table itself."""

import math
import re
from collections.abc import Iterator

import msgspec
import numpy as np

from streamlr.batch import Column, Scalar, Table
from streamlr.decode.arrow import write_messages

# Longer integers may be ids, and larger exponents overflow. Both are safer as text.
JSON_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE](?:-\d+|\+?\d\d?))?", re.ASCII)


def json_messages(table: Table) -> Iterator[tuple[int, bytes]]:
    """Each message comes with the number of rows in it."""
    encode = msgspec.json.Encoder().encode
    columns = [map(_json_value, _as_list(column)) for column in table.columns.values()]
    for row in zip(*columns, strict=True):
        yield 1, encode(dict(zip(table.columns, row, strict=True)))


def arrow_messages(table: Table) -> Iterator[tuple[int, bytes]]:
    if len(table.origins):
        yield from write_messages({name: _typed(cells) for name, cells in table.columns.items()})


def _as_list(column: Column) -> list[Scalar]:
    return column.tolist() if isinstance(column, np.ndarray) else list(column)


def _json_value(cell: Scalar) -> object:
    if isinstance(cell, str):
        return msgspec.Raw(cell) if JSON_NUMBER.fullmatch(cell) else cell or None
    if isinstance(cell, float) and math.isinf(cell):
        return str(cell)  # JSON has no such number, and null would pass for a missing value
    return cell


def _typed(column: Column) -> Column:
    if isinstance(column, np.ndarray):
        return column
    cells = [None if cell in ("", None) else str(cell) for cell in column]
    if all(map(JSON_NUMBER.fullmatch, filter(None, cells))):
        return np.array(cells, np.float64)
    return cells
