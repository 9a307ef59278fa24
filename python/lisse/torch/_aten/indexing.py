"""Operators that read or write at positions which a tensor holds."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

import lisse
from lisse import lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, Number, convert, is_integral, on_axis, pulled_back, rule, widened

Indices = Sequence[Array | None]

_SUM, _MEAN, _MAX = range(3)


def _not_negative(index: Array) -> Array:
    """Only subscripts count from the end in PyTorch. Lisse itself checks the other bound."""
    lisse.check(index >= 0, "index {} is out of range: it cannot be negative", index)
    return index


def _subscript(indices: Indices) -> tuple[Any, ...]:
    return tuple(slice(None) if i is None else i != 0 if i.dtype == np.uint8 else i for i in indices)


@rule("index.Tensor _unsafe_index.Tensor")
def index(x: Array, indices: Indices) -> Array:
    return x[_subscript(indices)]


@rule("index_put _unsafe_index_put")
def index_put(x: Array, indices: Indices, values: Array, accumulate: bool) -> Array:
    values = convert(values, x.dtype)
    while values.ndim > 0 and values.shape[0] == 1:
        values = values[0]
    places = x.at[_subscript(indices)]
    return places.add(values) if accumulate else places.set(values)


@rule("index_select", along_axis=True)
def index_select(x: Array, dim: int, positions: Array) -> Array:
    return jnp.take(x, _not_negative(positions.ravel()), dim)


@rule("embedding")
def embedding(weight: Array, ids: Array, padding_idx: int, scale_grad_by_freq: bool, sparse: bool) -> Array:
    rows = jnp.take(weight, _not_negative(ids), 0)
    return rows if padding_idx == -1 else jnp.where(ids[..., None] == padding_idx, lax.stop_gradient(rows), rows)


def _corner(x: Array, positions: Array, whole_axis: int | None = None) -> Array:
    """The part of x that positions of a smaller shape refer to."""
    return x[tuple(slice(None if axis == whole_axis else size) for axis, size in enumerate(positions.shape))]


@rule("gather", along_axis=True)
def gather(x: Array, dim: int, positions: Array, sparse_grad: bool) -> Array:
    if positions.size == 0:
        return jnp.zeros(positions.shape, x.dtype)
    return jnp.take_along_axis(_corner(x, positions, dim % x.ndim), _not_negative(positions), dim)


def _grid(dim: int, positions: Array) -> tuple[Array, ...]:
    """The subscript that takes `positions` along one axis, and each element's own place along the others."""
    grid = [on_axis(lax.iota(INDEX, size), axis, positions.ndim) for axis, size in enumerate(positions.shape)]
    grid[dim] = _not_negative(positions)
    return tuple(grid)


def _scatter(x: Array, dim: int, positions: Array, source: Array | Number, method: str) -> Array:
    if positions.size == 0:
        return x
    updates = _corner(source, positions) if isinstance(source, Array) else source
    result: Array = getattr(x.at[_grid(dim, positions)], method)(convert(updates, x.dtype))
    return result


@rule("scatter.src scatter.value scatter.reduce scatter.value_reduce", along_axis=True)
def scatter(x: Array, dim: int, positions: Array, source: Array | Number, reduce: str = "set") -> Array:
    return _scatter(x, dim, positions, source, reduce)


@rule("scatter_add", operands=1, along_axis=True)
def scatter_add(x: Array, dim: int, positions: Array, source: Array) -> Array:
    return _scatter(x, dim, positions, source, "add")


def _identity(method: str, x: Array) -> Number:
    if method in ("add", "multiply"):
        return int(method == "multiply")
    if x.dtype.kind == "b":
        return method == "min"
    low, high = (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max) if is_integral(x.dtype) else (-np.inf, np.inf)
    return high if method == "min" else low


@rule("scatter_reduce.two", operands=1, along_axis=True)
def scatter_reduce(x: Array, dim: int, positions: Array, source: Array, reduce: str, include_self: bool) -> Array:
    method = {"sum": "add", "mean": "add", "prod": "multiply", "amax": "max", "amin": "min"}[reduce]
    start = x if include_self else _scatter(x, dim, positions, _identity(method, x), "set")
    result = _scatter(start, dim, positions, source, method)
    if reduce != "mean":
        return result
    counts = jnp.maximum(_scatter(lax.full(x.shape, int(include_self), INDEX), dim, positions, 1, "add"), 1)
    return result // counts if is_integral(x.dtype) else result / convert(counts, x.dtype)


@rule("masked_scatter")
def masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = jnp.broadcast_arrays(x, mask)
    needed = jnp.sum(mask)
    lisse.check(needed <= source.size, "masked_scatter needs {} elements, but got {}", needed, source.size)
    if source.size == 0:
        return x
    return jnp.where(mask, jnp.take(source, jnp.cumsum(mask) - 1, mode="clip").reshape(x.shape), x)


@rule("masked_scatter_backward")
def masked_scatter_gradient(cotangent: Array, mask: Array, sizes: Ints) -> Array:
    return pulled_back(
        lambda source: masked_scatter(cotangent, mask, source), cotangent, jnp.zeros(sizes, cotangent.dtype)
    )


@rule("nonzero")
def nonzero(x: Array) -> Array:
    return jnp.argwhere(x)


@rule("masked_select")
def masked_select(x: Array, mask: Array) -> Array:
    x, mask = jnp.broadcast_arrays(x, mask)
    return x.ravel()[mask.ravel()]


@rule("bucketize.Tensor", operands=2, compares=True)
def bucketize(x: Array, boundaries: Array, out_int32: bool, right: bool) -> Array:
    return jnp.searchsorted(boundaries, x, "right" if right else "left")


@rule("searchsorted.Tensor searchsorted.Scalar", operands=2, compares=True)
def search_sorted(
    rows: Array, values: Array, out_int32: bool, right: bool, side: str | None, order: Array | None
) -> Array:
    search: Callable[..., Array] = partial(jnp.searchsorted, side=side or ("right" if right else "left"))
    for _ in range(rows.ndim - 1):
        search = lisse.vmap(search)
    return search(rows if order is None else jnp.take_along_axis(rows, order, -1), values)


def _bags_of(offsets: Array, ids: Array) -> Array:
    return jnp.searchsorted(offsets, lax.iota(offsets.dtype, ids.shape[0]), "right") - 1


@rule("_embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    weight: Array,
    ids: Array,
    offsets: Array,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Array | None,
    include_last_offset: bool,
    padding_idx: int,
) -> tuple[Array, Array, Array, Array]:
    """The bags' rows, then what the backward pass reads: each id's bag, the bags' sizes, and the ids of the maxima."""
    count, width = offsets.shape[0] - include_last_offset, weight.shape[1]
    places, bags = lax.iota(INDEX, ids.shape[0]), _bags_of(offsets, ids)
    counted_in = jnp.where(ids == padding_idx, count, bags)  # the segment past the last is dropped
    rows = widened(jnp.take(weight, _not_negative(ids), 0))
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    sizes = lisse.ops.segment_sum(jnp.ones_like(bags), counted_in, count)
    if mode != _MAX:
        sums = lisse.ops.segment_sum(rows, counted_in, count)
        return sums if mode == _SUM else sums / jnp.maximum(sizes, 1)[:, None], bags, sizes, sizes
    is_filled = sizes[:, None] > 0
    if ids.shape[0] == 0:
        return jnp.zeros((count, width)), bags, sizes, jnp.zeros((count, width), INDEX)
    maxima = lisse.ops.segment_max(rows, counted_in, count)
    candidates = jnp.where(rows == jnp.take(maxima, bags, 0, mode="clip"), places[:, None], ids.shape[0])
    winners = jnp.take(ids, lisse.ops.segment_min(candidates, counted_in, count), mode="clip")
    return jnp.where(is_filled, maxima, 0), bags, sizes, jnp.where(is_filled, winners, 0)


@rule("_embedding_bag_backward", operands=1)
def embedding_bag_gradient(
    cotangent: Array,
    ids: Array,
    offsets: Array,
    bags: Array,
    sizes: Array,
    winners: Array,
    vocabulary: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    per_sample_weights: Array | None,
    padding_idx: int,
) -> Array:
    zeros = jnp.zeros((vocabulary, cotangent.shape[1]), cotangent.dtype)
    sizes = sizes[: cotangent.shape[0], None]
    if mode == _MAX:
        return scatter_add(zeros, 0, winners, jnp.where(sizes > 0, cotangent, 0))
    shares = cotangent if mode == _SUM else cotangent / jnp.maximum(sizes, 1)
    rows = jnp.take(shares, _bags_of(offsets, ids), 0, mode="fill", fill_value=0)
    if per_sample_weights is not None:
        rows = rows * per_sample_weights[:, None]
    if scale_grad_by_freq:
        rows = rows / jnp.bincount(ids, length=vocabulary)[ids, None]
    return zeros.at[jnp.where(ids == padding_idx, vocabulary, ids)].add(rows, mode="drop")


@rule("_embedding_bag_per_sample_weights_backward", operands=2)
def sample_weights_gradient(
    cotangent: Array, weight: Array, ids: Array, offsets: Array, bags: Array, mode: int, padding_idx: int
) -> Array:
    rows = jnp.take(cotangent, _bags_of(offsets, ids), 0, mode="fill", fill_value=0)
    return jnp.where(ids == padding_idx, 0, jnp.sum(rows * weight[ids], 1))
