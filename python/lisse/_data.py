"""Moving trees of data between NumPy and Lisse."""

from typing import TypeVar

import numpy as np

from lisse import _core, dtypes, tree
from lisse._core import Array
from lisse.typing import PyTree

_T = TypeVar("_T")


def device_put(x: PyTree, device: None = None) -> PyTree:
    """The same tree with its NumPy data and numbers copied into Arrays."""
    if device is not None:
        _core.fail("ValueError", f"device_put can't place data on {device!r}: arrays live on the CPU")
    arrays, structure = _core.flatten_arrays(x, "the argument of device_put")
    return structure.unflatten(arrays)


def device_get(x: PyTree) -> PyTree:
    """The same tree with its Arrays as read-only NumPy arrays. Keys, which NumPy can't hold, stay as they are."""

    def to_host(leaf: object) -> object:
        return (
            np.asarray(leaf) if isinstance(leaf, Array) and not dtypes.issubdtype(leaf.dtype, dtypes.prng_key) else leaf
        )

    return tree.map(to_host, x)


def block_until_ready(x: _T) -> _T:
    """Returns `x` once every array in it has been computed."""
    for leaf in tree.leaves(x):
        if isinstance(leaf, Array):
            leaf.block_until_ready()
    return x
