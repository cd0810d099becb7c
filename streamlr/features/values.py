"""How one cell reads as a number or as a level, whichever format it came in."""

import hashlib
import math
import re
from datetime import datetime, tzinfo

from streamlr.batch import Scalar
from streamlr.features.schema import CATEGORY, NUMBER, TIME

MAX_MAGNITUDE = 1e100
MAX_LEVEL_LENGTH = 100
UNREADABLE = math.inf  # so that one test of magnitude finds every bad number

_NO_LEVEL = frozenset({"", "null", "nan", "nat", "n/a", "#n/a", "<na>", "\\n"})
# Among numbers these mean "missing". Among words they may be real: NA is also a region.
_NO_NUMBER = _NO_LEVEL | {"na", "none", "?", "-", "--", "."}
_BOOLEANS = {"true": 1.0, "false": 0.0}
_JSON_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def number_of(value: Scalar, zone: tzinfo) -> float:
    """NaN if missing. A time becomes seconds since 1970, in `zone` unless it names its own."""
    if value is None:
        return math.nan
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        text = str(value).strip()
    if text.lower() in _NO_NUMBER:
        return math.nan
    if moment := _time_of(text):
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp()
    return _BOOLEANS.get(text.lower(), UNREADABLE)


def level_of(value: Scalar) -> str | None:
    """None if missing. 7, 7.0 and "7.0" are one level, and "007" is another."""
    if value is None:
        return None
    text = str(value).strip()
    if len(text) > MAX_LEVEL_LENGTH:
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]
        return f"{text[: MAX_LEVEL_LENGTH - 17]}~{digest}"
    lower = text.lower()
    if lower in _NO_LEVEL:
        return None
    if lower in _BOOLEANS:
        return str(int(_BOOLEANS[lower]))
    if (number := _JSON_NUMBER.fullmatch(text)) and (number[2] or number[3]):
        return str(float(text)).removesuffix(".0")
    return text


def role_of(value: Scalar) -> str | None:
    """The role that a value votes for. A missing one has no vote."""
    text = str(value).strip().lower()
    if text in _NO_NUMBER:
        return None
    try:
        float(text)
    except ValueError:
        if text in _BOOLEANS:
            return NUMBER
        return TIME if _time_of(text.upper()) else CATEGORY
    return CATEGORY if "_" in text else NUMBER  # Python alone reads 18_24 as a number


def _time_of(text: str) -> datetime | None:
    if text[4:5] != "-":  # without dashes, many a hexadecimal id would pass for a date
        return None
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None
