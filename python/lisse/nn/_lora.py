"""Fine-tuning by corrections of low rank."""

import itertools
from typing import Any, TypeVar

from lisse import random, tree
from lisse._core import layers
from lisse._models.selection import Selector, select
from lisse.nn._layer import replaced
from lisse.nn._linear import Linear
from lisse.typing import ArrayLike

_T = TypeVar("_T")


def _is_linear(node: Any) -> bool:
    return isinstance(node, Linear)


def add_lora(model: _T, rank: int, *, where: Selector = Linear, alpha: float | None = None, key: ArrayLike) -> _T:
    """The same function as `model`, with a `LoRA` in each `Linear` whose weight `where` chooses, as for `select`.

    The correction is scaled by `alpha / rank`, which is 1 by default. To train it alone, take the first part of
    `partition(model, select(model, LoRA))`.
    """
    numbers = itertools.count()

    def adapt(node: Any, chosen: Any) -> Any:
        if not (_is_linear(node) and (chosen.weight if node.quantized is None else chosen.quantized.codes)):
            return node
        return replaced(node, lora=layers.new_lora(node, rank, alpha, random.fold_in(key, next(numbers))))

    adapted: _T = tree.map(adapt, model, select(model, where), is_leaf=_is_linear)
    layers.require_adapted(next(numbers))
    return adapted


def merge_lora(model: _T) -> _T:
    """The same function again, with each correction added into its weight, which is then no longer quantised."""

    def merge(node: Any) -> Any:
        has_lora = _is_linear(node) and node.lora is not None
        return replaced(node, weight=layers.merged_weight(node), lora=None, quantized=None) if has_lora else node

    merged: _T = tree.map(merge, model, is_leaf=_is_linear)
    return merged
