"""Exchanges between the processes of a job. Every process makes the same calls, in the same order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lisse import _core, tree
from lisse._core import multihost as core
from lisse._data import device_get
from lisse._sharding.arrays import device_put, for_each_leaf, make_array_from_process_local_data
from lisse._sharding.mesh import Mesh
from lisse._sharding.shardings import NamedSharding, PartitionSpec
from lisse.typing import PyTree

__all__ = [
    "assert_equal",
    "broadcast_one_to_all",
    "global_array_to_host_local_array",
    "host_local_array_to_global_array",
    "process_allgather",
    "sync_global_devices",
]


def sync_global_devices(name: str) -> None:
    """Returns once every process has called it with this name."""
    core.sync_global_devices(name)


def _exchanged(exchange: Callable[[Any], Any], in_tree: PyTree) -> PyTree:
    """What `jit` leaves static, such as a model's functions and rates, stays as it is."""
    leaves, structure = _core.flatten_traced(in_tree)
    return device_get(structure.unflatten([exchange(leaf) for leaf in leaves]))


def process_allgather(in_tree: PyTree, tiled: bool = False) -> PyTree:
    """Each leaf of every process, as NumPy arrays: stacked along a new first axis, or end to end if `tiled`.

    An array that spans processes is just made whole. In a job of one process, `tiled` changes no shape, as in JAX.
    """
    return _exchanged(lambda x: core.process_allgather(x, tiled), in_tree)


def broadcast_one_to_all(in_tree: PyTree, is_source: bool | None = None) -> PyTree:
    """The tree of the process for which `is_source` holds, by default the first, as NumPy arrays.

    The others give a tree of the same shapes and dtypes.
    """
    return _exchanged(lambda x: core.broadcast_one_to_all(x, is_source), in_tree)


def assert_equal(in_tree: PyTree, fail_message: str = "") -> None:
    """Raises AssertionError, in every process, unless all give the same values."""
    for leaf in tree.leaves(in_tree):
        values = process_allgather(np.asarray(leaf))
        for process, value in enumerate(values):
            if not np.array_equal(value, values[0], equal_nan=True):
                raise AssertionError(f"{fail_message} Process 0 has {values[0]}, but {process} has {value}".lstrip())


def _with_shardings(in_tree: PyTree, mesh: Mesh, pspecs: PyTree) -> tuple[list[tuple[Any, NamedSharding]], Any]:
    leaves, structure = _core.flatten(in_tree)
    specs = for_each_leaf(pspecs, structure, "the partition specs")
    shardings = [NamedSharding(mesh, PartitionSpec() if spec is None else spec) for spec in specs]
    return list(zip(leaves, shardings, strict=True)), structure


def host_local_array_to_global_array(local_inputs: PyTree, global_mesh: Mesh, pspecs: PyTree) -> PyTree:
    """`make_array_from_process_local_data` of each leaf. `pspecs` is a prefix of the tree."""
    pairs, structure = _with_shardings(local_inputs, global_mesh, pspecs)
    return structure.unflatten([make_array_from_process_local_data(sharding, x) for x, sharding in pairs])


def global_array_to_host_local_array(global_inputs: PyTree, global_mesh: Mesh, pspecs: PyTree) -> PyTree:
    """The reverse of `host_local_array_to_global_array`: this process's part of each leaf, under these specs."""
    pairs, structure = _with_shardings(global_inputs, global_mesh, pspecs)
    return structure.unflatten([core.local_data(device_put(x, sharding)) for x, sharding in pairs])
