"""The `filter_` forms of `vmap` and `pmap`."""

import dataclasses
import functools
from collections.abc import Hashable, Sequence
from typing import Any, Literal

from lisse import _core, tree
from lisse._models.filters import is_array
from lisse._models.hiding import Function, Static, for_each_leaf, hidden, keeping_modules, revealed
from lisse._models.transforms import filter_jit
from lisse._sharding.manual import pmap
from lisse._sharding.mesh import Device
from lisse._transforms.batching import vmap
from lisse._transforms.common import named_after, parameters_of, require_callable
from lisse.typing import PyTree


@dataclasses.dataclass(frozen=True)
class if_array:
    """As an axis of `filter_vmap`: this axis of each array, and none of anything else."""

    axis: int

    def __call__(self, leaf: Any) -> int | None:
        return self.axis if is_array(leaf) else None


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
            return stacked, hidden(shared), Static((tree.structure(result), tuple(wanted)))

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
