"""The `filter_` forms of the transforms: they trace the arrays among their arguments, and leave all else as it is.

The plain transforms take models too. These differ in leaving bare Python numbers and arbitrary objects static, and in
passing over integer arrays when they differentiate.
"""

import dataclasses
import functools
import types
from collections.abc import Callable, Hashable
from typing import Any, Literal

from lisse import _core, tree, tree_util
from lisse._models.filters import combine, is_array, is_inexact_array, partition
from lisse._transforms.abstract import ShapeDtypeStruct, eval_shape
from lisse._transforms.autodiff import value_and_grad, vjp
from lisse._transforms.batching import vmap
from lisse._transforms.checkpoint import checkpoint
from lisse._transforms.common import named_after, parameters_of, require_callable
from lisse._transforms.jit import jit
from lisse.typing import PyTree

Function = Callable[..., Any]


class _Static:
    """A leaf that is part of the structure."""

    def __init__(self, value: Any) -> None:
        self.value = value


tree_util.register_pytree_node(
    _Static, lambda node: ((), (type(node.value), node.value)), lambda data, _: _Static(data[1])
)


def _hidden(pytree: PyTree) -> PyTree:
    return tree.map(
        lambda leaf: leaf if is_array(leaf) or isinstance(leaf, ShapeDtypeStruct) else _Static(leaf), pytree
    )


def _revealed(pytree: PyTree) -> PyTree:
    return tree.map(
        lambda leaf: leaf.value if isinstance(leaf, _Static) else leaf,
        pytree,
        is_leaf=lambda node: isinstance(node, _Static),
    )


def _on_hidden(fun: Function) -> Function:
    """`fun`, between trees in which only the arrays are leaves."""

    def call(first: PyTree, rest: PyTree, kwargs: PyTree) -> PyTree:
        first, rest, kwargs = _revealed((first, rest, kwargs))
        return _hidden(fun(*first, *rest, **kwargs))

    return call


class _Filtered:
    """A transformed function, which is a method if it is found in a class."""

    def __init__(self, fun: Function, transformed: Function) -> None:
        named_after(fun, self)
        self._transformed = transformed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _revealed(self._transformed(*_hidden((args[:1], args[1:], kwargs))))

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else types.MethodType(self, instance)


def filter_jit(fun: Function | None = None, *, donate: Literal["none", "all", "all-except-first"] = "none") -> Any:
    """`jit`, with everything but arrays static. Without `fun`, this gives a decorator."""
    if fun is None:
        return functools.partial(filter_jit, donate=donate)
    require_callable(fun, "filter_jit")
    donated = {"none": (), "all": (0, 1, 2), "all-except-first": (1, 2)}.get(donate)
    if donated is None:
        _core.fail("ValueError", f"donate must be 'none', 'all' or 'all-except-first', not {donate!r}")
    call = _on_hidden(fun)
    call.__name__ = call.__qualname__ = getattr(fun, "__name__", type(fun).__name__)
    return _Filtered(fun, jit(call, donate_argnums=donated))


def filter_checkpoint(fun: Function | None = None, **options: Any) -> Any:
    """`checkpoint`, with everything but arrays static."""
    if fun is None:
        return functools.partial(filter_checkpoint, **options)
    return _Filtered(fun, checkpoint(_on_hidden(fun), **options))


def filter_eval_shape(fun: Function, /, *args: Any, **kwargs: Any) -> PyTree:
    """`eval_shape`, with everything but arrays and `ShapeDtypeStruct`s static."""
    return _revealed(eval_shape(_on_hidden(fun), *_hidden(((), args, kwargs))))


def filter_value_and_grad(fun: Function | None = None, *, has_aux: bool = False) -> Any:
    """`value_and_grad` by the float arrays in the first argument. The gradient has None for its other leaves."""
    if fun is None:
        return functools.partial(filter_value_and_grad, has_aux=has_aux)
    require_callable(fun, "filter_grad")

    def both(model: PyTree, /, *args: Any, **kwargs: Any) -> tuple[Any, PyTree]:
        varied, fixed = partition(model, is_inexact_array)

        def of_varied(varied: PyTree) -> Any:
            result = fun(combine(varied, fixed), *args, **kwargs)
            is_pair = has_aux and isinstance(result, tuple | list) and len(result) == 2
            return (result[0], _hidden(result[1])) if is_pair else result

        value, gradient = value_and_grad(of_varied, has_aux=has_aux)(varied)
        return _revealed(value), gradient

    return named_after(fun, both)


def filter_grad(fun: Function | None = None, *, has_aux: bool = False) -> Any:
    """As `filter_value_and_grad`, but it gives the gradient, or `(gradient, aux)`."""
    if fun is None:
        return functools.partial(filter_grad, has_aux=has_aux)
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
        return floats, _hidden((rest, aux))

    floats, pull_back, hidden = vjp(of_varied, *varied, has_aux=True)
    rest, aux = _revealed(hidden)
    return (combine(floats, rest), pull_back, aux) if has_aux else (combine(floats, rest), pull_back)


@dataclasses.dataclass(frozen=True)
class if_array:
    """As an axis of `filter_vmap`: this axis of each array, and none of anything else."""

    axis: int

    def __call__(self, leaf: Any) -> int | None:
        return self.axis if is_array(leaf) else None


def _axis_of_each(specs: PyTree, pytree: PyTree) -> list[Any]:
    """An axis for each leaf, from a prefix tree of axes, Nones and functions of a leaf."""
    axes: list[Any] = []

    def add(spec: Any, subtree: PyTree) -> None:
        axes.extend(spec(leaf) if callable(spec) else spec for leaf in tree.leaves(subtree))

    tree.map(add, specs, pytree, is_leaf=lambda node: node is None)
    return axes


_LEADING = if_array(0)


def filter_vmap(
    fun: Function | None = None,
    *,
    in_axes: PyTree = _LEADING,
    out_axes: PyTree = _LEADING,
    axis_name: Hashable | None = None,
    axis_size: int | None = None,
) -> Any:
    """`vmap`, where an axis may also be a function of the leaf. By default it maps the leading axis of every array.

    `in_axes` may be a dict from the names of parameters; those that it leaves out get the default.
    """
    if fun is None:
        return functools.partial(
            filter_vmap, in_axes=in_axes, out_axes=out_axes, axis_name=axis_name, axis_size=axis_size
        )
    require_callable(fun, "filter_vmap")

    def mapped(*args: Any) -> PyTree:
        specs = _by_position(fun, in_axes, len(args)) if isinstance(in_axes, dict) else in_axes
        leaves, structure = tree.flatten(args)
        axes = _axis_of_each(tuple(specs) if isinstance(specs, list) else specs, args)
        moved = {i: axis for i, axis in enumerate(axes) if axis is not None}

        # The results are grouped by axis, which is known only once the function has run.
        def call(examples: dict[int, Any]) -> tuple[PyTree, PyTree, PyTree]:
            result = fun(*tree.unflatten(structure, [examples.get(i, leaf) for i, leaf in enumerate(leaves)]))
            outputs, wanted = tree.leaves(result), _axis_of_each(out_axes, result)
            stacked = {i: x for i, x in enumerate(outputs) if wanted[i] is not None}
            shared = {i: x for i, x in enumerate(outputs) if wanted[i] is None}
            return stacked, _hidden(shared), _Static((tree.structure(result), tuple(wanted)))

        transformed = vmap(call, in_axes=(moved,), out_axes=(0, None, None), axis_name=axis_name, axis_size=axis_size)
        stacked, shared, layout = transformed({i: leaves[i] for i in moved})
        result_structure, wanted = layout.value
        outputs = _revealed(shared) | {i: _core.numpy.moveaxis(x, 0, wanted[i]) for i, x in stacked.items()}
        return tree.unflatten(result_structure, [outputs[i] for i in range(len(wanted))])

    return named_after(fun, mapped)


def _by_position(fun: Function, specs: dict[str, Any], count: int) -> tuple[Any, ...]:
    names = [parameter.name for parameter in parameters_of(fun) or []]
    if unknown := sorted(set(specs) - set(names)):
        _core.fail("ValueError", f"filter_vmap's in_axes has {unknown}, but the function's parameters are {names}")
    return tuple(specs.get(names[i], _LEADING) if i < len(names) else _LEADING for i in range(count))
