"""Whole derivatives, and the transposes of linear functions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from lisse import _core
from lisse._core import flat
from lisse._transforms.autodiff import choose_arguments, tangent_leaves
from lisse._transforms.common import FlatFunction, integers, name_of, named_after, require_callable
from lisse.typing import PyTree


def _jacobian(
    mode: str, fun: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, holomorphic: bool, allow_int: bool
) -> Callable[..., Any]:
    require_callable(fun, mode)
    label = f"{mode}({name_of(fun)})"
    positions = integers(argnums, "argnums")

    def jacobian(*args: Any, **kwargs: Any) -> Any:
        of_chosen, arrays, structure = choose_arguments(fun, positions, label, args, kwargs)
        function = FlatFunction(of_chosen, structure, label, has_aux)
        outputs, blocks = flat.jacobian(
            function, arrays, mode == "jacrev", holomorphic, allow_int, lambda: function.result_structure.num_leaves
        )
        rows = [structure.unflatten(row) for row in blocks]
        result = function.result(rows if isinstance(argnums, Iterable) else [row[0] for row in rows])
        return (result, function.aux(outputs)) if has_aux else result

    return named_after(fun, jacobian)


def jacfwd(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """The Jacobian by forward mode, which suits a function with more results than inputs.

    It has the structure of the result, with that of the argument in place of each leaf. Each block has the result's
    axes and then the argument's. The arguments are as for `grad`.
    """
    return _jacobian("jacfwd", fun, argnums, has_aux, holomorphic, False)


def jacrev(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The same as `jacfwd` by reverse mode, which suits a function with more inputs than results."""
    return _jacobian("jacrev", fun, argnums, has_aux, holomorphic, allow_int)


def hessian(
    fun: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False, holomorphic: bool = False
) -> Callable[..., Any]:
    """The second derivative: `jacfwd` of `jacrev`."""
    return jacfwd(jacrev(fun, argnums, has_aux, holomorphic), argnums, has_aux, holomorphic)


def linear_transpose(fun: Callable[..., Any], *primals: PyTree) -> Callable[[PyTree], tuple[Any, ...]]:
    """The transpose of a linear function, from a tree like its result to a tuple like its arguments.

    Only the shapes and dtypes of `primals` matter, so a ShapeDtypeStruct will do.
    """
    require_callable(fun, "linear_transpose")
    leaves, structure = _core.flatten_traced(primals)
    function = FlatFunction(fun, structure, f"linear_transpose({name_of(fun)})")
    linear = flat.linear_transpose(function, leaves)
    result_structure = function.result_structure

    def transposed(cotangent: PyTree) -> tuple[Any, ...]:
        what = "a transposed function needs an argument that matches the function's result"
        return tuple(structure.unflatten(linear(tangent_leaves(result_structure, cotangent, what))))

    return transposed
