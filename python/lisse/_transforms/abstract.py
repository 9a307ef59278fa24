"""Tracing a function without running it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from operator import index
from typing import Any

from lisse import _core
from lisse._core import flat
from lisse._transforms.common import FlatFunction, integers, name_of, named_after, require_callable
from lisse.typing import DType, DTypeLike, PyTree


@dataclass(frozen=True, init=False, repr=False)
class ShapeDtypeStruct:
    """The type of an array, without its data."""

    shape: tuple[int, ...]
    dtype: DType
    weak_type: bool
    sharding: Any = None

    def __init__(
        self, shape: Sequence[int], dtype: DTypeLike, *, sharding: Any = None, weak_type: bool = False
    ) -> None:
        sizes: tuple[Any, ...] = tuple(size if isinstance(size, _core.SymbolicSize) else index(size) for size in shape)
        if any(isinstance(size, int) and size < 0 for size in sizes):
            _core.fail("ShapeError", f"the shape {sizes} has a negative size")
        vars(self).update(shape=sizes, dtype=_core.to_dtype(dtype), weak_type=weak_type, sharding=sharding)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError(f"{self} has no axis to count")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype}{', weak_type=True' * self.weak_type})"


def flatten_call(
    transform: str, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[FlatFunction, list[Any]]:
    leaves, structure = _core.flatten_traced((args, kwargs))
    label = f"{transform}({name_of(fun)})"
    for leaf in leaves:
        if not (_core.is_array_like(leaf) or (hasattr(leaf, "shape") and hasattr(leaf, "dtype"))):
            _core.fail("DTypeError", f"{label} needs arrays, or objects with a shape and a dtype, but got {leaf!r:.80}")
    return FlatFunction(lambda args, kwargs: fun(*args, **kwargs), structure, label), leaves


def eval_shape(fun: Callable[..., Any], /, *args: Any, **kwargs: Any) -> PyTree:
    """The result of `fun` with a ShapeDtypeStruct for each array. Nothing is computed; arguments need only types."""
    require_callable(fun, "eval_shape")
    function, leaves = flatten_call("eval_shape", fun, args, kwargs)
    types = flat.eval_shape(function, leaves)
    return function.result([ShapeDtypeStruct(shape, dtype, weak_type=weak) for shape, dtype, weak in types])


def make_graph(fun: Callable[..., Any], static_argnums: int | Sequence[int] = ()) -> Callable[..., str]:
    """A function that takes the arguments of `fun`, or their types, and gives the traced graph as text."""
    require_callable(fun, "make_graph")
    positions = integers(static_argnums, "static_argnums")

    def graph_text(*args: Any, **kwargs: Any) -> str:
        is_static = [i in positions or i - len(args) in positions for i in range(len(args))]

        def of_traced(*traced: Any, **keywords: Any) -> Any:
            return fun(*(args[i] if is_static[i] else value for i, value in enumerate(traced)), **keywords)

        traced = tuple(None if static else value for value, static in zip(args, is_static, strict=True))
        return flat.graph_text(*flatten_call("make_graph", named_after(fun, of_traced), traced, kwargs))

    return named_after(fun, graph_text)


def make_jaxpr(
    fun: Callable[..., Any], static_argnums: int | Sequence[int] = (), *, return_shape: bool = False
) -> Callable[..., Any]:
    """`make_graph` under JAX's name. The graph is text; with `return_shape`, it comes with what `eval_shape` gives."""
    require_callable(fun, "make_jaxpr")

    def graph(*args: Any, **kwargs: Any) -> Any:
        types: list[PyTree] = []

        def noting_types(*args: Any, **kwargs: Any) -> Any:
            result = fun(*args, **kwargs)
            types.append(eval_shape(lambda result: result, result))
            return result

        text = make_graph(named_after(fun, noting_types), static_argnums)(*args, **kwargs)
        return (text, types[0]) if return_shape else text

    return named_after(fun, graph)
