"""Arrow tables as columns, and Arrow IPC streams as messages that hold many records."""

from typing import TYPE_CHECKING, Any

import numpy as np

from streamlr.batch import Column, Floats
from streamlr.errors import BadRecord, MissingExtra, Reason

if TYPE_CHECKING:
    import pyarrow

CONTINUATION = b"\xff\xff\xff\xff"  # starts every message of an IPC stream
MAX_CELLS = 1 << 22
MAX_COLUMNS = 1 << 16
EXACT_INTEGERS = 2**53


def is_arrow(value: bytes) -> bool:
    return value.startswith(CONTINUATION)


def import_pyarrow(purpose: str) -> Any:
    try:
        import pyarrow
    except ImportError:
        raise MissingExtra("arrow", purpose) from None
    return pyarrow


def read_message(value: bytes) -> dict[str, Column]:
    pa = import_pyarrow("Reading Arrow messages")
    try:
        table = pa.ipc.open_stream(value).read_all()
        table.validate(full=True)
        return columns(table)
    except (pa.ArrowException, OSError) as error:
        raise BadRecord(Reason.MALFORMED, f"damaged Arrow stream: {error}") from error


def floats(column: "pyarrow.ChunkedArray") -> Floats:
    return np.asarray(column.to_numpy(), np.float64)


def columns(table: "pyarrow.Table") -> dict[str, Column]:
    pa = import_pyarrow("Reading Arrow")
    return {
        name: floats(column) if pa.types.is_floating(column.type) else column.to_pylist()
        for name, column in zip(table.column_names, table.columns, strict=True)
    }
