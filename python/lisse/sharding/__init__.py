"""Meshes of devices, and how arrays are spread over them."""

from lisse._sharding.mesh import AbstractMesh, AxisType, Mesh, get_abstract_mesh, get_mesh, set_mesh
from lisse._sharding.shardings import NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding

__all__ = [
    "AbstractMesh",
    "AxisType",
    "Mesh",
    "NamedSharding",
    "PartitionSpec",
    "Sharding",
    "SingleDeviceSharding",
    "get_abstract_mesh",
    "get_mesh",
    "set_mesh",
]
