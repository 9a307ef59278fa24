"""Meshes and random shardings for the tests."""

import math

import lisse
from lisse.sharding import NamedSharding
from lisse.sharding import PartitionSpec as P

lisse.config.update("jax_num_cpu_devices", 8)

SHAPES = [(2,), (3,), (4,), (5,), (7,), (2, 2), (2, 3), (3, 2), (4, 2), (2, 1)]


def random_mesh(rng, array_shapes):
    """One of the meshes whose axes divide the most of these arrays' axes, so that there is something to split."""
    sizes = {size for shape in array_shapes for size in shape if size > 1}
    fitting = [shape for shape in SHAPES if all(any(size % n == 0 for size in sizes) for n in shape)]
    shape = rng.choice(fitting if fitting and rng.random() < 0.9 else SHAPES)
    return lisse.make_mesh(shape, "xy"[: len(shape)] if len(shape) == 1 else ("x", "y"))


def random_sharding(rng, mesh, shape):
    """Mostly by axes that divide the array, and now and then by one that doesn't."""
    spec = [[] for _ in shape]
    for name in rng.sample(mesh.axis_names, len(mesh.axis_names)):
        even = [
            names
            for names, size in zip(spec, shape, strict=True)
            if size % math.prod(mesh.shape[each] for each in [*names, name]) == 0
        ]
        if spec and rng.random() < 0.85:
            rng.choice(even or spec).append(name)
    return NamedSharding(mesh, P(*spec))


def scattered(rng, arrays):
    """The arrays under random shardings of one random mesh."""
    mesh = random_mesh(rng, [x.shape for x in arrays])
    return [lisse.device_put(x, random_sharding(rng, mesh, x.shape)) for x in arrays]
