"""A call as `jit` would see it, for the tools that look into one without running it."""

import types
from collections.abc import Callable
from typing import Any

from lisse import _core
from lisse._models.hiding import Filtered, hidden, on_hidden
from lisse._models.module import BoundMethod
from lisse._transforms.common import FlatFunction, name_of, positional_names
from lisse._transforms.jit import Jitted, jit


def _names(fun: Callable[..., Any], count: int) -> list[str]:
    """Of the first `count` positional arguments."""
    named = positional_names(fun)
    return [named[i] if i < len(named) else str(i) for i in range(count)]


class FlatCall:
    """`fun` as a function of the leaves that `jit` traces. A jitted one keeps its static and donated arguments."""

    def __init__(self, tool: str, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if isinstance(fun, types.MethodType | BoundMethod) and isinstance(fun.__func__, Jitted | Filtered):
            args, fun = (fun.__self__, *args), fun.__func__
        self.fun, self.args, self.name, count = fun, args, name_of(fun), len(args)
        # Each argument apart from the others, under its position or its keyword.
        given: dict[int | str, Any] = dict([*enumerate(args), *kwargs.items()])
        labels = dict(zip(given, [*_names(fun, count), *kwargs], strict=True))
        if isinstance(fun, Filtered) and isinstance(fun._transformed, Jitted):
            groups, given = fun._transformed._donated.positions, {key: hidden(value) for key, value in given.items()}
            donated = {key for key in given if (2 if isinstance(key, str) else min(key, 1)) in groups}
            static: set[int | str] = set()
            plain = on_hidden(fun._fun)

            def call(positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
                return plain(positional[:1], positional[1:], keywords)
        else:
            jitted = fun if isinstance(fun, Jitted) else jit(fun)
            static, donated = (
                {key for key in given if chosen.includes(key, count)} for chosen in (jitted._static, jitted._donated)
            )

            def call(positional: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
                return jitted._fun(*positional, **keywords)

        self.traced = traced = [key for key in given if key not in static]

        def of_traced(*values: Any) -> Any:
            arguments = given | dict(zip(traced, values, strict=True))
            return call(tuple(arguments[i] for i in range(count)), {key: arguments[key] for key in kwargs})

        # For each leaf: its argument, its path, and whether it is donated.
        self.keys: list[int | str] = []
        self.names: list[str] = []
        for key in traced:
            own = _core.flatten_traced(given[key])[1]
            self.names += [labels[key] + own._path_to_leaf(i) for i in range(own.num_leaves)]
            self.keys += [key] * own.num_leaves
        self.donated = [key in donated for key in self.keys]
        self.values = tuple(given[key] for key in traced)
        self.leaves, self.structure = _core.flatten_traced(self.values)
        self.function = FlatFunction(of_traced, self.structure, f"{tool}({self.name})")
