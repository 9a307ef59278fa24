"""Making classes into tree containers, key paths, and the functions of `lisse.tree` under their longer names."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from lisse import _core, _tracebacks, tree
from lisse._core import PyTreeDef
from lisse._tree_keys import DictKey, FlattenedIndexKey, GetAttrKey, SequenceKey
from lisse.tree import IsLeaf, KeyPath
from lisse.typing import PyTree

__all__ = [
    "DictKey",
    "FlattenedIndexKey",
    "GetAttrKey",
    "KeyEntry",
    "KeyPath",
    "Partial",
    "PyTreeDef",
    "SequenceKey",
    "all_leaves",
    "flatten_one_level",
    "flatten_one_level_with_keys",
    "is_tree_node",
    "keystr",
    "register_dataclass",
    "register_pytree_node",
    "register_pytree_node_class",
    "register_pytree_with_keys",
    "register_pytree_with_keys_class",
    "register_static",
    "tree_all",
    "tree_broadcast",
    "tree_flatten",
    "tree_flatten_with_path",
    "tree_leaves",
    "tree_leaves_with_path",
    "tree_map",
    "tree_map_with_path",
    "tree_reduce",
    "tree_reduce_associative",
    "tree_structure",
    "tree_transpose",
    "tree_unflatten",
    "treedef_children",
    "treedef_is_leaf",
    "treedef_tuple",
]

KeyEntry: TypeAlias = Any
_Class = TypeVar("_Class", bound=type)
_Flatten: TypeAlias = Callable[[Any], tuple[Iterable[Any], Any]]
_Unflatten: TypeAlias = Callable[[Any, Any], Any]

tree_all = tree.all
tree_broadcast = tree.broadcast
tree_flatten = tree.flatten
tree_flatten_with_path = tree.flatten_with_path
tree_leaves = tree.leaves
tree_leaves_with_path = tree.leaves_with_path
tree_map = tree.map
tree_map_with_path = tree.map_with_path
tree_reduce = tree.reduce
tree_reduce_associative = tree.reduce_associative
tree_structure = tree.structure
tree_transpose = tree.transpose
tree_unflatten = tree.unflatten


def register_pytree_node(
    nodetype: type, flatten_func: _Flatten, unflatten_func: _Unflatten, flatten_with_keys_func: _Flatten | None = None
) -> None:
    """Makes a class a container, though not its subclasses.

    `flatten_func(node)` gives `(children, data)`, and `unflatten_func(data, children)` rebuilds the node. The data is
    part of the structure, so it is compared with `==` and mustn't hold arrays.
    """
    _core.register_class(nodetype, flatten_func, unflatten_func, flatten_with_keys_func)


def register_pytree_with_keys(
    nodetype: type, flatten_with_keys: _Flatten, unflatten_func: _Unflatten, flatten_func: _Flatten | None = None
) -> None:
    """`register_pytree_node`, where `flatten_with_keys` gives each child as a `(key, child)` pair."""

    def without_keys(node: Any) -> tuple[list[Any], Any]:
        pairs, data = flatten_with_keys(node)
        return [child for _, child in pairs], data

    register_pytree_node(nodetype, flatten_func or without_keys, unflatten_func, flatten_with_keys)


def register_pytree_node_class(cls: _Class) -> _Class:
    """Registers a class that has a `tree_flatten` method and a `tree_unflatten` class method."""
    node: Any = cls
    register_pytree_node(cls, node.tree_flatten, node.tree_unflatten)
    return cls


def register_pytree_with_keys_class(cls: _Class) -> _Class:
    """Registers a class that has a `tree_flatten_with_keys` method and a `tree_unflatten` class method."""
    node: Any = cls
    register_pytree_with_keys(cls, node.tree_flatten_with_keys, node.tree_unflatten, getattr(cls, "tree_flatten", None))
    return cls


def register_static(cls: _Class) -> _Class:
    """Makes each instance of a hashable class part of the structure, with no leaves."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: _Class,
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> _Class:
    """Makes a class a container of its `data_fields`; its `meta_fields` are part of the structure.

    Nodes are rebuilt by calling the class with both as keywords. For a dataclass the lists may be left out: the meta
    fields are then those with `metadata={"static": True}`.
    """
    name, is_dataclass = nodetype.__name__, dataclasses.is_dataclass(nodetype)
    fields = [f for f in dataclasses.fields(nodetype) if f.init and f.name not in drop_fields] if is_dataclass else []
    if data_fields is None and meta_fields is None and is_dataclass:
        data_fields = [field.name for field in fields if not field.metadata.get("static")]
        meta_fields = [field.name for field in fields if field.metadata.get("static")]
    if data_fields is None or meta_fields is None:
        _core.fail(
            "TreeError", f"registering {name} needs both data_fields and meta_fields, or for a dataclass neither"
        )
    listed = sorted([*data_fields, *meta_fields])
    expected = sorted(field.name for field in fields) if is_dataclass else sorted(set(listed))
    if listed != expected:
        _core.fail("TreeError", f"the fields of {name} are {expected}, but data_fields and meta_fields list {listed}")
    _core.register_fields(nodetype, tuple(data_fields), tuple(meta_fields))
    return nodetype


def keystr(keys: KeyPath, *, simple: bool = False, separator: str = "") -> str:
    """A key path as text, such as `['layers'][0].weight`; if `simple`, with no brackets, quotes or dots."""

    def bare(key: KeyEntry) -> Any:
        match key:
            case SequenceKey(value) | DictKey(value) | GetAttrKey(value) | FlattenedIndexKey(value):
                return value
        return key

    return separator.join(str(bare(key) if simple else key) for key in keys)


def flatten_one_level(tree: PyTree) -> tuple[list[Any], Any]:
    """The children of a container, and its static data."""
    _, children, data = _core.flatten_one_level(tree)
    return list(children), data


def flatten_one_level_with_keys(tree: PyTree) -> tuple[list[tuple[KeyEntry, Any]], Any]:
    """The `(key, child)` pairs of a container, and its static data."""
    keys, children, data = _core.flatten_one_level(tree)
    return list(zip(keys, children, strict=True)), data


def is_tree_node(typ: type) -> bool:
    """Whether instances of a class are containers."""
    return _core.is_container_type(typ)


def all_leaves(iterable: Iterable[Any], is_leaf: IsLeaf = None) -> bool:
    """Whether no item is a container."""
    return all((is_leaf is not None and is_leaf(item)) or not is_tree_node(type(item)) for item in iterable)


def treedef_children(treedef: PyTreeDef) -> list[PyTreeDef]:
    """The structures directly below the root."""
    return treedef.children()


def treedef_is_leaf(treedef: PyTreeDef) -> bool:
    """Whether a structure is a single node: a leaf, or a container with no children."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[PyTreeDef]) -> PyTreeDef:
    """The structure of a tuple of trees with these structures."""
    return _core.tuple_structure(treedefs)


class Partial(functools.partial[Any]):
    """`functools.partial` as a container: its arguments are children, so transforms trace them."""

    def __new__(cls, func: Callable[..., Any], /, *args: Any, **keywords: Any) -> "Partial":
        # functools.partial would merge an inner partial's arguments, which may not be traceable, with these.
        if isinstance(func, functools.partial):
            func = _Opaque(func)
        return super().__new__(cls, func, *args, **keywords)


@dataclasses.dataclass(frozen=True)
class _Opaque:
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


register_pytree_node(
    Partial,
    lambda node: ((node.args, node.keywords), node.func),
    lambda func, children: Partial(func, *children[0], **children[1]),
)

_tracebacks.wrap_public_functions(__name__)
