"""Computing values again in the backward pass, instead of keeping them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lisse import _core, tree
from lisse._core import flat
from lisse._transforms.common import FlatFunction, integers, name_of, named_after, parameters_of, require_callable

_T = TypeVar("_T")


def checkpoint(
    fun: Callable[..., Any] | None = None,
    *,
    prevent_cse: bool = True,
    policy: Callable[..., bool] | None = None,
    static_argnums: int | Sequence[int] = (),
    static_argnames: str | Sequence[str] = (),
) -> Callable[..., Any]:
    """`fun`, but reverse mode computes its intermediate values again instead of keeping them. It is traced.

    Args:
        prevent_cse: stops the compiler from merging the two computations. In a loop's body it can't anyway.
        policy: which values may be kept after all; see `lisse.checkpoint_policies`.
        static_argnums, static_argnames: arguments that aren't traced, so that Python can branch on them.
    """
    if fun is None:
        return functools.partial(
            checkpoint,
            prevent_cse=prevent_cse,
            policy=policy,
            static_argnums=static_argnums,
            static_argnames=static_argnames,
        )
    require_callable(fun, "checkpoint")
    if policy is not None:
        require_callable(policy, "checkpoint's policy")
    label = f"checkpoint({name_of(fun)})"
    positions = integers(static_argnums, "static_argnums")
    names = {static_argnames} if isinstance(static_argnames, str) else set(static_argnames)
    parameters = parameters_of(fun) or []
    named = {i for i, p in enumerate(parameters) if p.name in names and p.kind is p.POSITIONAL_OR_KEYWORD}

    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        if not all(-len(args) <= position < len(args) for position in positions):
            _core.fail("ValueError", f"{label} has static_argnums={static_argnums}, but {len(args)} arguments")
        static = {position % len(args) for position in positions} | named

        def of_traced(traced: list[Any], keywords: dict[str, Any]) -> Any:
            return fun(*(args[i] if i in static else value for i, value in enumerate(traced)), **kwargs | keywords)

        traced = [None if i in static else value for i, value in enumerate(args)]
        keywords = {name: value for name, value in kwargs.items() if name not in names}
        arrays, structure = _core.flatten_arrays((traced, keywords), f"the input of {label}")
        function = FlatFunction(of_traced, structure, label)
        return function.result(flat.checkpoint(function, arrays, policy, prevent_cse))

    return named_after(fun, checkpointed)


def checkpoint_name(x: _T, name: str) -> _T:
    """The same tree, with a name that a policy of `checkpoint` can refer to."""
    named: _T = tree.map(lambda leaf: flat.checkpoint_name(leaf, name), x)
    return named
