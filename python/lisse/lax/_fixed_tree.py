"""Trees that C++ sees as lists of arrays, and whose structure must not change meanwhile."""

from collections.abc import Callable, Sequence
from typing import Any

from lisse import _core
from lisse._core import Array, PyTreeDef, flat
from lisse.typing import PyTree


class FixedTree:
    """The structure of the first tree that it is given, which every later one must share."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._structures: list[PyTreeDef] = []

    def leaves_of(self, tree: PyTree) -> list[Array]:
        leaves, structure = _core.flatten_arrays(tree, self._what)
        if self._structures:
            flat.require_same_structure(self._structures[0], structure, self._what)
        else:
            self._structures.append(structure)
        return leaves

    def with_leaves(self, leaves: Sequence[Array]) -> Any:
        return self._structures[0].unflatten(leaves)

    def path(self, leaf: int) -> str:
        return self._structures[0]._path_to_leaf(leaf)

    def on_leaves(self, function: Callable[[PyTree], PyTree]) -> Callable[[list[Array]], list[Array]]:
        """A function from such trees to such trees, as one of their leaves."""
        return lambda leaves: self.leaves_of(function(self.with_leaves(leaves)))
