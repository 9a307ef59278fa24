"""Derivatives, forward and reverse."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lisse import _core, dtypes, tree
from lisse._core import PyTreeDef, flat
from lisse._tracebacks import warn_user
from lisse._transforms.common import FlatFunction, integers, name_of, named_after, require_callable
from lisse.tree_util import Partial, treedef_is_leaf
from lisse.typing import PyTree


def _flatten_call(
    transform: str, fun: Callable[..., Any], primals: Sequence[PyTree], has_aux: bool
) -> tuple[FlatFunction, list[_core.Array], PyTreeDef]:
    require_callable(fun, transform)
    label = f"{transform}({name_of(fun)})"
    arrays, structure = _core.flatten_arrays(tuple(primals), f"the input of {label}")
    return FlatFunction(fun, structure, label, has_aux), arrays, structure


def tangent_leaves(structure: PyTreeDef, tangents: PyTree, what: str) -> list[Any]:
    """One for each leaf of `structure`, with None for zeros."""
    leaves = structure.flatten_up_to(tangents, what)
    for index, leaf in enumerate(leaves):
        if leaf is None or _core.is_container_type(type(leaf)):
            place = structure._path_to_leaf(index) or "the root"
            found = _core.flatten(leaf)[1]
            _core.fail("TreeError", f"{what}: the structures differ at {place}\n  one has an array, the other {found}")
    return [None if isinstance(leaf, np.ndarray) and leaf.dtype == dtypes.float0 else leaf for leaf in leaves]


def _cotangents(structure: PyTreeDef, leaves: list[_core.Array]) -> PyTree:
    """With None for the static leaves, which `p - rate * g` must not mistake for gradients."""
    return tree.map(lambda leaf: leaf if isinstance(leaf, _core.Array) else None, structure.unflatten(leaves))


def jvp(
    fun: Callable[..., Any], primals: Sequence[PyTree], tangents: Sequence[PyTree], has_aux: bool = False
) -> tuple[Any, ...]:
    """`fun(*primals)` and its derivative along `tangents`; then `aux`, if `fun` returns `(result, aux)`."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        kinds = f"{type(primals).__name__} and {type(tangents).__name__}"
        _core.fail("TreeError", f"jvp needs its primals and tangents in tuples, one item an argument, but got {kinds}")
    function, arrays, structure = _flatten_call("jvp", fun, primals, has_aux)
    leaves = tangent_leaves(structure, tuple(tangents), "jvp needs tangents that match its primals")
    outputs, derivatives = flat.jvp(function, arrays, leaves)
    pair = function.result(outputs), function.result(derivatives)
    return (*pair, function.aux(outputs)) if has_aux else pair


def linearize(fun: Callable[..., Any], *primals: PyTree, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and the function from tangents to the derivative along them; then `aux`, with `has_aux`."""
    function, arrays, structure = _flatten_call("linearize", fun, primals, has_aux)
    outputs, linear, residuals = flat.linearize(function, arrays)

    def push_forward(saved: list[_core.Array], *tangents: PyTree) -> PyTree:
        what = "a linearized function needs tangents that match its primals"
        return function.result(linear(tangent_leaves(structure, tangents, what), saved))

    pair = function.result(outputs), Partial(push_forward, residuals)
    return (*pair, function.aux(outputs)) if has_aux else pair


def vjp(fun: Callable[..., Any], *primals: PyTree, has_aux: bool = False) -> tuple[Any, ...]:
    """`fun(*primals)`, and the function from its cotangent to a tuple of the primals'; then `aux`, with `has_aux`."""
    function, arrays, structure = _flatten_call("vjp", fun, primals, has_aux)
    outputs, linear, residuals = flat.vjp(function, arrays)
    result_structure = function.result_structure
    aux_zeros = [None] * (len(outputs) - result_structure.num_leaves)

    def pull_back(saved: list[_core.Array], cotangent: PyTree) -> PyTree:
        leaves = tangent_leaves(result_structure, cotangent, "vjp needs a cotangent that matches the result")
        return _cotangents(structure, linear(leaves + aux_zeros, saved))

    pair = function.result(outputs), Partial(pull_back, residuals)
    return (*pair, function.aux(outputs)) if has_aux else pair


def choose_arguments(
    fun: Callable[..., Any], positions: tuple[int, ...], label: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Callable[..., Any], list[_core.Array], PyTreeDef]:
    """`fun` as a function of the arguments at `positions` alone, and their arrays and structure."""
    count = len(args)
    argnums = positions[0] if len(positions) == 1 else positions
    if not all(-count <= position < count for position in positions):
        _core.fail("DTypeError", f"{label} has argnums={argnums}, but got {count} positional arguments")
    if len({position % count for position in positions}) < len(positions):
        _core.fail("ValueError", f"{label} has argnums={argnums}, which names an argument twice")

    def of_chosen(*chosen: PyTree) -> Any:
        arguments = list(args)
        for position, value in zip(positions, chosen, strict=True):
            arguments[position] = value
        result = fun(*arguments, **kwargs)
        if isinstance(result[0] if isinstance(result, tuple) and result else result, np.floating | np.ndarray):
            advice = "NumPy's work is a constant to the derivative, so this is zero. Compute with lisse.numpy"
            warn_user(f"{label}: the function returned a NumPy value. {advice}", RuntimeWarning)
        return result

    arrays, structure = _core.flatten_arrays(tuple(args[i] for i in positions), f"the input of {label}")
    return of_chosen, arrays, structure


def value_and_grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., tuple[Any, Any]]:
    """Like `grad`, but the new function returns `(value, gradient)`, or `((value, aux), gradient)`."""
    require_callable(fun, "grad")
    label = f"grad({name_of(fun)})"
    positions = integers(argnums, "argnums")

    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        of_chosen, arrays, structure = choose_arguments(fun, positions, label, args, kwargs)
        function = FlatFunction(of_chosen, structure, label, has_aux)

        def scalar_first(tracers: list[_core.Array]) -> list[_core.Array]:
            outputs = function(tracers)
            result = function.result_structure
            if result.num_leaves != 1 or not treedef_is_leaf(result):
                hint = "" if has_aux else "to return other values beside it, return (scalar, aux) and pass has_aux=True"
                _core.fail("TreeError", f"{label} needs one scalar result, but got {result}", hint)
            return outputs

        outputs, leaves = flat.value_and_grad(scalar_first, arrays, holomorphic, allow_int)
        gradients = _cotangents(structure, leaves)
        value = (outputs[0], function.aux(outputs)) if has_aux else outputs[0]
        return value, gradients if isinstance(argnums, Iterable) else gradients[0]

    return named_after(fun, differentiated)


def grad(
    fun: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Callable[..., Any]:
    """The gradient of a function with a real scalar result. It has the structure of the argument.

    Args:
        argnums: the positional argument to differentiate by, or several, which gives a tuple of gradients.
        has_aux: `fun` returns `(scalar, aux)`, and the new function `(gradient, aux)`.
        holomorphic: `fun` is holomorphic, with complex inputs and a complex result.
        allow_int: integer inputs get a gradient of zeros, instead of being an error.
    """
    both = value_and_grad(fun, argnums, has_aux, holomorphic, allow_int)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return named_after(fun, gradient)
