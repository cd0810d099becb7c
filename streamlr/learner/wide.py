"""Many numeric features, at a cost linear in their number.

Each batch moves the `latest` weights by a proximal step, which cannot overshoot. Averaging those
removes their noise (Polyak and Juditsky, 1992). What each vector predicts enters the regression as
one column, so the blend chooses between them.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamlr.batch import Floats
from streamlr.learner.bounds import LARGEST_WEIGHT, SMALLEST_VARIANCE, bounded
from streamlr.learner.columns import WIDE, Keys, keys_for, locate, pick, union

Singles: TypeAlias = NDArray[np.float32]

WIDEST_DENSE = 256  # more numeric features than this are learned here
KEYS = keys_for(WIDE, ("lasting", "recent", "latest"))
RECENT_ROWS_PER_FEATURE = 8.0
STEPS = 3
SAMPLE_ROWS = 100
RESTRAINT = 0.1  # in rows per feature: how hard a step is held back


@dataclass(eq=False)
class Proposal:
    keys: Keys
    weights: Floats
    variance: Floats
    based_on: int  # the number of records that its author had learned


@dataclass(eq=False)
class Wide:
    keys: Keys
    weights: Floats  # in the order of KEYS, for features less their mean
    variance: Floats
    rows: float = 0.0

    def select(self, keys: Keys) -> "Wide":
        if keys == self.keys:
            return self
        if not self.keys:
            return Wide(keys, np.zeros((len(KEYS), len(keys))), np.zeros(len(keys)))
        places = locate(keys, self.keys)
        return Wide(keys, pick(self.weights, places), pick(self.variance, places), self.rows)

    def propose(
        self,
        x: Floats,
        residuals: Floats,
        weights: Floats | None,
        based_on: int,
        steps: int = STEPS,
    ) -> Proposal:
        """`x` is centred, and `residuals` are those of the latest weights."""
        rows, width = x.shape
        variance = np.einsum("ij,ij->j", x, x) / rows
        pooled = np.maximum(self.variance, variance * min(rows / 8, 1.0))
        unit = np.divide(
            1.0, np.sqrt(pooled), out=np.zeros(width), where=pooled > SMALLEST_VARIANCE
        )
        z = _standardised(x, unit)
        if weights is not None:
            roots = np.sqrt(weights / weights.mean())
            z *= roots[:, None]
            residuals = residuals * roots
        size = np.abs(residuals).max() or 1.0
        step = _ridge(z, (residuals / size).astype(np.float32), width * RESTRAINT, steps)
        latest = bounded(self.weights[-1] + step * unit * size, LARGEST_WEIGHT)
        return Proposal(self.keys, latest, variance, based_on)

    def updated(self, proposal: Proposal, rows: int, records: int) -> "Wide":
        old = self.select(union(self.keys, proposal.keys))
        places = locate(proposal.keys, old.keys)
        weights, variance, total = old.weights.copy(), old.variance.copy(), old.rows + rows
        # Proposals from one stale state are averaged, not added up.
        freshness = rows / (rows + max(records - proposal.based_on, 0))
        weights[-1, places] += freshness * (proposal.weights - weights[-1, places])
        lasting = 1 - (old.rows / total) ** 3
        recent = 1 - 0.5 ** (rows / (RECENT_ROWS_PER_FEATURE * max(1, len(variance))))
        weights[:-1] += np.array([[lasting], [max(lasting, recent)]]) * (weights[-1] - weights[:-1])
        share = np.where(variance[places] > 0, rows / total, 1.0)
        variance[places] += share * (proposal.variance - variance[places])
        return Wide(old.keys, weights, variance, total)


def _standardised(x: Floats, unit: Floats) -> Singles:
    """Single precision halves the memory traffic, and only the step is rounded."""
    if not np.all((unit < 1e20) & ((unit > 1e-20) | (unit == 0))):
        return (x * unit).astype(np.float32)
    z = x.astype(np.float32)  # twice as fast this way round
    z *= unit.astype(np.float32)
    return z


def _ridge(z: Singles, y: Singles, penalty: float, steps: int) -> Floats:
    """A few steps of conjugate gradients toward the ridge regression of y on z."""
    # A sample of rows shows the common factors. Damping those leaves the steps for the rest.
    sample = z[:: 1 + len(z) // SAMPLE_ROWS].astype(float)
    overlaps = sample @ sample.T
    strengths = np.linalg.eigvalsh(overlaps)
    bulk = 3 * abs(strengths[len(sample) // 2]) + penalty * len(sample) / len(z)
    rounding = 1e-12 * strengths[-1] + 1e-12
    damping = np.linalg.inv(overlaps + (bulk + rounding) * np.eye(len(sample)))
    solution, direction = np.zeros((2, z.shape[1]))
    gradient, previous = (y @ z).astype(float), 1.0
    for left in reversed(range(min(steps, len(z)))):
        damped = gradient - damping @ (sample @ gradient) @ sample
        norm = gradient @ damped
        if not norm > 1e-20:
            break
        direction = damped + norm / previous * direction
        image = z @ direction.astype(np.float32)
        length = norm / (image @ image + penalty * (direction @ direction))
        solution += length * direction
        if left:
            gradient -= length * (image @ z + penalty * direction)
        previous = norm
    return solution
