"""Seeing the real values inside `jit`, `grad`, `vmap` and loops."""

import string
import sys
from collections.abc import Callable
from typing import Any

from lisse import _core, _tracebacks
from lisse._core import Array, flat
from lisse._data import device_get
from lisse._debug.traces import assert_max_traces, get_num_traces
from lisse._sharding.picture import visualize_array_sharding, visualize_sharding
from lisse._transforms.common import require_callable, split_arrays

__all__ = ["assert_max_traces", "callback", "get_num_traces", "print", "visualize_array_sharding", "visualize_sharding"]


def callback(callback: Callable[..., Any], *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Calls `callback(*args, **kwargs)` each time that the program gets here; under `vmap`, for each example.

    Such calls always keep their order, whatever `ordered` says. What they raise reaches the caller.
    """
    require_callable(callback, "debug.callback")
    arrays, rebuild = split_arrays((args, kwargs))

    def on_arrays(values: list[Array]) -> None:
        positional, keywords = rebuild(values)
        callback(*positional, **keywords)

    flat.debug_callback(on_arrays, arrays)


def print(fmt: str, *args: Any, ordered: bool = False, **kwargs: Any) -> None:
    """Prints `fmt.format(*args, **kwargs)`, whenever `callback` would be called."""
    if (args or kwargs) and all(field is None for _, field, _, _ in string.Formatter().parse(fmt)):
        _core.fail(
            "ValueError", f"debug.print has arguments, but no place for them in {fmt!r}", "don't use an f-string"
        )

    def write(values: Any) -> None:
        positional, keywords = device_get(values)
        sys.stdout.write(fmt.format(*positional, **keywords) + "\n")

    callback(write, (args, kwargs))


_tracebacks.wrap_public_functions(__name__)
