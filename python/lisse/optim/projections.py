"""The nearest point of a set, by Euclidean distance. A tree counts as one vector of all its leaves."""

from typing import Any

from lisse import flatten_util as _flatten_util
from lisse import numpy as _np
from lisse.optim import tree as _tree
from lisse.optim._base import map_present as _map
from lisse.typing import ArrayLike, PyTree


def _for_each_leaf(bound: Any, tree: PyTree) -> PyTree:
    return _map(lambda _: bound, tree) if _np.isscalar(bound) or hasattr(bound, "shape") else bound


def projection_non_negative(tree: PyTree) -> PyTree:
    """Onto x >= 0."""
    return _map(lambda x: _np.where(x < 0, 0, x), tree)


def projection_box(tree: PyTree, lower: Any, upper: Any) -> PyTree:
    """Onto lower <= x <= upper. A bound is a tree like x, or one value for all leaves."""
    return _map(_np.clip, tree, _for_each_leaf(lower, tree), _for_each_leaf(upper, tree))


def projection_hypercube(tree: PyTree, scale: Any = 1) -> PyTree:
    """Onto 0 <= x <= scale."""
    return projection_box(tree, 0, scale)


def projection_linf_ball(tree: PyTree, scale: ArrayLike = 1) -> PyTree:
    """Onto max |x| <= scale."""
    return projection_box(tree, _np.negative(scale), scale)


def projection_simplex(tree: PyTree, scale: ArrayLike = 1) -> PyTree:
    """Onto x >= 0 with sum(x) = scale."""
    x, unravel = _flatten_util.ravel_pytree(tree)
    # If the k largest stay positive, each must lose shifts[k - 1]. The true shift is the largest of these.
    shifts = (_np.cumsum(_np.sort(x)[::-1]) - scale) / _np.arange(1, x.size + 1)
    return unravel(projection_non_negative(x - _np.max(shifts)).astype(x.dtype))


def projection_l1_sphere(tree: PyTree, scale: ArrayLike = 1) -> PyTree:
    """Onto sum |x| = scale."""
    return _map(lambda x, size: _np.sign(x) * size, tree, projection_simplex(_map(_np.abs, tree), scale))


def projection_l1_ball(tree: PyTree, scale: ArrayLike = 1) -> PyTree:
    """Onto sum |x| <= scale."""
    return _tree.where(_tree.norm(tree, 1) <= scale, tree, projection_l1_sphere(tree, scale))


def projection_l2_sphere(tree: PyTree, scale: ArrayLike = 1) -> PyTree:
    """Onto |x| = scale."""
    return _tree.cast_like(_tree.scale(scale / _tree.norm(tree), tree), tree)


def projection_l2_ball(tree: PyTree, scale: ArrayLike = 1) -> PyTree:
    """Onto |x| <= scale."""
    squared = _tree.norm(tree, squared=True)
    is_outside = squared > _np.square(scale)
    factor = _np.where(is_outside, scale / _np.sqrt(_np.where(is_outside, squared, 1)), 1)
    return _tree.cast_like(_tree.scale(factor, tree), tree)


def projection_vector(x: PyTree, a: PyTree) -> PyTree:
    """Onto the multiples of a."""
    return _tree.scale(_tree.vdot(x, a) / _tree.vdot(a, a), a)


def projection_hyperplane(x: PyTree, a: PyTree, b: ArrayLike) -> PyTree:
    """Onto a . x = b."""
    return _tree.add_scale(x, (b - _tree.vdot(x, a)) / _tree.vdot(a, a), a)


def projection_halfspace(x: PyTree, a: PyTree, b: ArrayLike) -> PyTree:
    """Onto a . x <= b."""
    return _tree.add_scale(x, _np.minimum(b - _tree.vdot(x, a), 0) / _tree.vdot(a, a), a)
