"""What the encoder knows about a stream's columns. Checkpoints carry it to predictors."""

from dataclasses import dataclass, field

from streamlr.errors import SettingsError

MAX_MAGNITUDE = 1e100
NUMBER, TIME, CATEGORY = "number", "time", "category"
# Each array brings one more column, which holds its length. The role is that length, as text.
LENGTH = "#length"

VOTES_TO_SETTLE = 100
VOTES_TO_SETTLE_AS_TEXT = 2000  # numbers often follow a long run of placeholders
LEAD_TO_OVERTURN = 3


@dataclass(frozen=True)
class Rules:
    """The user's choices."""

    target: str = "target"
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    terms: tuple[str, ...] = ()
    timezone: str = "UTC"
    date_format: str | None = None
    sample_weight: str | None = None
    target_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Profile:
    """One column. Its first values vote on its role, so that one bad record cannot decide it."""

    votes: dict[str, int]  # by role, in order of first appearance
    seen: int = 0  # learned records that had a value
    last_seen: int = 0  # how many records had been learned by then

    @property
    def role(self) -> str:
        first, *others = self.votes
        if not others:
            return first
        leader = max(self.votes, key=self.votes.__getitem__)
        return leader if self.votes[leader] >= self.votes[first] + LEAD_TO_OVERTURN else first

    @property
    def votes_cast(self) -> int:
        return sum(self.votes.values())

    @property
    def votes_wanted(self) -> int:
        is_text = CATEGORY in self.votes and self.role == CATEGORY
        return max(0, (VOTES_TO_SETTLE_AS_TEXT if is_text else VOTES_TO_SETTLE) - self.votes_cast)


@dataclass(frozen=True)
class Schema:
    rules: Rules = field(default_factory=Rules)
    columns: dict[str, Profile] = field(default_factory=dict)
    records: int = 0
    frame_order: tuple[str, ...] = ()  # the columns of the frame that the library was first given

    @property
    def inputs(self) -> dict[str, str]:
        """The columns that a prediction reads, with their roles."""
        return {
            name: profile.role
            for name, profile in self.columns.items()
            if profile.seen and not name.endswith(LENGTH)
        }

    def had_by(self, share: float) -> list[str]:
        """The inputs that at least this share of the learned records had."""
        return [name for name in self.inputs if self.columns[name].seen >= share * self.records]

    @property
    def required(self) -> list[str]:
        return self.had_by(1.0)


def closed_range(low: float | str | None, high: float | str | None) -> tuple[float, float]:
    """An end that is left out is at the limit."""
    low = -MAX_MAGNITUDE if low in (None, "") else max(float(low or 0), -MAX_MAGNITUDE)
    high = MAX_MAGNITUDE if high in (None, "") else min(float(high or 0), MAX_MAGNITUDE)
    if not low < high:
        raise SettingsError("the low end of the target's range must be below the high end")
    return low, high
