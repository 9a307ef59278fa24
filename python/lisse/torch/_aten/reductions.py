"""Operators that combine or order the elements along axes."""

import math
from collections.abc import Callable

from lisse import lax, nn
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, along, convert, on_axis, pulled_back, rule, widened, working_dtype
from lisse.typing import DType

Dims = int | Ints | None


def _axes(x: Array, dims: Dims) -> tuple[int, ...]:
    """To PyTorch an empty list means every axis."""
    listed = [dims] if isinstance(dims, int) else dims or range(x.ndim)
    return tuple(axis % x.ndim for axis in listed)


def _reduction(reduce: Callable[..., Array]) -> Callable[..., Array]:
    def reduced(x: Array, dims: Dims = None, keepdim: bool = False, *, dtype: DType) -> Array:
        return reduce(widened(convert(x, dtype)), _axes(x, dims), keepdims=keepdim)

    return reduced


_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "sum sum.dim_IntList": jnp.sum,
    "mean mean.dim": jnp.mean,
    "prod prod.dim_int": jnp.prod,
    "amax max": jnp.max,
    "amin min": jnp.min,
    "any any.dim": jnp.any,
}
for _names, _reduce in _REDUCTIONS.items():
    rule(_names, along_axis=True)(_reduction(_reduce))


@rule("any.dims", along_axis=True)
def any_along(x: Array, dims: Ints | None, keepdim: bool) -> Array:
    return jnp.any(x, None if dims is None else tuple(dims), keepdims=keepdim)


@rule("var_mean.correction", along_axis=True)
def variance_and_mean(x: Array, dims: Dims, correction: float | None, keepdim: bool) -> tuple[Array, Array]:
    x, axes = widened(x), _axes(x, dims)
    mean = jnp.mean(x, axes, keepdims=True)
    squares = jnp.sum(jnp.square(jnp.abs(x - mean) if x.dtype.kind == "c" else x - mean), axes, keepdims=keepdim)
    count = convert(math.prod(x.shape[axis] for axis in axes), squares.dtype)
    return squares / jnp.maximum(count - (1 if correction is None else correction), 0), mean.reshape(squares.shape)


@rule("var.correction", along_axis=True)
def variance(x: Array, dims: Dims, correction: float | None, keepdim: bool) -> Array:
    return variance_and_mean(x, dims, correction, keepdim)[0]


@rule("argmax", along_axis=True)
def argmax(x: Array, dim: int | None, keepdim: bool) -> Array:
    return jnp.argmax(x, dim, keepdims=keepdim)


@rule("argmin", along_axis=True)
def argmin(x: Array, dim: int | None, keepdim: bool) -> Array:
    return jnp.argmin(x, dim, keepdims=keepdim)


def _picked(x: Array, dim: int, positions: Array, keepdim: bool = True) -> tuple[Array, Array]:
    """The values and their positions. Among equal values, only the one that is picked gets a gradient."""
    values = jnp.take_along_axis(x, positions, dim, mode="promise_in_bounds")
    return (values, positions) if keepdim else (jnp.squeeze(values, dim), jnp.squeeze(positions, dim))


@rule("max.dim", along_axis=True)
def greatest(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return _picked(x, dim, argmax(x, dim, True), keepdim)


@rule("min.dim", along_axis=True)
def least(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return _picked(x, dim, argmin(x, dim, True), keepdim)


@rule("sort", along_axis=True)
def sort(x: Array, dim: int, descending: bool) -> tuple[Array, Array]:
    return _picked(x, dim, jnp.argsort(x, dim, stable=True, descending=descending))


@rule("sort.stable", along_axis=True)
def stable_sort(x: Array, stable: bool | None, dim: int, descending: bool) -> tuple[Array, Array]:
    return sort(x, dim, descending)


@rule("topk", along_axis=True)
def top_k(x: Array, k: int, dim: int, largest: bool, is_sorted: bool) -> tuple[Array, Array]:
    if largest:
        return lax.top_k(x, k, axis=dim)
    return _picked(x, dim, jnp.argsort(x, dim)[along(x, dim, slice(k))])


@rule("kthvalue", along_axis=True)
def kth_least(x: Array, k: int, dim: int, keepdim: bool) -> tuple[Array, Array]:
    return _picked(x, dim, jnp.argsort(x, dim)[along(x, dim, slice(k - 1, k))], keepdim)


@rule("median.dim", along_axis=True)
def median(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
    """The lower of two middle elements, or the first NaN."""
    middle, is_nan = kth_least(x, (x.shape[dim] + 1) // 2, dim, True)[1], jnp.isnan(x)
    return _picked(x, dim, jnp.where(jnp.any(is_nan, dim, keepdims=True), argmax(is_nan, dim, True), middle), keepdim)


@rule("median")
def median_of_all(x: Array) -> Array:
    return median(x.ravel(), 0, False)[0] if x.size > 0 else jnp.full((), jnp.nan)


@rule("cumsum", along_axis=True)
def cumulative_sum(x: Array, dim: int, *, dtype: DType) -> Array:
    return jnp.cumsum(widened(convert(x, dtype)), dim)


@rule("cumprod", along_axis=True)
def cumulative_product(x: Array, dim: int, *, dtype: DType) -> Array:
    return jnp.cumprod(widened(convert(x, dtype)), dim)


@rule("logcumsumexp", operands=1, along_axis=True)
def cumulative_logsumexp(x: Array, dim: int) -> Array:
    return lax.cumlogsumexp(x, dim % x.ndim)


def _running(extreme: Callable[[Array, int], Array]) -> Callable[[Array, int], tuple[Array, Array]]:
    def with_positions(x: Array, dim: int) -> tuple[Array, Array]:
        is_record = (x == extreme(x, dim % x.ndim)) | jnp.isnan(x)
        records = jnp.where(is_record, on_axis(lax.iota(INDEX, x.shape[dim]), dim, x.ndim), 0)
        return _picked(x, dim, lax.cummax(records, dim % x.ndim))

    return with_positions


rule("cummax", along_axis=True)(_running(lax.cummax))
rule("cummin", along_axis=True)(_running(lax.cummin))


@rule("_softmax", operands=1, along_axis=True)
def softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    return nn.softmax(x, dim)


@rule("_log_softmax", operands=1, along_axis=True)
def log_softmax(x: Array, dim: int, half_to_float: bool) -> Array:
    return nn.log_softmax(x, dim)


def _norm(x: Array, order: float, axes: tuple[int, ...], keepdim: bool = False) -> Array:
    return jnp.linalg.vector_norm(x, axis=axes, keepdims=keepdim, ord=order)


@rule("linalg_vector_norm", along_axis=True)
def vector_norm(x: Array, order: float, dims: Dims, keepdim: bool, *, dtype: DType) -> Array:
    magnitudes = convert(jnp.abs(x) if x.dtype.kind == "c" else x, working_dtype(dtype))
    return _norm(magnitudes, order, _axes(x, dims), keepdim)


@rule("_cdist_forward", operands=2)
def distances(a: Array, b: Array, order: float, compute_mode: int | None) -> Array:
    return _norm(a[..., :, None, :] - b[..., None, :, :], order, (-1,))


@rule("_pdist_forward", operands=1)
def pairwise_distances(x: Array, order: float) -> Array:
    first, second = jnp.triu_indices(x.shape[0], 1)
    return _norm(x[first] - x[second], order, (-1,))


@rule("_cdist_backward", operands=3)
def distances_gradient(cotangent: Array, a: Array, b: Array, order: float, result: Array) -> Array:
    return pulled_back(distances, cotangent, jnp.broadcast_to(a, (*result.shape[:-1], a.shape[-1])), b, order, None)


@rule("_pdist_backward", operands=2)
def pairwise_distances_gradient(cotangent: Array, x: Array, order: float, result: Array) -> Array:
    return pulled_back(pairwise_distances, cotangent, x, order)
