"""Pooling over the last axes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lisse import lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, convert, for_each_axis, is_integral, on_axis, pulled_back, rule


@dataclass(frozen=True)
class _Windows:
    sizes: Ints
    strides: Ints
    padding: Ints
    dilation: Ints
    ceil_mode: bool

    @staticmethod
    def of(rank: int, sizes: Ints, strides: Ints, padding: Ints, dilation: Ints, ceil_mode: bool) -> "_Windows":
        sizes, strides, padding, dilation = (
            for_each_axis(x, rank) for x in (sizes, strides or sizes, padding, dilation)
        )
        return _Windows(sizes, strides, padding, dilation, ceil_mode)

    def margins(self, axis: int, length: int) -> tuple[int, int]:
        """In ceil mode a last window may overhang the padding, but it must start before that."""
        low, stride = self.padding[axis], self.strides[axis]
        if not self.ceil_mode:
            return low, low
        span = self.dilation[axis] * (self.sizes[axis] - 1) + 1
        last = min(-((span - length - 2 * low) // stride), (length + low - 1) // stride)
        return low, max(last * stride + span - length - low, 0)

    def reduce(self, shape: Ints, operands: Any, initial: Any, combine: Callable[[Any, Any], Any]) -> Any:
        kept = len(shape) - len(self.sizes)
        ones = [1] * kept
        margins = [(0, 0)] * kept + [self.margins(axis, length) for axis, length in enumerate(shape[kept:])]
        sizes, strides, dilation = ([*ones, *each] for each in (self.sizes, self.strides, self.dilation))
        return lax.reduce_window(operands, initial, combine, sizes, strides, margins, None, dilation)


def _first_greatest(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of pairs of a value and its position. The last NaN beats everything."""
    takes_b = jnp.where(
        jnp.isnan(b[0]), ~jnp.isnan(a[0]) | (b[1] > a[1]), (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] < a[1]))
    )
    return jnp.where(takes_b, b[0], a[0]), jnp.where(takes_b, b[1], a[1])


def _places(x: Array, rank: int) -> Array:
    """The position of each element in its plane."""
    plane = x.shape[-rank:]
    return jnp.broadcast_to(lax.iota(INDEX, math.prod(plane)).reshape(plane), x.shape)


def max_pool(rank: int, x: Array, *geometry: Any) -> tuple[Array, Array]:
    """The maxima, and where in its plane each is. The compiler drops the second if nothing reads it."""
    windows = _Windows.of(rank, *geometry)
    lowest = convert(np.iinfo(x.dtype).min if is_integral(x.dtype) else -np.inf, x.dtype)
    nowhere = convert(np.iinfo(INDEX).max, INDEX)
    _, positions = windows.reduce(x.shape, (lax.stop_gradient(x), _places(x, rank)), (lowest, nowhere), _first_greatest)
    return windows.reduce(x.shape, x, lowest, lax.max), positions


def max_pool_gradient(rank: int, cotangent: Array, x: Array, *settings: Any) -> Array:
    positions = settings[-1]
    planes = math.prod(x.shape[:-rank])
    flat = (planes, math.prod(positions.shape[-rank:]))
    zeros = jnp.zeros((planes, math.prod(x.shape[-rank:])), cotangent.dtype)
    places = zeros.at[lax.iota(INDEX, planes)[:, None], positions.reshape(flat)]
    return places.add(cotangent.reshape(flat), mode="promise_in_bounds").reshape(x.shape)


def average_pool(
    rank: int,
    x: Array,
    sizes: Ints,
    strides: Ints,
    padding: Ints,
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Array:
    windows = _Windows.of(rank, sizes, strides, padding, [1], ceil_mode)
    sums: Array = windows.reduce(x.shape, x, convert(0, x.dtype), lax.add)
    counts = convert(divisor or 1, INDEX)
    for axis in range(-rank, 0) if divisor is None else ():
        margin = windows.padding[axis] if counts_padding else 0
        starts = lax.iota(INDEX, sums.shape[axis]) * windows.strides[axis] - windows.padding[axis]
        ends = jnp.minimum(starts + windows.sizes[axis], convert(x.shape[axis] + margin, INDEX))
        counts = counts * on_axis(ends - jnp.maximum(starts, -margin), axis, x.ndim)
    return lax.div(sums, jnp.broadcast_to(convert(counts, x.dtype), sums.shape))


def _runs(x: Array, axis: int, count: int) -> tuple[Array, Any]:
    """Cuts an axis into `count` runs along a new axis after it. Shorter runs repeat their last element, where the
    second result is false."""
    length = x.shape[axis]
    if count > 0 and length % count == 0:
        return x.reshape(*x.shape[:axis], count, length // count, *x.shape[axis + 1 :]), None
    numbers = np.arange(count)[:, None]
    starts, ends = numbers * length // max(count, 1), -(-(numbers + 1) * length // max(count, 1))
    places = starts + np.arange((ends - starts).max(initial=1))
    inside = (places < ends).reshape(*places.shape, *[1] * (x.ndim - axis - 1))
    return jnp.take(x, np.minimum(places, ends - 1), axis, mode="clip"), inside


def adaptive_average_pool(x: Array, sizes: Ints) -> Array:
    for axis, count in enumerate(sizes, x.ndim - len(sizes)):
        runs, inside = _runs(x, axis, count)
        x = jnp.mean(runs, axis + 1, where=inside)
    return x


def adaptive_average_pool_gradient(rank: int, cotangent: Array, x: Array) -> Array:
    return pulled_back(adaptive_average_pool, cotangent, x, cotangent.shape[-rank:])


def adaptive_max_pool(x: Array, sizes: Ints) -> tuple[Array, Array]:
    """The last axis goes first, so that the first of equal maxima wins."""
    positions = _places(x, len(sizes))
    for axis, count in reversed(list(enumerate(sizes, x.ndim - len(sizes)))):
        x, positions = _runs(x, axis, count)[0], _runs(positions, axis, count)[0]
        best = jnp.argmax(x, axis + 1, keepdims=True)
        x, positions = (
            jnp.take_along_axis(each, best, axis + 1, mode="clip").squeeze(axis + 1) for each in (x, positions)
        )
    return x, positions


for _rank in (2, 3):
    rule(f"max_pool{_rank}d_with_indices")(partial(max_pool, _rank))
    rule(f"max_pool{_rank}d_with_indices_backward", operands=1)(partial(max_pool_gradient, _rank))
    rule(f"avg_pool{_rank}d", operands=1)(partial(average_pool, _rank))
    rule(f"avg_pool{_rank}d_backward", operands=2)(partial(pulled_back, partial(average_pool, _rank)))
    rule(f"_adaptive_avg_pool{_rank}d", operands=1)(adaptive_average_pool)
    rule(f"_adaptive_avg_pool{_rank}d_backward", operands=2)(partial(adaptive_average_pool_gradient, _rank))
    rule(f"adaptive_max_pool{_rank}d")(adaptive_max_pool)
    rule(f"adaptive_max_pool{_rank}d_backward", operands=1)(partial(max_pool_gradient, _rank))
