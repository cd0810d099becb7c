"""Reads regular lines with pyarrow, and declines any that the csv module might read otherwise."""

import csv
from collections.abc import Set

import numpy as np
import pyarrow as pa
import pyarrow.csv

from streamlr.batch import Column
from streamlr.decode.arrow import floats
from streamlr.files.layout import Layout
from streamlr.files.lines import Lines

BLOCK_BYTES = 1 << 19
MISSING = ["", "NA", "null"]  # the commonest of the markers that the column rules know
NO_MARK = "\x01"  # fails every fraction, so that the plain reader sees the first and settles it


def read_columns(
    lines: Lines, layout: Layout, numeric: Set[str], decimal: str | None
) -> dict[str, Column] | None:
    quoted = b'"' in lines.text
    if quoted and not _well_quoted(lines.text, layout.delimiter):
        return None
    if np.diff(lines.starts).max() > csv.field_size_limit() or layout.delimiter == " ":
        return None
    if lines.text.startswith(b"\xef\xbb\xbf"):  # pyarrow would drop it
        return None

    types = {str(index): pa.string() for index in range(layout.widths[0])}
    types |= {str(i): pa.float64() for i, name in layout.names.items() if name in numeric}
    types |= {str(index): pa.null() for index in layout.unnamed if index < layout.widths[0]}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(lines.text),
            pyarrow.csv.ReadOptions(column_names=list(types), block_size=BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types=types,
                null_values=[""] if layout.unnamed else MISSING,
                decimal_point=decimal or NO_MARK,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if table.num_rows != len(lines):
        return None

    columns: dict[str, Column] = {}
    for index, name in layout.names.items():
        column = table.column(index)
        columns[name] = floats(column) if name in numeric else _stripped(column)
    if all(table.column(i).null_count for i, name in layout.names.items() if name in numeric):
        no_number = np.logical_and.reduce([np.isnan(columns[name]) for name in numeric])
        text = [columns[name] for name in columns if name not in numeric]
        if any(not any(cells[row] for cells in text) for row in np.flatnonzero(no_number)):
            return None  # perhaps an empty row
    return columns


def _stripped(column: pa.ChunkedArray) -> list[str]:
    """Rows with the same text share one string, which is quicker to make and to look up."""
    encoded = column.combine_chunks().dictionary_encode()
    levels = np.array([level.strip() for level in encoded.dictionary.to_pylist()], dtype=object)
    cells: list[str] = levels[np.from_dlpack(encoded.indices)].tolist()
    return cells


def _well_quoted(text: bytes, delimiter: str) -> bool:
    """Whether quotes only enclose whole cells, or are doubled within them."""
    characters = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(characters == ord('"'))
    if len(quotes) % 2:
        return False
    # The text ends in a line end, which is also what index -1 finds before a quote at its start.
    outside = np.concatenate([characters[quotes[0::2] - 1], characters[quotes[1::2] + 1]])
    return bool(np.isin(outside, list(f'"\n{delimiter}'.encode())).all())
