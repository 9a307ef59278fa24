"""The names that older JAX programs import from `jax.experimental`."""

from collections.abc import Callable
from typing import Any

from lisse import _core, _tracebacks, debug, tree
from lisse.typing import PyTree

__all__ = ["io_callback"]


def io_callback(
    callback: Callable[..., Any], result_shape_dtypes: PyTree, *args: Any, ordered: bool = False, **kwargs: Any
) -> Any:
    """`debug.callback(callback, *args, **kwargs)`. It can give no arrays, so `result_shape_dtypes` must have none."""
    if tree.leaves(result_shape_dtypes):
        hint = "use pure_callback if the call may be dropped or repeated; or call it outside, and pass its result in"
        _core.fail("ValueError", f"io_callback can't give results, but was asked for {result_shape_dtypes!r:.80}", hint)
    debug.callback(callback, *args, ordered=ordered, **kwargs)
    return result_shape_dtypes


_tracebacks.wrap_public_functions(__name__)
