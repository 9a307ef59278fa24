"""Finding and changing the parts of a state."""

import dataclasses
from collections.abc import Callable
from typing import Any

from lisse import tree as trees
from lisse import tree_util
from lisse.tree import IsLeaf, KeyPath
from lisse.typing import PyTree

Filtering = Callable[[KeyPath, Any], bool] | None


@dataclasses.dataclass(frozen=True)
class NamedTupleKey:
    """A step of a path into a named tuple, which also names its class."""

    tuple_name: str
    name: str

    def __str__(self) -> str:
        return f"{self.tuple_name}.{self.name}"


def _is_named_tuple(node: Any) -> bool:
    return isinstance(node, tuple) and hasattr(node, "_fields")


def _rewrite(node: PyTree, path: KeyPath, names: list[Any], edit: Callable[[KeyPath, list[Any], Any], Any]) -> PyTree:
    """Offers `edit` each node from the top down, with its key and, for a named tuple, the name of its class."""
    edited = edit(path, [*names, type(node).__name__] if _is_named_tuple(node) else names, node)
    if edited is not node or not tree_util.is_tree_node(type(node)):
        return edited

    def visit(step: KeyPath, child: PyTree) -> PyTree:
        key: Any = step[0]
        if _is_named_tuple(node):
            return _rewrite(child, (*path, NamedTupleKey(type(node).__name__, key.name)), [key.name], edit)
        return _rewrite(child, (*path, key), [key.key] if isinstance(node, dict) else [], edit)

    return trees.map_with_path(visit, node, is_leaf=lambda other: other is not node)


def get_all_with_path(tree: PyTree, key: Any, filtering: Filtering = None) -> list[tuple[KeyPath, Any]]:
    """Each field, dict entry or named tuple that is called `key` and passes `filtering(path, value)`, with its path."""
    found = []

    def note(path: KeyPath, names: list[Any], node: Any) -> Any:
        if key in names and (filtering is None or filtering(path, node)):
            found.append((path, node))
        return node

    _rewrite(tree, (), [], note)
    return found


def get(tree: PyTree, key: Any, default: Any = None, filtering: Filtering = None) -> Any:
    """The one value that `get_all_with_path` finds, or `default`. More than one is a KeyError."""
    found = get_all_with_path(tree, key, filtering)
    if len(found) > 1:
        places = ", ".join("/".join(map(str, path)) for path, _ in found)
        raise KeyError(f"{key!r} is at several places: {places}. Choose one with `filtering`.")
    return found[0][1] if found else default


def set(tree: PyTree, filtering: Filtering = None, /, **kwargs: Any) -> PyTree:
    """A copy with new values wherever `get_all_with_path` finds each keyword. One that it doesn't is a KeyError."""
    for key in kwargs:
        if not get_all_with_path(tree, key, filtering):
            raise KeyError(f"the tree has no {key!r}" + (" that passes the filter" if filtering else ""))

    def replace(path: KeyPath, names: list[Any], node: Any) -> Any:
        named = [name for name in names if name in kwargs]
        return kwargs[named[0]] if named and (filtering is None or filtering(path, node)) else node

    return _rewrite(tree, (), [], replace)


@tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Parameters:
    """A model with no leaves, which shows where a state copies the model's structure."""


def map_params(
    initable: Any,
    f: Callable[..., Any],
    state: PyTree,
    /,
    *rest: PyTree,
    transform_non_params: Callable[[Any], Any] | None = None,
    is_leaf: IsLeaf = None,
) -> PyTree:
    """Maps `f` over the parts of a state that are shaped like the parameters, together with the trees in `rest`.

    `initable` is the optimizer or its `init`. `transform_non_params` is applied to the other leaves, such as counts.
    """

    def visit(marker: Any, part: PyTree) -> PyTree:
        if isinstance(marker, _Parameters):
            return trees.map(f, part, *rest, is_leaf=is_leaf)
        return part if transform_non_params is None else transform_non_params(part)

    outline = getattr(initable, "init", initable)(_Parameters())
    return trees.map(visit, outline, state, is_leaf=lambda node: isinstance(node, _Parameters))
