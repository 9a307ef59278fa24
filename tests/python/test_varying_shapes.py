"""New shapes compile nothing, work grows in step with the graph, and caches stay bounded. All by counts."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_compilation import run

import lisse
import lisse.numpy as jnp
from lisse import jit, lax

DECODER = """
    def norm(x):
        x = x - x.mean(-1, keepdims=True)
        return x * lisse.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5)

    def decoder(embed, place, blocks, tokens):
        x = embed[tokens] + place[: tokens.shape[1]]
        for qkv, out, up, down in blocks:
            heads = [part.reshape(*x.shape[:-1], -1, 16) for part in jnp.split(norm(x) @ qkv, 3, axis=-1)]
            x = x + lisse.nn.dot_product_attention(*heads, is_causal=True).reshape(x.shape) @ out
            x = x + lisse.nn.gelu(norm(x) @ up) @ down
        return norm(x) @ embed.T

    def weights(depth):
        block = [noise(32, 96), noise(32, 32), noise(32, 64), noise(64, 32)]
        return lisse.tree.map(jnp.asarray, (noise(40, 32), noise(512, 32), [block] * depth))
"""


def test_longer_sequences_compile_few_kernels(tmp_path):
    code = """
    f, model = lisse.jit(decoder), weights(1)
    for length in [*range(17, 65), *range(65, 512, 7), 128, 256, 512]:
        if length == 65:
            before = lisse.stats()
        f(*model, np.zeros((1, length), np.int32))
    result = (lisse.stats() - before).traces, (lisse.stats() - before).kernels_compiled
    """
    traces, compiled = run(DECODER + code, LISSE_CACHE_DIR=tmp_path, LISSE_NUM_THREADS=1)
    assert traces == 66
    assert compiled <= 10


def test_ten_times_the_layers_compile_no_more_kernels_and_ten_times_the_work(tmp_path):
    code = """
    result, gradient = [], lisse.jit(lisse.grad(lambda model, tokens: decoder(*model, tokens).sum()))
    for depth in (3, 30):
        model = weights(depth)
        before = lisse.stats()
        gradient(model, np.zeros((2, 20), np.int32))
        work = lisse.stats() - before
        result.append([work.kernels_compiled, work.kernels_compiled + work.kernel_cache_hits, work.kernels_launched])
    """
    (_, *shallow), (compiled, *deep) = run(DECODER + code, LISSE_CACHE_DIR=tmp_path, LISSE_NUM_THREADS=1)
    assert compiled == 0
    assert all(more <= 12 * less for less, more in zip(shallow, deep, strict=True))


def test_eager_initialisation_compiles_nothing_for_new_shapes():
    def initialise(size):
        first, second = lisse.random.split(lisse.random.key(size))
        return lisse.random.normal(first, (size, 7)) / size, lisse.random.uniform(second, (3, size)), jnp.zeros(size)

    initialise(19)
    before = lisse.stats()
    for size in range(20, 120):
        initialise(size)
    work = lisse.stats() - before
    assert work.kernels_compiled + work.disk_cache_hits == 0


MEMORY = """
    def resident():
        return int(open("/proc/self/statm").read().split()[1]) * 4096

    def f(x):
        return (jnp.tanh(x) * 3).sum()

    whole, broken = lisse.jit(f), lisse.jit(lambda x: f(x) if x[0] > 0 else -f(x))
    ways = whole, broken, f, lisse.vmap(whole)
    data, result = np.ones(30_000, np.float32), []
    for first in (1, 10_000, 20_000):
        for size in range(first, first + 9_000, 2):
            ways[WAY](jnp.asarray(data[:size]))
        result.append(resident())
"""


@pytest.mark.parametrize("way", range(4), ids=["jit", "with a break", "eager", "vmap of jit"])
def test_memory_is_flat_once_the_caches_are_full(way):
    _, full, later = run(MEMORY.replace("WAY", str(way)), LISSE_NUM_THREADS=1)
    assert later - full < 4 << 20  # 4,500 more entries would take well over twice this


def test_a_function_keeps_its_recent_traces_and_a_bounded_number():
    f = jit(lambda x, n: x, static_argnums=1)
    for n in range(3000):
        f(1.0, n), f(1.0, -1)
    assert 1024 <= f._cache_size() <= 2048
    before = lisse.stats()
    f(1.0, 2999), f(1.0, 2000), f(1.0, -1)
    assert (lisse.stats() - before).traces == 0


class Log:
    def __call__(self, value):
        pass


@pytest.mark.parametrize("stage", [lambda f: f, jit])
def test_an_eager_loop_keeps_no_dead_callback(stage):
    def count(log):
        body = stage(lambda i, total: lisse.debug.callback(log, i) or total + i)
        return lax.fori_loop(0, 4, body, 0)

    log = Log()
    alive = weakref.ref(log)
    assert count(log) == 6
    del log
    gc.collect()
    assert alive() is None


def test_an_eager_loop_keeps_no_array_of_a_dead_function():
    def address(x):
        return np.asarray(x).ctypes.data

    def total_of(table):
        return lax.fori_loop(0, 2, jit(lambda i, total: total + table.sum()), 0.0)

    table = jnp.ones(10_000)
    assert_allclose(total_of(table), 20_000)
    gc.collect()
    # Memory is overwritten only if nothing else holds it.
    place = address(table)
    assert address(jit(lambda x: x + 1, donate_argnums=0)(table)) == place
