"""Normalizations, as the reductions over a row that the compiler makes one kernel of.

Their gradients, and batch normalization's running statistics, come from PyTorch's decompositions.
"""

from lisse import lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import Ints, convert, on_axis, rule


def _standardized(x: Array, axes: tuple[int, ...], epsilon: float) -> tuple[Array, Array, Array]:
    """The result, the mean, and the reciprocal of the standard deviation."""
    mean = jnp.mean(x, axes, keepdims=True)
    centered = x - mean
    reciprocal = lax.rsqrt(jnp.mean(jnp.square(centered), axes, keepdims=True) + epsilon)
    return centered * reciprocal, mean, reciprocal


def _affine(x: Array, weight: Array | None, bias: Array | None) -> Array:
    x = x if weight is None else x * convert(weight, x.dtype)
    return x if bias is None else x + convert(bias, x.dtype)


def _on_channels(x: Array, *vectors: Array | None) -> list[Array | None]:
    return [None if vector is None else on_axis(vector, 1, x.ndim) for vector in vectors]


@rule("native_layer_norm", operands=1)
def layer_norm(
    x: Array, shape: Ints, weight: Array | None, bias: Array | None, epsilon: float
) -> tuple[Array, Array, Array]:
    result, mean, reciprocal = _standardized(x, tuple(range(x.ndim - len(shape), x.ndim)), epsilon)
    return _affine(result, weight, bias), mean, reciprocal


@rule("native_group_norm", operands=1)
def group_norm(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    epsilon: float,
) -> tuple[Array, Array, Array]:
    grouped = x.reshape(batch, groups, channels // groups, *x.shape[2:])
    result, mean, reciprocal = _standardized(grouped, tuple(range(2, grouped.ndim)), epsilon)
    result = _affine(result.reshape(x.shape), *_on_channels(x, weight, bias))
    return result, mean.reshape(batch, groups), reciprocal.reshape(batch, groups)


@rule("_native_batch_norm_legit_no_training", operands=5)
def frozen_batch_norm(
    x: Array, weight: Array | None, bias: Array | None, mean: Array, variance: Array, momentum: float, epsilon: float
) -> tuple[Array, Array, Array]:
    """One multiply and one add for each element, which become the epilogue of a convolution before it."""
    scale = _affine(lax.rsqrt(variance + epsilon), weight, None)
    unsaved = jnp.zeros(0)
    return _affine(x, *_on_channels(x, scale, _affine(-mean, scale, bias))), unsaved, unsaved


@rule("_weight_norm_interface_backward", operands=4)
def weight_norm_gradients(
    cotangent: Array, direction: Array, size: Array, norms: Array, dim: int
) -> tuple[Array, Array]:
    """Of size * direction / norms, where the norms are the direction's over every axis but `dim`."""
    others = tuple(axis for axis in range(direction.ndim) if axis != dim)
    along = jnp.sum(cotangent * direction, others).reshape(norms.shape) / norms
    return size / norms * (cotangent - direction * (along / norms)), along
