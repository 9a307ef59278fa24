"""Calling Python, on real values, from inside any transform."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lisse import _core
from lisse._core import Array, flat
from lisse._transforms.common import name_of, require_callable
from lisse.dtypes import canonicalize_dtype
from lisse.typing import PyTree


def pure_callback(
    callback: Callable[..., Any], result_shape_dtypes: PyTree, *args: Any, vmap_method: str | None = None, **kwargs: Any
) -> Any:
    """`callback(*args, **kwargs)`, on real values, even under `jit`. The call may be dropped or repeated.

    It has no derivative, until `custom_jvp` or `custom_vjp` gives it one.

    Args:
        result_shape_dtypes: a tree like the result, whose leaves have its shapes and dtypes.
        vmap_method: how `vmap` calls it. "sequential", the default, calls it for each example. The others call it
            once, with the mapped axis in front. An argument that isn't mapped gets that axis with size 1 from
            "expand_dims", gets it in full from "broadcast_all", and doesn't get it from "legacy_vectorized".
    """
    require_callable(callback, "pure_callback")
    label = f"pure_callback({name_of(callback)})"
    arrays, structure = _core.flatten_arrays((args, kwargs), f"the input of {label}")
    types, result_structure = _core.flatten(result_shape_dtypes)
    for leaf in types:
        if not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
            _core.fail("DTypeError", f"{label} needs a shape and a dtype for each result, but got {leaf!r:.80}")
    dtypes = [canonicalize_dtype(x.dtype) if isinstance(x, np.ndarray | np.generic) else x.dtype for x in types]

    def on_arrays(values: list[Array]) -> list[Any]:
        positional, keywords = structure.unflatten(values)
        results, given = _core.flatten(callback(*positional, **keywords))
        if len(results) != len(dtypes):
            _core.fail("TreeError", f"{label} must give a result like {result_structure}, but it gave {given}")
        # NumPy's 64-bit results narrow as usual, unless they were asked for.
        return [
            _core.numpy.asarray(x, dtype) if isinstance(x, np.ndarray | np.generic) and x.dtype == dtype else x
            for x, dtype in zip(results, dtypes, strict=True)
        ]

    return result_structure.unflatten(flat.pure_callback(on_arrays, types, arrays, vmap_method or "sequential"))
