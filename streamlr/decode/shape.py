"""The shape that sample records share, as a msgspec type, and the columns of its instances."""

import re
import struct
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, count
from typing import Any

import msgspec
import numpy as np

from streamlr.batch import Column, Scalar
from streamlr.features.selection import fold
from streamlr.features.values import EXACT_INTEGERS

_UNFIT_NAME = re.compile(r'["\\\x00-\x1f]')  # msgspec refuses these in a field's name


class Shape:
    """An object or an array. Each field is a `Shape`, a `float`, any `Scalar`, or left `Raw`."""

    def __init__(self, samples: list[Any], unread: Collection[str] = ()) -> None:
        self._is_array = isinstance(samples[0], list)
        objects: list[Any] = [dict(enumerate(s)) for s in samples] if self._is_array else samples
        self._fields = {
            key: msgspec.Raw if key in unread else _kind([fields.get(key) for fields in objects])
            for key in _usual_keys(objects)
        }
        names = {f"f{place}": key for place, key in enumerate(self._fields)}
        self.struct: type = msgspec.defstruct(
            "Fields",
            [self._declare(name, self._fields[key]) for name, key in names.items()],
            rename=None if self._is_array else names,
            array_like=self._is_array,
            kw_only=True,
            forbid_unknown_fields=True,
            gc=False,
        )
        self._packed: np.dtype[Any] | None = self._packed_layout()

    def skeleton(self, numbers: Iterator[float]) -> Any:
        """A record of this shape, which has the next of `numbers` for each column."""
        fields = {
            key: kind.skeleton(numbers) if isinstance(kind, Shape) else next(numbers)
            for key, kind in self._fields.items()
            if kind is not msgspec.Raw
        }
        return list(fields.values()) if self._is_array else fields

    def columns(self, structs: list[Any]) -> Iterator[Column]:
        if self._packed is not None:
            data = msgspec.msgpack.encode(structs)
            header = len(msgspec.msgpack.encode([None] * len(structs))) - len(structs)
            if len(data) == header + len(structs) * self._packed.itemsize:  # a null is shorter
                rows = np.frombuffer(data, self._packed, offset=header)
                yield from (rows[name].astype(np.float64) for name in self._packed.names or ())
                return
        values = list(chain.from_iterable(map(msgspec.structs.astuple, structs)))
        for place, kind in enumerate(self._fields.values()):
            cells = values[place :: len(self._fields)]
            if isinstance(kind, Shape):
                yield from kind.columns(cells)
            elif kind is not msgspec.Raw:
                yield np.fromiter(cells, np.float64, len(cells)) if kind is float else cells

    def _declare(self, name: str, kind: Any) -> tuple[str, Any] | tuple[str, Any, Any]:
        """A field with its type and, if it may be absent, its default."""
        if isinstance(kind, Shape):
            return name, kind.struct
        annotation, default = (float | None, np.nan) if kind is float else (kind, None)
        return (name, annotation) if self._is_array else (name, annotation, default)

    def _packed_layout(self) -> np.dtype[Any] | None:
        """In MessagePack every float takes nine bytes, so records of floats alone are rows of one
        length that numpy reads in place. That is three times as fast as visiting each float."""
        kinds = self._fields.values()
        if not all(k is float or (isinstance(k, Shape) and k._packed is not None) for k in kinds):
            return None
        marks = count(-2.0, -1.0)  # each starts with a byte that no UTF-8 name holds
        row = msgspec.msgpack.encode(msgspec.convert(self.skeleton(marks), self.struct))
        used = np.arange(-2.0, next(marks), -1.0)
        offsets = [row.index(b"\xcb" + struct.pack(">d", mark)) + 1 for mark in used]
        layout = {"names": list(map(str, offsets)), "formats": [">f8"] * len(offsets)}
        return np.dtype(layout | {"offsets": offsets, "itemsize": len(row)})  # type: ignore


def _usual_keys(samples: list[dict[Any, Any]]) -> list[Any]:
    """Not the one-offs, nor a rarer spelling, which would pass for a column of its own."""
    counts = Counter(chain.from_iterable(samples))
    spellings = {fold(str(key)): key for key, _ in reversed(counts.most_common())}
    return [
        key
        for key, seen in counts.items()
        if not _UNFIT_NAME.search(str(key))
        and (seen == len(samples) or (seen > 1 and spellings[fold(key)] == key))
    ]


def _kind(values: list[Any]) -> Any:
    first = next((value for value in values if isinstance(value, dict | list)), None)
    if first is not None:
        alike = [value for value in values if type(value) is type(first)]
        if isinstance(first, list):
            alike = [value for value in alike if len(value) == len(first)]
        if len(alike) >= 0.75 * len(values):
            return Shape(alike)
    given = [value for value in values if value is not None]
    numbers = sum(
        type(value) is float or (type(value) is int and abs(value) < EXACT_INTEGERS)
        for value in given
    )
    return float if numbers > 0.95 * len(given) else Scalar
