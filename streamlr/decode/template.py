"""The fast path: a typed decoder for the shape that most of a stream's messages share.

It decides nothing. A message that fits gives the columns that `flatten` would give it, and one
that does not fit is left, alone, to the general path.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, count
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np

from streamlr.batch import Column, Floats, Scalar, Table
from streamlr.decode.flatten import flatten, wrapper_of
from streamlr.features.schema import LENGTH
from streamlr.features.selection import Selection, fold

CHUNK_MESSAGES = 256  # few enough that their objects are freed while still in the cache
USUAL_SHARE = 0.75
EXACT_INTEGERS = 2**53
_UNFIT_NAME = re.compile(r'["\\\x00-\x1f]')  # msgspec refuses these in a field's name


class Template:
    def __init__(self, samples: list[dict[str, Any]], selection: Selection) -> None:
        wrapper = wrapper_of(samples[0], selection)
        samples = [sample for sample in samples if wrapper_of(sample, selection) == wrapper]
        unread = {
            key
            for key in chain.from_iterable(samples)
            if key != wrapper
            and not selection.is_named(key)
            and (wrapper or not selection.is_feature(key))
        }
        self._root = Node(samples, unread)
        self._decode: Callable[[bytes], Any] = msgspec.json.Decoder(self._root.struct).decode
        # Flattening a record of column numbers tells which name each column has.
        self._columns = flatten(self._root.skeleton(count()), selection)

    def read(self, values: Sequence[bytes | None]) -> tuple[Table | None, list[int]]:
        """The messages that fit, and the indexes of those that do not."""
        misfits: list[int] = []
        for start in range(0, len(values), CHUNK_MESSAGES):
            structs: list[Any] = []
            first = start - len(misfits)
            remaining: Iterator[Any] = iter(values[start : start + CHUNK_MESSAGES])
            while True:
                try:
                    structs.extend(map(self._decode, remaining))  # keeps what precedes an error
                    break
                except (msgspec.DecodeError, ValueError, TypeError, RecursionError):
                    misfits.append(first + len(structs) + len(misfits))
            self._root.add(structs)
        leaves = list(self._root.drain())
        origins = np.delete(np.arange(len(values)), misfits)
        columns = {
            name: np.full(len(origins), float(number)) if name.endswith(LENGTH) else leaves[number]
            for name, number in self._columns.items()
        }
        return Table(columns, origins) if len(origins) else None, misfits


class Node:
    """An object or an array within the shape, and the values read from it so far."""

    def __init__(self, samples: list[Any], unread: frozenset[str] | set[str] = frozenset()) -> None:
        self._is_array = isinstance(samples[0], list)
        objects: list[Any] = (
            [dict(enumerate(sample)) for sample in samples] if self._is_array else samples
        )
        keys: list[Any] = list(objects[0]) if self._is_array else _usual_keys(objects)
        self._fields: dict[str, tuple[Any, Node | type]] = {}
        declared: list[Any] = []
        for key in keys:
            name = f"f{len(declared)}"
            if key in unread:
                declared.append((name, msgspec.Raw, None))
                continue
            kind = _kind([sample.get(key) for sample in objects])
            self._fields[name] = key, kind
            if isinstance(kind, Node):
                declared.append((name, kind.struct))
            else:
                default = [] if self._is_array else [None]
                declared.append((name, float | None if kind is float else Scalar, *default))
        self.struct: type = msgspec.defstruct(
            "Fields",
            declared,
            rename=None if self._is_array else {f"f{n}": key for n, key in enumerate(keys)},
            array_like=self._is_array,
            kw_only=True,
            forbid_unknown_fields=True,
            gc=False,
        )
        self._numbers = [name for name, (_, kind) in self._fields.items() if kind is float]
        self._only_numbers = len(self._numbers) == len(declared)
        self._blocks: list[Floats] = []
        self._cells: dict[str, list[Scalar]] = {name: [] for name in self._fields}

    def skeleton(self, numbers: Iterator[int]) -> Any:
        fields = {
            key: kind.skeleton(numbers) if isinstance(kind, Node) else next(numbers)
            for key, kind in self._fields.values()
        }
        return list(fields.values()) if self._is_array else fields

    def add(self, structs: list[Any]) -> None:
        shape = len(structs), len(self._numbers)
        block = np.fromiter(self._flat_numbers(structs), np.float64, shape[0] * shape[1])
        self._blocks.append(block.reshape(shape))
        if self._only_numbers:
            return
        for name, (_, kind) in self._fields.items():
            if isinstance(kind, Node):
                kind.add(list(map(attrgetter(name), structs)))
            elif kind is not float:
                self._cells[name] += map(attrgetter(name), structs)

    def drain(self) -> Iterator[Column]:
        """The columns, in the order of the skeleton's numbers."""
        numbers = iter(np.concatenate(self._blocks).T)
        self._blocks = []
        for name, (_, kind) in self._fields.items():
            if isinstance(kind, Node):
                yield from kind.drain()
            else:
                yield next(numbers) if kind is float else self._cells[name]
                self._cells[name] = []

    def _flat_numbers(self, structs: list[Any]) -> Iterator[Any]:
        if self._only_numbers or not self._numbers:
            return chain.from_iterable(map(msgspec.structs.astuple, structs))
        values = map(attrgetter(*self._numbers), structs)
        return values if len(self._numbers) == 1 else chain.from_iterable(values)


def _usual_keys(samples: list[dict[str, Any]]) -> list[str]:
    """Not the one-offs, nor a rarer spelling, which would pass for a column of its own."""
    counts = Counter(chain.from_iterable(samples))
    spellings = {fold(key): key for key, _ in reversed(counts.most_common())}
    return [
        key
        for key, seen in counts.items()
        if not _UNFIT_NAME.search(key)
        and (seen == len(samples) or (seen > 1 and spellings[fold(key)] == key))
    ]


def _kind(values: list[Any]) -> Node | type:
    """A nested shape, `float`, or `object` for any other single value."""
    first = next((value for value in values if isinstance(value, dict | list)), None)
    if first is not None:
        alike = [value for value in values if type(value) is type(first)]
        if isinstance(first, list):
            alike = [value for value in alike if len(value) == len(first)]
        if len(alike) >= USUAL_SHARE * len(values):
            return Node(alike)
    given = [value for value in values if value is not None]
    numbers = sum(
        type(value) is float or (type(value) is int and abs(value) < EXACT_INTEGERS)
        for value in given
    )
    return float if numbers > 0.95 * len(given) else object
