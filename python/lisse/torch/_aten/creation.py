"""Operators that make tensors of numbers, read numbers from tensors, or check them."""

import math
from typing import Any

import numpy as np

import lisse
from lisse import _core, lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, Number, convert, is_integral, rule
from lisse.typing import DType


@rule("full")
def full(size: Ints, value: Number | Array, *, dtype: DType) -> Array:
    return jnp.broadcast_to(convert(value, dtype), size)


@rule("full_like fill.Scalar fill.Tensor")
def full_like(x: Array, value: Number | Array, *, dtype: DType) -> Array:
    return full(x.shape, value, dtype=dtype)


@rule("empty.memory_format empty_strided empty_permuted zeros _efficientzerotensor")
def zeros(size: Ints, layout: Ints = (), *, dtype: DType) -> Array:
    return full(size, 0, dtype=dtype)


@rule("empty_like zeros_like")
def zeros_like(x: Array, *, dtype: DType) -> Array:
    return full(x.shape, 0, dtype=dtype)


@rule("scalar_tensor")
def scalar(value: Number, *, dtype: DType) -> Array:
    return convert(value, dtype)


@rule("prims::iota")
def iota(length: int, start: Any, step: Any, requires_grad: bool = False, *, dtype: DType) -> Array:
    exact = INDEX if is_integral(dtype) else np.dtype(np.float64)
    values = lax.iota(exact, length)
    values = values if step == 1 else values * convert(step, exact)
    return values if start == 0 else values + convert(start, exact)


@rule("arange.start_step")
def arange(start: Any, end: Any, step: Any, *, dtype: DType) -> Array:
    if dtype == INDEX:
        start, end, step = (int(x) if isinstance(x, float) else x for x in (start, end, step))
    if any(isinstance(x, float) for x in (start, end, step)):
        return iota(math.ceil((end - start) / step), start, step, dtype=dtype)
    return iota(end - start if step == 1 else -((start - end) // step), start, step, dtype=dtype)


@rule("_local_scalar_dense")
def item(x: Array) -> Any:
    return x.item()


@rule("_assert_async _assert_async.msg")
def check(condition: Array, message: str = "an assertion of the model failed") -> None:
    lisse.check(condition != 0, message)


@rule("_assert_scalar")
def check_number(condition: bool | Array, message: str) -> None:
    if isinstance(condition, Array):  # it is about named sizes
        check(condition, message)
    elif not condition:
        _core.fail("CheckError", message)


@rule("_assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size")
def checked_by_the_tracer(*arguments: Any) -> None:
    pass
