"""What is compiled when, and what a compilation leaves behind. Each case has its own process and cache."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import hashlib, json
import numpy as np
import lisse
import lisse.numpy as jnp

def noise(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)

def loss(layers, x, labels):
    for w, b in layers[:-1]:
        x = lisse.nn.gelu(x @ w + b)
    logits = x @ layers[-1][0] + layers[-1][1]
    return -jnp.mean(jnp.take_along_axis(lisse.nn.log_softmax(logits), labels[:, None], axis=1))

layers = [(noise(m, n) / 8, noise(n)) for m, n in [(50, 64), (64, 128), (128, 10)]]
gradient = lisse.jit(lisse.grad(loss))

def step(batch):
    return gradient(layers, noise(batch, 50), np.arange(batch, dtype=np.int32) % 10)

def digest(tree):
    return hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in lisse.tree.leaves(tree))).hexdigest()
"""


def start(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    program = PRELUDE + textwrap.dedent(code) + "\nprint(json.dumps(result))"
    return subprocess.Popen([sys.executable, "-c", program], env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == 0
    return json.loads(output)


def run(code, **variables):
    return finish(start(code, **variables))


ONE_STEP = "result = digest(step(32)), lisse.stats().kernels_compiled, lisse.stats().disk_cache_hits"


def test_a_second_call_traces_and_compiles_nothing(tmp_path):
    code = """
        step(32)
        first = lisse.stats()
        step(32)
        second = lisse.stats()
        result = [[s.traces, s.kernels_compiled, s.jit_cache_hits] for s in (first, second)]
    """
    (traces, compiled, hits), second = run(code, LISSE_CACHE_DIR=tmp_path)
    assert traces == 1
    assert compiled > 0
    assert second == [traces, compiled, hits + 1]


def test_new_batch_sizes_compile_nothing(tmp_path):
    code = """
        step(17)
        before = lisse.stats()
        for batch in range(18, 201):
            step(batch)
        result = lisse.stats().traces - before.traces, lisse.stats().kernels_compiled - before.kernels_compiled
    """
    assert run(code, LISSE_CACHE_DIR=tmp_path) == [183, 0]


def test_a_second_process_compiles_nothing_but_what_is_damaged(tmp_path):
    cache = tmp_path / "caché with spaces"
    answer, compiled, found = run(ONE_STEP, LISSE_CACHE_DIR=cache)
    assert compiled > 3
    assert found == 0
    assert run(ONE_STEP, LISSE_CACHE_DIR=cache) == [answer, 0, compiled]

    emptied, cut, flipped = sorted((path for path in cache.rglob("*") if path.is_file()), key=os.path.getsize)[-3:]
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:200])
    flipped.write_bytes(flipped.read_bytes()[:300] + bytes(byte ^ 1 for byte in flipped.read_bytes()[300:]))
    assert run(ONE_STEP, LISSE_CACHE_DIR=cache) == [answer, 3, compiled - 3]
    assert run(ONE_STEP, LISSE_CACHE_DIR=cache) == [answer, 0, compiled]


def test_processes_may_fill_one_cache_at_once(tmp_path):
    processes = [start(ONE_STEP, LISSE_CACHE_DIR=tmp_path) for _ in range(4)]
    answers = {finish(process)[0] for process in processes}
    answer, compiled, _ = run(ONE_STEP, LISSE_CACHE_DIR=tmp_path)
    assert (answers, compiled) == ({answer}, 0)


def test_the_bits_are_the_same_at_any_thread_count():
    code = """
        long, tall = noise(1_000_003), noise(20_011, 48)
        sums = lisse.jit(lambda v, m: (v.sum(), m.sum(0), m.var(), lisse.nn.softmax(v), m.T @ m, v @ v, m @ m[:90].T))
        rows = np.arange(len(tall), dtype=np.int32) % 97
        wide = noise(200, 1500)
        ordered = jnp.cumsum(wide, 0), jnp.cumsum(tall, 1), jnp.zeros((97, 1500)).at[rows[:200]].add(wide)
        result = digest([sums(long, tall), ordered, jnp.argsort(jnp.round(long * 99)), step(700)])
    """
    assert len({run(code, LISSE_NUM_THREADS=threads) for threads in (1, 2, 3, 7)}) == 1


@pytest.mark.parametrize("threads", [2, 3])
def test_rows_that_must_run_in_order_stay_in_one_task(threads):
    # Some of these batches make just a few more tasks than threads, and those are dealt out again.
    code = """
        add = lisse.jit(lisse.vmap(lambda rows: jnp.zeros((2, 24)).at[jnp.arange(24) % 2].add(rows)))
        result = []
        for batch in range(5, 300, 6):
            x = np.random.default_rng(batch).integers(-9, 10, (batch, 24, 24)).astype(np.float32)
            if (jnp.cumsum(x, 1) != x.cumsum(1)).any() or (add(x) != x.reshape(-1, 12, 2, 24).sum(1)).any():
                result.append(batch)
    """
    assert run(code, LISSE_NUM_THREADS=threads) == []


def test_dump_writes_every_stage(tmp_path):
    run(ONE_STEP, LISSE_DUMP=tmp_path / "stages")
    (folder,) = (tmp_path / "stages").glob("*-loss")
    texts = {path.name.partition("-")[2]: path.read_text() for path in folder.iterdir()}
    assert "dot_general" in texts["traced.graph"]
    assert "<string>:" in texts["simplify_algebra.graph"]
    assert "epilogue" in texts["kernels.txt"]
    assert "arena" in texts["memory.txt"]
    assert "fmuladd" in texts["launch0_tile.ll"]
    assert "launch0_tile:" in texts["launch0_tile.s"]


def test_dump_leaves_out_large_constants(tmp_path):
    run("weights = jnp.arange(1e5); result = float(lisse.jit(lambda x: x @ weights)(weights))", LISSE_DUMP=tmp_path)
    graphs = [path.read_text() for path in tmp_path.glob("*/*.graph")]
    assert any("f32[100000](...)" in text for text in graphs)
    assert max(map(len, graphs)) < 10_000
