"""Giving arrays a sharding, and taking them apart again."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lisse import _core
from lisse._core import Array, PyTreeDef, multihost
from lisse._core import sharding as core
from lisse._sharding.mesh import Device
from lisse._sharding.shardings import Index, Sharding, from_handle, index_of, to_handle
from lisse._transforms.arguments import Selection
from lisse._transforms.common import named_after
from lisse.typing import ArrayLike, PyTree


@dataclass(frozen=True)
class Shard:
    """The part of an array that one device holds. Of those with the same `index`, one has a `replica_id` of 0."""

    device: Device
    index: Index
    replica_id: int
    data: Array | None  # None if another process holds it


def sharding_of(x: Array) -> Sharding:
    return from_handle(core.sharding_of(x))


def place_of(x: Array) -> Device | Sharding:
    sharding = sharding_of(x)
    return sharding if sharding.num_devices > 1 else sharding.device_set.pop()


def addressable_shards(x: Array) -> list[Shard]:
    return [
        Shard(Device(device), index_of(start, data.shape, x.shape), replica_id, data)
        for device, start, replica_id, data in core.addressable_shards(x)
    ]


def global_shards(x: Array) -> list[Shard]:
    own = {shard.device: shard for shard in addressable_shards(x)}
    replicas: defaultdict[tuple[int | None, ...], Iterator[int]] = defaultdict(itertools.count)
    shards = []
    for device, index in sharding_of(x).devices_indices_map(x.shape).items():
        replica_id = next(replicas[tuple(part.start for part in index)])
        shards.append(own.get(device, Shard(device, index, replica_id, None)))
    return shards


def for_each_leaf(prefix: PyTree, structure: PyTreeDef, what: str) -> list[Any]:
    """Repeats each leaf of `prefix`, None included, for the leaves of `structure` that lie under it."""
    entries, outline = _core.flatten(prefix, lambda node: node is None)
    counts = _core.leaves_under_prefix(outline, structure, f"{what} must be a prefix of the tree")
    return [entry for entry, count in zip(entries, counts, strict=True) for _ in range(count)]


def _placed(
    leaves: Sequence[Any], structure: PyTreeDef, places: PyTree, what: str, moves: Callable[[Any], bool]
) -> PyTree:
    pairs = zip(leaves, for_each_leaf(places, structure, what), strict=True)
    return structure.unflatten(
        [core.constrain(x, to_handle(to)) if to is not None and moves(x) else x for x, to in pairs]
    )


def _constrained(x: PyTree, shardings: PyTree, what: str) -> PyTree:
    return _placed(*_core.flatten_traced(x), shardings, what, lambda _: True)


def device_put(x: PyTree, device: PyTree = None, *, donate: bool = False, may_alias: bool | None = None) -> PyTree:
    """The same tree with its NumPy data and numbers copied into Arrays, and each array on `device`.

    Args:
        device: a Sharding, a Device, or a PartitionSpec on the current mesh; or a prefix of the tree with those as its
            leaves. None leaves an array where it is.
        donate, may_alias: accepted for JAX's sake, with no effect.
    """
    arrays, structure = _core.flatten_arrays(x, "the argument of device_put")
    if device is None:
        return structure.unflatten(arrays)
    return _placed(arrays, structure, device, "the shardings of device_put", lambda _: True)


def with_sharding_constraint(x: PyTree, shardings: PyTree) -> PyTree:
    """The same tree with these shardings, which are given as to `device_put`.

    Under `jit`, the compiler lays out what comes before and after to suit. The gradient gets the same sharding.
    """
    return _constrained(x, shardings, "the shardings of with_sharding_constraint")


def reshard(xs: PyTree, out_shardings: PyTree) -> PyTree:
    """`with_sharding_constraint`, under the name that JAX gives it for explicit axes."""
    return _constrained(xs, out_shardings, "the shardings of reshard")


def filter_shard(x: PyTree, device_or_shardings: PyTree) -> PyTree:
    """`with_sharding_constraint` of the arrays in a tree. Its other leaves stay as they are."""

    def is_array(leaf: Any) -> bool:
        return _core.is_array_like(leaf) and hasattr(leaf, "dtype")

    return _placed(*_core.flatten(x), device_or_shardings, "the shardings of filter_shard", is_array)


def make_array_from_callback(
    shape: Sequence[int], sharding: Sharding, data_callback: Callable[[Index], ArrayLike]
) -> Array:
    """An array whose parts are made one by one, each from its tuple of slices, so the whole need never exist."""
    whole = tuple(shape)
    return core.make_array(whole, to_handle(sharding), lambda at, sizes: data_callback(index_of(at, sizes, whole)))


def make_array_from_single_device_arrays(shape: Sequence[int], sharding: Sharding, arrays: Sequence[Array]) -> Array:
    """An array of parts that have been put on each of this process's devices in the sharding."""
    indices = sharding.addressable_devices_indices_map(shape)
    parts = {device: array for array in arrays for device in array.devices()}
    if len(arrays) != len(indices) or parts.keys() != indices.keys():
        got = [array.devices() for array in arrays]
        _core.fail("ValueError", f"the sharding needs one array on each of {list(indices)}, but they are on {got}")
    return make_array_from_callback(
        shape, sharding, lambda index: next(parts[device] for device in indices if indices[device] == index)
    )


def make_array_from_process_local_data(sharding: PyTree, local_data: PyTree, global_shape: PyTree = None) -> PyTree:
    """Arrays of which each process gives what its own devices hold: along each axis, their parts end to end.

    It sends nothing, so processes that hold the same part must give the same data.

    Args:
        sharding: one sharding, or a prefix of the tree `local_data`.
        global_shape: the shape of each result, if given. An axis of the data may then be whole instead.
    """
    arrays, structure = _core.flatten_arrays(local_data, "the local data")
    shardings = for_each_leaf(sharding, structure, "the shardings of make_array_from_process_local_data")
    shapes = [None] * len(arrays) if global_shape is None else structure.flatten_up_to(global_shape)
    parts = zip(shardings, arrays, shapes, strict=True)
    return structure.unflatten([multihost.from_local_data(to_handle(to), x, shape) for to, x, shape in parts])


class Constrained:
    """A function between `jit`'s in_shardings and out_shardings."""

    def __init__(self, fun: Callable[..., Any], inputs: PyTree, outputs: PyTree, static: Selection) -> None:
        named_after(fun, self)
        self._fun, self._outputs, self._static = fun, outputs, static
        self._inputs = tuple(inputs) if isinstance(inputs, list) else inputs

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        of_traced, traced, keywords = self._static.fixed_in(self._fun, args, kwargs)
        result = of_traced(*_constrained(traced, self._inputs, "jit's in_shardings"), **keywords)
        return _constrained(result, self._outputs, "jit's out_shardings")
