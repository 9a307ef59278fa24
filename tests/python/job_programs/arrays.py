"""Checks arrays that span processes against NumPy, on four devices. Each process prints the names of its checks."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import NamedSharding, P, lax
from lisse.experimental import multihost_utils
from lisse.experimental.multihost_utils import process_allgather as whole

lisse.distributed.initialize()
INDEX, COUNT = lisse.process_index(), lisse.process_count()
EACH = 4 // COUNT
lisse.config.update("jax_num_cpu_devices", EACH)
LINE, GRID = lisse.make_mesh((4,), ("i",)), lisse.make_mesh((2, 2), ("i", "j"))
ROWS = NamedSharding(LINE, P("i"))
X = np.arange(96, dtype=np.float32).reshape(8, 12)
OWN = np.split(X, COUNT)[INDEX]


def check_devices():
    assert [os.environ[f"OMPI_COMM_WORLD_{name}"] for name in ("RANK", "SIZE")] == [str(INDEX), str(COUNT)]
    assert [device.process_index for device in lisse.devices()] == [i // EACH for i in range(4)]
    assert lisse.local_devices() == lisse.local_devices(INDEX) == lisse.devices()[INDEX * EACH : (INDEX + 1) * EACH]
    assert jnp.ones(2).devices() == {lisse.local_devices()[0]}
    with pytest.raises(ValueError, match="can't change once they are in use"):
        lisse.config.update("jax_num_cpu_devices", 8)
    with pytest.raises(ValueError, match=f"this is process {INDEX} of {COUNT}"):
        lisse.distributed.initialize(num_processes=7)


def check_local_data():
    x = lisse.make_array_from_process_local_data(ROWS, OWN)
    assert x.shape == X.shape
    assert not x.is_fully_addressable
    assert repr(x) == str(x) == "Array(f32[8,12], with parts in other processes)"
    with pytest.raises(ValueError, match="held only by other processes"):
        np.asarray(x)
    halves = lisse.device_put(X, NamedSharding(GRID, P("j"))).global_shards
    assert [(s.index[0].start, s.replica_id) for s in halves] == [(0, 0), (4, 0), (0, 1), (4, 1)]
    assert [s.data is not None for s in halves] == [i // EACH == INDEX for i in range(4)]
    assert float(x.sum()) == X.sum()
    assert_array_equal(whole(x), X)
    assert_array_equal(whole(lisse.make_array_from_process_local_data(ROWS, X, X.shape)), X)
    assert_array_equal(whole(lisse.make_array_from_callback(X.shape, ROWS, X.__getitem__)), X)
    parts = [lisse.device_put(X[at], device) for device, at in ROWS.addressable_devices_indices_map(X.shape).items()]
    assert_array_equal(whole(lisse.make_array_from_single_device_arrays(X.shape, ROWS, parts)), X)
    with pytest.raises(lisse.errors.ShapeError, match="this process holds"):
        lisse.make_array_from_process_local_data(ROWS, X[:3], X.shape)
    for spec in (P("i", "j"), P("j"), P(None, ("j", "i")), P()):
        local = multihost_utils.global_array_to_host_local_array(x, GRID, spec)
        assert local.is_fully_addressable
        assert_array_equal(whole(multihost_utils.host_local_array_to_global_array(local, GRID, spec)), X)


def check_host_exchanges():
    assert_array_equal(whole({"a": INDEX})["a"], range(COUNT))
    assert_array_equal(whole(OWN, tiled=True), X)
    assert whole(np.zeros((0, 3))).shape == (COUNT, 0, 3)
    assert_array_equal(multihost_utils.broadcast_one_to_all(OWN), X[: len(OWN)])
    assert multihost_utils.broadcast_one_to_all(INDEX, is_source=INDEX == 1) == 1
    with pytest.raises(ValueError, match=f"one process as its source, but {COUNT} are"):
        multihost_utils.broadcast_one_to_all(0, is_source=True)
    multihost_utils.assert_equal([X, np.nan])
    with pytest.raises(AssertionError, match="Process 0 has 0, but 1 has 1"):
        multihost_utils.assert_equal(INDEX)
    time.sleep(0.05 * INDEX)
    arrived = time.monotonic()
    multihost_utils.sync_global_devices("all here")
    passed = time.monotonic()
    assert max(map(float, lisse._core.multihost.all_gather_bytes("times", repr(arrived).encode()))) <= passed


def check_collectives():
    # Small sums take one round and large ones two, with pieces that differ in length. Both add in order of rank.
    for length in (1, 50_001):
        data = np.random.default_rng(0).normal(size=(4, 4, length)).astype(np.float32)
        total = data[0] + data[1] + data[2] + data[3]
        for f, expected in [
            (lambda x: lax.psum(x, "i"), np.stack([total] * 4)),
            (lambda x: lax.psum_scatter(x, "i"), total),
            (lambda x: lax.all_gather(x, "i"), np.stack([data] * 4)),
            (lambda x: lax.all_to_all(x, "i", 0, 0), data.swapaxes(0, 1)),
            (
                lambda x: lax.ppermute(x, "i", [(0, 1), (1, 3), (3, 0)]),
                np.stack([data[3], data[0], 0 * total, data[1]]),
            ),
        ]:
            mapped = lisse.shard_map(
                lambda x, f=f: f(x[0] + 0 * x[0])[None], mesh=LINE, in_specs=P("i"), out_specs=P("i")
            )
            assert_array_equal(whole(lisse.jit(mapped)(data)), expected)


def check_other_meshes():
    x = lisse.device_put(X, ROWS)
    shuffled = lisse.sharding.Mesh(np.array(lisse.devices())[[2, 0, 3, 1]].reshape(2, 2), ("a", "b"))
    moved = lisse.device_put(x, NamedSharding(shuffled, P("b", "a")))
    assert_array_equal(whole(moved @ moved.T), X @ X.T)
    assert_array_equal(whole(moved + x), 2 * X)
    assert_array_equal(lisse.device_put(x, lisse.local_devices()[0]), X)
    own = NamedSharding(lisse.sharding.Mesh(lisse.local_devices(), "i"), P("i"))
    assert float(lisse.device_put(OWN, own).sum()) == OWN.sum()


def check_transforms():
    x = lisse.device_put(X / 96, NamedSharding(GRID, P("i", "j")))
    assert_allclose(whole(lisse.grad(lambda x: jnp.sum(x @ x.T))(x)), np.tile(X.sum(0) / 48, (8, 1)), rtol=1e-5)
    looped = lisse.jit(lambda y: lax.while_loop(lambda y: y.sum() < 200, lambda y: y + x, y))(x)
    assert_allclose(whole(looped), 5 * X / 96, rtol=1e-5)
    key = lisse.random.key(0)
    draw = lisse.jit(lambda key: lisse.random.normal(key, (8, 3)), out_shardings=ROWS)
    assert_array_equal(whole(draw(key)), lisse.random.normal(key, (8, 3)))
    doubled = lisse.jit(lambda x: lisse.pure_callback(lambda x: 2 * np.asarray(x), x, x))(x)
    assert_allclose(whole(doubled), X / 48)
    examples = np.arange(EACH) + INDEX * EACH
    for pmap in (lisse.pmap, lisse.filter_pmap):
        shares = pmap(lambda x: x * 10 + lax.psum(x, "i") + lax.axis_index("i"), axis_name="i")(examples)
        assert_array_equal(shares, examples * 11 + 6)


def check_loader():
    fetched = []

    def fetch(rows):
        fetched.append(list(rows))
        return {"x": X[list(rows)], "row": np.array(rows)}

    settings = {"count": 8, "seed": 3, "prefetch": False}
    alone = [batch["row"].tolist() for batch in lisse.train.Loader(fetch, 4, **settings)]
    fetched.clear()
    for batch, rows in zip(lisse.train.Loader(fetch, 4, sharding=ROWS, **settings), alone, strict=True):
        assert batch["x"].sharding == ROWS
        assert_array_equal(whole(batch["x"]), X[rows])
    assert fetched == [rows[INDEX * EACH : (INDEX + 1) * EACH] for rows in alone]
    batches = lisse.train.Loader(X[:7], 4, shuffle=False, sharding=NamedSharding(GRID, P("i", "j")))
    assert_array_equal(np.concatenate([whole(batch) for batch in batches]), X[:7])


def check_children():
    x = lisse.device_put(X, ROWS)
    sys.stdout.flush()
    if (child := os.fork()) == 0:
        with pytest.raises(ValueError, match=f"a forked child of process {INDEX} can't communicate"):
            x.sum()
        sys.exit(7 if lisse.process_index() == INDEX and jnp.arange(4).sum() == 6 else 1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    if INDEX == 0:
        code = "import lisse; print(lisse.process_count())"
        assert subprocess.check_output([sys.executable, "-c", code], env=dict(os.environ)) == b"1\n"
    assert float(x.sum()) == X.sum()


checks = {name: check for name, check in globals().items() if name.startswith("check_")}
for check in checks.values():
    check()
os.write(1, f"{json.dumps(list(checks))}\n".encode())
