"""Operations across the examples of an enclosing `vmap(f, axis_name=...)`, or the devices of a `shard_map`.

A tuple of names means all those axes, of which the last varies fastest.
"""

from collections.abc import Callable, Hashable, Sequence
from math import prod

from lisse import _core, tree
from lisse._core import Array, flat, sharding
from lisse._transforms.batching import axis_label
from lisse.typing import ArrayLike, PyTree

__all__ = [
    "all_gather",
    "all_to_all",
    "axis_index",
    "axis_size",
    "pcast",
    "pmax",
    "pmean",
    "pmin",
    "ppermute",
    "pshuffle",
    "psum",
    "psum_scatter",
    "pvary",
]

AxisNames = Hashable | Sequence[Hashable]


def _labels(axis_name: AxisNames) -> list[str]:
    names = axis_name if isinstance(axis_name, tuple | list) else [axis_name]
    return [axis_label(name) for name in names]


def _reduce(reduction: Callable[[ArrayLike, str], Array], x: PyTree, axis_name: AxisNames) -> PyTree:
    for label in _labels(axis_name):
        leaves, structure = _core.flatten(x)
        x = structure.unflatten([reduction(leaf, label) for leaf in leaves])
    return x


def psum(x: PyTree, axis_name: AxisNames) -> PyTree:
    """The sum of each leaf over the examples. A Python number gives a Python number, so `psum(1, name)` is a size."""
    size = axis_size(axis_name)
    return tree.map(lambda leaf: leaf * size if type(leaf) in (int, float) else _reduce(flat.psum, leaf, axis_name), x)


def pmean(x: PyTree, axis_name: AxisNames) -> PyTree:
    """The mean of each leaf over the examples."""
    return _reduce(flat.pmean, x, axis_name)


def pmax(x: PyTree, axis_name: AxisNames) -> PyTree:
    """The maximum of each leaf over the examples."""
    return _reduce(flat.pmax, x, axis_name)


def pmin(x: PyTree, axis_name: AxisNames) -> PyTree:
    """The minimum of each leaf over the examples."""
    return _reduce(flat.pmin, x, axis_name)


def all_gather(x: PyTree, axis_name: AxisNames, *, axis: int = 0, tiled: bool = False) -> PyTree:
    """The leaves of all the examples, stacked along a new `axis`; or with `tiled`, concatenated along it."""

    def gather(leaf: ArrayLike) -> ArrayLike:
        for count, label in enumerate(reversed(_labels(axis_name))):
            leaf = flat.all_gather(leaf, label, axis, tiled or count > 0)
        return leaf

    return tree.map(gather, x)


def _by_example(leaf: Array, axis: int, labels: list[str], tiled: bool, operation: str) -> int:
    """Checks an axis that is to be dealt out to the examples, and counts it from 0."""
    size = prod(map(flat.axis_size, labels))
    if not -leaf.ndim <= axis < leaf.ndim or (leaf.shape[axis] % size if tiled else leaf.shape[axis] != size):
        needed = f"a multiple of {size}" if tiled else size
        _core.fail(
            "ShapeError", f"{operation} over {labels} needs the size of axis {axis} of {leaf.shape} to be {needed}"
        )
    return axis % leaf.ndim


def psum_scatter(x: PyTree, axis_name: AxisNames, *, scatter_dimension: int = 0, tiled: bool = False) -> PyTree:
    """This example's slice of the sum, along `scatter_dimension`; or with `tiled`, its block of slices."""
    labels = _labels(axis_name)

    def scatter(given: ArrayLike) -> Array:
        leaf = _core.to_array(given)
        axis = _by_example(leaf, scatter_dimension, labels, tiled, "psum_scatter")
        for label in labels:
            leaf = sharding.psum_scatter(leaf, label, axis, True)
        return leaf if tiled else leaf.squeeze(axis)

    return tree.map(scatter, x)


def all_to_all(x: PyTree, axis_name: AxisNames, split_axis: int, concat_axis: int, *, tiled: bool = False) -> PyTree:
    """Sends slice i along `split_axis` to example i, and stacks what arrives along `concat_axis`.

    With `tiled`, the slices are blocks, which are concatenated.
    """
    labels = _labels(axis_name)
    sizes = [flat.axis_size(label) for label in labels]

    def exchange(given: ArrayLike) -> Array:
        leaf = _core.to_array(given)
        if len(labels) == 1:
            return sharding.all_to_all(leaf, labels[0], split_axis, concat_axis, tiled)
        split = _by_example(leaf, split_axis, labels, tiled, "all_to_all")
        before, after = leaf.shape[:split], leaf.shape[split + 1 :]
        rest = [*before, leaf.shape[split] // prod(sizes), *after] if tiled else [*before, *after]
        leaf = leaf.reshape(*before, *sizes, *rest[split:])
        for i, label in enumerate(labels):
            leaf = sharding.all_to_all(leaf, label, split + i, split + i, False)
        leaf = _core.numpy.moveaxis(
            leaf.reshape(*before, prod(sizes), *rest[split:]), split, concat_axis - (tiled and concat_axis < 0)
        )
        if tiled:
            rest[concat_axis] *= prod(sizes)
        return leaf.reshape(rest) if tiled else leaf

    return tree.map(exchange, x)


def ppermute(x: PyTree, axis_name: AxisNames, perm: Sequence[tuple[int, int]]) -> PyTree:
    """Sends each leaf from the first to the second example of each pair. One that is sent nothing gets zeros."""
    labels, pairs = _labels(axis_name), list(perm)
    if len(labels) != 1:
        _core.fail("ValueError", f"ppermute works along one axis, but got {axis_name!r}")
    return tree.map(lambda leaf: sharding.ppermute(leaf, labels[0], pairs), x)


def pshuffle(x: PyTree, axis_name: AxisNames, perm: Sequence[int]) -> PyTree:
    """`ppermute`, where example i gets the leaves of example `perm[i]`."""
    return ppermute(x, axis_name, [(source, target) for target, source in enumerate(perm)])


def pvary(x: PyTree, axis_name: AxisNames) -> PyTree:
    """The same tree, counted as varying along the axis, so that its gradient inside `shard_map` isn't summed."""
    return _reduce(sharding.pvary, x, axis_name)


def pcast(x: PyTree, axis_name: AxisNames, *, to: str) -> PyTree:
    """`pvary`, where `to` is "varying"."""
    if to != "varying":
        _core.fail("ValueError", f"pcast can only cast to 'varying', not to {to!r}")
    return pvary(x, axis_name)


def axis_index(axis_name: AxisNames) -> Array:
    """This example's position, as int32. Of several axes, the last varies fastest."""
    first, *rest = _labels(axis_name)
    index = flat.axis_index(first)
    for label in rest:
        index = index * flat.axis_size(label) + flat.axis_index(label)
    return index


def axis_size(axis_name: AxisNames) -> int:
    """The number of examples."""
    return prod(flat.axis_size(label) for label in _labels(axis_name))
