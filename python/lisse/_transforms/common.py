"""What the transforms share."""

import functools
import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from lisse import _core
from lisse._core import Array, PyTreeDef
from lisse._tracebacks import without_own_frames
from lisse.typing import PyTree

_Wrapper = TypeVar("_Wrapper", bound=Callable[..., Any])
_AN_ARRAY = object()


def name_of(fun: Any) -> str:
    while isinstance(fun, functools.partial):
        fun = fun.func
    return str(getattr(fun, "__name__", type(fun).__name__))


def require_callable(fun: object, transform: str) -> None:
    if not callable(fun):
        hint = f"pass the function itself, and not its result: {transform}(f)(x)" if isinstance(fun, Array) else ""
        _core.fail("DTypeError", f"{transform} needs a function, but got {type(fun).__name__} {fun!r:.80}", hint)


def named_after(fun: Callable[..., Any], wrapper: _Wrapper) -> _Wrapper:
    """Gives `wrapper` the name, documentation and signature of `fun`, and a plain function's other attributes.

    A function comes back wrapped once more, so that tracebacks leave out our frames.
    """
    functools.update_wrapper(wrapper, fun, updated=("__dict__",) if inspect.isfunction(fun) else ())
    if not hasattr(wrapper, "__name__"):
        wrapper.__name__ = name_of(fun)
    return without_own_frames(wrapper) if inspect.isfunction(wrapper) else wrapper


def parameters_of(fun: Callable[..., Any]) -> list[inspect.Parameter] | None:
    """None if Python can't tell."""
    try:
        return list(inspect.signature(fun).parameters.values())
    except (TypeError, ValueError):
        return None


def positional_names(fun: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(p.name for p in parameters_of(fun) or () if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD))


def integers(values: int | Iterable[int], what: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values)) if isinstance(values, Iterable) else (operator.index(values),)
    except TypeError:
        pass
    _core.fail("DTypeError", f"{what} must be an integer or a sequence of integers, not {values!r}")


def split_arrays(tree: PyTree) -> tuple[list[Array], Callable[[Iterable[Any]], PyTree]]:
    """The arrays in a tree, and a function that gives the tree with others in their places. Other leaves stay."""
    leaves, structure = _core.flatten(tree)
    others = [_AN_ARRAY if isinstance(leaf, Array) else leaf for leaf in leaves]

    def rebuild(arrays: Iterable[Any]) -> PyTree:
        remaining = iter(arrays)
        return structure.unflatten([next(remaining) if leaf is _AN_ARRAY else leaf for leaf in others])

    return [leaf for leaf in leaves if isinstance(leaf, Array)], rebuild


class FlatFunction:
    """A function of trees, as one from a list of arrays to a list of arrays.

    With `has_aux` the function returns `(result, aux)`. The arrays in `aux` follow those of the result, so that they
    lose their tracers; its other leaves stay as they are.
    """

    result_structure: PyTreeDef

    def __init__(self, fun: Callable[..., Any], arguments: PyTreeDef, label: str, has_aux: bool = False) -> None:
        self._fun, self._arguments, self._label, self._has_aux = fun, arguments, label, has_aux

    def __call__(self, arrays: list[Array]) -> list[Array]:
        result, aux = self._fun(*self._arguments.unflatten(arrays)), None
        if self._has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                got = _core.flatten(result)[1]
                _core.fail("TreeError", f"with has_aux, {self._label} needs a (result, aux) pair, but got {got}")
            result, aux = result
        outputs, self.result_structure = _core.flatten_arrays(result, f"the result of {self._label}")
        aux_arrays, self._rebuild_aux = split_arrays(aux)
        return outputs + aux_arrays

    def result(self, outputs: Sequence[Any]) -> PyTree:
        return self.result_structure.unflatten(outputs[: self.result_structure.num_leaves])

    def aux(self, outputs: Sequence[Array]) -> PyTree:
        return self._rebuild_aux(outputs[self.result_structure.num_leaves :])
