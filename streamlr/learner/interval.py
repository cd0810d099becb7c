"""The 90% interval, by online conformal prediction: it widens after too many misses."""

import math

import numpy as np

from streamlr.batch import Floats

MISS_RATE = 0.1
GAIN_PER_ROW = 0.02
MOST_GAIN = 3.0  # with normal errors, this corrects the width in one batch


def next_spread(spread: float, margin: float | None, errors: Floats) -> float | None:
    """A spread is half the width in RMSEs. As a value, not a step, it is safe to apply late."""
    if not margin:
        return None
    missed = np.count_nonzero(np.abs(errors) > margin) / len(errors)
    gain = min(GAIN_PER_ROW * len(errors), MOST_GAIN)
    return min(max(spread * math.exp(gain * (missed - MISS_RATE)), 0.01), 10.0)
