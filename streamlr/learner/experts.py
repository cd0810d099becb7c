"""`auto`'s candidates: ridge regressions with memories from endless to a single record."""

import math

import numpy as np

from streamlr.batch import Floats
from streamlr.learner.bounds import solved
from streamlr.learner.columns import LEVEL, TABLE, WIDE, of_kind
from streamlr.learner.moments import Lines, Moments, diagonal_of

# The last one is shrunk by half instead, which pays when the features' relations shift.
HALF_LIVES = np.array([np.inf, 8192, 1024, 128, 32, 4, 0.3, np.inf])
SETTLED = 2  # the shortest memory that knows the features' scale
LEVEL_ONLY = np.array([0, 4, 6])  # memories that also offer their mean target, with no features
MEMORIES = np.concatenate([np.arange(len(HALF_LIVES)), LEVEL_ONLY])  # one for each candidate
COSTLY = 32  # from this width on, a solve is worth avoiding
PULL = 4.0  # in records: how hard a memory is drawn to the weights of the next longer one


def solve(moments: Moments, previous: Lines, l2: float, caution: Floats | None) -> Lines:
    """One step for every memory. The longest is drawn to 0, by as much as the noise warrants."""
    count, width = moments.mean.shape
    rows = float(moments.rows[0])
    to_zero = _unexplained(moments.scatter[0], previous.slopes[0, 1:], rows) * width**0.5
    pull = (np.array([to_zero, *[PULL] * (count - 2), rows][:count]) / moments.rows)[:, None]
    if caution is not None:
        pull = pull * caution
    # The floor keeps duplicated columns solvable however many rows there are.
    ridge = ((pull + 1e-11) * moments.mass[:, None] * _scales(moments))[:, 1:]
    goal = -moments.scatter[:, 1:, 0]
    goal[1:-1] += ridge[1:-1] * previous.slopes[: max(count - 2, 0), 1:]
    if l2:
        ridge += l2 * moments.mass[:, None]

    slopes = np.zeros(previous.slopes.shape)
    slopes[:, 0] = 1.0
    scatter = moments.scatter[:, 1:, 1:]
    if width >= COSTLY:
        # Memories that hold nothing but the last batch can share one answer.
        own = np.ones(count, dtype=bool)
        own[1:-1] = moments.rows[:-2] > moments.rows[1:-1] * (1 + 1e-4)
        slopes[:count, 1:] = _solve(scatter[own], ridge[own], goal[own])[own.cumsum() - 1]
    else:
        slopes[:count, 1:] = _solve(scatter, ridge, goal)
    return Lines(slopes, np.vecdot(slopes, moments.mean.take(MEMORIES[: len(slopes)], axis=0)))


def _solve(scatter: Floats, ridge: Floats, goal: Floats) -> Floats:
    """In standardised units, because pivoting compares columns."""
    unit = 1 / np.sqrt(scatter.diagonal(axis1=1, axis2=2) + ridge)
    matrix = np.multiply(scatter, unit[:, :, None], order="C")
    matrix *= unit[:, None, :]
    diagonal_of(matrix)[:] = 1 + 1e-13  # a ridge can be lost beside a huge scatter
    return solved(matrix, (goal * unit)[:, :, None])[:, :, 0] * unit


def _unexplained(scatter: Floats, slopes: Floats, rows: float) -> float:
    """1 - R², adjusted for the number of columns. R ignores how much the slopes were shrunk."""
    freedom = rows - len(slopes)
    products = scatter[:, 1:].dot(slopes)
    fitted, total = float(products[1:].dot(slopes)), float(scatter[0, 0])
    if freedom <= 1 or not (fitted > 0 and total > 0):
        return 1.0
    correlation = float(products[0]) / math.sqrt(fitted) / math.sqrt(total)
    if not abs(correlation) < 2:
        return 1.0
    return min((abs(1 - correlation**2) * rows + 1 / freedom) / freedom, 1.0)


def _scales(moments: Moments) -> Floats:
    """The squared size of a typical step in each column, which makes the ridge free of units."""
    scale = moments.variance()
    if len(scale) > 1:
        # A recent scale follows a change of units. The cap keeps a quiet feature from winding up.
        scale[SETTLED:] = scale[SETTLED]
        np.minimum(scale[0], 10 * scale[1:], out=scale[1:])
    share_scale(moments, scale)
    for kind in (TABLE, WIDE):
        places, _ = of_kind(kind, moments.keys)
        if places.size:  # these are in the target's units
            scale[:, places] += scale[:, :1]
    scale[scale == 0] = 1.0
    return scale


def share_scale(moments: Moments, scale: Floats) -> None:
    """Give a category's levels one scale, so that their weights sum to 0 and rare ones shrink."""
    places, keys = of_kind(LEVEL, moments.keys)
    if places.size:
        numbers: dict[str, int] = {}
        groups = [numbers.setdefault(name, len(numbers)) for _, name, _ in keys]
        squares = scale[0, places] + moments.mean[0, places] ** 2
        scale[:, places] = np.bincount(groups, squares)[groups]
