"""Errors, sorted by who must act: the producer of one record, or the operator."""

from enum import StrEnum
from typing import NamedTuple


def public_name(setting: str) -> str:
    """pydantic keeps the name `json` for itself."""
    return setting.removeprefix("as_")


def flag(setting: str) -> str:
    """A setting as a message names it."""
    return "--" + public_name(setting).replace("_", "-")


class StreamlrError(Exception):
    """Stops a command. The message names the cause and the way forward."""


class SettingsError(StreamlrError, ValueError):
    """A setting is wrong, or contradicts the checkpoint."""


class SourceError(StreamlrError):
    """A topic or file cannot be read, or is not the one that the checkpoint came from."""


class CheckpointError(StreamlrError):
    """A store cannot be used."""


class Diverged(StreamlrError, ArithmeticError):
    """`sgd` is moving away from the answer."""


class Unavailable(StreamlrError):
    """A service is down for now. The same call may succeed later, so nothing is rejected."""


class MissingExtra(StreamlrError):
    def __init__(self, extra: str, purpose: str) -> None:
        super().__init__(
            f"{purpose} needs the '{extra}' extra: run pip install '.[{extra}]' in a checkout"
        )


class Reason(StrEnum):
    """Why a record was not learned. These are the values of the `reason` label."""

    TOMBSTONE = "tombstone"
    EMPTY = "empty"
    MALFORMED = "malformed"
    NOT_A_RECORD = "not_a_record"
    UNKNOWN_SCHEMA = "unknown_schema"
    TOO_LARGE = "too_large"
    CHANGE_EVENT = "change_event"
    ARRAY_LENGTH = "array_length"
    MISSING_TARGET = "missing_target"
    BAD_TARGET = "bad_target"
    TARGET_RANGE = "target_range"
    MISSING_FEATURE = "missing_feature"
    BAD_FEATURE = "bad_feature"
    BAD_WEIGHT = "bad_weight"


class Reject(NamedTuple):
    """A bad record, by the index of its message or row within a delivery."""

    origin: int
    reason: Reason
    detail: str


class BadRecord(StreamlrError, ValueError):
    """One record cannot be used. A trainer counts it and goes on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason

    def at(self, origin: int) -> Reject:
        return Reject(origin, self.reason, str(self))
