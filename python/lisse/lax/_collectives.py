"""Operations across the examples of an enclosing `vmap(f, axis_name=...)`. A tuple of names means all those axes."""

from collections.abc import Callable, Hashable, Sequence
from math import prod

from lisse import _core, tree
from lisse._core import Array, flat
from lisse._transforms.batching import axis_label
from lisse.typing import ArrayLike, PyTree

__all__ = ["all_gather", "axis_index", "axis_size", "pmax", "pmean", "pmin", "psum"]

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
