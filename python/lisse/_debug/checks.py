"""Assertions that work inside compiled code, watches for NaNs and reused keys, and named scopes."""

import functools
import string
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from lisse import _core, debug, dtypes, numpy, tree
from lisse._core import Array
from lisse._transforms.common import name_of, named_after, require_callable
from lisse.typing import ArrayLike

_Tree = TypeVar("_Tree")
_OnError = Literal["default", "raise", "breakpoint", "nan", "off"]


class _Fields(string.Formatter):
    """Fills in what is known now, and leaves a field for each array."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def parse(self, format_string: Any) -> Iterator[Any]:
        return ((_escaped(text), *field) for text, *field in super().parse(format_string))

    def format_field(self, value: Any, format_spec: str) -> str:
        if not isinstance(value, Array):
            return _escaped(format(value, format_spec))
        self.arrays.append(value)
        return "{:" + format_spec + "}"


def _escaped(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def check(condition: ArrayLike, message: str, /, *args: Any, **kwargs: Any) -> None:
    """Raises `CheckError` when it runs, under any transform, unless every element of `condition` is true.

    With further arguments, the message is a format for them: `check(x > 0, "got {:.2f}", x)`. An array with the
    condition's shape shows the element at fault.
    """
    fields = _Fields()
    if args or kwargs:
        try:
            message = fields.vformat(message, args, kwargs)
        except (IndexError, KeyError):
            _core.fail("ValueError", f"check has no value for a field of its message {message!r}")
        message = message if fields.arrays else message.format()
    _core.debug.check(condition, message, fields.arrays)


def _spoiled(leaf: Any, failed: Array) -> Any:
    if not isinstance(leaf, Array) or dtypes.issubdtype(leaf.dtype, dtypes.prng_key):
        return leaf
    if dtypes.issubdtype(leaf.dtype, numpy.integer):
        return numpy.where(failed, numpy.asarray(np.iinfo(leaf.dtype).max, leaf.dtype), leaf)
    return numpy.where(failed, True if leaf.dtype == bool else numpy.nan, leaf)


def branched_error_if(
    x: _Tree, pred: ArrayLike, index: ArrayLike, msgs: Sequence[str], *, on_error: _OnError = "default"
) -> _Tree:
    """`error_if`, with the message `msgs[index]`."""
    if isinstance(msgs, str):
        _core.fail("DTypeError", "branched_error_if needs a sequence of messages", "for one message, use error_if")
    if on_error in ("default", "raise"):
        _core.debug.fail_if(pred, index, list(msgs))
    elif on_error == "nan":
        return tree.map(lambda leaf: _spoiled(leaf, numpy.any(pred)), x)  # type: ignore[no-any-return]
    elif on_error == "breakpoint":

        def stop(x: Any, failed: Array, index: Array) -> None:
            if failed:
                print(msgs[min(max(int(index), 0), len(msgs) - 1)])
                breakpoint()

        debug.callback(stop, x, numpy.any(pred), numpy.asarray(index))
    elif on_error != "off":
        _core.fail("ValueError", f"on_error must be 'raise', 'breakpoint', 'nan' or 'off', not {on_error!r}")
    return x


def error_if(x: _Tree, pred: ArrayLike, msg: str, *, on_error: _OnError = "default") -> _Tree:
    """Returns `x`, and raises `CheckError(msg)` when it runs if any element of `pred` is true, even if `x` is unused.

    Args:
        on_error: instead of raising, "nan" fills the arrays of `x` with NaN, or with their greatest value;
            "breakpoint" opens the debugger on `x`; and "off" does nothing.
    """
    return branched_error_if(x, pred, 0, [msg], on_error=on_error)


class Scope:
    """A context manager, which also decorates functions."""

    def __init__(self, begin: Callable[..., object], *arguments: Any) -> None:
        self._begin = functools.partial(begin, *arguments)  # its result ends the scope when it is dropped
        self._open: dict[int, list[object]] = {}  # by thread

    def __enter__(self) -> None:
        self._open.setdefault(threading.get_ident(), []).append(self._begin())

    def __exit__(self, *_: object) -> None:
        self._open[threading.get_ident()].pop()

    def __call__(self, fun: Callable[..., Any]) -> Callable[..., Any]:
        def scoped(*args: Any, **kwargs: Any) -> Any:
            with self:
                return fun(*args, **kwargs)

        return named_after(fun, scoped)


def debug_nans(enabled: bool = True, /) -> Scope:
    """Within this context, a NaN in a result raises `FloatingPointError`, which names the operation that made it.

    So does an infinity that an operation made from finite numbers.
    """
    return Scope(_core.debug.watching, _core.debug.nans, enabled)


def debug_infs(enabled: bool = True, /) -> Scope:
    """`debug_nans`, for infinities alone, those of arguments and constants included."""
    return Scope(_core.debug.watching, _core.debug.infs, enabled)


def debug_key_reuse(enabled: bool = True, /) -> Scope:
    """Within this context, splitting or drawing from a key twice raises `KeyReuseError`, with both lines."""
    return Scope(_core.debug.watching, _core.debug.key_reuse, enabled)


def named_scope(name: str) -> Scope:
    """A context or a decorator that names the operations traced in it, in errors, profiles and reports."""
    if not isinstance(name, str):
        _core.fail("DTypeError", f"named_scope needs a string, but got {name!r:.80}", 'write @named_scope("a name")')
    return Scope(_core.debug.named_scope, name)


def named_call(fun: Callable[..., Any], *, name: str | None = None) -> Callable[..., Any]:
    """`fun` inside a `named_scope`, by default of its own name."""
    require_callable(fun, "named_call")
    return named_scope(name_of(fun) if name is None else name)(fun)
