"""Meshes of devices, and how arrays are spread over them."""

from lisse import _tracebacks
from lisse._sharding.arrays import reshard
from lisse._sharding.mesh import AbstractMesh, AxisType, Mesh, get_abstract_mesh, get_mesh, set_mesh
from lisse._sharding.planning import Hardware, Plan, plan
from lisse._sharding.shardings import NamedSharding, PartitionSpec, Sharding, SingleDeviceSharding

__all__ = [
    "AbstractMesh",
    "AxisType",
    "Hardware",
    "Mesh",
    "NamedSharding",
    "PartitionSpec",
    "Plan",
    "Sharding",
    "SingleDeviceSharding",
    "get_abstract_mesh",
    "get_mesh",
    "plan",
    "reshard",
    "set_mesh",
]

_tracebacks.wrap_public_functions(__name__)
