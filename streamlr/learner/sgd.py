"""`sgd`: one step of textbook gradient descent a batch."""

from streamlr.errors import Diverged
from streamlr.learner.moments import Lines, Moments

HOPELESS = 1000.0  # errors this many times the largest target


def step(line: Lines, batch: Moments, rate: float, l2: float, largest_target: float) -> Lines:
    error = line.slopes @ batch.mean[0] - line.bias
    gradient = line.slopes @ batch.scatter[0] / batch.mass[0] + error * batch.mean[0]
    slopes = line.slopes - rate * (gradient + l2 * line.slopes)
    slopes[0, 0] = 1.0
    stepped = Lines(slopes, line.bias + rate * error)
    squared_error = stepped.error_products(batch).item()
    if not squared_error <= (HOPELESS * largest_target) ** 2:
        raise Diverged(
            f"sgd diverged at learning rate {rate:g}: lower --learning-rate, scale the features, "
            "or use --optimizer auto, which needs neither"
        )
    return stepped
