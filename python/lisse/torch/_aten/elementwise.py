"""Operators that work on each element alone."""

import operator
from collections.abc import Callable

import lisse
from lisse import lax, nn
from lisse import numpy as jnp
from lisse._core import Array
from lisse.scipy import special
from lisse.torch._aten.table import Number, convert, is_integral, rule, widened
from lisse.typing import DType

_SAME_NAME = "acos acosh asin asinh atan atanh ceil cos cosh exp exp2 expm1 floor log log10 log1p log2 round sin sinh"
_UNARY: dict[str, Callable[..., Array]] = {
    **{name: getattr(jnp, name) for name in f"{_SAME_NAME} sqrt tan tanh trunc reciprocal logical_not".split()},
    "bitwise_not": jnp.invert,
    "digamma": special.digamma,
    "erf": lax.erf,
    "erfc": lax.erfc,
    "erfinv": lax.erf_inv,
    "i0": special.i0,
    "lgamma": special.gammaln,
    "neg": jnp.negative,
    "relu": nn.relu,
    "rsqrt": lax.rsqrt,
    "sigmoid": lax.logistic,
    "silu": nn.silu,
}
_BINARY: dict[str, Callable[..., Array]] = {
    "atan2": jnp.atan2,
    "bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor": jnp.bitwise_and,
    "bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor": jnp.bitwise_or,
    "bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor": jnp.bitwise_xor,
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor __lshift__.Scalar": jnp.left_shift,
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor __rshift__.Scalar": jnp.right_shift,
    "copysign.Tensor copysign.Scalar": jnp.copysign,
    "fmax": jnp.fmax,
    "fmin": jnp.fmin,
    "gcd": jnp.gcd,
    "hypot": jnp.hypot,
    "igamma": special.gammainc,
    "igammac": special.gammaincc,
    "lcm": jnp.lcm,
    "logical_and": jnp.logical_and,
    "logical_or": jnp.logical_or,
    "logical_xor": jnp.logical_xor,
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "mul.Tensor mul.Scalar": jnp.multiply,
}
# The dtype of their result says nothing of how to compute it.
_UNPROMOTED: dict[str, Callable[..., Array]] = {
    "abs": jnp.abs,
    "angle": jnp.angle,
    "complex": lambda real, imag: lax.complex(*jnp.broadcast_arrays(real, imag)),
    "_conj _conj_physical": jnp.conj,
    "isinf": jnp.isinf,
    "isnan": jnp.isnan,
    "_neg_view": jnp.negative,
    "nextafter": jnp.nextafter,
    "polar": lambda size, angle: lax.complex(size * jnp.cos(angle), size * jnp.sin(angle)),
    "signbit": jnp.signbit,
}

for _table, _operands in ((_UNARY, 1), (_BINARY, 2), (_UNPROMOTED, 0)):
    for _names, _function in _table.items():
        rule(_names, operands=_operands)(_function)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rule(f"{_name}.Tensor {_name}.Scalar", operands=2, compares=True)(getattr(operator, _name))


def scaled(x: Array, factor: Number) -> Array:
    return x if isinstance(factor, Number) and factor == 1 else x * convert(factor, x.dtype)


@rule("add.Tensor add.Scalar", operands=2)
def add(a: Array, b: Array, alpha: Number) -> Array:
    return a + scaled(b, alpha)


@rule("sub.Tensor sub.Scalar", operands=2)
def subtract(a: Array, b: Array, alpha: Number) -> Array:
    return a - scaled(b, alpha)


def _divisor(b: Array) -> Array:
    if is_integral(b.dtype):
        lisse.check(b != 0, "ZeroDivisionError: an integer is divided by zero")
    return b


@rule("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor true_divide.Scalar", operands=2)
def divide(a: Array, b: Array, rounding_mode: str | None = None) -> Array:
    if rounding_mode is None:
        return a / b
    if rounding_mode == "floor":
        return jnp.floor_divide(a, _divisor(b))
    return lax.div(*jnp.broadcast_arrays(a, _divisor(b))) if is_integral(a.dtype) else jnp.trunc(a / b)


@rule("remainder.Tensor remainder.Scalar remainder.Scalar_Tensor", operands=2)
def remainder(a: Array, b: Array) -> Array:
    return jnp.remainder(a, _divisor(b))


@rule("fmod.Tensor fmod.Scalar", operands=2)
def fmod(a: Array, b: Array) -> Array:
    return jnp.fmod(a, _divisor(b))


@rule("pow.Tensor_Tensor pow.Scalar", operands=2)
def power(base: Array, exponent: Array) -> Array:
    if base.dtype.kind != "i":
        return jnp.power(base, exponent)
    return jnp.where((exponent >= 0) | (jnp.abs(base) == 1), jnp.power(base, jnp.abs(exponent)), 0)


@rule("pow.Tensor_Scalar", operands=1)
def fixed_power(base: Array, exponent: Number) -> Array:
    if exponent in (0.5, -0.5):
        return lax.sqrt(base) if exponent == 0.5 else lax.rsqrt(base)
    if exponent in range(-4, 9) and base.dtype.kind != "b":
        return lax.integer_pow(base, int(exponent.real))
    return power(base, convert(exponent, base.dtype))


@rule("round.decimals", operands=1)
def round_to(x: Array, decimals: int) -> Array:
    return jnp.round(x, decimals)


@rule("polygamma")
def polygamma(order: int, x: Array, *, dtype: DType) -> Array:
    return special.polygamma(order, widened(convert(x, dtype)))


@rule("sign")
def sign(x: Array) -> Array:
    """NaN gives 0."""
    return x if x.dtype.kind == "b" else convert(x > 0, x.dtype) - convert(x < 0, x.dtype)


@rule("clamp clamp.Tensor", operands=3)
def clamp(x: Array, low: Array | None, high: Array | None) -> Array:
    """By selection, so that the derivative at a bound is 1."""
    if low is not None:
        x = jnp.where((x < low) | jnp.isnan(low), low, x)
    return x if high is None else jnp.where((x > high) | jnp.isnan(high), high, x)


@rule("hardtanh", operands=3)
def hard_tanh(x: Array, low: Array, high: Array) -> Array:
    """The derivative at a bound is 0."""
    return jnp.where(x <= low, low, jnp.where(x >= high, high, x))


@rule("where.self")
def where(condition: Array, a: Array, b: Array, *, dtype: DType) -> Array:
    return jnp.where(condition, convert(a, dtype), convert(b, dtype))


@rule("leaky_relu", operands=2)
def leaky_relu(x: Array, slope: Array) -> Array:
    return jnp.where(x > 0, x, x * slope)


@rule("elu", operands=1)
def elu(x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    return jnp.where(x > 0, scaled(x, scale), alpha * scale * jnp.expm1(scaled(jnp.where(x > 0, 0, x), input_scale)))


@rule("gelu", operands=1)
def gelu(x: Array, approximate: str) -> Array:
    return nn.gelu(x, approximate == "tanh")


@rule("_to_copy prims::convert_element_type")
def to(x: Array, *, dtype: DType) -> Array:
    return convert(x, dtype)
