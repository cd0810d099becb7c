"""The learner: batches in, a linear model out. It touches no socket, file or clock."""

from streamlr.learner.fitting import fit
from streamlr.learner.learner import Learner

__all__ = ["Learner", "fit"]
