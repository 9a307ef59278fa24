"""The schedules of other processors, and tuned ones. Each runs in a process of its own, which reads the setting."""

import os
import platform
import subprocess
import sys

import numpy as np
import pytest

import lisse
import lisse.numpy as jnp


def run(program, **environment):
    return subprocess.run(
        [sys.executable, "-c", program],
        env=os.environ | environment,
        cwd=os.path.dirname(__file__),
        capture_output=True,
        text=True,
    )


def softmax(xp, x):
    e = xp.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def check_a_kernel_of_each_kind():
    import lax_references

    rng = np.random.default_rng(0)
    a, b, q = (rng.standard_normal(shape, np.float32) for shape in [(131, 301), (301, 75), (70, 2, 24)])
    image, kernel = (rng.standard_normal(shape, np.float32) for shape in [(2, 5, 9, 9), (7, 5, 3, 3)])
    rows = rng.integers(131, size=50)

    def arrays(xp, a, b):
        product = xp.tanh(a @ b / 9)
        return product, a.T @ product, a @ a.T, softmax(xp, a), a.sum(0), a.T * 2, a[rows], xp.cumsum(b, 1), a @ b[:, 0]

    def attend(q):
        scores = np.where(np.tri(len(q)), np.einsum("qhd,khd->hqk", q, q) / np.sqrt(24), -np.inf)
        return np.einsum("hqk,khd->qhd", softmax(np, scores), q)

    def turn(xp, x):
        return xp.sin(xp.roll(x, 1)) + x / 2

    state = b[0, :19]
    for _ in range(5):
        state = turn(np, state)
    pairs = [
        *zip(lisse.jit(lambda a, b: arrays(jnp, a, b))(a, b), arrays(np, a.astype(float), b), strict=True),
        (lisse.lax.conv(image, kernel, (1, 1), "SAME"), lax_references.conv(image, kernel, (1, 1), "SAME")),
        (lisse.nn.dot_product_attention(q, q, q, is_causal=True), attend(q.astype(float))),
        (lisse.lax.fori_loop(0, 5, lambda _, x: turn(jnp, x), jnp.asarray(b[0, :19])), state),
        (jnp.asarray(a, jnp.float64) @ jnp.asarray(b, jnp.float64), a.astype(float) @ b),
        (jnp.asarray(a, jnp.float16).astype(jnp.float32), a.astype(np.float16)),
    ]
    for got, wanted in pairs:
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("target", "lanes"), [("sse", 4), ("avx2", 8), ("16-lanes", 16)])
def test_each_width_of_vector(target, lanes, tmp_path):
    if target != "16-lanes" and platform.machine() != "x86_64":
        pytest.skip("needs x86")
    done = run("import test_targets; test_targets.check_a_kernel_of_each_kind()", LISSE_TARGET=target)
    assert done.returncode == 0, done.stderr
    run("import lisse; lisse.jit(lambda x: x @ x)(lisse.numpy.eye(9))", LISSE_TARGET=target, LISSE_DUMP=str(tmp_path))
    assert f"<{lanes} x float>" in next(tmp_path.glob("*/*tile.ll")).read_text()


@pytest.mark.parametrize("target", ["mmx", "neon" if platform.machine() == "x86_64" else "sse"])
def test_a_target_that_cannot_run_is_refused(target):
    done = run("import lisse; lisse.numpy.arange(3) + 1", LISSE_TARGET=target)
    assert "ValueError" in done.stderr
    assert f"'{target}'" in done.stderr


TUNED = """
import lisse, lisse.numpy as jnp, numpy as np
x, w = (np.random.default_rng(0).standard_normal(shape, np.float32) for shape in [(300, 400), (400, 200)])
def f(x, w):
    y = lisse.nn.softmax(x @ w)
    return y, y.sum(0), x.T @ y
for plain, tuned in zip(lisse.jit(f)(x, w), lisse.jit(f, tune=True)(x, w)):
    assert np.asarray(plain).tobytes() == np.asarray(tuned).tobytes()
print(lisse.stats().kernels_tuned)
"""


def test_tuning_changes_no_bit_and_is_remembered(tmp_path):
    first, second = (run(TUNED, LISSE_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert first.returncode == second.returncode == 0, first.stderr + second.stderr
    assert int(first.stdout) >= 3
    assert int(second.stdout) == 0
