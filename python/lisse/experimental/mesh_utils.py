"""Arranging devices for a `Mesh`."""

from collections.abc import Sequence

import numpy as np

from lisse._sharding.mesh import Device, make_mesh

__all__ = ["create_device_mesh"]


def create_device_mesh(mesh_shape: Sequence[int], devices: Sequence[Device] | None = None) -> np.ndarray:
    """The devices, in order, as an array of this shape."""
    return make_mesh(mesh_shape, [str(axis) for axis in range(len(mesh_shape))], devices=devices).devices
