"""Getting trees of data out of Lisse."""

from typing import TypeVar

import numpy as np

from lisse import dtypes, tree
from lisse._core import Array
from lisse.typing import PyTree

_T = TypeVar("_T")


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
