"""vmap."""

from collections.abc import Callable, Hashable
from typing import Any

from lisse import _core
from lisse._core import PyTreeDef, flat
from lisse._transforms.common import FlatFunction, name_of, named_after, positional_names, require_callable
from lisse.typing import PyTree


class _AxisTree:
    """`in_axes` or `out_axes`: a prefix of a tree, whose leaves are axes or None."""

    def __init__(self, axes: PyTree, name: str) -> None:
        self._axes, self._structure = _core.flatten(axes, lambda node: node is None)
        for axis in self._axes:
            if axis is not None and (isinstance(axis, bool) or not hasattr(axis, "__index__")):
                _core.fail("DTypeError", f"the leaves of {name} must be integers or None, but one is {axis!r}")

    def for_each_leaf(self, structure: PyTreeDef, what: str) -> list[int | None]:
        counts = _core.leaves_under_prefix(self._structure, structure, what)
        return [axis for axis, count in zip(self._axes, counts, strict=True) for _ in range(count)]


def _argument_name(fun: Callable[..., Any], structure: PyTreeDef, leaf: int) -> str:
    """Such as `params['w']`, given the structure of the call's `(args, kwargs)`."""
    args, kwargs = structure.unflatten(range(structure.num_leaves))
    named = positional_names(fun)
    names = [named[i] if i < len(named) else f"args[{i}]" for i in range(len(args))] + list(kwargs)
    for name, argument in zip(
        names, [child for part in structure.children() for child in part.children()], strict=True
    ):
        if leaf < argument.num_leaves:
            return name + argument._path_to_leaf(leaf)
        leaf -= argument.num_leaves
    raise AssertionError("every leaf belongs to an argument")


def axis_label(axis_name: Hashable | None) -> str:
    """The name of an axis as C++ knows it, which is empty for none."""
    if axis_name is None:
        return ""
    return axis_name if isinstance(axis_name, str) and axis_name else f"<{axis_name!r}>"


def vmap(
    fun: Callable[..., Any],
    in_axes: PyTree = 0,
    out_axes: PyTree = 0,
    axis_name: Hashable | None = None,
    axis_size: int | None = None,
    spmd_axis_name: Hashable | None = None,
) -> Callable[..., Any]:
    """`fun`, applied to each slice along an axis of its arguments, with the results stacked. It is traced once.

    Args:
        in_axes: the axis to map, or None for none: one for all positional arguments, or a tuple with one for each,
            nested further where an argument is a tree. Keyword arguments are mapped over axis 0.
        out_axes: where the mapped axis goes in the result, nested in the same way.
        axis_name: a name for the mapped axis, by which `lax.psum` and its like combine the slices.
        axis_size: the size of the mapped axis; needed only if no argument is mapped.
        spmd_axis_name: accepted for JAX's sake. The mapped axis keeps the sharding of the arguments without it.
    """
    require_callable(fun, "vmap")
    label = f"vmap({name_of(fun)})"
    in_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes
    inputs, outputs = _AxisTree(in_axes, "in_axes"), _AxisTree(out_axes, "out_axes")

    def mapped(*args: Any, **kwargs: Any) -> Any:
        if isinstance(in_axes, tuple) and len(in_axes) != len(args):
            _core.fail(
                "TreeError",
                f"{label} has {len(in_axes)} in_axes, {in_axes}, but {len(args)} positional arguments",
                "give one for each argument, with None for those that all the examples share",
            )
        leaves, structure = _core.flatten_traced((args, kwargs))
        axes = inputs.for_each_leaf(
            structure.children()[0], f"the in_axes of {label} must be a prefix of its arguments"
        )
        axes += [0] * (len(leaves) - len(axes))
        # What isn't mapped is passed on untouched, so a Python number can still be a shape or a flag.
        places = [i for i, axis in enumerate(axes) if axis is not None]

        def name(index: int) -> str:
            return _argument_name(fun, structure, places[index])

        def of_mapped(*tracers: _core.Array) -> Any:
            arguments = list(leaves)
            for place, tracer in zip(places, tracers, strict=True):
                arguments[place] = tracer
            positional, keywords = structure.unflatten(arguments)
            return fun(*positional, **keywords)

        for index, place in enumerate(places):
            if not _core.is_array_like(leaves[place]):
                _core.fail("DTypeError", f"{label} can't map over {name(index)}, which is {leaves[place]!r:.80}")
        arrays, flat_structure = _core.flatten_arrays(tuple(leaves[place] for place in places), label)
        function = FlatFunction(of_mapped, flat_structure, label)

        def result_axes() -> list[int | None]:
            what = f"the out_axes of {label} must be a prefix of its result"
            return outputs.for_each_leaf(function.result_structure, what)

        mapped_axes = [axes[place] for place in places]
        results = flat.vmap(function, arrays, mapped_axes, result_axes, axis_size, name, axis_label(axis_name))
        return function.result(results)

    return named_after(fun, mapped)
