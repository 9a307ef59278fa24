"""Operators that address a tensor's memory by strides. They need to know how PyTorch would have laid it out."""

import math
from dataclasses import dataclass

from lisse import lax
from lisse._core import Array
from lisse.torch._aten.table import INDEX, Ints, convert, on_axis
from lisse.torch._tensors import Order, from_memory_order


@dataclass(frozen=True)
class StridedView:
    """A view of a dense tensor whose axes lie in the order `stored`. If the view is dense too, it has an order."""

    stored: Order
    order: Order | None

    def _places(self, sizes: Ints, strides: Ints, offset: int) -> slice | Array:
        if self.order is not None:
            return slice(offset, offset + math.prod(sizes))
        places = lax.full(sizes, offset, INDEX)
        for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
            places = places + on_axis(lax.iota(INDEX, size) * stride, axis, len(sizes))
        return places

    def read(self, x: Array, sizes: Ints, strides: Ints, offset: int) -> Array:
        elements = lax.transpose(x, self.stored).ravel()[self._places(sizes, strides, offset)]
        if self.order is None:
            return elements
        return from_memory_order(elements.reshape([sizes[axis] for axis in self.order]), self.order)

    def write(self, x: Array, source: Array, sizes: Ints, strides: Ints, offset: int) -> Array:
        memory = lax.transpose(x, self.stored)
        elements = source if self.order is None else lax.transpose(source, self.order).ravel()
        written = memory.ravel().at[self._places(sizes, strides, offset)].set(convert(elements, x.dtype))
        return from_memory_order(written.reshape(memory.shape), self.stored)


def stride(order: Order, x: Array, dim: int) -> int:
    return math.prod(x.shape[axis] for axis in order[order.index(dim % x.ndim) + 1 :])
