"""Opens Kafka Connect's envelope and Debezium's change events."""

from typing import Any


def unwrap(record: dict[str, Any], target: str) -> dict[str, Any]:
    if len(record) == 2 and "schema" in record and isinstance(record.get("payload"), dict):
        payload: dict[str, Any] = record["payload"]
        return payload
    return record
