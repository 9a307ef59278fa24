"""A Python tree apart from its arrays, as JSON: the containers and the other leaves. docs/files.md has the form."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from lisse import _core, tree_util
from lisse._tree_keys import DictKey, GetAttrKey, SequenceKey
from lisse.typing import PyTree

Node = list[Any]

_READERS: dict[str, Callable[[Any], Any]] = {
    "NoneType": lambda _: None,
    "bool": "True".__eq__,
    "int": int,
    "float": float,
    "complex": complex,
    "str": str,
    "bytes": bytes.fromhex,
    "tuple": lambda items: tuple(decode(*item) for item in items),
}


def is_value(leaf: Any) -> bool:
    """Whether an outline can hold it."""
    return type(leaf) in (bool, int, float, complex, str, bytes)


def encode(value: Any) -> Node:
    """A value or a dict's key, as its type's name and its text. A key of any other type becomes a string."""
    if type(value) is tuple:
        return ["tuple", [encode(item) for item in value]]
    kind = type(value).__name__ if value is None or is_value(value) else "str"
    return [kind, value.hex() if kind == "bytes" else str(value)]


def decode(kind: str, text: Any) -> Any:
    return _READERS[kind](text)


def label(key: Any) -> Any:
    """The field, position or dict key that an entry of a key path stands for."""
    return (
        key.name
        if isinstance(key, GetAttrKey)
        else key.idx
        if isinstance(key, SequenceKey)
        else getattr(key, "key", key)
    )


def write(pytree: PyTree, leaves: Iterator[Node]) -> str:
    """The tree's nodes, parents first, with one of `leaves` for each leaf."""
    nodes, pending = [], [pytree]
    while pending:
        item = pending.pop()
        if item is None or not tree_util.is_tree_node(type(item)):
            nodes.append(["none"] if item is None else next(leaves))
            continue
        keys, children, _ = _core.flatten_one_level(item)
        if type(item) in (list, tuple):
            nodes.append([type(item).__name__, len(children)])
        elif all(isinstance(key, DictKey | GetAttrKey) for key in keys):
            nodes.append(["dict", [encode(label(key)) for key in keys]])
        else:
            nodes.append(["list", len(children)])
        pending.extend(reversed(children))
    return json.dumps(nodes, separators=(",", ":"))


def build(nodes: list[Node], array: Callable[[str, str], Any]) -> PyTree:
    """The tree of an outline. `array` gives a leaf from its kind and name. Damage raises one of Python's own errors."""
    built: list[Any] = []  # walking backwards leaves a node's first child on top
    for kind, *details in reversed(nodes):
        if kind == "dict":
            built.append({decode(*key): built.pop() for key in details[0]})
        elif kind in ("list", "tuple"):
            children = [built.pop() for _ in range(details[0])]
            built.append(children if kind == "list" else tuple(children))
        else:
            built.append(None if kind == "none" else decode(*details[1:]) if kind == "value" else array(kind, *details))
    (root,) = built
    return root
