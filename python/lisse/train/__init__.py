"""Training: batches of data, a step, and the loop round it. See docs/training.md."""

from lisse import _tracebacks
from lisse.train._loader import Loader
from lisse.train._step import State, Step
from lisse.train._trainer import Progress, Result, Trainer, load_state

__all__ = ["Loader", "Progress", "Result", "State", "Step", "Trainer", "load_state"]

_tracebacks.wrap_public_functions(__name__)
