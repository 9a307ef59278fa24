"""Other spellings of functions that `lax` or `numpy` already has."""

from typing import Any

from lisse._core import Array
from lisse._core import lax as core
from lisse._core.numpy import broadcast_shapes, exp2, nextafter
from lisse.typing import DTypeLike

__all__ = [
    "approx_max_k",
    "approx_min_k",
    "broadcast_shapes",
    "dot",
    "exp2",
    "nextafter",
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
    """The k least elements along an axis, and their positions. The result is exact."""
    reverse_order = core.bitwise_not if operand.dtype.kind in "biu" else core.neg
    values, indices = core.top_k(reverse_order(operand), k, axis=reduction_dimension)
    return reverse_order(values), indices
