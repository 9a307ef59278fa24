"""The `filter_` forms of `jit` and its like: they trace the arrays among their arguments, and leave all else as it is.

The plain transforms take models too. These differ in leaving bare Python numbers and arbitrary objects static.
"""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from lisse import _core
from lisse._models.filters import combine, has_array_type, is_array, partition
from lisse._models.hiding import Filtered, Function, hidden, keeping_modules, on_hidden, revealed
from lisse._models.module import Module, field
from lisse._transforms.abstract import eval_shape, make_graph
from lisse._transforms.callbacks import pure_callback
from lisse._transforms.checkpoint import checkpoint
from lisse._transforms.common import name_of, named_after, positional_names, require_callable
from lisse._transforms.jit import argument_name, jit_wrapper
from lisse.typing import PyTree


class _OnlyArrays(NamedTuple):
    """Marks a tree in which `jit` traces only the arrays. Unlike `hidden`, it costs no walk of its own."""

    content: PyTree


_core.trace_only_arrays_in(_OnlyArrays)


def _on_marked(fun: Function) -> Function:
    def call(first: _OnlyArrays, rest: _OnlyArrays, kwargs: _OnlyArrays) -> _OnlyArrays:
        return _OnlyArrays(fun(*first.content, *rest.content, **kwargs.content))

    call.__name__ = call.__qualname__ = name_of(fun)
    return call


def _call_marked(jitted: Function, args: tuple[Any, ...], kwargs: dict[str, Any], *more: PyTree) -> PyTree:
    return jitted(*map(_OnlyArrays, (args[:1], args[1:], kwargs, *more))).content


def _marked_argument_name(parameters: tuple[str, ...], path: str) -> str:
    """As `argument_name`, where the arguments are `(first, rest, kwargs)`, and then any module that is called."""
    group, inside = path[3:6], path[6:].removeprefix(".content")
    if group == "[3]":
        return "self" + inside
    if group == "[2]":
        return argument_name(parameters, "[1]" + inside)
    if group == "[1]" and inside:
        position, _, rest = inside[1:].partition("]")
        inside = f"[{int(position) + 1}]{rest}"
    return argument_name(parameters, "[0]" + inside)


class _JittedFunction(Filtered):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_marked(self._transformed, args, kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        """As that of `jit`, but what is compiled still takes all the arguments."""
        from lisse._debug.stages import Lowered

        return Lowered(self, args, kwargs)


@functools.cache
def _jit_for_modules(donated: tuple[int, ...]) -> Function:
    def module(first: _OnlyArrays, rest: _OnlyArrays, kwargs: _OnlyArrays, fun: _OnlyArrays) -> PyTree:
        return _on_marked(fun.content)(first, rest, kwargs)

    return jit_wrapper(module, donated, functools.partial(_marked_argument_name, ()))


class _Jitted(Module):
    """All of these share one cache, in which the weights are arguments, so new weights need no new trace."""

    fun: Function
    donated: tuple[int, ...] = field(static=True)

    @property
    def __wrapped__(self) -> Function:
        return self.fun

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_marked(_jit_for_modules(self.donated), args, kwargs, self.fun)

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        """As that of `jit`, but what is compiled still takes all the arguments."""
        from lisse._debug.stages import Lowered

        def module(kept: tuple[Any, ...], /, *rest: Any, **keywords: Any) -> Any:
            return kept[0](*kept[1:], *rest, **keywords)

        # The module is an argument, which is never donated.
        count = 0 if 0 in self.donated else 1
        jitted = filter_jit(module, donate="all-except-first" if self.donated else "none")
        return Lowered(jitted, args, kwargs, lambda given: ((self.fun, *given[:count]), *given[count:]))


def filter_jit(
    fun: Function | None = None,
    *,
    donate: Literal["none", "all", "all-except-first", "warn", "warn-except-first"] = "none",
) -> Any:
    """`jit`, with everything but arrays static. Without `fun`, this gives a decorator. "warn" donates as "all" does."""
    if fun is None:
        return functools.partial(filter_jit, donate=donate)
    require_callable(fun, "filter_jit")
    donated = {"none": (), "all": (0, 1, 2), "all-except-first": (1, 2)}.get(str(donate).replace("warn", "all"))
    if donated is None:
        _core.fail("ValueError", f"donate must be 'none', 'all' or 'all-except-first', not {donate!r}")
    if isinstance(fun, Module):
        return _Jitted(fun, donated)
    name_of_path = functools.partial(_marked_argument_name, positional_names(fun))
    return _JittedFunction(fun, jit_wrapper(_on_marked(fun), donated, name_of_path))


@keeping_modules
def filter_checkpoint(fun: Function, **options: Any) -> Any:
    """`checkpoint`, with everything but arrays static."""
    return Filtered(fun, checkpoint(on_hidden(fun), **options))


def filter_eval_shape(fun: Function, /, *args: Any, **kwargs: Any) -> PyTree:
    """`eval_shape`, with everything but arrays and `ShapeDtypeStruct`s static."""
    return revealed(eval_shape(on_hidden(fun), *hidden(((), args, kwargs))))


def filter_make_jaxpr(fun: Function) -> Callable[..., tuple[str, PyTree, PyTree]]:
    """`make_graph`, with all but arrays static. It gives the text, the result's types, and the rest of the result."""
    require_callable(fun, "filter_make_jaxpr")

    def traced(*args: Any, **kwargs: Any) -> tuple[str, PyTree, PyTree]:
        text = make_graph(on_hidden(fun))(*hidden(((), args, kwargs)))
        return text, *partition(filter_eval_shape(fun, *args, **kwargs), has_array_type)

    return named_after(fun, traced)


def filter_pure_callback(
    callback: Function, /, *args: Any, result_shape_dtypes: PyTree, vmap_method: str | None = None, **kwargs: Any
) -> PyTree:
    """`pure_callback`, whose arguments and result may hold anything. Only the result's arrays come from the call."""
    types, rest = partition(result_shape_dtypes, has_array_type)
    arguments = hidden((args, kwargs))

    def on_values(arguments: PyTree) -> PyTree:
        args, kwargs = revealed(arguments)
        return partition(callback(*args, **kwargs), is_array)[0]

    return combine(pure_callback(named_after(callback, on_values), types, arguments, vmap_method=vmap_method), rest)
