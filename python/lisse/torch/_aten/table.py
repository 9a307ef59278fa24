"""The table of ATen operators, and what their rules share.

A rule is a function of arrays. It takes the operator's arguments in the order of its schema, with the defaults filled
in, and without those that only say where and how the result is stored. Its results are converted to the dtypes that
PyTorch inferred. It can ask for two more by keyword: `dtype`, that of its first result, and a random `key`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import torch

import lisse
from lisse import lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.typing import DType

Number = bool | int | float | complex
Ints = Sequence[int]
_Function = TypeVar("_Function", bound=Callable[..., Any])

INDEX = np.dtype(np.int64)


@dataclass(frozen=True)
class Rule:
    function: Callable[..., Any]
    # So many leading arguments, numbers too, become arrays of the dtype that the result is computed in.
    operands: int = 0
    # The operands take their own common dtype, and not the result's.
    compares: bool = False
    # It works along an axis, which PyTorch allows a 0-d tensor too. The rule gets a vector in its place.
    along_axis: bool = False


RULES: dict[Any, Rule] = {}


def operator_named(name: str) -> Any:
    """The overload with a name like "relu", "add.Tensor" or "prims::iota"; None if this PyTorch lacks it."""
    namespace, _, rest = name.rpartition("::")
    packet, _, overload = rest.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace or "aten"), packet, None), overload or "default", None)


def rule(
    names: str, *, operands: int = 0, compares: bool = False, along_axis: bool = False
) -> Callable[[_Function], _Function]:
    """Makes a function the rule of the operators named, with spaces between them."""

    def register(function: _Function) -> _Function:
        for overload in filter(None, map(operator_named, names.split())):
            RULES[overload] = Rule(function, operands, compares, along_axis)
        return function

    return register


def is_integral(dtype: DType) -> bool:
    return dtype.kind in "biu"


def working_dtype(dtype: DType) -> DType:
    """PyTorch computes 16-bit floats in float32, and rounds once."""
    return np.dtype(np.float32) if dtype.itemsize == 2 and not is_integral(dtype) else dtype


def convert(x: Array | Number, dtype: DType) -> Array:
    """An array or a number in a dtype, by PyTorch's rules."""
    if isinstance(x, Number):
        if dtype.kind == "b":
            x = bool(x)
        elif dtype.kind in "iu":
            lowest, count = int(np.iinfo(dtype).min), 1 << 8 * dtype.itemsize
            x = (int(x.real) - lowest) % count + lowest
        return lax.full((), x, dtype)
    if not isinstance(x, Array):  # a named size
        return jnp.asarray(x, dtype)
    if x.dtype == dtype and not x.weak_type:
        return x
    if dtype.kind == "b":
        return x != 0
    if x.dtype.kind == "c" and dtype.kind != "c":
        x = lax.real(x)
    if dtype.kind in "iu" and dtype.itemsize < 4 and not is_integral(x.dtype):
        x = lax.convert_element_type(x, np.int32)  # from where it wraps, and doesn't saturate
    return lax.convert_element_type(x, dtype)


def widened(x: Array) -> Array:
    return convert(x, working_dtype(x.dtype))


def pulled_back(function: Callable[..., Array], cotangent: Array, x: Array, *others: Any) -> Array:
    """The rule of a backward operator, as the derivative of the forward one in its first argument."""
    result, pull_back = lisse.vjp(lambda x: function(x, *others), x)
    gradient: Array = pull_back(convert(cotangent, result.dtype))[0]
    return gradient


def along(x: Array, axis: int, index: Any) -> tuple[Any, ...]:
    """The subscript that applies `index` to one axis of x."""
    return (slice(None),) * (axis % x.ndim) + (index,)


def on_axis(vector: Array, axis: int, ndim: int) -> Array:
    """A vector, shaped to broadcast along one of `ndim` axes."""
    return lax.expand_dims(vector, [other for other in range(ndim) if other != axis % ndim])


def for_each_axis(values: Ints, count: int) -> list[int]:
    """PyTorch lets one number stand for all the spatial axes."""
    return list(values) * count if len(values) == 1 else list(values)
