"""Devices, and grids of them."""

import enum
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self, cast

import numpy as np

from lisse import _core
from lisse._core import gpus, multihost
from lisse._core import sharding as core
from lisse._stats import DeviceStats


@dataclass(frozen=True, repr=False)
class Device:
    """A place where arrays live and programs run. Its `id` is unique across the back ends."""

    id: int

    @property
    def backend(self) -> str:
        """One of "cpu", "cuda" and "opencl"."""
        return gpus.describe(self.id)[0]

    @property
    def platform(self) -> str:
        """As in JAX: "cpu", or "gpu" for any device of CUDA or OpenCL."""
        return "cpu" if self.backend == "cpu" else "gpu"

    @property
    def device_kind(self) -> str:
        """What its driver calls it."""
        return gpus.describe(self.id)[2]

    def stats(self) -> DeviceStats:
        """The work that a device of CUDA or OpenCL has done for this process."""
        return DeviceStats(*gpus.stats(self.id))

    def memory_stats(self) -> dict[str, int] | None:
        """`bytes_in_use`, `peak_bytes_in_use` and `bytes_limit`; or None for the CPU."""
        if self.backend == "cpu":
            return None
        counts, limit = self.stats(), gpus.describe(self.id)[4]
        return {
            "bytes_in_use": counts.bytes_in_use,
            "peak_bytes_in_use": counts.peak_bytes_in_use,
            "bytes_limit": limit,
        }

    @property
    def process_index(self) -> int:
        """That of the process that holds it."""
        return multihost.process_of(self.id)

    def __repr__(self) -> str:
        backend, number, kind, _, _ = gpus.describe(self.id)
        return f"CpuDevice(id={self.id})" if backend == "cpu" else f"GpuDevice({backend}:{number}, {kind!r})"


def default_backend() -> str:
    """The `platform` of the device that arrays are on unless they are put elsewhere."""
    return local_devices()[0].platform


def require_platform(name: str, wishes: str | None) -> None:
    """Refuses a list of platforms, as JAX spells them, that lacks the one on which this process computes."""
    backend = default_backend()
    if wishes and not {"cpu": {"cpu"}, "gpu": {"gpu", "cuda", "rocm"}}[backend] & set(str(wishes).split(",")):
        hint = "choose the device with the environment variable LISSE_DEVICE, or move the arrays with device_put"
        _core.fail("ValueError", f"{name} can't be {wishes!r}: this process computes on the {backend}", hint)


def _of_other_backend(backend: str | None) -> list[Device]:
    """This process's devices of a back end, or none if that is the default one."""
    if backend is None or backend in (gpus.default_backend(), default_backend()):
        return []
    try:
        return [Device(number) for number in gpus.local_devices_of(backend)]
    except ValueError as error:
        raise RuntimeError(str(error)) from None  # which is what programs written for JAX catch


def devices(backend: str | None = None) -> list[Device]:
    """The devices of the default back end, or of "cpu", "gpu", "cuda" or "opencl".

    `config.update("jax_num_cpu_devices", n)` makes more than one of the CPU.
    """
    return _of_other_backend(backend) or [Device(number) for number in core.devices()]


def process_index(backend: str | None = None) -> int:
    """This process's number in its job: its rank under `mpirun` or `srun`, and otherwise 0."""
    return multihost.process_index()


def process_count(backend: str | None = None) -> int:
    """The number of processes in the job."""
    return multihost.process_count()


def process_indices(backend: str | None = None) -> list[int]:
    """The number of each process."""
    return list(range(process_count()))


def local_devices(process_index: int | None = None, backend: str | None = None) -> list[Device]:
    """The devices of one process, by default this one. An array that has no sharding is on the first."""
    if process_index is not None:
        if not 0 <= process_index < process_count():
            _core.fail("ValueError", f"there is no process {process_index}, among {process_count()}")
        return [device for device in devices(backend) if device.process_index == process_index]
    return _of_other_backend(backend) or [Device(number) for number in core.local_devices()]


def device_count(backend: str | None = None) -> int:
    """The number of `devices()`."""
    return len(devices(backend))


def local_device_count(backend: str | None = None) -> int:
    """The number of `local_devices()`."""
    return len(local_devices(backend=backend))


def ids_of(given: Iterable[Any]) -> list[int]:
    found = list(given)
    for device in found:
        if not isinstance(device, Device):
            _core.fail("DTypeError", f"expected one of lisse.devices(), but got {device!r:.80}")
    return [device.id for device in found]


class AxisType(enum.Enum):
    """Accepted wherever JAX takes it. Every axis is automatic: the compiler lays out what the program leaves open."""

    Auto = enum.auto()
    Explicit = enum.auto()
    Manual = enum.auto()


def _names(axis_names: str | Sequence[str]) -> tuple[str, ...]:
    return (axis_names,) if isinstance(axis_names, str) else tuple(axis_names)


class AbstractMesh:
    """The shape of a mesh, with no devices. It can be traced for, but nothing can be stored on it."""

    def __init__(self, axis_sizes: Sequence[int], axis_names: Sequence[str], axis_types: Any = None) -> None:
        self._hold(core.mesh(tuple(axis_sizes), _names(axis_names), None))

    def _hold(self, handle: core.Mesh) -> None:
        sizes, names, ids = handle.parts()
        self._handle, self._ids = handle, tuple(ids)
        self.axis_sizes: tuple[int, ...] = sizes
        self.axis_names: tuple[str, ...] = tuple(names)

    @property
    def shape(self) -> OrderedDict[str, int]:
        """The size of each axis, by name."""
        return OrderedDict(zip(self.axis_names, self.axis_sizes, strict=True))

    @property
    def shape_tuple(self) -> tuple[tuple[str, int], ...]:
        """The items of `shape`."""
        return tuple(self.shape.items())

    @property
    def size(self) -> int:
        """The number of places in the grid."""
        return prod(self.axis_sizes)

    @property
    def axis_types(self) -> tuple[AxisType, ...]:
        """All automatic."""
        return (AxisType.Auto,) * len(self.axis_names)

    @property
    def empty(self) -> bool:
        """Whether it has no axis."""
        return not self.axis_names

    @property
    def abstract_mesh(self) -> "AbstractMesh":
        """The same shape, without devices."""
        return AbstractMesh(self.axis_sizes, self.axis_names)

    def _key(self) -> tuple[Any, ...]:
        return self.axis_sizes, self.axis_names, self._ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AbstractMesh) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[Any, ...]:
        return AbstractMesh, (self.axis_sizes, self.axis_names)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name!r}: {size}' for name, size in self.shape.items())})"


class Mesh(AbstractMesh):
    """An array of devices, with a name for each of its axes. `with mesh:` is `with set_mesh(mesh):`."""

    def __init__(self, devices: Any, axis_names: str | Sequence[str], axis_types: Any = None) -> None:
        grid = np.asarray(devices, dtype=object)
        self._hold(core.mesh(grid.shape, _names(axis_names), ids_of(grid.flat)))

    @property
    def devices(self) -> np.ndarray:
        """The grid."""
        return np.array([Device(number) for number in self._ids], dtype=object).reshape(self.axis_sizes)

    @property
    def device_ids(self) -> np.ndarray:
        """The grid, as numbers."""
        return np.array(self._ids).reshape(self.axis_sizes)

    @property
    def local_devices(self) -> list[Device]:
        """Those that are this process's."""
        return [device for device in self.devices.flat if device.process_index == process_index()]

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh, (self.devices, self.axis_names)

    def __enter__(self) -> Self:
        _entered.outer = (core.set_mesh(self._handle), getattr(_entered, "outer", None))
        return self

    def __exit__(self, *error: object) -> None:
        replaced, _entered.outer = _entered.outer
        core.set_mesh(replaced)


# A linked list of the meshes that `with mesh:` has replaced on this thread.
_entered = threading.local()


def mesh_of(handle: core.Mesh) -> AbstractMesh:
    mesh = object.__new__(Mesh if handle.parts()[2] else AbstractMesh)
    mesh._hold(handle)
    return mesh


def handle_of(mesh: object) -> core.Mesh:
    if not isinstance(mesh, AbstractMesh):
        _core.fail("DTypeError", f"expected a Mesh, but got {mesh!r:.80}")
    return mesh._handle


def make_mesh(
    axis_shapes: Sequence[int], axis_names: Sequence[str], axis_types: Any = None, *, devices: Any = None
) -> Mesh:
    """A mesh of this shape, of the first of `devices`; by default, of `lisse.devices()`."""
    sizes, names = tuple(axis_shapes), _names(axis_names)
    if devices is None:
        handle = core.make_mesh(sizes, names)
    else:
        handle = core.mesh(sizes, names, ids_of(np.asarray(devices, dtype=object).flat)[: prod(sizes)])
    return cast(Mesh, mesh_of(handle))


class set_mesh:
    """Makes `mesh` what a bare PartitionSpec refers to on this thread: from now on, or for a `with` block."""

    def __init__(self, mesh: AbstractMesh | None) -> None:
        self._replaced = core.set_mesh(None if mesh is None else handle_of(mesh))

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        core.set_mesh(self._replaced)


def get_mesh() -> AbstractMesh:
    """The mesh that `set_mesh` set, or else an empty one."""
    handle = core.current_mesh()
    return AbstractMesh((), ()) if handle is None else mesh_of(handle)


def get_abstract_mesh() -> AbstractMesh:
    """The shape of `get_mesh()`."""
    return get_mesh().abstract_mesh
