"""How large an Arrow IPC message will be once read, which pyarrow cannot say beforehand.

The metadata is a FlatBuffer, and the slots below follow Arrow's format/Message.fbs.
"""

import struct
from typing import NamedTuple

MESSAGE_HEADER = 2
DICTIONARY_DATA = 1
BATCH_NODES, BATCH_BUFFERS, BATCH_COMPRESSION = 1, 2, 3


class Size(NamedTuple):
    cells: int
    bytes: int


def unpacked_size(metadata: bytes, body: memoryview, is_dictionary: bool) -> Size:
    """Raises struct.error if the metadata points outside itself or the body."""
    batch = _child(metadata, _number("<I", metadata, 0), MESSAGE_HEADER)
    if is_dictionary:
        batch = _child(metadata, batch, DICTIONARY_DATA)
    compressed = _child(metadata, batch, BATCH_COMPRESSION)

    cells = sum(abs(length) for length, _ in _pairs(metadata, batch, BATCH_NODES))
    size = 0
    for offset, length in _pairs(metadata, batch, BATCH_BUFFERS):
        # A compressed buffer opens with its unpacked length, or with -1 if it was left as it is.
        declared = _number("<q", body, offset) if compressed and length else 0
        size += max(declared, abs(length))
    return Size(cells, size)


def _number(kind: str, data: bytes | memoryview, position: int) -> int:
    if position < 0:
        raise struct.error("negative offset")
    return int(struct.unpack_from(kind, data, position)[0])


def _child(metadata: bytes, table: int, slot: int) -> int:
    """Where the table or vector in a slot starts, or 0 if the slot is empty."""
    slots = table - _number("<i", metadata, table)
    entry = 4 + 2 * slot
    is_listed = entry < _number("<H", metadata, slots)
    offset = _number("<H", metadata, slots + entry) if is_listed else 0
    return table + offset + _number("<I", metadata, table + offset) if offset else 0


def _pairs(metadata: bytes, table: int, slot: int) -> list[tuple[int, int]]:
    vector = _child(metadata, table, slot)
    count = _number("<I", metadata, vector) if vector else 0
    return list(struct.iter_unpack("<qq", metadata[vector + 4 : vector + 4 + 16 * count]))
