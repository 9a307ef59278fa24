"""Other spellings of functions that `lax` or `numpy` already has."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from lisse import _core
from lisse._core import Array
from lisse._core import lax as core
from lisse._core import numpy as _numpy
from lisse._core.numpy import broadcast_shapes, exp2, nextafter
from lisse.typing import ArrayLike, DTypeLike

__all__ = [
    "approx_max_k",
    "approx_min_k",
    "batch_matmul",
    "broadcast_shapes",
    "broadcast_to_rank",
    "collapse",
    "dot",
    "exp2",
    "index_in_dim",
    "nextafter",
    "split",
]


def dot(
    lhs: Array,
    rhs: Array,
    precision: Any = None,
    preferred_element_type: DTypeLike | None = None,
    *,
    dimension_numbers: Any = None,
) -> Array:
    """`dot_general`, by default of the last axis of `lhs` with the first of `rhs`."""
    numbers = dimension_numbers or (((lhs.ndim - 1,), (0,)), ((), ()))
    return core.dot_general(lhs, rhs, numbers, preferred_element_type=preferred_element_type)


def batch_matmul(lhs: Array, rhs: Array, precision: Any = None) -> Array:
    """The products of the matrices in the last two axes. The axes before those don't broadcast."""
    batch = range(lhs.ndim - 2)
    return core.dot_general(lhs, rhs, (((lhs.ndim - 1,), (rhs.ndim - 2,)), (batch, batch)))


def broadcast_to_rank(x: ArrayLike, rank: int) -> Array:
    """Adds leading axes of size 1."""
    array = _numpy.asarray(x)
    return core.broadcast(array, (1,) * (rank - array.ndim))


def collapse(operand: Array, start_dimension: int, stop_dimension: int | None = None) -> Array:
    """Merges a range of axes into one."""
    start, stop, _ = slice(start_dimension, stop_dimension).indices(operand.ndim)
    shape = operand.shape
    return core.reshape(operand, (*shape[:start], math.prod(shape[start:stop]), *shape[stop:]))


def index_in_dim(operand: Array, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """One position along an axis, which must be in range."""
    taken = _numpy.take(operand, index, axis)
    return _numpy.expand_dims(taken, axis) if keepdims else taken


def split(operand: Array, sizes: Sequence[int], axis: int = 0) -> list[Array]:
    """Pieces of these sizes along an axis."""
    if sum(sizes) != operand.shape[axis]:
        _core.fail("ShapeError", f"the sizes {list(sizes)} don't add up to axis {axis} of shape {operand.shape}")
    bounds = itertools.accumulate(sizes, initial=0)
    return [core.slice_in_dim(operand, start, stop, axis=axis) for start, stop in itertools.pairwise(bounds)]


def approx_max_k(
    operand: Array,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> tuple[Array, Array]:
    """`top_k`. The result is exact, so it meets any `recall_target`."""
    values, indices = core.top_k(operand, k, axis=reduction_dimension)
    return values, indices


def approx_min_k(
    operand: Array,
    k: int,
    reduction_dimension: int = -1,
    recall_target: float = 0.95,
    reduction_input_size_override: int = -1,
    aggregate_to_topk: bool = True,
) -> tuple[Array, Array]:
    """The k least floats along an axis, and their positions. The result is exact."""
    values, indices = core.top_k(-operand, k, axis=reduction_dimension)
    return -values, indices
