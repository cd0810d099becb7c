"""What a learner is told, and all that it remembers."""

from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal

import numpy as np

from streamlr.batch import Batch
from streamlr.learner.blend import Evidence
from streamlr.learner.chance import Chance
from streamlr.learner.change import Change
from streamlr.learner.levels import LevelTable
from streamlr.learner.moments import Lines, Moments
from streamlr.learner.outliers import Doubt
from streamlr.learner.ranges import Ranges
from streamlr.learner.wide import Wide


@dataclass(frozen=True)
class LearnerOptions:
    optimizer: Literal["auto", "exact", "sgd"] = "auto"
    learning_rate: float = 0.01  # for `sgd`
    l2: float = 0.0  # the loss is the mean squared error plus l2 times the squared weights
    half_life: float | None = None  # in records; None lets `auto` choose

    @property
    def one_hot_room(self) -> int:
        """How many levels, over all categories, can have a column of their own."""
        return 64 if self.optimizer == "auto" else 512


@dataclass(eq=False)
class LearnerState:
    options: LearnerOptions = field(default_factory=LearnerOptions)
    records: int = 0
    batch_size: int = 1  # of the last summary

    ranges: Ranges = field(default_factory=Ranges)
    doubts: tuple[Doubt, ...] = ()
    opening: tuple[Batch, ...] = ()  # the first rows, kept until they can be judged
    creep: dict[str, float] = field(default_factory=dict)  # see `opening.py`
    opening_outliers: int = 0
    informed: bool = False  # `ranges` began with hindsight of those rows

    moments: Moments = field(default_factory=Moments)
    lines: Lines = field(default_factory=Lines)
    evidence: Evidence | None = None
    chance: Chance = field(default_factory=Chance)
    change: Change = field(default_factory=Change)
    tables: dict[str, LevelTable] = field(default_factory=dict)
    wide: Wide | None = None
    fallback: "Fallback | None" = None

    rises: int = 0
    falls: int = 0
    last_target: float = 0.0
    spread: float = 1.645  # half the 90% interval, in RMSEs; it starts as the normal one


@dataclass(eq=False)
class Fallback:
    state: LearnerState  # from before the values left their range
    moved_at: int = 0  # the number of records learned when they last went further
    calm: int = 0  # records in a row that are back within it


def clone(node: Any) -> Any:
    """Copy what learning changes in place. `deepcopy` would visit every level's name."""
    if isinstance(node, np.ndarray):
        return node.copy()
    if isinstance(node, dict):
        is_flat = not is_dataclass(next(iter(node.values()), None))
        return node.copy() if is_flat else {key: clone(child) for key, child in node.items()}
    if is_dataclass(node) and not isinstance(node, type):
        return replace(node, **{f.name: clone(getattr(node, f.name)) for f in fields(node)})
    return node
