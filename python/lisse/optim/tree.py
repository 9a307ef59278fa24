"""Arithmetic on whole trees, and access to the parts of a state."""

import builtins
from collections.abc import Callable

from lisse import dtypes, random
from lisse import numpy as _np
from lisse import tree as _trees
from lisse._core import Array
from lisse._core.optim_tree import *
from lisse.optim._base import map_present as _map
from lisse.optim._fields import get as get
from lisse.optim._fields import get_all_with_path as get_all_with_path
from lisse.optim._fields import map_params as map_params
from lisse.optim._fields import set as set
from lisse.typing import ArrayLike, DTypeLike, PyTree

# These are mapped here, as their leaves may be a ShapeDtypeStruct, or data that should stay on the host.


def size(tree: PyTree) -> int:
    """The number of elements."""
    return builtins.sum(_np.size(x) for x in _trees.leaves(tree))


def full_like(tree: PyTree, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> PyTree:
    """The tree with one value everywhere."""
    return _map(lambda x: _np.full_like(x, fill_value, dtype), tree)


def zeros_like(tree: PyTree, dtype: DTypeLike | None = None) -> PyTree:
    """The tree with 0 everywhere."""
    return full_like(tree, 0, dtype)


def ones_like(tree: PyTree, dtype: DTypeLike | None = None) -> PyTree:
    """The tree with 1 everywhere."""
    return full_like(tree, 1, dtype)


def cast(tree: PyTree, dtype: DTypeLike | None) -> PyTree:
    """Each leaf in that dtype. None changes nothing."""
    return tree if dtype is None else _map(lambda x: x.astype(dtype), tree)


def cast_like(tree: PyTree, other_tree: PyTree) -> PyTree:
    """Each leaf in the dtype of the other tree's."""
    return _map(lambda x, like: x.astype(like.dtype) if hasattr(like, "dtype") else x, tree, other_tree)


def split_key_like(rng_key: Array, target_tree: PyTree) -> PyTree:
    """A key for each leaf."""
    structure = _trees.structure(target_tree)
    return _trees.unflatten(structure, random.split(rng_key, structure.num_leaves))


def random_like(
    rng_key: Array, target_tree: PyTree, sampler: Callable[..., Array] = random.normal, dtype: DTypeLike | None = None
) -> PyTree:
    """`sampler(key, shape, dtype)` for each leaf."""
    keys = split_key_like(rng_key, target_tree)
    return _map(lambda x, key: sampler(key, x.shape, dtype or x.dtype), target_tree, keys)


def unwrap_random_key_data(input_tree: PyTree) -> PyTree:
    """The tree with its keys as plain integers."""
    return _map(
        lambda x: random.key_data(x) if isinstance(x, Array) and dtypes.issubdtype(x.dtype, dtypes.prng_key) else x,
        input_tree,
    )
