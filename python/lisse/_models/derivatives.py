"""The `filter_` forms of derivatives and custom rules. They pass over integers, and None is a derivative of zero."""

import abc
from collections.abc import Callable, Sequence
from typing import Any

from lisse import _core, tree
from lisse._core import Array, PyTreeDef, flat
from lisse._models.filters import combine, is_array, is_inexact_array, partition
from lisse._models.hiding import Function, for_each_leaf, hidden, keeping_modules, on_hidden, revealed
from lisse._models.module import Module, bind, field
from lisse._transforms.autodiff import jvp, value_and_grad, vjp
from lisse._transforms.common import FlatFunction, name_of, named_after, require_callable
from lisse._transforms.custom_derivatives import CustomVJPPrimal, custom_jvp, custom_vjp
from lisse._transforms.jacobians import jacfwd, jacrev
from lisse.typing import PyTree


@keeping_modules
def filter_value_and_grad(fun: Function, *, has_aux: bool = False) -> Any:
    """`value_and_grad` by the float arrays in the first argument. The gradient has None for its other leaves."""
    require_callable(fun, "filter_grad")

    def both(model: PyTree, /, *args: Any, **kwargs: Any) -> tuple[Any, PyTree]:
        varied, fixed = partition(model, is_inexact_array)

        def of_varied(varied: PyTree) -> Any:
            result = fun(combine(varied, fixed), *args, **kwargs)
            is_pair = has_aux and isinstance(result, tuple | list) and len(result) == 2
            return (result[0], hidden(result[1])) if is_pair else result

        value, gradient = value_and_grad(of_varied, has_aux=has_aux)(varied)
        return revealed(value), gradient

    return named_after(fun, both)


@keeping_modules
def filter_grad(fun: Function, *, has_aux: bool = False) -> Any:
    """As `filter_value_and_grad`, but it gives the gradient, or `(gradient, aux)`."""
    both = filter_value_and_grad(fun, has_aux=has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return named_after(fun, gradient)


def filter_vjp(fun: Function, *primals: PyTree, has_aux: bool = False) -> tuple[Any, ...]:
    """`vjp` between the float arrays in the arguments and those in the result. Cotangents have None elsewhere."""
    varied, fixed = partition(primals, is_inexact_array)

    def of_varied(*varied: PyTree) -> tuple[PyTree, PyTree]:
        returned = fun(*combine(varied, fixed))
        result, aux = returned if has_aux else (returned, None)
        floats, rest = partition(result, is_inexact_array)
        return floats, hidden((rest, aux))

    floats, pull_back, others = vjp(of_varied, *varied, has_aux=True)
    rest, aux = revealed(others)
    return (combine(floats, rest), pull_back, aux) if has_aux else (combine(floats, rest), pull_back)


def filter_jvp(fun: Function, primals: Sequence[PyTree], tangents: Sequence[PyTree], **kwargs: Any) -> tuple[Any, Any]:
    """`jvp`, where None among the tangents holds that part fixed. The result's tangent has None for all but floats."""
    leaves, structure = tree.flatten(tuple(primals))
    given = for_each_leaf(tuple(tangents), tuple(primals))
    moving = {i: tangent for i, tangent in enumerate(given) if tangent is not None}

    def of_moving(values: dict[int, Any]) -> tuple[PyTree, PyTree]:
        arguments = tree.unflatten(structure, [values.get(i, leaf) for i, leaf in enumerate(leaves)])
        floats, rest = partition(fun(*arguments, **kwargs), is_inexact_array)
        return floats, hidden(rest)

    floats, derivative, rest = jvp(of_moving, ({i: leaves[i] for i in moving},), (moving,), has_aux=True)
    return combine(floats, revealed(rest)), derivative


def _filtered_jacobian(jacobian: Function, fun: Function, has_aux: bool) -> Function:
    require_callable(fun, f"filter_{jacobian.__name__}")

    def by_first(x: PyTree, /, *args: Any, **kwargs: Any) -> Any:
        varied, fixed = partition(x, is_inexact_array)

        def of_varied(varied: PyTree) -> tuple[PyTree, PyTree]:
            returned = fun(combine(varied, fixed), *args, **kwargs)
            result, aux = returned if has_aux else (returned, None)
            return partition(result, is_inexact_array)[0], hidden(aux)

        blocks, aux = jacobian(of_varied, has_aux=True)(varied)
        return (blocks, revealed(aux)) if has_aux else blocks

    return named_after(fun, by_first)


@keeping_modules
def filter_jacfwd(fun: Function, has_aux: bool = False) -> Function:
    """`jacfwd` of the floats in the result, by the floats in the first argument."""
    return _filtered_jacobian(jacfwd, fun, has_aux)


@keeping_modules
def filter_jacrev(fun: Function, has_aux: bool = False) -> Function:
    """`jacrev` of the floats in the result, by the floats in the first argument."""
    return _filtered_jacobian(jacrev, fun, has_aux)


def filter_hessian(fun: Function, has_aux: bool = False) -> Any:
    """`filter_jacfwd` of `filter_jacrev`."""
    return filter_jacfwd(filter_jacrev(fun, has_aux), has_aux)


def _without_zeros(tangents: PyTree) -> PyTree:
    """From a tree like a hidden one to a tree like the one that was hidden."""
    return tree.map(lambda leaf: leaf if is_array(leaf) else None, revealed(tangents))


class _CustomRule(abc.ABC):
    def __init__(self, fun: Function) -> None:
        require_callable(fun, type(self).__name__)
        named_after(fun, self)
        self._fun = fun
        self._rules: dict[str, Function] = {}

    def _rule(self, name: str) -> Function:
        if name not in self._rules:
            _core.fail(
                "ValueError", f"{type(self).__name__}({name_of(self._fun)}) has no rule", f"give it one with {name}"
            )
        return self._rules[name]

    def _refuse_derivative(self, by: str) -> None:
        hint = "pass them through lax.stop_gradient, or among the arguments that the rule covers"
        _core.fail("ValueError", f"{type(self).__name__}({name_of(self._fun)}) has no derivative by {by}", hint)

    @abc.abstractmethod
    def _transformed(self) -> Function: ...

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return revealed(self._transformed()(*hidden((args[:1], args[1:], kwargs))))

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else bind(self, instance)


class filter_custom_jvp(_CustomRule):
    """`custom_jvp` for any arguments and results. Keyword arguments have no derivative."""

    def def_jvp(self, rule: Function) -> Function:
        """Sets `rule(primals, tangents, **kwargs)`, which gives the result and its tangent."""
        self._rules["def_jvp"] = rule
        return rule

    def _transformed(self) -> Function:
        user_rule = self._rule("def_jvp")

        def rule(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
            first, rest, kwargs = revealed(primals)
            by_first, by_rest, by_kwargs = _without_zeros(tangents)
            if tree.leaves(by_kwargs):
                self._refuse_derivative("its keyword arguments")
            result, tangent = user_rule(first + rest, by_first + by_rest, **kwargs)
            return hidden(result), tangent

        function: custom_jvp[Any] = custom_jvp(on_hidden(self._fun))
        function.defjvp(rule, symbolic_zeros=True)
        return function


class filter_custom_vjp(_CustomRule):
    """`custom_vjp` by the first argument, which may be any tree. The other arguments have no derivative.

    The rules get `perturbed`, a tree of bools like that argument, which says what is being differentiated.
    """

    def def_fwd(self, rule: Function) -> Function:
        """Sets `rule(perturbed, first, *args, **kwargs)`, which gives the result and any residuals."""
        self._rules["def_fwd"] = rule
        return rule

    def def_bwd(self, rule: Function) -> Function:
        """Sets `rule(residuals, cotangent, perturbed, first, *args, **kwargs)`, which gives that of `first`."""
        self._rules["def_bwd"] = rule
        return rule

    def _transformed(self) -> Function:
        user_forward, user_backward = self._rule("def_fwd"), self._rule("def_bwd")

        def forward(*marked: PyTree) -> tuple[PyTree, PyTree]:
            marked = revealed(marked)
            (perturbed,), *others = tree.map(lambda x: isinstance(x, CustomVJPPrimal) and x.perturbed, marked)
            if any(tree.leaves(others)):
                self._refuse_derivative("any argument but its first")
            first, rest, kwargs = tree.map(lambda x: x.value if isinstance(x, CustomVJPPrimal) else x, marked)
            result, residuals = user_forward(perturbed, *first, *rest, **kwargs)
            return hidden(result), (residuals, (perturbed, *first, *rest), kwargs)

        def backward(saved: PyTree, cotangent: PyTree) -> tuple[PyTree, None, None]:
            residuals, arguments, kwargs = saved
            return (user_backward(residuals, _without_zeros(cotangent), *arguments, **kwargs),), None, None

        function: custom_vjp[Any] = custom_vjp(on_hidden(self._fun))
        function.defvjp(forward, backward, symbolic_zeros=True)
        return function


def _signature_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[list[Array], tuple[PyTreeDef, Any]]:
    arrays, structure = _core.flatten_arrays(hidden((args[:1], args[1:], kwargs)), "a closure's arguments")
    return arrays, (structure, tuple((x.shape, x.dtype) for x in arrays))


class _Converted(Module):
    captured: list[Array]
    run: Callable[[list[Array]], PyTree] = field(static=True)
    signature: tuple[PyTreeDef, Any] = field(static=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        arrays, signature = _signature_of(args, kwargs)
        if signature != self.signature:
            _core.fail("TreeError", f"a function that was converted for {self.signature} was called on {signature}")
        return self.run(arrays + self.captured)


def filter_closure_convert(fun: Function, /, *args: Any, **kwargs: Any) -> Function:
    """`fun` as a module whose leaves are the traced arrays that it closes over, so that a custom rule can cover them.

    It is traced here, and then takes only arguments like these.
    """
    require_callable(fun, "filter_closure_convert")
    arrays, signature = _signature_of(args, kwargs)
    function = FlatFunction(on_hidden(fun), signature[0], f"filter_closure_convert({name_of(fun)})")
    run, captured = flat.closure_convert(function, arrays)
    structure = function.result_structure
    return _Converted(captured, lambda arrays: revealed(structure.unflatten(run(arrays))), signature)
