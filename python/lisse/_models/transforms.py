"""The `filter_` forms of the transforms: they trace the arrays among their arguments, and leave all else as it is.

The plain transforms take models too. These differ in leaving bare Python numbers and arbitrary objects static, and in
passing over integer arrays when they differentiate.
"""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple

from lisse import _core, tree, tree_util
from lisse._models.filters import combine, has_array_type, is_array, is_inexact_array, partition
from lisse._models.module import Module, bind, field
from lisse._sharding.manual import pmap
from lisse._sharding.mesh import Device
from lisse._transforms.abstract import eval_shape, make_graph
from lisse._transforms.autodiff import value_and_grad, vjp
from lisse._transforms.batching import vmap
from lisse._transforms.callbacks import pure_callback
from lisse._transforms.checkpoint import checkpoint
from lisse._transforms.common import name_of, named_after, parameters_of, positional_names, require_callable
from lisse._transforms.jit import argument_name, jit_wrapper
from lisse.typing import PyTree

Function = Callable[..., Any]


class _Static:
    """A leaf that is part of the structure."""

    def __init__(self, value: Any) -> None:
        self.value = value


tree_util.register_pytree_node(
    _Static, lambda node: ((), (type(node.value), node.value)), lambda data, _: _Static(data[1])
)


def hidden(pytree: PyTree) -> PyTree:
    """The tree with only its arrays as leaves. `revealed` undoes it."""
    return tree.map(lambda leaf: leaf if has_array_type(leaf) else _Static(leaf), pytree)


def revealed(pytree: PyTree) -> PyTree:
    return tree.map(
        lambda leaf: leaf.value if isinstance(leaf, _Static) else leaf,
        pytree,
        is_leaf=lambda node: isinstance(node, _Static),
    )


def on_hidden(fun: Function) -> Function:
    """`fun`, between trees in which only the arrays are leaves."""

    def call(first: PyTree, rest: PyTree, kwargs: PyTree) -> PyTree:
        first, rest, kwargs = revealed((first, rest, kwargs))
        return hidden(fun(*first, *rest, **kwargs))

    call.__name__ = call.__qualname__ = name_of(fun)
    return call


class _Filtered:
    """A transformed function, which is a method if it is found in a class."""

    def __init__(self, fun: Function, transformed: Function) -> None:
        named_after(fun, self)
        self._fun, self._transformed = fun, transformed

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return revealed(self._transformed(*hidden((args[:1], args[1:], kwargs))))

    def __get__(self, instance: object, owner: type | None = None) -> Function:
        return self if instance is None else bind(self, instance)


class _Transformed(Module):
    """A transformed module. It is a module too, so that its weights are still leaves of a model that holds it."""

    fun: Function
    transform: Function = field(static=True)
    options: tuple[tuple[Any, ...], dict[str, Any]] = field(static=True)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.transform(functools.partial(self.fun), *self.options[0], **self.options[1])(*args, **kwargs)


def keeping_modules(transform: Function) -> Function:
    """Makes a transform give a module when it is given one, and a decorator when it is given no function."""

    @functools.wraps(transform)
    def apply(fun: Function | None = None, *args: Any, **options: Any) -> Any:
        if fun is None:
            return functools.partial(apply, **options)
        return (
            _Transformed(fun, transform, (args, options))
            if isinstance(fun, Module)
            else transform(fun, *args, **options)
        )

    return apply


class _OnlyArrays(NamedTuple):
    """Marks a tree in which `jit` traces only the arrays. Unlike `hidden`, it costs no walk of its own."""

    content: PyTree


_core.trace_only_arrays_in(_OnlyArrays)


def _on_marked(fun: Function) -> Function:
    def call(first: _OnlyArrays, rest: _OnlyArrays, kwargs: _OnlyArrays) -> _OnlyArrays:
        return _OnlyArrays(fun(*first.content, *rest.content, **kwargs.content))

    call.__name__ = call.__qualname__ = name_of(fun)
    return call


def _call_marked(jitted: Function, args: tuple[Any, ...], kwargs: dict[str, Any], *more: PyTree) -> PyTree:
    return jitted(*map(_OnlyArrays, (args[:1], args[1:], kwargs, *more))).content


def _marked_argument_name(parameters: tuple[str, ...], path: str) -> str:
    """As `argument_name`, where the arguments are `(first, rest, kwargs)`, and then any module that is called."""
    group, inside = path[3:6], path[6:].removeprefix(".content")
    if group == "[3]":
        return "self" + inside
    if group == "[2]":
        return argument_name(parameters, "[1]" + inside)
    if group == "[1]" and inside:
        position, _, rest = inside[1:].partition("]")
        inside = f"[{int(position) + 1}]{rest}"
    return argument_name(parameters, "[0]" + inside)


class _JittedFunction(_Filtered):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_marked(self._transformed, args, kwargs)


@functools.cache
def _jit_for_modules(donated: tuple[int, ...]) -> Function:
    def module(first: _OnlyArrays, rest: _OnlyArrays, kwargs: _OnlyArrays, fun: _OnlyArrays) -> PyTree:
        return _on_marked(fun.content)(first, rest, kwargs)

    return jit_wrapper(module, donated, functools.partial(_marked_argument_name, ()))


class _Jitted(Module):
    """All of these share one cache, in which the weights are arguments, so new weights need no new trace."""

    fun: Function
    donated: tuple[int, ...] = field(static=True)

    @property
    def __wrapped__(self) -> Function:
        return self.fun

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call_marked(_jit_for_modules(self.donated), args, kwargs, self.fun)


def filter_jit(
    fun: Function | None = None,
    *,
    donate: Literal["none", "all", "all-except-first", "warn", "warn-except-first"] = "none",
) -> Any:
    """`jit`, with everything but arrays static. Without `fun`, this gives a decorator. "warn" donates as "all" does."""
    if fun is None:
        return functools.partial(filter_jit, donate=donate)
    require_callable(fun, "filter_jit")
    donated = {"none": (), "all": (0, 1, 2), "all-except-first": (1, 2)}.get(str(donate).replace("warn", "all"))
    if donated is None:
        _core.fail("ValueError", f"donate must be 'none', 'all' or 'all-except-first', not {donate!r}")
    if isinstance(fun, Module):
        return _Jitted(fun, donated)
    name_of_path = functools.partial(_marked_argument_name, positional_names(fun))
    return _JittedFunction(fun, jit_wrapper(_on_marked(fun), donated, name_of_path))


@keeping_modules
def filter_checkpoint(fun: Function, **options: Any) -> Any:
    """`checkpoint`, with everything but arrays static."""
    return _Filtered(fun, checkpoint(on_hidden(fun), **options))


def filter_eval_shape(fun: Function, /, *args: Any, **kwargs: Any) -> PyTree:
    """`eval_shape`, with everything but arrays and `ShapeDtypeStruct`s static."""
    return revealed(eval_shape(on_hidden(fun), *hidden(((), args, kwargs))))


def filter_make_jaxpr(fun: Function) -> Callable[..., tuple[str, PyTree, PyTree]]:
    """`make_graph`, with all but arrays static. It gives the text, the result's types, and the rest of the result."""
    require_callable(fun, "filter_make_jaxpr")

    def traced(*args: Any, **kwargs: Any) -> tuple[str, PyTree, PyTree]:
        text = make_graph(on_hidden(fun))(*hidden(((), args, kwargs)))
        return text, *partition(filter_eval_shape(fun, *args, **kwargs), has_array_type)

    return named_after(fun, traced)


def filter_pure_callback(
    callback: Function, /, *args: Any, result_shape_dtypes: PyTree, vmap_method: str | None = None, **kwargs: Any
) -> PyTree:
    """`pure_callback`, whose arguments and result may hold anything. Only the result's arrays come from the call."""
    types, rest = partition(result_shape_dtypes, has_array_type)
    arguments = hidden((args, kwargs))

    def on_values(arguments: PyTree) -> PyTree:
        args, kwargs = revealed(arguments)
        return partition(callback(*args, **kwargs), is_array)[0]

    return combine(pure_callback(named_after(callback, on_values), types, arguments, vmap_method=vmap_method), rest)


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


@dataclasses.dataclass(frozen=True)
class if_array:
    """As an axis of `filter_vmap`: this axis of each array, and none of anything else."""

    axis: int

    def __call__(self, leaf: Any) -> int | None:
        return self.axis if is_array(leaf) else None


def for_each_leaf(specs: PyTree, pytree: PyTree) -> list[Any]:
    """A value for each leaf, from a prefix tree of values, Nones and functions of a leaf."""
    values: list[Any] = []

    def add(spec: Any, subtree: PyTree) -> None:
        values.extend(spec(leaf) if callable(spec) else spec for leaf in tree.leaves(subtree))

    tree.map(add, specs, pytree, is_leaf=lambda node: node is None)
    return values


_LEADING = if_array(0)


@keeping_modules
def filter_vmap(
    fun: Function,
    *,
    in_axes: PyTree = _LEADING,
    out_axes: PyTree = _LEADING,
    axis_name: Hashable | None = None,
    axis_size: int | None = None,
) -> Any:
    """`vmap`, where an axis may also be a function of the leaf. By default it maps the leading axis of every array.

    `in_axes` may be a dict from the names of parameters; those that it leaves out get the default.
    """
    require_callable(fun, "filter_vmap")
    return _mapped_by(functools.partial(vmap, axis_name=axis_name, axis_size=axis_size), fun, in_axes, out_axes)


@keeping_modules
def filter_pmap(
    fun: Function,
    *,
    in_axes: PyTree = _LEADING,
    out_axes: PyTree = _LEADING,
    axis_name: Hashable | None = None,
    axis_size: int | None = None,
    donate: Literal["none", "all", "warn"] = "none",
    devices: Sequence[Device] | None = None,
) -> Any:
    """`filter_jit` of `filter_vmap`, with each example on a device of its own."""
    require_callable(fun, "filter_pmap")

    def over_devices(call: Function, in_axes: tuple[PyTree], out_axes: PyTree) -> Function:
        counter = None if axis_size is None else _core.numpy.arange(axis_size)
        spread = pmap(lambda x, _: call(x), axis_name, in_axes=(*in_axes, 0), out_axes=out_axes, devices=devices)
        return lambda examples: spread(examples, counter)

    return filter_jit(_mapped_by(over_devices, fun, in_axes, out_axes), donate=donate)


def _mapped_by(transform: Function, fun: Function, in_axes: PyTree, out_axes: PyTree) -> Function:
    def mapped(*args: Any) -> PyTree:
        specs = _by_position(fun, in_axes, len(args)) if isinstance(in_axes, dict) else in_axes
        leaves, structure = tree.flatten(args)
        axes = for_each_leaf(tuple(specs) if isinstance(specs, list) else specs, args)
        moved = {i: axis for i, axis in enumerate(axes) if axis is not None}

        # The results are grouped by axis, which is known only once the function has run.
        def call(examples: dict[int, Any]) -> tuple[PyTree, PyTree, PyTree]:
            result = fun(*tree.unflatten(structure, [examples.get(i, leaf) for i, leaf in enumerate(leaves)]))
            outputs, wanted = tree.leaves(result), for_each_leaf(out_axes, result)
            stacked = {i: x for i, x in enumerate(outputs) if wanted[i] is not None}
            shared = {i: x for i, x in enumerate(outputs) if wanted[i] is None}
            return stacked, hidden(shared), _Static((tree.structure(result), tuple(wanted)))

        transformed = transform(call, in_axes=(moved,), out_axes=(0, None, None))
        stacked, shared, layout = transformed({i: leaves[i] for i in moved})
        result_structure, wanted = layout.value
        outputs = revealed(shared) | {i: _core.numpy.moveaxis(x, 0, wanted[i]) for i, x in stacked.items()}
        return tree.unflatten(result_structure, [outputs[i] for i in range(len(wanted))])

    return named_after(fun, mapped)


def _by_position(fun: Function, specs: dict[str, Any], count: int) -> tuple[Any, ...]:
    names = [parameter.name for parameter in parameters_of(fun) or []]
    if unknown := sorted(set(specs) - set(names)):
        _core.fail("ValueError", f"filter_vmap's in_axes has {unknown}, but the function's parameters are {names}")
    return tuple(specs.get(names[i], _LEADING) if i < len(names) else _LEADING for i in range(count))
