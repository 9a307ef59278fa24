"""Arithmetic on whole trees, and access to the parts of a state."""

import builtins
import functools
import operator
from collections.abc import Callable
from typing import Any

from lisse import _core, dtypes, random
from lisse import numpy as _np
from lisse import tree as _trees
from lisse._core import Array
from lisse._core import optim_support as _support
from lisse.optim._base import map_present as _map
from lisse.optim._fields import get as get
from lisse.optim._fields import get_all_with_path as get_all_with_path
from lisse.optim._fields import map_params as map_params
from lisse.optim._fields import set as set
from lisse.typing import ArrayLike, DType, DTypeLike, PyTree


def norm(tree: PyTree, ord: float | str | None = None, squared: bool = False) -> Array:
    """The norm, of order 1, 2 or "inf", of all the leaves as one vector, in at least float32."""
    return _support.norm(tree, 2 if ord is None else float(ord), squared)


def vdot(tree_x: PyTree, tree_y: PyTree) -> Array:
    """The inner product of two trees, with the first conjugated, in at least float32."""
    return _support.vdot(tree_x, tree_y)


def add(tree_x: PyTree, tree_y: PyTree, *other_trees: PyTree) -> PyTree:
    """The sum of the trees."""
    return _map(lambda *leaves: functools.reduce(operator.add, leaves), tree_x, tree_y, *other_trees)


def sub(tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """x - y."""
    return _map(operator.sub, tree_x, tree_y)


def mul(tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """x * y."""
    return _map(operator.mul, tree_x, tree_y)


def div(tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """x / y."""
    return _map(operator.truediv, tree_x, tree_y)


def scale(scalar: ArrayLike, tree: PyTree) -> PyTree:
    """scalar * tree."""
    return _map(lambda x: scalar * x, tree)


def add_scale(tree_x: PyTree, scalar: ArrayLike, tree_y: PyTree) -> PyTree:
    """x + scalar * y."""
    return _map(lambda x, y: x + scalar * y, tree_x, tree_y)


def conj(tree: PyTree) -> PyTree:
    """The conjugate of each leaf."""
    return _map(_np.conj, tree)


def real(tree: PyTree) -> PyTree:
    """The real part of each leaf."""
    return _map(_np.real, tree)


def clip(tree: PyTree, min_value: ArrayLike | None = None, max_value: ArrayLike | None = None) -> PyTree:
    """Each leaf, clipped."""
    return _map(lambda x: _np.clip(x, min_value, max_value), tree)


def where(condition: ArrayLike, tree_x: PyTree, tree_y: PyTree) -> PyTree:
    """x if the condition holds, else y."""
    return _map(lambda x, y: _np.where(condition, x, y), tree_x, tree_y)


def sum(tree: PyTree, associative_reduction: bool = False) -> Any:
    """The sum of all elements. The leaves are always added in order."""
    return builtins.sum(_np.sum(x) for x in _trees.leaves(tree))


def max(tree: PyTree) -> Any:
    """The largest element, or -inf."""
    return functools.reduce(
        _np.maximum, (_np.max(x) for x in _trees.leaves(tree) if _np.size(x)), _np.asarray(-_np.inf)
    )


def min(tree: PyTree) -> Any:
    """The smallest element, or inf."""
    return functools.reduce(_np.minimum, (_np.min(x) for x in _trees.leaves(tree) if _np.size(x)), _np.asarray(_np.inf))


def size(tree: PyTree) -> int:
    """The number of elements."""
    return builtins.sum(_np.size(x) for x in _trees.leaves(tree))


def allclose(a: PyTree, b: PyTree, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    """Whether all leaves are close."""
    verdicts = _map(lambda x, y: _np.allclose(x, y, rtol, atol, equal_nan), a, b)
    return functools.reduce(operator.and_, _trees.leaves(verdicts), True)


def full_like(tree: PyTree, fill_value: ArrayLike, dtype: DTypeLike | None = None) -> PyTree:
    """The tree with one value everywhere."""
    return _map(lambda x: _np.full_like(x, fill_value, dtype), tree)


def zeros_like(tree: PyTree, dtype: DTypeLike | None = None) -> PyTree:
    """The tree with 0 everywhere."""
    return full_like(tree, 0, dtype)


def ones_like(tree: PyTree, dtype: DTypeLike | None = None) -> PyTree:
    """The tree with 1 everywhere."""
    return full_like(tree, 1, dtype)


def batch_shape(tree: PyTree, shape: tuple[int, ...] = ()) -> PyTree:
    """Each leaf, repeated along new leading axes."""
    return _map(lambda x: _np.broadcast_to(x, (*shape, *_np.shape(x))), tree)


def cast(tree: PyTree, dtype: DTypeLike | None) -> PyTree:
    """Each leaf in that dtype. None changes nothing."""
    return tree if dtype is None else _map(lambda x: x.astype(dtype), tree)


def cast_like(tree: PyTree, other_tree: PyTree) -> PyTree:
    """Each leaf in the dtype of the other tree's."""
    return _map(lambda x, like: x.astype(like.dtype) if hasattr(like, "dtype") else x, tree, other_tree)


def dtype(tree: PyTree, mixed_dtype_handler: str | None = None) -> DType:
    """The dtype of all the leaves. If they differ: the "lowest", the "highest", or the one they "promote" to."""
    if mixed_dtype_handler not in (None, "promote", "highest", "lowest"):
        _core.fail("ValueError", f"mixed_dtype_handler can't be {mixed_dtype_handler!r}")
    found = list(dict.fromkeys(_np.asarray(x).dtype for x in _trees.leaves(tree) or [0.0]))
    common: DType = functools.reduce(_np.promote_types, found)
    if len(found) == 1 or mixed_dtype_handler == "promote" or (mixed_dtype_handler == "highest" and common in found):
        return common
    lowest = [low for low in found if all(_np.promote_types(low, other) == other for other in found)]
    if mixed_dtype_handler != "lowest" or not lowest:
        _core.fail("ValueError", f"the tree mixes the dtypes {', '.join(map(str, found))}")
    return lowest[0]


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


def update_moment(updates: PyTree, moments: PyTree, decay: ArrayLike, order: ArrayLike) -> PyTree:
    """One step of the moving average of updates**order."""
    return _map(lambda g, moment: (1 - decay) * g**order + decay * moment, updates, moments)


def update_moment_per_elem_norm(updates: PyTree, moments: PyTree, decay: ArrayLike, order: ArrayLike) -> PyTree:
    """`update_moment`, of the magnitudes of complex updates."""
    return update_moment(_map(lambda g: abs(g) if _np.iscomplexobj(g) else g, updates), moments, decay, order)


def update_infinity_moment(updates: PyTree, moments: PyTree, decay: ArrayLike, eps: ArrayLike) -> PyTree:
    """One step of the decaying maximum of the magnitudes."""
    return _map(lambda g, moment: _np.maximum(abs(g) + eps, decay * moment), updates, moments)


def bias_correction(moment: PyTree, decay: ArrayLike, count: ArrayLike) -> PyTree:
    """Corrects a moving average of `count` terms for having started from 0."""
    weight = 1 - _np.power(decay, count)
    return _map(lambda x: (x / weight).astype(x.dtype), moment)
