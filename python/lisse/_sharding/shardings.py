"""How an array is spread over devices."""

import enum
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from lisse import _core
from lisse._core import sharding as core
from lisse._sharding.mesh import AbstractMesh, Device, handle_of, ids_of, local_devices, mesh_of

Index = tuple[slice, ...]


class _Unconstrained(enum.Enum):
    UNCONSTRAINED = 0

    def __repr__(self) -> str:
        return self.name


class PartitionSpec:
    """For each leading axis of an array: the mesh axis that splits it, a tuple of them, or None. The rest are whole.

    In a constraint, `PartitionSpec.UNCONSTRAINED` leaves an axis to the compiler.
    """

    UNCONSTRAINED: ClassVar[Any] = _Unconstrained.UNCONSTRAINED

    def __init__(self, *partitions: Any) -> None:
        self._partitions = tuple(map(self._normalized, partitions))

    @classmethod
    def _normalized(cls, entry: Any) -> Any:
        if entry is None or entry is cls.UNCONSTRAINED or isinstance(entry, str):
            return entry
        if not isinstance(entry, tuple | list) or not all(isinstance(name, str) for name in entry):
            _core.fail("DTypeError", f"a PartitionSpec holds axis names, tuples of them and None, not {entry!r:.80}")
        return tuple(entry) if len(entry) > 1 else entry[0] if entry else None

    def _splits(self) -> list[Sequence[str] | None]:
        return [
            None if entry is self.UNCONSTRAINED else (entry,) if isinstance(entry, str) else entry or ()
            for entry in self
        ]

    def _key(self) -> tuple[Any, ...]:
        key = self._partitions
        while key and key[-1] is None:
            key = key[:-1]
        return key

    def __len__(self) -> int:
        return len(self._partitions)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._partitions)

    def __getitem__(self, index: int | slice) -> Any:
        return self._partitions[index]

    def index(self, entry: Any) -> int:
        """The array axis that has this entry."""
        return self._partitions.index(self._normalized(entry))

    def count(self, entry: Any) -> int:
        """How many entries equal this one."""
        return self._partitions.count(self._normalized(entry))

    def __add__(self, other: Sequence[Any]) -> "PartitionSpec":
        return PartitionSpec(*self, *other)

    def __radd__(self, other: Sequence[Any]) -> "PartitionSpec":
        return PartitionSpec(*other, *self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tuple):
            return self._partitions == other
        return isinstance(other, PartitionSpec) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return f"P({', '.join(map(repr, self))})"


def index_of(start: Sequence[int], sizes: Sequence[int], shape: Sequence[int]) -> Index:
    """The slices that cut one part out of an array of `shape`."""
    parts = zip(start, sizes, shape, strict=True)
    return tuple(slice(None) if size == whole else slice(at, at + size) for at, size, whole in parts)


class Sharding:
    """What `NamedSharding` and `SingleDeviceSharding` share."""

    _handle: core.Sharding

    def _devices(self) -> list[Device]:
        return [Device(number) for number in self._handle.parts()[0].parts()[2]]

    @property
    def device_set(self) -> set[Device]:
        """The devices that hold a part."""
        return set(self._devices())

    @property
    def num_devices(self) -> int:
        """The size of the mesh."""
        return mesh_of(self._handle.parts()[0]).size

    @property
    def addressable_devices(self) -> set[Device]:
        """Those of `device_set` that are this process's."""
        return self.device_set & set(local_devices())

    @property
    def is_fully_addressable(self) -> bool:
        """Whether all its devices are this process's."""
        return self.addressable_devices == self.device_set

    @property
    def is_fully_replicated(self) -> bool:
        """Whether each device has the whole array."""
        return self._handle.is_fully_replicated()

    def shard_shape(self, global_shape: Sequence[int]) -> tuple[int, ...]:
        """The shape of one device's part. An array axis stays whole along the mesh axes that don't divide it."""
        return self._handle.shard_shape(tuple(global_shape))

    def devices_indices_map(self, global_shape: Sequence[int]) -> dict[Device, Index]:
        """The slices of each device's part."""
        shape, sizes = tuple(global_shape), self.shard_shape(global_shape)
        places = enumerate(self._devices())
        return {device: index_of(self._handle.shard_start(shape, place), sizes, shape) for place, device in places}

    def addressable_devices_indices_map(self, global_shape: Sequence[int]) -> dict[Device, Index]:
        """The slices of the parts that this process holds."""
        own = self.addressable_devices
        return {device: index for device, index in self.devices_indices_map(global_shape).items() if device in own}

    def is_equivalent_to(self, other: "Sharding", ndim: int) -> bool:
        """Whether both give each device the same part of an array of `ndim` axes."""
        shape = (self.num_devices * other.num_devices,) * ndim
        return self.devices_indices_map(shape) == other.devices_indices_map(shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sharding) and self._handle.equals(other._handle)

    def __hash__(self) -> int:
        return hash((self.num_devices, self.is_fully_replicated))


class NamedSharding(Sharding):
    """Splits an array as `spec` says. Along the other axes of `mesh`, every device has the same data."""

    def __init__(self, mesh: AbstractMesh, spec: PartitionSpec) -> None:
        if not isinstance(spec, PartitionSpec):
            _core.fail("DTypeError", f"NamedSharding needs a PartitionSpec, but got {spec!r:.80}")
        self.mesh, self.spec = mesh, spec
        self._handle = core.sharding(handle_of(mesh), spec._splits())

    def update(self, *, mesh: AbstractMesh | None = None, spec: PartitionSpec | None = None) -> "NamedSharding":
        """A copy with another mesh or spec."""
        return NamedSharding(self.mesh if mesh is None else mesh, self.spec if spec is None else spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return NamedSharding, (self.mesh, self.spec)

    def __repr__(self) -> str:
        return f"NamedSharding(mesh={self.mesh!r}, spec={self.spec!r})"


class SingleDeviceSharding(Sharding):
    """The whole array on one device."""

    def __init__(self, device: Device) -> None:
        self._handle = core.sharding(core.mesh((), (), ids_of([device])), [])

    def __reduce__(self) -> tuple[Any, ...]:
        return SingleDeviceSharding, (self._devices()[0],)

    def __repr__(self) -> str:
        return f"SingleDeviceSharding(device={self._devices()[0]!r})"


def from_handle(handle: core.Sharding) -> Sharding:
    mesh, splits = handle.parts()
    sizes, _, ids = mesh.parts()
    return NamedSharding(mesh_of(mesh), PartitionSpec(*splits)) if sizes else SingleDeviceSharding(Device(ids[0]))


def to_handle(place: object) -> core.Sharding:
    """Takes a sharding, a device, or a spec on the current mesh."""
    if isinstance(place, Sharding):
        return place._handle
    if isinstance(place, Device):
        return SingleDeviceSharding(place)._handle
    if not isinstance(place, PartitionSpec):
        _core.fail("DTypeError", f"expected a Sharding, a Device or a PartitionSpec, but got {place!r:.80}")
    mesh = core.current_mesh()
    if mesh is None:
        _core.fail("ValueError", f"{place} refers to no mesh", "use NamedSharding(mesh, spec), or call set_mesh first")
    return core.sharding(mesh, place._splits())
