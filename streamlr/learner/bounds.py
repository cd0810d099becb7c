"""Inputs span 200 orders of magnitude, so products of them can overflow. What is kept cannot."""

import numpy as np

from streamlr.batch import Floats

LARGEST_ERROR = 1e105  # past any target, and small enough for sums of squares
LARGEST_WEIGHT = 1e203
SMALLEST_VARIANCE = 1e-202
SAMPLE_WEIGHTS = (1e-80, 1e80)

unwarned = np.errstate(all="ignore")


def bounded(values: Floats, limit: float = LARGEST_ERROR) -> Floats:
    """The same array, unless it holds something too large or not a number."""
    if np.vdot(values, values) < LARGEST_ERROR**2:
        return values
    return np.clip(np.nan_to_num(values), -limit, limit)


def solved(matrix: Floats, goal: Floats) -> Floats:
    """Zeros, if rounding has left the matrix singular."""
    try:
        return np.asarray(np.linalg.solve(matrix, goal), np.float64)
    except np.linalg.LinAlgError:
        return np.zeros(goal.shape)
