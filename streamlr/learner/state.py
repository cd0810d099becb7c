"""What a learner is told, and all that it remembers."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from streamlr.batch import Floats


@dataclass(frozen=True)
class LearnerOptions:
    optimizer: Literal["auto", "exact", "sgd"] = "auto"
    learning_rate: float = 0.01  # for `sgd`
    l2: float = 0.0
    half_life: float | None = None  # in records; None lets `auto` choose


@dataclass(eq=False)
class LearnerState:
    options: LearnerOptions = field(default_factory=LearnerOptions)
    columns: tuple[tuple[str, str | None], ...] = ()
    count: float = 0.0
    mean: Floats = field(default_factory=lambda: np.zeros(1))
    scatter: Floats = field(default_factory=lambda: np.zeros((1, 1)))
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    bias: float = 0.0
