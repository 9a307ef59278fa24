"""Tensors as arrays, and arrays as tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from lisse import _core, lax
from lisse import numpy as jnp
from lisse._core import Array
from lisse.typing import DType

# The axes of a tensor as they lie in memory, slowest first.
Order = tuple[int, ...]

_NAMES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES: dict[Any, DType] = {getattr(torch, name): np.dtype(name) for name in _NAMES.split()}


def borrow(tensor: torch.Tensor) -> tuple[Array, Order]:
    """The tensor's own memory if it is dense, or else a copy's. The array must not outlive the call that it is for."""
    if tensor.is_neg() or tensor.is_conj():
        tensor = tensor.resolve_conj().resolve_neg()
    loan = _core.torch.borrow(to_dlpack(tensor))
    return loan or borrow(tensor.clone(memory_format=torch.contiguous_format))


def from_memory_order(array: Array, order: Sequence[int]) -> Array:
    return lax.transpose(array, sorted(range(len(order)), key=order.__getitem__))


def hand_over(arrays: list[Array], orders: Sequence[Order]) -> list[torch.Tensor]:
    """Tensors that own the memory of arrays, whose axes are in memory order. It empties the list."""
    return [from_dlpack(_core.torch.hand_over(arrays, order)) for order in reversed(orders)][::-1]


def copy_of(tensor: torch.Tensor) -> Array:
    """An array that no later write to the tensor changes."""
    if tensor.dtype not in DTYPES or tensor.layout != torch.strided:
        _core.fail("DTypeError", f"Lisse has no arrays of {tensor.dtype} and {tensor.layout}")
    array, order = borrow(tensor.detach().cpu())
    return jnp.array(np.asarray(array).transpose(np.argsort(order).tolist()), dtype=array.dtype)
