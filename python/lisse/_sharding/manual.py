"""Writing the program of one device, with its communication, by hand."""

import functools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from lisse import _core
from lisse._core import Array, multihost
from lisse._core import sharding as core
from lisse._sharding.arrays import for_each_leaf
from lisse._sharding.mesh import (
    AbstractMesh,
    Device,
    default_backend,
    handle_of,
    local_devices,
    make_mesh,
    process_count,
    process_indices,
)
from lisse._sharding.shardings import NamedSharding, PartitionSpec
from lisse._transforms.batching import axis_label, vmap
from lisse._transforms.common import FlatFunction, integers, name_of, named_after, require_callable
from lisse._transforms.jit import jit
from lisse.typing import PyTree


def _splits(spec: object, option: str) -> list[Any]:
    if spec is not None and not isinstance(spec, PartitionSpec):
        _core.fail("DTypeError", f"the leaves of shard_map's {option} must be PartitionSpecs, but one is {spec!r:.80}")
    return [] if spec is None else spec._splits()


def shard_map(
    f: Callable[..., Any] | None = None,
    /,
    *,
    out_specs: PyTree,
    in_specs: PyTree = None,
    mesh: AbstractMesh | None = None,
    axis_names: Collection[str] = (),
    check_vma: bool = True,
) -> Any:
    """`f`, applied to each device's shards of its arguments. Inside, `lax.psum` and its like work across mesh axes.

    Without `f`, this gives a decorator.

    Args:
        in_specs: how the arguments are cut: a PartitionSpec, or a prefix of their tuple with those as its leaves.
            What lies under None is passed on untouched.
        out_specs: how the results are put together, in the same way.
        mesh: by default, that of `set_mesh`.
        axis_names: the mesh axes to map, by default all. The compiler sees to the others.
        check_vma: whether a result must be known to be the same along the axes that its spec leaves out, and gradients
            taken inside treat such a value as one value. Otherwise that result is the first device's.
    """
    if f is None:
        return functools.partial(
            shard_map, out_specs=out_specs, in_specs=in_specs, mesh=mesh, axis_names=axis_names, check_vma=check_vma
        )
    require_callable(f, "shard_map")
    label, handle = f"shard_map({name_of(f)})", None if mesh is None else handle_of(mesh)

    def mapped(*args: Any) -> Any:
        leaves, structure = _core.flatten_traced(args)
        prefix = tuple(in_specs) if isinstance(in_specs, list) else in_specs
        specs = for_each_leaf(prefix, structure, f"the in_specs of {label}")
        places = [i for i, spec in enumerate(specs) if spec is not None]

        def of_shards(*shards: Array) -> Any:
            given = dict(zip(places, shards, strict=True))
            return f(*structure.unflatten([given.get(i, leaf) for i, leaf in enumerate(leaves)]))

        arrays, flat_structure = _core.flatten_arrays(tuple(leaves[i] for i in places), label)
        function = FlatFunction(of_shards, flat_structure, label)

        def result_specs() -> list[Any]:
            each = for_each_leaf(out_specs, function.result_structure, f"the out_specs of {label}")
            return [_splits(spec, "out_specs") for spec in each]

        cuts = [_splits(specs[i], "in_specs") for i in places]
        return function.result(core.shard_map(function, arrays, handle, cuts, result_specs, [*axis_names], check_vma))

    return named_after(f, mapped)


def pmap(
    fun: Callable[..., Any],
    axis_name: Hashable | None = None,
    *,
    in_axes: PyTree = 0,
    out_axes: PyTree = 0,
    static_broadcasted_argnums: int | Sequence[int] = (),
    devices: Sequence[Device] | None = None,
    backend: str | None = None,
    axis_size: int | None = None,
    donate_argnums: int | Sequence[int] = (),
) -> Callable[..., Any]:
    """`jit(vmap(fun, ...))`, with each example on a device of its own.

    In a job of several processes, each gives and gets the examples of its own devices, and collectives span them all.
    """
    require_callable(fun, "pmap")
    name, static = axis_label(axis_name) or "<pmap>", integers(static_broadcasted_argnums, "static_broadcasted_argnums")
    if devices is None and backend not in (None, default_backend()):
        devices = local_devices(backend=backend)
    processes = process_count() if devices is None else len({device.process_index for device in devices})

    def sharding_for(size: int, axis: int) -> core.Sharding:
        chosen = devices
        if chosen is None and processes > 1:
            chosen = [device for index in process_indices() for device in local_devices(index)[: size // processes]]
        return NamedSharding(make_mesh((size,), (name,), devices=chosen), PartitionSpec(*[None] * axis, name))._handle

    def spread(x: Array, axis: int) -> Array:
        return core.constrain(x, sharding_for(x.shape[axis], axis))

    def from_local(x: Array, axis: int) -> Array:
        return multihost.from_local_data(sharding_for(x.shape[axis] * processes, axis), x, None)

    def mapped(*args: Any, **kwargs: Any) -> Any:
        traced, axes = _mapped_arguments(args, in_axes, static)

        def of_traced(*given: Any, **keywords: Any) -> Any:
            return fun(*_with_static(given, args, static), **keywords)

        traced, keywords = _along(traced, axes, spread), _along(kwargs, 0, spread)
        return _along(vmap(of_traced, axes, out_axes, axis_name, axis_size)(*traced, **keywords), out_axes, spread)

    compiled = jit(named_after(fun, mapped), static_argnums=static, donate_argnums=donate_argnums)

    def across_processes(*args: Any, **kwargs: Any) -> Any:
        whole = _along(*_mapped_arguments(args, in_axes, static), from_local)
        result = compiled(*_with_static(whole, args, static), **_along(kwargs, 0, from_local))
        return _along(result, out_axes, lambda x, _: multihost.local_data(x))

    return compiled if processes == 1 else named_after(fun, across_processes)


def _mapped_arguments(args: tuple[Any, ...], in_axes: PyTree, static: Sequence[int]) -> tuple[tuple[Any, ...], PyTree]:
    """Those that aren't static, and their axes."""
    each = in_axes if isinstance(in_axes, tuple | list) else (in_axes,) * len(args)
    return tuple(x for i, x in enumerate(args) if i not in static), tuple(
        x for i, x in enumerate(each) if i not in static
    )


def _with_static(mapped: Sequence[Any], args: tuple[Any, ...], static: Sequence[int]) -> list[Any]:
    rest = iter(mapped)
    return [value if i in static else next(rest) for i, value in enumerate(args)]


def _along(tree: PyTree, axes: PyTree, change: Callable[[Array, int], Array]) -> PyTree:
    """Changes each leaf that has an axis. Axes that don't fit are left for vmap to complain of."""
    if isinstance(tree, tuple) and isinstance(axes, tuple) and len(tree) != len(axes):
        return tree
    leaves, structure = _core.flatten_traced(tree)
    for i, axis in enumerate(for_each_leaf(axes, structure, "the axes of pmap")):
        if axis is not None and -leaves[i].ndim <= axis < leaves[i].ndim:
            leaves[i] = change(leaves[i], axis % leaves[i].ndim)
    return structure.unflatten(leaves)
