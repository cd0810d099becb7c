"""The first rows have nothing before them to be judged by, so they are kept and judged together."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from streamlr.batch import Batch, Floats
from streamlr.learner.columns import NUMBER, Key
from streamlr.learner.moments import Moments
from streamlr.learner.outliers import FIRST_VALUES, Span
from streamlr.learner.ranges import Ranges, gather
from streamlr.learner.state import LearnerOptions, LearnerState

ROWS = 64
MOST_CREEP = 16.0  # creep is a feature's variance over that of its steps: 1 for shuffled rows
CAUTION_HALF_LIFE = 128.0  # in records


def informed_start(options: LearnerOptions, batches: Sequence[Batch]) -> LearnerState:
    """An empty state that knows the ordinary range of each column in these batches."""
    parts: defaultdict[Key, list[Floats]] = defaultdict(list)
    for inputs in map(gather, batches):
        for key, column in zip(inputs.ranges.keys, inputs.values.T, strict=True):
            parts[key].append(column)
    spans, creep = {}, {}
    for key, pieces in parts.items():
        column = np.concatenate(pieces)
        column = column[~np.isnan(column)]
        if len(column) >= FIRST_VALUES:
            span = spans[key] = Span().with_bulk(column)
            column = column[~span.excludes(column, 0.0)]
            steps = np.mean(np.diff(column) ** 2) / 2
            if key[0] == NUMBER and steps and len(column) >= ROWS / 2:
                creep[key[1]] = float(np.clip(column.var() / steps, 1.0, MOST_CREEP))
    low, high = np.array([(span.low, span.high) for span in spans.values()]).T
    mass, mean = np.zeros((2, len(spans)))
    ranges = Ranges(tuple(spans), mass, mean, low.copy(), high.copy())
    return LearnerState(options, ranges=ranges, creep=creep, informed=True)


def caution(state: LearnerState, moments: Moments) -> Floats | None:
    """Extra shrinkage, while young, for features that creep from one row to the next.

    Such a feature has shown little of its range, and fits any drift of the target by chance. A
    weight learned from that is ruinous when the feature jumps.
    """
    if not state.creep or state.records > 8 * CAUTION_HALF_LIFE:
        return None
    factors = np.array([state.creep.get(name, 1.0) for _, name, _ in moments.keys])
    faded: Floats = 1 + (factors**2 - 1) * 0.5 ** (state.records / CAUTION_HALF_LIFE)
    return faded
