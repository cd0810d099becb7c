"""A small weight that chance could explain is left out of the model.

It gains next to nothing, and ruins predictions if its feature, quiet so far, jumps. In a stream,
chance explains more than the textbook says: a slow feature fits any slow error for a while.
"""

from dataclasses import dataclass, field

import numpy as np

from streamlr.batch import Floats
from streamlr.learner.bounds import bounded
from streamlr.learner.columns import NUMBER, TARGET, Keys, locate, of_kind, pick
from streamlr.learner.experts import HALF_LIVES, MEMORIES
from streamlr.learner.moments import Lines, Moments

WINDOW = 4  # the memory whose rows count as one block
INDEPENDENT = 2.0  # a weight must explain this many rows' worth of squared error (Akaike),
SERIAL = 32.0  # and this many times what serial correlation adds, which blocks understate
BUDGET = 0.02  # all that is left out may add this share to the squared error,
BUDGET_ROWS = 16.0  # and this many rows' worth


@dataclass(eq=False)
class Chance:
    """By column, the standard error of the sum of error times feature, from blocks of rows."""

    keys: Keys = (TARGET,)
    errors: Floats = field(default_factory=lambda: np.zeros(1))

    def of(self, keys: Keys) -> Floats:
        return self.errors if keys == self.keys else pick(self.errors, locate(keys, self.keys))

    def observed(self, moments: Moments, lines: Lines, rows: int) -> "Chance":
        """After `rows` more records."""
        slopes, gap = lines.slopes[0], moments.mean[WINDOW] - moments.mean[0]
        products = moments.scatter[WINDOW] @ slopes / moments.mass[WINDOW] + gap * (gap @ slopes)
        kept = 0.5 ** (rows / HALF_LIVES[WINDOW])
        block = rows * (1 + kept) / (1 - kept)
        # `hypot`, since the square of a product of two inputs can overflow.
        more = bounded(products * (block * rows) ** 0.5, 1e300)
        return Chance(moments.keys, np.hypot(self.of(moments.keys), more))


def pruned(lines: Lines, shares: Floats, moments: Moments, chance: Chance, error: float) -> Lines:
    """The candidates, less the numbers that the blend can spare. `error` is its squared error."""
    rows, slopes = float(moments.rows[0]), shares.dot(lines.slopes)
    scatter, mass = moments.scatter[0], moments.mass[0]
    deviation = np.sqrt(scatter.diagonal() / mass)
    gains = (slopes * deviation) ** 2
    serial = np.maximum((chance.of(moments.keys) / deviation) ** 2 / rows - error, 0.0)
    is_doubtful = gains * rows < INDEPENDENT * error + SERIAL * serial
    numbers, _ = of_kind(NUMBER, moments.keys)
    places = numbers[is_doubtful[numbers]]
    if not places.size:
        return lines

    # The weakest go first. Related features can matter together though none does alone.
    places = places[gains[places].argsort()]
    joint = scatter[places][:, places] / mass * slopes[places] * slopes[places, None]
    losses = joint.cumsum(axis=0).cumsum(axis=1).diagonal()
    places = places[np.maximum.accumulate(losses) <= error * (BUDGET + BUDGET_ROWS / rows)]
    spared = np.zeros(len(slopes))
    spared[places] = slopes[places]
    # Shares sum to 1, so taking the same from every candidate takes that much from the blend.
    centre = shares @ moments.mean[MEMORIES]
    return Lines(lines.slopes - spared, lines.bias - spared @ centre)
