"""Special functions of real numbers. They broadcast, and can be differentiated to any order."""

from lisse import _core
from lisse._core.nn import logsumexp as logsumexp
from lisse._core.special import *
from lisse.typing import ArrayLike as _ArrayLike
from lisse.typing import Axis as _Axis


def softmax(x: _ArrayLike, /, *, axis: _Axis = None) -> _core.Array:
    """exp(x) / sum(exp(x)), by default over the whole array."""
    return _core.nn.softmax(x, axis)


def log_softmax(x: _ArrayLike, /, *, axis: _Axis = None) -> _core.Array:
    """x - logsumexp(x), by default over the whole array."""
    return _core.nn.log_softmax(x, axis)
