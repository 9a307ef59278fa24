"""Operators that rearrange elements, and those that ask about shapes."""

import math
import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from lisse import lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, Number, along, convert, pulled_back, rule
from lisse.typing import DType

rule("alias clone lift_fresh lift_fresh_copy")(lambda x: x)
rule("detach")(lax.stop_gradient)
rule("view _unsafe_view")(jnp.reshape)
rule("permute")(jnp.transpose)
rule("t")(lambda x: x.T)
rule("transpose.int", along_axis=True)(jnp.swapaxes)
rule("unsqueeze")(jnp.expand_dims)
rule("diagonal")(jnp.diagonal)
rule("flip", along_axis=True)(lambda x, dims: jnp.flip(x, tuple(dims)))
rule("repeat")(jnp.tile)
rule("sym_size.int")(lambda x, dim: x.shape[dim])
rule("sym_numel")(lambda x: math.prod(x.shape))
rule("view_as_real")(lambda x: jnp.stack([lax.real(x), lax.imag(x)], -1))
rule("view_as_complex")(lambda x: lax.complex(x[..., 0], x[..., 1]))
rule("prims::broadcast_in_dim")(lax.broadcast_in_dim)


@rule("expand")
def expand(x: Array, size: Ints, implicit: bool) -> Array:
    had = (1,) * (len(size) - x.ndim) + x.shape
    return jnp.broadcast_to(x, [old if new == -1 else new for old, new in zip(had, size, strict=True)])


@rule("squeeze squeeze.dim squeeze.dims", along_axis=True)
def squeeze(x: Array, dims: int | Ints | None = None) -> Array:
    axes = range(x.ndim) if dims is None else [dims] if isinstance(dims, int) else dims
    return lax.squeeze(x, [axis % x.ndim for axis in axes if x.shape[axis] == 1])


def _range(start: int | None, end: int | None, step: int) -> slice:
    """PyTorch writes an open end as the greatest integer, which a named size can't be compared with."""
    return slice(start, None if end == sys.maxsize else end, step)


@rule("slice.Tensor")
def slice_along(x: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    return x[along(x, dim, _range(start, end, step))]


@rule("slice_scatter")
def slice_scatter(x: Array, source: Array, dim: int, start: int | None, end: int | None, step: int) -> Array:
    return x.at[along(x, dim, _range(start, end, step))].set(convert(source, x.dtype))


@rule("select.int")
def select(x: Array, dim: int, index: int) -> Array:
    return x[along(x, dim, index)]


@rule("select_scatter")
def select_scatter(x: Array, source: Array, dim: int, index: int) -> Array:
    return x.at[along(x, dim, index)].set(convert(source, x.dtype))


@rule("split_with_sizes")
def split(x: Array, sizes: Ints, dim: int) -> list[Array]:
    return [x[along(x, dim, slice(start, end))] for start, end in pairwise(accumulate(sizes, initial=0))]


@rule("cat")
def concatenate(pieces: Sequence[Array], dim: int, *, dtype: DType) -> Array:
    """An empty vector may stand beside arrays of any shape."""
    kept = [convert(piece, dtype) for piece in pieces if piece.shape != (0,)]
    return jnp.concatenate(kept, dim) if kept else pieces[0]


@rule("constant_pad_nd")
def pad(x: Array, amounts: Ints, value: Number) -> Array:
    last_first = [(low, high, 0) for low, high in zip(amounts[::2], amounts[1::2], strict=True)]
    return lax.pad(x, convert(value, x.dtype), [(0, 0, 0)] * (x.ndim - len(last_first)) + last_first[::-1])


@rule("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward", operands=2)
def replication_pad_gradient(cotangent: Array, x: Array, amounts: Ints) -> Array:
    def replicated(x: Array) -> Array:
        for axis, low in enumerate(amounts[::2], 1):
            x = jnp.take(x, lax.iota(INDEX, cotangent.shape[-axis]) - low, -axis, mode="clip")
        return x

    return pulled_back(replicated, cotangent, x)


@rule("copy")
def copy(x: Array, source: Array) -> Array:
    return jnp.broadcast_to(convert(source, x.dtype), x.shape)


@rule("resize")
def resize(x: Array, size: Ints) -> Array:
    return pad(x.ravel(), [0, math.prod(size) - x.size], 0).reshape(size)


@rule("unfold")
def unfold(x: Array, dim: int, size: int, step: int) -> Array:
    if x.ndim == 0:
        return x.reshape(1)[:size]
    starts = lax.iota(INDEX, (x.shape[dim] - size) // step + 1) * step
    return jnp.moveaxis(jnp.take(x, starts[:, None] + lax.iota(INDEX, size), dim, mode="clip"), dim % x.ndim + 1, -1)


@rule("view.dtype")
def reinterpret(x: Array, *, dtype: DType) -> Array:
    return (convert(x, np.dtype(np.uint8)) if x.dtype.kind == "b" else x).view(dtype)
