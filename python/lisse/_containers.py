"""Makes trees of the standard library's mappings, before anything is flattened."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from typing import Any

from lisse import _core


def _keyed_items(mapping: Any, keys: Iterable[Any]) -> list[tuple[Any, Any]]:
    from lisse._tree_keys import DictKey  # slow to load, and needed only for paths

    return [(DictKey(key), mapping[key]) for key in keys]


def _flatten_defaultdict(node: defaultdict[Any, Any]) -> tuple[list[Any], Any]:
    keys = tuple(sorted(node))
    return [node[key] for key in keys], (node.default_factory, keys)


_core.register_class(
    OrderedDict,
    lambda node: (node.values(), tuple(node)),
    lambda keys, values: OrderedDict(zip(keys, values, strict=True)),
    lambda node: (_keyed_items(node, node), tuple(node)),
)
_core.register_class(
    defaultdict,
    _flatten_defaultdict,
    lambda data, values: defaultdict(data[0], zip(data[1], values, strict=True)),
    lambda node: (_keyed_items(node, sorted(node)), _flatten_defaultdict(node)[1]),
)
