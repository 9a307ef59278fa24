"""Storing weights as small integers."""

from typing import Any, Literal, TypeVar

from lisse import tree
from lisse._core import layers
from lisse._models.selection import Selector, select
from lisse.nn._layer import replaced
from lisse.nn._linear import Embedding, Linear, QuantizedWeight

_T = TypeVar("_T")


def _has_weight(node: Any) -> bool:
    return isinstance(node, Linear | Embedding)


def quantize(model: _T, to: Literal["int8", "int4"], *, where: Selector | None = None) -> _T:
    """`model`, with a `QuantizedWeight` in place of the weight of each `Linear` and `Embedding`.

    With `where`, only of those whose weight it chooses, as for `select`.
    """
    changed = []

    def change(node: Any, chosen: Any) -> Any:
        if not _has_weight(node) or node.weight is None or (where is not None and not chosen.weight):
            return node
        changed.append(node)
        return replaced(node, weight=None, quantized=QuantizedWeight(node.weight, to))

    result: _T = tree.map(change, model, model if where is None else select(model, where), is_leaf=_has_weight)
    layers.require_quantized(len(changed))
    return result
