"""Counting how often a function is traced."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from lisse import _core, errors, tree, tree_util
from lisse._models.filters import is_array
from lisse._models.printing import tree_pformat
from lisse._transforms.common import name_of, named_after, require_callable


def _outline(arguments: Any) -> list[str]:
    return [
        f"{tree_util.keystr(path)} = {tree_pformat(leaf) if is_array(leaf) else repr(leaf)}"
        for path, leaf in tree.leaves_with_path(arguments)
    ]


def assert_max_traces(fn: Callable[..., Any] | None = None, *, max_traces: int | None) -> Any:
    """Put under `jit`, it raises `CheckError` if `fn` runs more often than this, and says which argument changed."""
    if fn is None:
        return functools.partial(assert_max_traces, max_traces=max_traces)
    require_callable(fn, "assert_max_traces")
    traces: list[list[str]] = []

    def counted(*args: Any, **kwargs: Any) -> Any:
        traces.append(_outline(args) + _outline(kwargs))
        if max_traces is not None and len(traces) > max_traces:
            pairs = itertools.zip_longest(traces[0], traces[-1], fillvalue="nothing")
            change = next((f"; its argument {old} became {new}" for old, new in pairs if old != new), "")
            raise errors.CheckError(f"{name_of(fn)} was traced {len(traces)} times, but may be {max_traces}{change}")
        return fn(*args, **kwargs)

    wrapper = named_after(fn, counted)
    vars(wrapper)["_traces"] = traces
    return wrapper


def get_num_traces(fn: Callable[..., Any]) -> int:
    """How often a function from `assert_max_traces` has run. It may be under transforms."""
    inner: Any = fn
    while not hasattr(inner, "_traces"):
        if (inner := getattr(inner, "__wrapped__", None)) is None:
            _core.fail("ValueError", f"{name_of(fn)} wasn't wrapped by assert_max_traces")
    return len(inner._traces)
