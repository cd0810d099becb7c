"""Avro bodies as plain records, read with the schema that wrote them."""

import json
from collections.abc import Iterable
from datetime import date, time
from decimal import Decimal
from io import BytesIO
from typing import Any
from uuid import UUID

from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from streamlr.decode import connect

PLAIN_TYPES = {"null", "boolean", "int", "long", "float", "double", "string", "enum"}


class AvroReader:
    def __init__(self, schema: str, references: Iterable[str]) -> None:
        """`references` come before the schemas that use them."""
        self._named: dict[str, Any] = {}
        for reference in references:
            parse_schema(json.loads(reference), self._named)
        self._schema = parse_schema(json.loads(schema), self._named)
        self._needs_converting: dict[str, bool | None] = {}
        self._convert_all = self._examine(self._schema)
        self._to_convert: list[str] = []
        if isinstance(self._schema, dict) and self._schema["type"] == "record":
            fields = self._schema["fields"]
            self._to_convert = [field["name"] for field in fields if self._examine(field["type"])]
            self._convert_all = False

    def __call__(self, body: bytes) -> Any:
        file = BytesIO(body)
        record: Any = schemaless_reader(file, self._schema, None)
        if file.tell() != len(body):
            raise ValueError("bytes are left over")
        for name in self._to_convert:
            record[name] = _plain(record[name])
        return _plain(record) if self._convert_all else record

    def _examine(self, schema: Any) -> bool:
        """Whether values need `_plain`. Refuses types with which a few bytes exhaust memory."""
        if isinstance(schema, list):
            return any([self._examine(branch) for branch in schema])  # noqa: C419  examine all
        if isinstance(schema, str):
            named = self._named.get(schema)
            return self._examine(named) if named else schema not in PLAIN_TYPES
        if schema["type"] in ("record", "error"):
            return self._examine_record(schema)
        if schema["type"] == "array" and self._takes_no_bytes(schema["items"]):
            raise ValueError("it has an array of empty items")
        if schema["type"] in ("array", "map"):
            return self._examine(schema.get("items") or schema["values"])
        if schema.get("connect.name") in connect.TEMPORAL and "logicalType" not in schema:
            schema["logicalType"] = schema["connect.name"]
        return "logicalType" in schema or schema["type"] not in PLAIN_TYPES

    def _examine_record(self, schema: dict[str, Any]) -> bool:
        name = schema["name"]
        if name not in self._needs_converting:
            self._needs_converting[name] = None
            self._needs_converting[name] = self._examine([f["type"] for f in schema["fields"]])
        verdict = self._needs_converting[name]
        if verdict is None:
            raise ValueError(f"{name} contains itself, so its nesting has no limit")
        return verdict

    def _takes_no_bytes(self, schema: Any) -> bool:
        if isinstance(schema, str):
            schema = self._named.get(schema, {"type": schema})
        if isinstance(schema, list):
            return False
        if "fields" in schema:
            return all(self._takes_no_bytes(field["type"]) for field in schema["fields"])
        return bool(schema["type"] == "null" or schema.get("size") == 0)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        if connect.is_scaled_decimal(value) and isinstance(value["value"], bytes):
            return connect.decimal(value["value"], value["scale"])
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    return None if isinstance(value, bytes) else value


def _read_temporal(count: int, writer_schema: Any, reader_schema: Any) -> str:
    return connect.iso_text(count, writer_schema["logicalType"])


# Debezium marks its dates with a Connect name alone. `_examine` makes that a logical type.
for _name in connect.TEMPORAL:
    LOGICAL_READERS[f"int-{_name}"] = LOGICAL_READERS[f"long-{_name}"] = _read_temporal
