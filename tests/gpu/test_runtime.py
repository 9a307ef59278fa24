"""Where arrays live, and what running on a GPU promises."""

import os
import threading

import numpy as np
import pytest

import lisse
import lisse.numpy as lnp
from lisse import errors, lax

X = np.arange(12, dtype=np.float32)
doubled = lisse.jit(lambda x: x * 2)
doubled_in_place = lisse.jit(lambda x: x * 2, donate_argnums=0)
picked = lisse.jit(lambda x, i: x[i])


def test_work_stays_on_the_device(gpu):
    x = lnp.asarray(X)
    before = gpu.stats()
    y = doubled(doubled(x)) + doubled(x)
    spent = gpu.stats() - before
    assert (spent.kernels_launched, spent.bytes_uploaded, spent.bytes_downloaded) == (4, X.nbytes, 0)
    np.testing.assert_array_equal(y, 6 * X)
    assert y.devices() == x.devices() == {gpu}


def test_the_cpu_is_still_there(gpu):
    cpu = lisse.devices("cpu")[0]
    from_gpu = doubled(X)
    x = lisse.device_put(from_gpu, cpu)
    before = gpu.stats()
    y = doubled(x) + from_gpu  # which nobody put on the GPU, so it comes along
    assert y.devices() == {cpu}
    assert (gpu.stats() - before).kernels_launched == 0
    np.testing.assert_array_equal(y, 6 * X)


def test_mixing_devices_names_both(gpu):
    with pytest.raises(errors.ValueError, match=rf"f32\[12\] on cpu:0, and f32\[12\] on {gpu.backend}:\d"):
        lisse.device_put(X, lisse.devices("cpu")[0]) + lisse.device_put(X, gpu)
    with pytest.raises(errors.ValueError, match="can't hold both"):
        mesh = lisse.sharding.Mesh([gpu, lisse.devices("cpu")[0]], "x")
        lisse.device_put(X, lisse.NamedSharding(mesh, lisse.P("x")))


def test_donation(gpu):
    x = doubled(np.ones(1 << 20, np.float32))
    before = gpu.stats()
    y = doubled_in_place(x)
    assert (gpu.stats() - before).bytes_in_use == 0
    assert (gpu.stats() - before).peak_bytes_in_use == 0
    assert x.is_deleted() and float(np.asarray(y)[-1]) == 4

    kept = doubled(X)
    np.testing.assert_array_equal(doubled_in_place(lisse.device_put(kept, gpu)), 4 * X)
    np.testing.assert_array_equal(kept, 2 * X)


def test_a_bad_index_reaches_whoever_reads_what_follows():
    unrelated = doubled(X)
    bad = picked(X, np.int32([1, 77, 99]))
    later = doubled(bad)
    np.testing.assert_array_equal(unrelated, 2 * X)
    for read in (bad.block_until_ready, bad.tolist, later.tolist):
        with pytest.raises(IndexError, match=r"(?s)77.*test_runtime\.py"):
            read()
    assert picked(X, np.int32([1, 3, -1])).tolist() == [1, 3, 11]


def test_a_loop_that_reads_nothing_hears_of_a_bad_index():
    x = picked(X, np.int32([1, 77, 99]))
    with pytest.raises(IndexError):
        for _ in range(100):
            x = picked(x, np.int32([0, 1, 2]))


def test_out_of_memory(gpu):
    with pytest.raises(MemoryError, match=f"on {gpu.backend}:"):
        lnp.zeros(gpu.memory_stats()["bytes_limit"] + 1, np.uint8)
    np.testing.assert_array_equal(doubled(X), 2 * X)


def test_control_flow_and_host_routines(gpu):
    heard = []

    @lisse.jit
    def program(x):
        last, sums = lax.scan(lambda total, row: (total + row, total), x[:4], x.reshape(3, 4), reverse=True)
        grown = lax.while_loop(lambda y: y[1] < 100, doubled, x)
        lisse.debug.callback(heard.append, grown)
        return last, sums, lax.cond(grown[1] == 128, lambda: x, lambda: -x), lnp.fft.rfft(x)

    before = gpu.stats()
    last, sums, chosen, spectrum = program(X)
    rows = X.reshape(3, 4)
    np.testing.assert_array_equal(last, X[:4] + rows.sum(0))
    np.testing.assert_array_equal(sums, X[:4] + np.stack([rows[1] + rows[2], rows[2], 0 * rows[2]]))
    np.testing.assert_array_equal(chosen, X)
    np.testing.assert_array_equal(heard, [128 * X])
    np.testing.assert_allclose(spectrum, np.fft.rfft(X), atol=1e-4)
    assert (gpu.stats() - before).host_steps == 2
    assert "fft on the host" in str(lisse.explain(program)(X))


def test_a_repeated_step(gpu):
    def step(x):
        for _ in range(9):
            x = x[::-1] + x.max()
        return x % 7

    compiled, x, expected = lisse.jit(step, donate_argnums=0), lnp.asarray(X), X
    before = gpu.stats()
    for _ in range(8):
        x, expected = compiled(x), step(expected)
    np.testing.assert_array_equal(x, expected)
    assert ((gpu.stats() - before).graphs_launched > 0) == (gpu.backend == "cuda")


def test_new_sizes_need_no_new_kernels():
    doubled(X)
    before = lisse.stats()
    np.testing.assert_array_equal(doubled(np.ones((7, 3), np.float32)), np.full((7, 3), 2))
    assert (lisse.stats() - before).kernels_compiled == 0


def test_many_threads():
    results = {}

    def work(number):
        x = lnp.asarray(X + number)
        for _ in range(20):
            x = doubled_in_place(x)
        results[number] = np.asarray(x)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    np.testing.assert_array_equal([results[number] for number in range(4)], (X + np.arange(4)[:, None]) * 2**20)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_an_error():
    x = doubled(X)
    if (child := os.fork()) == 0:
        try:
            doubled(x)
        except errors.ValueError as error:
            os._exit(0 if "fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_several_devices():
    if lisse.device_count() < 2:
        pytest.skip("it needs two devices")
    mesh = lisse.make_mesh((2,), ("x",))

    @lisse.jit
    @lisse.shard_map(mesh=mesh, in_specs=lisse.P("x"), out_specs=lisse.P("x"))
    def exchange(x):
        return (
            lax.psum(x, "x"),
            lax.all_gather(x, "x", tiled=True),
            lax.psum_scatter(x, "x", tiled=True),
            lax.all_to_all(x, "x", 0, 0, tiled=True),
            lax.ppermute(x, "x", [(0, 1)]),
        )

    total, halves = X[:6] + X[6:], X.reshape(2, 2, 3)
    expected = np.tile(total, 2), np.tile(X, 2), total, halves.swapaxes(0, 1).ravel(), np.r_[np.zeros(6), X[:6]]
    for got, wanted in zip(exchange(X), expected, strict=True):
        assert got.devices() == set(lisse.devices()[:2])
        np.testing.assert_array_equal(got, wanted)


def test_dlpack(gpu):
    x = doubled(X)

    class Foreign:
        def __dlpack__(self, **options):
            return x.__dlpack__(**options)

        def __dlpack_device__(self):
            return x.__dlpack_device__()

    before = gpu.stats()
    copy = lisse.dlpack.from_dlpack(Foreign())
    assert x.__dlpack_device__()[0] == (2 if gpu.backend == "cuda" else 1)
    assert (gpu.stats() - before).bytes_downloaded == (0 if gpu.backend == "cuda" else X.nbytes)
    np.testing.assert_array_equal(copy, 2 * X)
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), 2 * X)


def test_a_large_array_goes_there_and_back(gpu):
    x = np.arange(17_000_001, dtype=np.int32)
    np.testing.assert_array_equal(lisse.device_put(x, gpu), x)
