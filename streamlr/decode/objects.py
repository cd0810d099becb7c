"""Python's own data as tables: arrays, lists of dicts, and pandas or polars frames."""

import re
from collections.abc import Mapping, Sequence, Sized
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamlr.batch import Column, Table
from streamlr.decode.flatten import Tabulator, check_names, flatten
from streamlr.errors import BadRecord, Reason
from streamlr.features.schema import LENGTH, Schema
from streamlr.features.selection import Selection

WIDTH = "features" + LENGTH


def as_array(data: Any, width: int | None) -> NDArray[Any] | None:
    """None for data with names. A flat list is one row if rows have several values."""
    if not isinstance(data, np.ndarray):
        if hasattr(data, "toarray"):  # scipy's sparse matrices
            data = data.toarray()
        elif hasattr(data, "columns") or _is_records(data):
            return None
        else:
            data = _from_lists(data)
    if data.ndim == 1:
        data = data.reshape((1, -1) if len(data) and (width or 1) > 1 else (-1, width or 1))
    if data.ndim != 2:
        raise BadRecord(Reason.NOT_A_RECORD, f"expected rows by features, not shape {data.shape}")
    result: NDArray[Any] = data
    return result


def array_names(schema: Schema) -> tuple[str, ...] | None:
    """What the columns of a bare array stand for, once that is known."""
    if WIDTH in schema.columns:
        return numbered(int(schema.columns[WIDTH].role))
    names = tuple(schema.inputs)
    if names and all(re.fullmatch(r"x\d", name) for name in names) and "x0" in names:
        return tuple(sorted(names))
    return names or None


@lru_cache(8)
def numbered(width: int) -> tuple[str, ...]:
    return tuple(f"x{place}" for place in range(width))


def array_table(array: NDArray[Any], names: Sequence[str] | None) -> Table:
    rows, width = array.shape
    columns: dict[str, Column] = {}
    if names is None:
        names = numbered(width)
        columns[WIDTH] = np.full(rows, float(width))
    elif width != len(names):
        listed = ", ".join(names[:10]) + ", ..." * (len(names) > 10)
        raise BadRecord(
            Reason.ARRAY_LENGTH, f"expected {len(names)} columns ({listed}), not {width}"
        )
    check_names(dict.fromkeys(names))
    columns.update(zip(names, map(_column, array.T), strict=True))
    return Table(columns, np.arange(rows))


def named_tables(data: Any, selection: Selection) -> list[Table]:
    if hasattr(data, "columns"):
        columns = {str(name): _column(data[name]) for name in data.columns}
        check_names(columns)
        return [Table(columns, np.arange(len(data)))]
    rows = Tabulator()
    for origin, record in enumerate([data] if isinstance(data, Mapping) else data):
        fields = record if isinstance(record, Mapping) else {"features": record}
        flat = flatten(fields, selection)
        rows.add(origin, {str(name): value for name, value in flat.items()})
    return rows.tables()


def _from_lists(data: Any) -> NDArray[Any]:
    """Objects, since numpy would pad every cell to the longest text among them."""
    array = np.asarray(data, object)
    kinds = set(map(type, array.flat))
    if any(issubclass(kind, list | tuple | np.ndarray) for kind in kinds):
        lengths = [len(row) if isinstance(row, Sized) else 1 for row in data]
        odd = next((row for row, length in enumerate(lengths) if length != lengths[0]), 0)
        raise BadRecord(Reason.ARRAY_LENGTH, f"row {odd}: rows must be flat lists of one length")
    return array.astype(np.float64) if kinds == {float} else array


def _is_records(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return any(isinstance(row, dict) for row in data)
    return isinstance(data, Mapping)


def _column(values: Any) -> Column:
    array = np.asarray(values)
    if array.ndim != 1:
        raise ValueError("two columns have the same name, or one holds arrays")
    if array.dtype.kind in "biuf":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind == "M":  # as text, so that --timezone applies to times without a zone
        zone = "Z" if getattr(values.dtype, "time_zone", None) else ""
        return [text if text == "NaT" else text + zone for text in np.datetime_as_string(array)]
    if not {dict, list}.isdisjoint(map(type, array)):
        raise BadRecord(Reason.BAD_FEATURE, "a cell of an array or frame holds a list or a dict")
    return list(array.tolist())
