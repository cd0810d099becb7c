"""`exact`: plain least squares on mean-filled and one-hot columns."""

import numpy as np

from streamlr.batch import Floats
from streamlr.learner.bounds import bounded
from streamlr.learner.columns import GAP, LEVEL, NUMBER, Keys, locate, of_kind
from streamlr.learner.experts import share_scale
from streamlr.learner.moments import Lines, Moments

# Directions weaker than this are rounding. A category's levels always leave such a direction, and
# merging must not lift it over the cutoff, so they get a wider berth.
RANK_CUTOFF = 1e-14
ONE_HOT_RANK_CUTOFF = 1e-12


def solve(moments: Moments, l2: float) -> Lines:
    """Of equally good answers, the smallest in standardised units."""
    scale = moments.variance()
    share_scale(moments, scale)
    used = scale[0] > 0
    used[0] = used[of_kind(GAP, moments.keys)[0]] = False
    unit = (scale[0, used] + l2) ** -0.5
    covariance = moments.scatter[0] / moments.mass[0]
    matrix = covariance[np.ix_(used, used)] + l2 * np.eye(len(unit))
    matrix = bounded(matrix * unit[:, None] * unit)

    cutoff = ONE_HOT_RANK_CUTOFF if of_kind(LEVEL, moments.keys)[1] else RANK_CUTOFF
    slopes = np.zeros(scale.shape)
    slopes[0, 0] = 1.0
    slopes[0, used] = -np.linalg.lstsq(matrix, covariance[used, 0] * unit, cutoff)[0] * unit
    return Lines(slopes, slopes @ moments.mean[0])


def gap_keys(old: Moments, batch: Moments) -> Keys:
    """A number that only one side has is missing on the other."""
    before, now = (set(of_kind(NUMBER, side.keys)[1]) for side in (old, batch))
    changed = before ^ now if old.mass[0] else set()
    return tuple((GAP, name, "") for _, name, _ in sorted(changed))


def refilled(moments: Moments, keys: Keys, constants: Floats) -> Moments:
    """Select columns, as if every missing value had been filled with today's mean.

    Changing a fill adds a multiple of the gap column to its number, so no row is needed again.
    """
    gaps, named = of_kind(GAP, keys)
    numbers = locate(tuple((NUMBER, name, "") for _, name, _ in named), keys)
    constants = constants.copy()
    constants[gaps] = locate(keys, moments.keys)[numbers] < 0
    selected = moments.select(keys, constants)
    mean, scatter = selected.mean[0], selected.scatter[0]
    change = constants[numbers] - mean[numbers]
    mean[numbers] += change * mean[gaps]
    scatter[:, numbers] += change * scatter[:, gaps]
    scatter[numbers] += change[:, None] * scatter[gaps]
    return selected
