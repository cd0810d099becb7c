"""The learner: batches in, a linear model out. It touches no socket, file or clock."""

from streamlr.learner.learner import Learner, fit

__all__ = ["Learner", "fit"]
