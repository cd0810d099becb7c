"""Each message becomes rows or a reject, by itself: a broken one cannot harm its neighbours."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pydantic_core import from_json

from streamlr.batch import Table
from streamlr.decode.arrow import is_arrow, read_message
from streamlr.decode.envelopes import ENVELOPE_KEYS, unwrap
from streamlr.decode.flatten import MAX_MESSAGE_BYTES, Tabulator, check_names, flatten
from streamlr.decode.framing import Headers, is_framed
from streamlr.decode.template import Template
from streamlr.errors import BadRecord, Reason, Reject
from streamlr.features.schema import Rules
from streamlr.features.selection import Selection
from streamlr.source import Delivery

MAX_JSON_ROWS = 100_000
SAMPLES = 48

ReadFramed = Callable[[bytes, Headers], dict[str, Any]]


@dataclass(frozen=True)
class Decoded:
    tables: list[Table] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)


class Decoder:
    def __init__(
        self, selection: Selection, read_framed: ReadFramed | None = None, fast: bool = True
    ) -> None:
        """The fast path reads an absent field as null, so predictors must do without it."""
        self._selection = selection
        self._read_framed = read_framed
        self._fast = fast
        self._template: Template | None = None

    def decode(self, delivery: Delivery) -> Decoded:
        decoded = Decoded(rejects=list(delivery.rejects))
        if isinstance(delivery.content, Table):
            _add_table(delivery.content, decoded)
            return decoded
        rows = Tabulator()
        for origin in self._read_usual(delivery.content, decoded):
            try:
                parsed = self._parse(delivery, origin)
            except BadRecord as error:
                decoded.rejects.append(error.at(origin))
                continue
            if isinstance(parsed, Table):
                _add_table(parsed, decoded)
                continue
            for record in parsed:
                try:
                    rows.add(origin, flatten(self._open(record), self._selection))
                except BadRecord as error:
                    decoded.rejects.append(error.at(origin))
        decoded.tables.extend(rows.tables())
        return decoded

    def fields(self, delivery: Delivery, origin: int) -> list[str]:
        """Every name in one message, whatever the rules pick, to show to someone who is stuck."""
        with suppress(BadRecord):
            content = delivery.content
            parsed = content if isinstance(content, Table) else self._parse(delivery, origin)
            if isinstance(parsed, Table):
                return list(parsed.columns)
            flat = flatten({"_": self._open(parsed[0])}, Selection(Rules()))
            return [name.removeprefix("_.") for name in flat]
        return []

    def _read_usual(self, values: Sequence[bytes | None], decoded: Decoded) -> Iterable[int]:
        """Read what fits the template, and return the indexes of the rest."""
        if not self._fast or len(values) < SAMPLES:
            return range(len(values))
        template = self._template or self._make_template(values)
        if template is None:
            return range(len(values))
        table, misfits = template.read(values)
        if table:
            decoded.tables.append(table)
        self._template = template if len(misfits) <= len(values) // 8 else None
        return misfits

    def _make_template(self, values: Sequence[bytes | None]) -> Template | None:
        samples = []
        for value in values[:: len(values) // SAMPLES]:
            with suppress(BadRecord):
                record = _json(value) if value and len(value) <= MAX_MESSAGE_BYTES else None
                if isinstance(record, dict) and ENVELOPE_KEYS.isdisjoint(record):
                    check_names(flatten(record, self._selection))  # the limits bind the shape too
                    samples.append(record)
        with suppress(BadRecord):
            return Template(samples, self._selection) if len(samples) > SAMPLES // 2 else None
        return None

    def _parse(self, delivery: Delivery, origin: int) -> list[Any] | Table:
        assert not isinstance(delivery.content, Table)
        value = delivery.content[origin]
        if value is None:
            raise BadRecord(Reason.TOMBSTONE, "the value is null")
        if len(value) > MAX_MESSAGE_BYTES:
            raise BadRecord(Reason.TOO_LARGE, f"it is over {MAX_MESSAGE_BYTES >> 20} MiB")
        if is_arrow(value):
            columns = read_message(value)
            return Table(columns, np.full(len(next(iter(columns.values()), ())), origin))
        if self._read_framed and is_framed(value, headers := _headers(delivery, origin)):
            return [self._read_framed(value, headers)]
        try:
            return _records(value)
        except BadRecord as error:
            if error.reason is Reason.MALFORMED and is_framed(value, _headers(delivery, origin)):
                raise BadRecord(
                    Reason.UNKNOWN_SCHEMA,
                    "it looks like Avro, Protobuf or JSON Schema from a schema registry: "
                    "set --schema-registry-url",
                ) from None
            raise

    def _open(self, record: object) -> dict[str, Any]:
        if not isinstance(record, dict):
            raise BadRecord(Reason.NOT_A_RECORD, "an item of the array is not an object")
        return unwrap(record, self._selection.labels[0])


def _headers(delivery: Delivery, origin: int) -> Headers:
    return delivery.message(origin).headers if delivery.message else None


def _add_table(table: Table, decoded: Decoded) -> None:
    try:
        check_names(table.columns)
    except BadRecord as error:
        decoded.rejects.extend(map(error.at, dict.fromkeys(table.origins.tolist())))
    else:
        if len(table.origins):
            decoded.tables.append(table)


def _json(value: bytes) -> Any:
    """pydantic's parser takes the bare NaN that Python writes, and bounds nesting."""
    try:
        return from_json(value.removeprefix(BOM_UTF8))
    except ValueError as error:
        reason = Reason.TOO_LARGE if "recursion limit" in str(error) else Reason.MALFORMED
        raise BadRecord(reason, f"it cannot be read as JSON: {error}") from None


def _records(value: bytes) -> list[Any]:
    parsed = _json(value) if value.strip() else None
    if isinstance(parsed, dict):
        return [parsed]
    if parsed is None or parsed == []:
        raise BadRecord(Reason.EMPTY, "it holds no record")
    if isinstance(parsed, list) and len(parsed) > MAX_JSON_ROWS:
        raise BadRecord(Reason.TOO_LARGE, f"the array has more than {MAX_JSON_ROWS:,} items")
    if not isinstance(parsed, list) or not any(isinstance(item, dict) for item in parsed):
        raise BadRecord(Reason.NOT_A_RECORD, "it is neither an object nor an array of objects")
    return parsed
