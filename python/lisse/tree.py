"""Trees: nested dicts, lists, tuples, named tuples and registered classes. None is a container with no children.

Wherever `is_leaf` is taken, a container for which it returns True is treated as a leaf.
"""

import builtins
import dataclasses
import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from lisse import _core, _tracebacks
from lisse._core import PyTreeDef
from lisse.typing import PyTree

__all__ = [
    "all",
    "broadcast",
    "flatten",
    "flatten_with_path",
    "leaves",
    "leaves_with_path",
    "map",
    "map_with_path",
    "reduce",
    "reduce_associative",
    "static",
    "structure",
    "transpose",
    "unflatten",
]

KeyPath: TypeAlias = tuple[Any, ...]
IsLeaf: TypeAlias = Callable[..., bool] | None

_ABSENT: Any = object()


def flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], PyTreeDef]:
    """The leaves, left to right with a dict's keys sorted, and the structure."""
    return _core.flatten(tree, is_leaf)


def unflatten(treedef: PyTreeDef, leaves: Iterable[Any]) -> PyTree:
    """The inverse of `flatten`."""
    return treedef.unflatten(leaves)


def leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves, in the order of `flatten`."""
    return _core.flatten(tree, is_leaf)[0]


def structure(tree: PyTree, is_leaf: IsLeaf = None) -> PyTreeDef:
    """The tree without its leaves."""
    return _core.flatten(tree, is_leaf)[1]


def flatten_with_path(
    tree: PyTree, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, Any]], PyTreeDef]:
    """`flatten`, with each leaf paired with the keys that lead to it."""
    paths, values, treedef = _core.flatten_with_paths(tree, is_leaf, is_leaf_takes_path)
    return list(zip(paths, values, strict=True)), treedef


def leaves_with_path(
    tree: PyTree, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, Any]]:
    """The leaves, each paired with the keys that lead to it."""
    return flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


def map(f: Callable[..., Any], tree: PyTree, *rest: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """The tree of `f(leaf, *others)`, where the others stand at the same place in `rest`, and may be subtrees."""
    values, treedef = _core.flatten(tree, is_leaf)
    others = [treedef.flatten_up_to(other, "tree.map") for other in rest]
    return treedef.unflatten([f(*row) for row in zip(values, *others, strict=True)])


def map_with_path(
    f: Callable[..., Any], tree: PyTree, *rest: PyTree, is_leaf: IsLeaf = None, is_leaf_takes_path: bool = False
) -> PyTree:
    """`map`, with each leaf's key path as the first argument of `f`."""
    paths, values, treedef = _core.flatten_with_paths(tree, is_leaf, is_leaf_takes_path)
    others = [treedef.flatten_up_to(other, "tree.map_with_path") for other in rest]
    return treedef.unflatten([f(*row) for row in zip(paths, values, *others, strict=True)])


def all(tree: PyTree, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


def reduce(
    function: Callable[[Any, Any], Any], tree: PyTree, initializer: Any = _ABSENT, is_leaf: IsLeaf = None
) -> Any:
    """Folds the leaves from the left."""
    first = () if initializer is _ABSENT else (initializer,)
    return functools.reduce(function, leaves(tree, is_leaf), *first)


def reduce_associative(
    operation: Callable[[Any, Any], Any], tree: PyTree, *, identity: Any = _ABSENT, is_leaf: IsLeaf = None
) -> Any:
    """Combines the leaves in pairs, so that the chain of operations is logarithmic. No leaves give `identity`."""
    values = leaves(tree, is_leaf)
    if not values:
        if identity is _ABSENT:
            _core.fail("TreeError", "reduce_associative needs an identity for a tree with no leaves")
        return identity
    while len(values) > 1:
        values = [functools.reduce(operation, values[i : i + 2]) for i in range(0, len(values), 2)]
    return values[0]


def broadcast(prefix_tree: PyTree, full_tree: PyTree, is_leaf: IsLeaf = None) -> PyTree:
    """The structure of `full_tree`, with each leaf of `prefix_tree` repeated over the subtree that it stands for."""
    values, prefix = _core.flatten(prefix_tree, is_leaf)
    full = structure(full_tree)
    counts = _core.leaves_under_prefix(prefix, full, "tree.broadcast needs a prefix of the full tree")
    return full.unflatten([value for value, count in zip(values, counts, strict=True) for _ in range(count)])


def transpose(outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: PyTree) -> PyTree:
    """Turns an outer tree of inner trees inside out. With None, the inner structure is that of the first subtree."""
    subtrees = outer_treedef.flatten_up_to(pytree_to_transpose, "tree.transpose")
    if inner_treedef is None:
        if not subtrees:
            _core.fail("TreeError", f"tree.transpose can't tell the inner structure: {outer_treedef} has no leaves")
        inner_treedef = structure(subtrees[0])
    rows = [inner_treedef.flatten_up_to(subtree, "tree.transpose") for subtree in subtrees]
    columns = [outer_treedef.unflatten([row[i] for row in rows]) for i in range(inner_treedef.num_leaves)]
    return inner_treedef.unflatten(columns)


def static(**kwargs: Any) -> Any:
    """`dataclasses.field` for a field that `register_dataclass` should keep in the structure."""
    metadata = {**(kwargs.pop("metadata", None) or {}), "static": True}
    return dataclasses.field(metadata=metadata, **kwargs)


_tracebacks.wrap_public_functions(__name__)
