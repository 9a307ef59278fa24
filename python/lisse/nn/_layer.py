"""What the layer classes share. Their weights are drawn, and their results computed, by the structs of C++."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lisse._core import Array
from lisse._models.module import Module
from lisse._transforms.batching import vmap
from lisse.typing import ArrayLike

_M = TypeVar("_M", bound=Module)

# Layers that draw nothing take a key too, so that a container can call all alike.
Key = ArrayLike | None
Sizes = int | Sequence[int]
Padding = str | Sizes | Sequence[tuple[int, int]]
Pads = str | tuple[tuple[int, int], ...]  # as a layer keeps it

NO_STATE: Any = object()


def replaced(module: _M, **fields: Any) -> _M:
    """A copy with other values in some fields."""
    copy = object.__new__(type(module))
    vars(copy).update(vars(module), **fields)
    return copy


def over_leading_axes(function: Callable[[Any], Any], x: Any, count: int) -> Array:
    """A function of one example, on x with `count` more axes in front."""
    for _ in range(count):
        function = vmap(function)
    result: Array = function(x)
    return result
