"""Computing values again in the backward pass, instead of keeping them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lisse import _core, tree
from lisse._core import flat
from lisse._transforms.common import FlatFunction, integers, name_of, named_after, require_callable

_T = TypeVar("_T")


def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool = True,
    policy: Callable[..., bool] | None = None,
    static_argnums: int | Sequence[int] = (),
) -> Callable[..., Any]:
    """`fun`, but reverse mode computes its intermediate values again instead of keeping them. It is traced.

    Args:
        prevent_cse: stops the compiler from merging the two computations. In a loop's body it can't anyway.
        policy: which values may be kept after all; see `lisse.checkpoint_policies`.
        static_argnums: arguments that aren't traced, so that Python can branch on them.
    """
    if fun is None:
        return functools.partial(checkpoint, prevent_cse=prevent_cse, policy=policy, static_argnums=static_argnums)
    require_callable(fun, "checkpoint")
    if policy is not None:
        require_callable(policy, "checkpoint's policy")
    label = f"checkpoint({name_of(fun)})"
    positions = integers(static_argnums, "static_argnums")

    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= position < len(args) for position in positions):
            _core.fail("ValueError", f"{label} has static_argnums={static_argnums}, but {len(args)} arguments")
        static = {position % len(args) for position in positions}

        def of_traced(traced: list[Any], keywords: dict[str, Any]) -> Any:
            return fun(*(args[i] if i in static else value for i, value in enumerate(traced)), **keywords)

        traced = [None if i in static else value for i, value in enumerate(args)]
        arrays, structure = _core.flatten_arrays((traced, kwargs), f"the input of {label}")
        function = FlatFunction(of_traced, structure, label)
        return function.result(flat.checkpoint(function, arrays, policy, prevent_cse))

    return named_after(fun, checkpointed)


def checkpoint_name(x: _T, name: str) -> _T:
    """The same tree, with a name that a policy of `checkpoint` can refer to."""
    named: _T = tree.map(lambda leaf: flat.checkpoint_name(leaf, name), x)
    return named
