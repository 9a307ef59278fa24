"""The forms of convolution and reduction that take Python's own objects: named tuples, trees and functions."""

import enum
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lisse import _core
from lisse._core import Array, numpy
from lisse._core import lax as core
from lisse.typing import ArrayLike, DTypeLike, PyTree

__all__ = [
    "ConvDimensionNumbers",
    "GatherDimensionNumbers",
    "GatherScatterMode",
    "ScatterDimensionNumbers",
    "conv",
    "conv_dimension_numbers",
    "conv_with_general_padding",
    "reduce",
    "reduce_window",
]

Padding = str | Sequence[Sequence[int]]


class ConvDimensionNumbers(NamedTuple):
    """The axes of each array of a convolution: batch or output feature, then feature, then the spatial ones."""

    lhs_spec: Sequence[int]
    rhs_spec: Sequence[int]
    out_spec: Sequence[int]


class GatherDimensionNumbers(NamedTuple):
    """Where a gather's windows lie in its operand and in its result."""

    offset_dims: tuple[int, ...]
    collapsed_slice_dims: tuple[int, ...]
    start_index_map: tuple[int, ...]
    operand_batching_dims: tuple[int, ...] = ()
    start_indices_batching_dims: tuple[int, ...] = ()


class ScatterDimensionNumbers(NamedTuple):
    """Where a scatter's windows lie in its updates and in its operand."""

    update_window_dims: Sequence[int]
    inserted_window_dims: Sequence[int]
    scatter_dims_to_operand_dims: Sequence[int]
    operand_batching_dims: Sequence[int] = ()
    scatter_indices_batching_dims: Sequence[int] = ()


class GatherScatterMode(enum.Enum):
    """What happens to a window that doesn't lie inside the operand. A broken promise clips."""

    CLIP = "clip"
    FILL_OR_DROP = "fill"
    PROMISE_IN_BOUNDS = "promise_in_bounds"


def conv_dimension_numbers(
    lhs_shape: Sequence[int], rhs_shape: Sequence[int], dimension_numbers: Any
) -> ConvDimensionNumbers:
    """Layouts such as `("NHWC", "HWIO", "NHWC")`, or None for channels first, as lists of axes."""
    axes = [spec or tuple(range(len(lhs_shape))) for spec in core._conv_dimensions(dimension_numbers)]
    if any(len(spec) != len(shape) for spec in axes for shape in (lhs_shape, rhs_shape)):
        _core.fail("ShapeError", f"the layouts {dimension_numbers} don't fit the shapes {lhs_shape} and {rhs_shape}")
    return ConvDimensionNumbers(*axes)


def conv(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: str,
    precision: Any = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`conv_general_dilated` with channels first and no dilation."""
    return core.conv_general_dilated(lhs, rhs, window_strides, padding, preferred_element_type=preferred_element_type)


def conv_with_general_padding(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Sequence[int],
    padding: Padding,
    lhs_dilation: Sequence[int] | None,
    rhs_dilation: Sequence[int] | None,
    precision: Any = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`conv_general_dilated` with channels first."""
    return core.conv_general_dilated(
        lhs, rhs, window_strides, padding, lhs_dilation, rhs_dilation, preferred_element_type=preferred_element_type
    )


def _monoid_of(computation: Callable[[Any, Any], Any]) -> int | None:
    """The number of the reduction that has its own kernel, if the function is a well-known one."""
    monoids = [
        (core.add, numpy.add, operator.add),
        (core.mul, numpy.multiply, operator.mul),
        (core.max, numpy.maximum),
        (core.min, numpy.minimum),
        (core.bitwise_and, numpy.bitwise_and, operator.and_),
        (core.bitwise_or, numpy.bitwise_or, operator.or_),
        (core.bitwise_xor, numpy.bitwise_xor, operator.xor),
    ]
    return next((number for number, names in enumerate(monoids) if any(computation is name for name in names)), None)


def _fold(
    run: Callable[..., list[Array]],
    operands: PyTree,
    inits: PyTree,
    computation: Callable[[Any, Any], Any],
    *options: Any,
) -> Any:
    leaves, structure = _core.flatten(operands)
    monoid = _monoid_of(computation) if len(leaves) == 1 else None

    def combine(earlier: list[Array], later: list[Array]) -> list[Any]:
        return _core.flatten(computation(structure.unflatten(earlier), structure.unflatten(later)))[0]

    return structure.unflatten(
        run(leaves, structure.flatten_up_to(inits), combine if monoid is None else monoid, *options)
    )


def reduce(
    operands: PyTree, init_values: PyTree, computation: Callable[[Any, Any], Any], dimensions: Sequence[int]
) -> Any:
    """Combines `init_values` and the elements along `dimensions` by an associative function of scalars."""
    return _fold(core._reduce, operands, init_values, computation, dimensions)


def reduce_window(
    operand: PyTree,
    init_value: PyTree,
    computation: Callable[[Any, Any], Any],
    window_dimensions: Sequence[int],
    window_strides: Sequence[int] | None = None,
    padding: Padding = "VALID",
    base_dilation: Sequence[int] | None = None,
    window_dilation: Sequence[int] | None = None,
) -> Any:
    """As `reduce`, over each of the windows that slide along the operand. With `lax.max` it is max pooling."""
    options = window_dimensions, window_strides, padding, base_dilation, window_dilation
    return _fold(core._reduce_window, operand, init_value, computation, *options)
