"""What the encoder knows about a stream's columns. Checkpoints carry it to predictors."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Rules:
    """The user's choices."""

    target: str = "target"
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    timezone: str = "UTC"
    sample_weight: str | None = None
    target_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Schema:
    rules: Rules = field(default_factory=Rules)
