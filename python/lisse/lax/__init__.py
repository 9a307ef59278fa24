"""The primitive operations. They are strict: operands must share a dtype, unless one is a bare number."""

import enum as _enum
from typing import TypeVar as _TypeVar

from lisse import _core, _tracebacks
from lisse import tree as _tree
from lisse._core.lax import *
from lisse._sharding.arrays import with_sharding_constraint as with_sharding_constraint
from lisse.lax import linalg as linalg
from lisse.lax._collectives import *
from lisse.lax._control_flow import *
from lisse.lax._linear_solve import custom_linear_solve as custom_linear_solve
from lisse.lax._linear_solve import custom_root as custom_root
from lisse.lax._shorthand import *
from lisse.lax._windows import *

_T = _TypeVar("_T")


class RoundingMethod(_enum.IntEnum):
    """Where `round` sends a half."""

    AWAY_FROM_ZERO = 0
    TO_NEAREST_EVEN = 1


class FftType(_enum.IntEnum):
    """Which transform `fft` takes."""

    FFT = 0
    IFFT = 1
    RFFT = 2
    IRFFT = 3


class Precision(_enum.Enum):
    """Accepted wherever JAX takes it. It has no effect; `default_matmul_precision` has."""

    DEFAULT = 0
    HIGH = 1
    HIGHEST = 2


def stop_gradient(x: _T) -> _T:
    """The same tree, with a derivative of zero."""
    stopped: _T = _tree.map(lambda leaf: _core.lax._stop_gradient(leaf) if isinstance(leaf, _core.Array) else leaf, x)
    return stopped


def optimization_barrier(operand: _T, /) -> _T:
    """The same tree. What is computed from each array is neither merged nor fused with the work that came before it.

    It doesn't order the arrays among themselves.
    """
    barrier = _core.lax._optimization_barrier
    same: _T = _tree.map(lambda leaf: barrier(leaf) if isinstance(leaf, _core.Array) else leaf, operand)
    return same


_tracebacks.wrap_public_functions(__name__)
