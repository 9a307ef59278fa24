"""Operations across the examples of an enclosing `vmap(f, axis_name=...)`, or the devices of a `shard_map`.

A tuple of names means all those axes, of which the last varies fastest. `axis_index_groups` deals the positions
into lists of one length, each of which then acts as an axis of its own.
"""

from collections.abc import Callable, Hashable, Sequence
from math import prod
from typing import TypeAlias

import numpy as np

from lisse import _core, tree
from lisse._core import Array, flat, sharding
from lisse._core import numpy as jnp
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
    "pswapaxes",
    "pvary",
]

AxisNames = Hashable | Sequence[Hashable]
Groups: TypeAlias = Sequence[Sequence[int]] | None


def _labels(axis_name: AxisNames) -> list[str]:
    names = axis_name if isinstance(axis_name, tuple | list) else [axis_name]
    return [axis_label(name) for name in names]


def _reduce(reduction: Callable[[ArrayLike, str], Array], x: PyTree, axis_name: AxisNames) -> PyTree:
    for label in _labels(axis_name):
        leaves, structure = _core.flatten(x)
        x = structure.unflatten([reduction(leaf, label) for leaf in leaves])
    return x


class _Group:
    """This example's entry of `axis_index_groups`. It gathers along the whole axis, and keeps what its members sent."""

    def __init__(self, axis_name: AxisNames, groups: Sequence[Sequence[int]]) -> None:
        order, size = [member for group in groups for member in group], axis_size(axis_name)
        if sorted(order) != list(range(size)) or len({len(group) for group in groups}) != 1:
            _core.fail(
                "ValueError", f"axis_index_groups must be equal parts of 0 to {size - 1}, but got {groups!r:.80}"
            )
        self._axis_name, self.size = axis_name, len(groups[0])
        number, self._place = divmod(jnp.asarray(np.argsort(order))[axis_index(axis_name)], self.size)
        self._members = jnp.asarray(groups)[number]

    def stacked(self, leaf: ArrayLike) -> Array:
        everyone: Array = all_gather(leaf, self._axis_name)
        return everyone[self._members]

    def received(self, leaf: Array, axis: int, tiled: bool) -> Array:
        """The stack of each member's slice, or block of slices, for this example."""
        blocks = leaf.reshape(*leaf.shape[:axis], self.size, leaf.shape[axis] // self.size, *leaf.shape[axis + 1 :])
        own = jnp.take(self.stacked(blocks), self._place, axis + 1)
        return own if tiled else own.squeeze(axis + 1)


def _laid_along(stack: Array, axis: int, tiled: bool) -> Array:
    """The first axis moved to `axis`; or with `tiled`, merged with that axis of the others."""
    if not tiled:
        return jnp.moveaxis(stack, 0, axis)
    moved, shape = jnp.moveaxis(stack, 0, axis - (axis < 0)), list(stack.shape[1:])
    shape[axis] *= len(stack)
    return moved.reshape(shape)


def _sum_of(stack: Array) -> Array:
    return stack.sum(0, np.int32 if stack.dtype == bool else stack.dtype)


def _in_groups(
    combine: Callable[[Array], Array], x: PyTree, axis_name: AxisNames, groups: Sequence[Sequence[int]]
) -> PyTree:
    group = _Group(axis_name, groups)
    return tree.map(lambda leaf: combine(group.stacked(leaf)), x)


def psum(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The sum of each leaf over the examples. A Python number gives a Python number, so `psum(1, name)` is a size."""
    group = None if axis_index_groups is None else _Group(axis_name, axis_index_groups)
    size = axis_size(axis_name) if group is None else group.size

    def total(leaf: ArrayLike) -> PyTree:
        if isinstance(leaf, int | float) and type(leaf) in (int, float):
            return leaf * size
        return _reduce(flat.psum, leaf, axis_name) if group is None else _sum_of(group.stacked(leaf))

    return tree.map(total, x)


def pmean(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The mean of each leaf over the examples."""
    if axis_index_groups is not None:
        return _in_groups(lambda stack: stack.mean(0), x, axis_name, axis_index_groups)
    return _reduce(flat.pmean, x, axis_name)


def pmax(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The maximum of each leaf over the examples."""
    if axis_index_groups is not None:
        return _in_groups(lambda stack: stack.max(0), x, axis_name, axis_index_groups)
    return _reduce(flat.pmax, x, axis_name)


def pmin(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The minimum of each leaf over the examples."""
    if axis_index_groups is not None:
        return _in_groups(lambda stack: stack.min(0), x, axis_name, axis_index_groups)
    return _reduce(flat.pmin, x, axis_name)


def all_gather(
    x: PyTree,
    axis_name: AxisNames,
    *,
    axis_index_groups: Groups = None,
    axis: int = 0,
    tiled: bool = False,
    to: str = "varying",
) -> PyTree:
    """The leaves of all the examples, stacked along a new `axis`; or with `tiled`, concatenated along it.

    In `shard_map` the result counts as varying, unless `to` is "invarying".
    """
    if to not in ("varying", "invarying"):
        _core.fail("ValueError", f"all_gather's `to` must be 'varying' or 'invarying', not {to!r}")
    if axis_index_groups is not None:
        return _in_groups(lambda stack: _laid_along(stack, axis, tiled), x, axis_name, axis_index_groups)
    along_one = flat.all_gather if to == "varying" else sharding.all_gather_invariant

    def gather(leaf: ArrayLike) -> ArrayLike:
        for count, label in enumerate(reversed(_labels(axis_name))):
            leaf = along_one(leaf, label, axis, tiled or count > 0)
        return leaf

    return tree.map(gather, x)


def _by_example(leaf: Array, axis: int, size: int, tiled: bool, operation: str) -> int:
    """Checks an axis that is to be dealt out to `size` examples, and counts it from 0."""
    if not -leaf.ndim <= axis < leaf.ndim or (leaf.shape[axis] % size if tiled else leaf.shape[axis] != size):
        needed = f"a multiple of {size}" if tiled else size
        _core.fail("ShapeError", f"{operation} needs the size of axis {axis} of {leaf.shape} to be {needed}")
    return axis % leaf.ndim


def psum_scatter(
    x: PyTree,
    axis_name: AxisNames,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: Groups = None,
    tiled: bool = False,
) -> PyTree:
    """This example's slice of the sum, along `scatter_dimension`; or with `tiled`, its block of slices."""
    group = None if axis_index_groups is None else _Group(axis_name, axis_index_groups)
    size = axis_size(axis_name) if group is None else group.size

    def scatter(given: ArrayLike) -> Array:
        leaf = _core.to_array(given)
        axis = _by_example(leaf, scatter_dimension, size, tiled, f"psum_scatter over {axis_name!r}")
        if group is not None:
            return _sum_of(group.received(leaf, axis, tiled))
        for label in _labels(axis_name):
            leaf = sharding.psum_scatter(leaf, label, axis, True)
        return leaf if tiled else leaf.squeeze(axis)

    return tree.map(scatter, x)


def all_to_all(
    x: PyTree,
    axis_name: AxisNames,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: Groups = None,
    tiled: bool = False,
) -> PyTree:
    """Sends slice i along `split_axis` to example i, and stacks what arrives along `concat_axis`.

    With `tiled`, the slices are blocks, which are concatenated.
    """
    labels = _labels(axis_name)
    sizes = [flat.axis_size(label) for label in labels]
    group = None if axis_index_groups is None else _Group(axis_name, axis_index_groups)
    size = prod(sizes) if group is None else group.size

    def exchange(given: ArrayLike) -> Array:
        leaf = _core.to_array(given)
        if len(labels) == 1 and group is None:
            return sharding.all_to_all(leaf, labels[0], split_axis, concat_axis, tiled)
        split = _by_example(leaf, split_axis, size, tiled, f"all_to_all over {axis_name!r}")
        if group is not None:
            return _laid_along(group.received(leaf, split, tiled), concat_axis, tiled)
        before, after = leaf.shape[:split], leaf.shape[split + 1 :]
        after = (leaf.shape[split] // size, *after) if tiled else after
        leaf = leaf.reshape(*before, *sizes, *after)
        for i, label in enumerate(labels):
            leaf = sharding.all_to_all(leaf, label, split + i, split + i, False)
        return _laid_along(jnp.moveaxis(leaf.reshape(*before, size, *after), split, 0), concat_axis, tiled)

    return tree.map(exchange, x)


def pswapaxes(x: PyTree, axis_name: AxisNames, axis: int, *, axis_index_groups: Groups = None) -> PyTree:
    """Exchanges the axis of the examples with an axis of each leaf."""
    return all_to_all(x, axis_name, axis, axis, axis_index_groups=axis_index_groups)


def ppermute(x: PyTree, axis_name: AxisNames, perm: Sequence[tuple[int, int]]) -> PyTree:
    """Sends each leaf from the first to the second example of each pair. One that is sent nothing gets zeros.

    As in JAX, several axes of a mesh are counted in the mesh's order.
    """
    labels, pairs = _labels(axis_name), list(perm)
    if len(labels) == 1:
        return tree.map(lambda leaf: sharding.ppermute(leaf, labels[0], pairs), x)
    mesh = sharding.current_mesh()
    if mesh is not None and set(labels) <= set(names := mesh.parts()[1]):
        labels.sort(key=names.index)
    return _permuted_in_grid(x, labels, pairs)


def _permuted_in_grid(x: PyTree, labels: list[str], pairs: list[tuple[int, int]]) -> PyTree:
    """Pairs that lie equally far apart along each axis travel together, as rotations of the whole grid."""
    sizes = [flat.axis_size(label) for label in labels]
    positions = set(range(prod(sizes)))
    if any(len(set(ends) & positions) != len(pairs) for ends in zip(*pairs, strict=True)):
        _core.fail("ValueError", f"ppermute needs distinct sources and targets below {prod(sizes)}, not {pairs!r:.80}")
    targets: dict[tuple[int, ...], list[int]] = {}
    for source, target in pairs:
        steps = np.subtract(np.unravel_index(target, sizes), np.unravel_index(source, sizes)) % sizes
        targets.setdefault(tuple(steps.tolist()), []).append(target)
    own = axis_index(labels)

    def permute(leaf: ArrayLike) -> Array:
        result = jnp.zeros_like(leaf)
        for steps, receivers in targets.items():
            moved = leaf
            for label, size, step in zip(labels, sizes, steps, strict=True):
                if step != 0:
                    moved = sharding.ppermute(moved, label, [(i, (i + step) % size) for i in range(size)])
            result = jnp.where((own == jnp.asarray(receivers)).any(), moved, result)
        return result

    return tree.map(permute, x)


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
