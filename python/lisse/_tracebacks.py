"""Keeping Lisse's own frames out of tracebacks.

Python adds a frame to a traceback as the error leaves it, so only the outermost of our frames can drop the rest.
Hence every public function is wrapped, once, when it is loaded.
"""

import dis
import functools
import os
import sys
import warnings
from collections.abc import Callable
from types import FunctionType, ModuleType, TracebackType
from typing import Any, TypeVar

from lisse import errors

_Function = TypeVar("_Function", bound=Callable[..., Any])
_PACKAGE = os.path.dirname(__file__) + os.sep
_RAISE = dis.opmap["RAISE_VARARGS"]
_wrapped_classes: set[int] = set()

hides_frames = os.environ.get("LISSE_TRACEBACK_FILTERING") != "off"


def _is_ours(entry: TracebackType) -> bool:
    return entry.tb_frame.f_code.co_filename.startswith(_PACKAGE)


def _may_be_our_fault(error: BaseException, last: TracebackType) -> bool:
    """An error that our Python code ran into, and didn't mean to raise, needs our frames to be understood."""
    if isinstance(error, errors.Error | TypeError):  # the second, when a user's function is given the wrong arguments
        return isinstance(error, errors.InternalError)
    return _is_ours(last) and last.tb_frame.f_code.co_code[last.tb_lasti] != _RAISE


def drop_own_frames(error: Exception) -> None:
    """Call this in an `except` block, before a bare `raise`, which adds no frame."""
    entries = []
    entry = error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    if not hides_frames or not entries or _may_be_our_fault(error, entries[-1]):
        return
    error.__traceback__ = None
    for entry in reversed(entries):
        if not _is_ours(entry):
            error.__traceback__ = TracebackType(error.__traceback__, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)


def warn_user(message: str, category: type[Warning]) -> None:
    """A warning that names the innermost line outside Lisse."""
    level, frame = 1, sys._getframe()
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def without_own_frames(fun: _Function) -> _Function:
    """`fun`, unless it already drops them."""
    if drop_own_frames.__name__ in fun.__code__.co_names:
        return fun

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return fun(*args, **kwargs)
        except Exception as error:
            drop_own_frames(error)
            raise

    functools.update_wrapper(wrapper, fun)
    vars(wrapper).update(vars(fun))  # `__wrapped__` stays the user's function, if it was
    return wrapper  # type: ignore[return-value]


def _is_our_function(value: object) -> bool:
    return isinstance(value, FunctionType) and value.__code__.co_filename.startswith(_PACKAGE)


def _scopes() -> dict[str, dict[str, Any]]:
    """Those of the package's Python modules that have been loaded so far."""
    names = [name for name in list(sys.modules) if name.startswith("lisse.") and not name.startswith("lisse._core")]
    return {name: vars(module) for name in names if (module := sys.modules.get(name))}


def wrap_public_functions(package: str) -> None:
    """Of a public module, which calls this last, and of the public ones inside it."""
    public = [scope for name, scope in _scopes().items() if f"{name}.".startswith(f"{package}.") and "._" not in name]
    _wrap([(name, scope.get(name)) for scope in public for name in list(scope.get("__all__", scope))])


def wrap_exported_functions(module: ModuleType, names: list[str]) -> None:
    """Of a private module, whose `names` the package itself gives out."""
    _wrap([(name, getattr(module, name)) for name in names])


def _wrap(named: list[tuple[str, Any]]) -> None:
    """A function is replaced under all its names, so it stays identical to itself. New classes get their turn too."""
    wrappers = {
        value: without_own_frames(value)
        for name, value in named
        # Predicates don't fail, and are called for every leaf of a tree.
        if _is_our_function(value) and not name.startswith(("_", "is_"))
    }
    for function in wrappers:
        if function.__defaults__:
            function.__defaults__ = tuple(
                wrappers.get(x, x) if _is_our_function(x) else x for x in function.__defaults__
            )
    for module, scope in _scopes().items():
        for name, value in list(scope.items()):
            if type(value) is FunctionType:
                if value in wrappers:
                    scope[name] = wrappers[value]
            elif isinstance(value, type) and id(value) not in _wrapped_classes and value.__module__ == module:
                _wrap_methods(value)


def _wrap_methods(cls: type) -> None:
    _wrapped_classes.add(id(cls))
    for name, method in list(vars(cls).items()):
        is_public = not (name.startswith("_") or cls.__name__.startswith("_"))
        if _is_our_function(method) and (is_public or name in ("__call__", "__setattr__")):
            type.__setattr__(cls, name, without_own_frames(method))
