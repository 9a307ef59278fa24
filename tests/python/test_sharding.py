"""Arrays on a mesh: placing them, computing with them, and failing on them."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shardings  # noqa: F401 - makes the devices

import lisse
import lisse.numpy as jnp
from lisse import NamedSharding, P, lax
from lisse.sharding import AbstractMesh, Mesh, SingleDeviceSharding

LINE = lisse.make_mesh((4,), ("d",))
GRID = lisse.make_mesh((2, 2), ("a", "b"))
X = np.arange(96, dtype=np.float32).reshape(8, 12)
SPECS = [P(), P("a"), P(None, "b"), P("a", "b"), P("b", "a"), P(("a", "b")), P(None, ("b", "a"))]


def put(x, *spec, mesh=LINE):
    return lisse.device_put(x, NamedSharding(mesh, P(*spec)))


def assert_holds(array, expected, sharding=None):
    np.testing.assert_array_equal(array, expected)
    for shard in array.addressable_shards:
        np.testing.assert_array_equal(shard.data, expected[shard.index])
        assert shard.data.devices() == {shard.device}
    assert sharding is None or array.sharding == sharding


def test_shards():
    x = put(X, "b", mesh=GRID)
    assert [(s.device.id, s.index[0], s.replica_id) for s in x.addressable_shards] == [
        (0, slice(0, 4), 0),
        (1, slice(4, 8), 0),
        (2, slice(0, 4), 1),
        (3, slice(4, 8), 1),
    ]
    assert x.sharding.shard_shape(x.shape) == x.addressable_data(0).shape == (4, 12)
    assert x.is_fully_addressable
    assert not x.is_fully_replicated
    assert jnp.ones(3).sharding == SingleDeviceSharding(lisse.devices()[0])


@pytest.mark.parametrize("source", SPECS)
def test_every_move_between_shardings(source):
    x = put(X, *source, mesh=GRID)
    backwards = Mesh(lisse.devices()[::-1][:4], "d")
    others = [NamedSharding(LINE, P("d")), NamedSharding(backwards, P("d")), SingleDeviceSharding(lisse.devices()[5])]
    for target in [NamedSharding(GRID, spec) for spec in SPECS] + others:
        assert_holds(lisse.device_put(x, target), X, target)
        assert_holds(lisse.jit(lambda x: -x, out_shardings=target)(x), -X, target)


def test_an_axis_that_does_not_divide_stays_whole():
    x = put(X[:6, :5], ("a", "b"), mesh=GRID)
    assert_holds(x, X[:6, :5], NamedSharding(GRID, P("a")))
    assert_holds(put(X[:7], "d").sum(0), X[:7].sum(0))


def test_eager_operations_and_gradients_keep_the_sharding():
    x = put(X, "d")
    assert_holds(x.T * 2 + 1, X.T * 2 + 1, NamedSharding(LINE, P(None, "d")))
    assert_holds(x.reshape(4, 24), X.reshape(4, 24), x.sharding)
    assert_holds(lisse.grad(lambda x: jnp.sum(x * x))(x), 2 * X, x.sharding)
    assert_holds(lisse.jit(lambda: x + 1)(), X + 1, x.sharding)
    assert_holds(copy.deepcopy(x), X, x.sharding)
    assert_holds(x + put(X, "a", "b", mesh=GRID), 2 * X)


def test_new_arrays_take_a_sharding_from_a_model_or_a_device():
    x = put(X, "d")
    assert_holds(jnp.zeros_like(x), 0 * X, x.sharding)
    assert_holds(jnp.full_like(x, 3, int), np.full(X.shape, 3), x.sharding)
    assert_holds(jnp.ones(X.shape, device=x.device), np.ones(X.shape), x.sharding)
    assert_holds(jnp.asarray(X, device=x.sharding), X, x.sharding)
    assert_holds(lisse.jit(lambda: jnp.arange(8, device=x.sharding))(), np.arange(8), x.sharding)
    assert jnp.ones_like(x, shape=3).device == lisse.devices()[0]
    assert x.to_device(lisse.devices()[2]).device == lisse.devices()[2]
    adam = lisse.optim.adam(0.1).init(x.astype("bfloat16"))[0]
    assert adam.mu.sharding == adam.nu.sharding == x.sharding


@pytest.mark.parametrize(
    "f",
    [
        lambda np, x: np.concatenate([x, -x]),
        lambda np, x: np.roll(x, 1, 0),
        lambda np, x: np.cumsum(x, 0)[::-2],
        lambda np, x: np.pad(x, 2),
    ],
)
def test_what_follows_a_fallback_is_split_again(f):
    x = put(X, "d")
    assert_holds(lisse.jit(lambda x: 2 * f(jnp, x))(x), 2 * f(np, X), x.sharding)


def test_attention_keeps_a_split_sequence():
    x = put(X.reshape(1, 8, 3, 4) / 96, None, "d")
    assert lisse.jit(lisse.nn.dot_product_attention)(x, x, x).sharding == x.sharding


def test_one_jitted_function_serves_every_sharding():
    f = lisse.jit(lambda x: x @ x.T)
    for x in (X, put(X, "d"), put(X, None, "d"), X, put(X, "a", "b", mesh=GRID)):
        assert_holds(f(x), X @ X.T)
    assert f._cache_size() == 1


def test_in_and_out_shardings_are_prefixes_and_skip_static_arguments():
    rows, columns = NamedSharding(LINE, P("d")), NamedSharding(LINE, P(None, "d"))
    f = lisse.jit(
        lambda n, tree: (tree["x"] * n, tree["y"] * n),
        in_shardings=(rows,),
        out_shardings=(None, columns),
        static_argnums=0,
    )
    first, second = f(3, {"x": X, "y": X})
    assert_holds(first, 3 * X, rows)
    assert_holds(second, 3 * X, columns)


def test_a_bare_spec_follows_the_current_mesh():
    f = lisse.jit(lambda x: lax.with_sharding_constraint(x, P("d")))
    pair = lisse.make_mesh((2,), ("d",))
    with lisse.set_mesh(LINE):
        assert f(X).sharding.mesh == LINE
        with pair:
            assert f(X).sharding.mesh == pair
        assert lisse.sharding.get_abstract_mesh() == AbstractMesh((4,), ("d",))
    with pytest.raises(ValueError, match="refers to no mesh"):
        f(X)


def test_a_constraint_under_vmap_leaves_the_mapped_axis_to_the_compiler():
    f = lisse.jit(lisse.vmap(lambda row: lax.with_sharding_constraint(row, NamedSharding(GRID, P("b")))))
    assert_holds(f(put(X, "a", mesh=GRID)), X, NamedSharding(GRID, P("a", "b")))


def test_shardings_pass_through_loops_and_branches():
    def f(x):
        total, rows = lax.scan(lambda total, row: (total + row, 2 * row), jnp.zeros(12), x)
        grown = lax.while_loop(lambda t: t.sum() < 1e5, lambda t: 2 * t, total)
        return lax.cond(grown[0] > 0, lambda: grown, lambda: jnp.ones(12)), rows

    grown, rows = lisse.jit(f)(put(X, None, "d"))
    assert_holds(grown, X.sum(0) * 32, NamedSharding(LINE, P("d")))
    assert_holds(rows, 2 * X, NamedSharding(LINE, P(None, "d")))


@pytest.mark.parametrize("spec", SPECS[1:4])
def test_random_numbers_do_not_depend_on_the_sharding(spec):
    def draw(key):
        return lisse.random.normal(key, (8, 12)), lisse.random.split(key, (8, 12))

    key, sharding = lisse.random.key(3), NamedSharding(GRID, spec)
    (numbers, keys), (wanted, wanted_keys) = lisse.jit(draw, out_shardings=sharding)(key), lisse.jit(draw)(key)
    assert_holds(numbers, np.asarray(wanted), sharding)
    np.testing.assert_array_equal(lisse.random.key_data(keys), lisse.random.key_data(wanted_keys))


def test_half_precision_sums_accumulate_in_float32_across_devices():
    x = put(jnp.asarray([60000, 60000, -60000, -59968, 0, 0, 0, 0], "float16"), "d")
    assert float(x.sum()) == 32


def test_donation():
    x = put(X, "d")
    assert_holds(lisse.jit(lambda x: x + 1, donate_argnums=0)(x), X + 1)
    assert x.is_deleted()
    for use in (lambda: x + put(X, "d"), lambda: x.sharding, lambda: put(x, "d")):
        with pytest.raises(lisse.errors.DonatedError):
            use()


def test_callbacks_run_once_on_whole_arrays():
    seen = []

    def sort(x):
        seen.append(x.shape)
        return np.sort(np.asarray(put(np.asarray(x), "d") * -1), 0)

    f = lisse.jit(lambda x: lisse.pure_callback(sort, x, x) + x)
    assert_holds(f(put(X, "d")), np.sort(-X, 0) + X)
    assert seen == [X.shape]


def test_an_error_on_one_device_stops_them_all():
    f = lisse.jit(lambda table, i: table[i].sum())
    with pytest.raises(IndexError, match="99"):
        f(X, put(np.array([0, 1, 2, 99]), "d"))
    assert f(X, put(np.arange(4), "d")) == X[:4].sum()


def test_ctrl_c_stops_a_loop_on_every_device():
    script = """
import signal, lisse
lisse.config.update("jax_num_cpu_devices", 3)
x = lisse.device_put(lisse.numpy.ones(3), lisse.NamedSharding(lisse.make_mesh((3,), ("d",)), lisse.P("d")))
spin = lisse.jit(lambda x, n: lisse.lax.while_loop(lambda s: s[1] != 0, lambda s: (s[0] * 2, s[1]), (x, n)))
spin(x, 0)
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.2)
try:
    spin(x, 1)
except KeyboardInterrupt:
    print(x.sum())
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60).stdout == "3.0\n"


@pytest.mark.parametrize(
    "setting", [{"JAX_NUM_CPU_DEVICES": "3"}, {"XLA_FLAGS": "--xla_force_host_platform_device_count=3 --other"}]
)
def test_the_environment_may_ask_for_devices(setting):
    command = [sys.executable, "-c", "import lisse; print(lisse.device_count())"]
    assert subprocess.run(command, env=os.environ | setting, capture_output=True, text=True).stdout == "3\n"


@pytest.mark.parametrize("spec", [P("a"), P(("b", "a")), P("a", "b")])
def test_a_split_table_is_read_and_written_in_place(spec):
    table, rows, columns = -X, np.array([7, 0, -3, 0, 11]), np.array([0, 0, 5, 11, 2])
    spread = put(table, *spec, mesh=GRID)
    for index in (rows, (rows, columns)):
        got = spread.at[index].get(mode="clip")
        assert got.tobytes() == jnp.asarray(table).at[index].get(mode="clip").tobytes()  # signed zeros too
        for update in ("set", "add", "min"):
            wanted = getattr(jnp.asarray(table).at[index], update)(-50, mode="drop")
            assert_holds(getattr(spread.at[index], update)(-50, mode="drop"), np.asarray(wanted), spread.sharding)


def large_sum(scale):
    return float(put(np.full((4, 20_000), scale, np.float32), "d").sum(0)[7])


@pytest.mark.filterwarnings("ignore:.*fork")
def test_many_threads_and_fork():
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(large_sum, range(16))) == [4.0 * i for i in range(16)]
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(large_sum, (2,)).get(60) == 8


def test_arrays_from_parts():
    sharding, asked = NamedSharding(GRID, P("b")), []
    x = lisse.make_array_from_callback(X.shape, sharding, lambda index: (asked.append(index), X[index])[1])
    assert_holds(x, X, sharding)
    assert len(asked) == 2
    parts = [shard.data for shard in x.addressable_shards]
    assert_holds(lisse.make_array_from_single_device_arrays(X.shape, sharding, parts[::-1]), X, sharding)
    with pytest.raises(ValueError, match=r"must be f32\[4,12\], but one is f32\[8,12\]"):
        lisse.make_array_from_callback(X.shape, sharding, lambda index: X)


def test_filter_shard_leaves_other_leaves():
    sharding = NamedSharding(LINE, P("d"))
    for shard in (lisse.filter_shard, lisse.filter_jit(lisse.filter_shard)):
        x, rate, name = shard((X, 0.1, "relu"), sharding)
        assert (x.sharding, rate, name) == (sharding, 0.1, "relu")


def test_shardings_pickle_and_hash():
    sharding = NamedSharding(GRID, P(("a", "b"), None))
    assert {pickle.loads(pickle.dumps(sharding))} == {NamedSharding(GRID, P(("a", "b")))}
    assert sharding.is_equivalent_to(NamedSharding(LINE, P("d")), 2)
    assert not sharding.is_equivalent_to(NamedSharding(GRID, P(("b", "a"))), 2)


def test_picture(capsys):
    lisse.debug.visualize_array_sharding(put(X, None, "b", mesh=GRID))
    assert capsys.readouterr().out == "+----------+----------+\n| CPU 0, 2 | CPU 1, 3 |\n+----------+----------+\n"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: lisse.make_mesh((3, 3), ("a", "b")), "needs 9 devices, but there are 8"),
        (lambda: lisse.make_mesh((2, 2), ("a", "a")), "a different name for each axis"),
        (lambda: lisse.make_mesh((0,), ("a",)), r"can't have the shape \[0\]"),
        (lambda: Mesh(lisse.devices(), ("a", "b")), "needs 1 axis names, but got 2"),
        (lambda: Mesh(lisse.devices()[:1] * 2, "a"), "device 0 twice"),
        (lambda: put(X, "k"), r"Mesh\(d=4\) has no axis `k`"),
        (lambda: put(X, "d", "d"), "names the axis `d` twice"),
        (lambda: put(X[0], None, "d"), r"describes 2 axes, but the array has the shape \[12\]"),
        (lambda: put(X, "d", mesh=AbstractMesh((4,), ("d",))), "is abstract"),
        (lambda: lisse.device_put(X, lisse.Device(99)), "no device 99"),
        (lambda: lisse.config.update("jax_num_cpu_devices", 2), "can't shrink"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()
