"""Writes a trace of a large sum between processes, beside products that don't need it."""

import sys

import numpy as np

import lisse
import lisse.numpy as jnp
from lisse import NamedSharding, P
from lisse.experimental import multihost_utils

mesh = lisse.make_mesh((lisse.device_count(),), ("i",))
x = lisse.make_array_from_process_local_data(NamedSharding(mesh, P("i")), np.ones((1, 1 << 18), np.float32))
w = jnp.eye(1024)


@lisse.jit
def step(x, w):
    return lisse.lax.with_sharding_constraint(x.sum(0), NamedSharding(mesh, P())), jnp.tanh(jnp.tanh(w @ w) @ w)


step(x, w)
with lisse.profile() as profile:
    for _ in range(5):
        multihost_utils.sync_global_devices("step")
        step(x, w)
if lisse.process_index() == 0:
    profile.trace(sys.argv[1])
