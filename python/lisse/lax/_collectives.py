"""Operations across the examples of an enclosing `vmap(f, axis_name=...)`, or the devices of a `shard_map`.

A tuple of names means all those axes, of which the last varies fastest. `axis_index_groups` deals the positions
into lists of one length, each of which then acts as an axis of its own.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from lisse import _core, tree
from lisse._core import Array, collectives
from lisse._transforms.batching import axis_label
from lisse.typing import PyTree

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


def _each(collective: Callable[..., Array], x: PyTree, axis_name: AxisNames, *options: object) -> PyTree:
    labels = _labels(axis_name)
    return tree.map(lambda leaf: collective(leaf, labels, *options), x)


def psum(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The sum of each leaf over the examples. A Python number gives a Python number, so `psum(1, name)` is a size."""
    labels = _labels(axis_name)
    size = collectives.axis_size(labels, axis_index_groups)

    def total(leaf: PyTree) -> PyTree:
        return leaf * size if type(leaf) in (int, float) else collectives.psum(leaf, labels, axis_index_groups)

    return tree.map(total, x)


def pmean(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The mean of each leaf over the examples."""
    return _each(collectives.pmean, x, axis_name, axis_index_groups)


def pmax(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The maximum of each leaf over the examples."""
    return _each(collectives.pmax, x, axis_name, axis_index_groups)


def pmin(x: PyTree, axis_name: AxisNames, *, axis_index_groups: Groups = None) -> PyTree:
    """The minimum of each leaf over the examples."""
    return _each(collectives.pmin, x, axis_name, axis_index_groups)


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
    gather = collectives.all_gather if to == "varying" else collectives.all_gather_invariant
    return _each(gather, x, axis_name, axis, tiled, axis_index_groups)


def psum_scatter(
    x: PyTree,
    axis_name: AxisNames,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: Groups = None,
    tiled: bool = False,
) -> PyTree:
    """This example's slice of the sum, along `scatter_dimension`; or with `tiled`, its block of slices."""
    return _each(collectives.psum_scatter, x, axis_name, scatter_dimension, tiled, axis_index_groups)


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
    return _each(collectives.all_to_all, x, axis_name, split_axis, concat_axis, tiled, axis_index_groups)


def pswapaxes(x: PyTree, axis_name: AxisNames, axis: int, *, axis_index_groups: Groups = None) -> PyTree:
    """Exchanges the axis of the examples with an axis of each leaf."""
    return all_to_all(x, axis_name, axis, axis, axis_index_groups=axis_index_groups)


def ppermute(x: PyTree, axis_name: AxisNames, perm: Sequence[tuple[int, int]]) -> PyTree:
    """Sends each leaf from the first to the second example of each pair. One that is sent nothing gets zeros.

    As in JAX, several axes of a mesh are counted in the mesh's order.
    """
    return _each(collectives.ppermute, x, axis_name, list(perm))


def pshuffle(x: PyTree, axis_name: AxisNames, perm: Sequence[int]) -> PyTree:
    """`ppermute`, where example i gets the leaves of example `perm[i]`."""
    return ppermute(x, axis_name, [(source, target) for target, source in enumerate(perm)])


def pvary(x: PyTree, axis_name: AxisNames) -> PyTree:
    """The same tree, counted as varying along the axis, so that its gradient inside `shard_map` isn't summed."""
    return _each(collectives.pvary, x, axis_name)


def pcast(x: PyTree, axis_name: AxisNames, *, to: str) -> PyTree:
    """`pvary`, where `to` is "varying"."""
    if to != "varying":
        _core.fail("ValueError", f"pcast can only cast to 'varying', not to {to!r}")
    return pvary(x, axis_name)


def axis_index(axis_name: AxisNames) -> Array:
    """This example's position, as int32. Of several axes, the last varies fastest."""
    return collectives.axis_index(_labels(axis_name))


def axis_size(axis_name: AxisNames) -> int:
    """The number of examples."""
    return collectives.axis_size(_labels(axis_name), None)
