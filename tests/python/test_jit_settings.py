"""disable_jit, ensure_compile_time_eval and the log of cache misses."""

import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, jit, lax

X = np.array([1, -2, 3], np.float32)


def test_disable_jit_runs_bodies_on_real_values():
    def clipped(total, x):
        return (total + x if x > 0 else total), float(total)

    @jit
    def f(x):
        return (
            lax.scan(clipped, 0.0, x, reverse=True),
            lax.fori_loop(0, 4, lambda i, v: v + [5, 6, 7, 8][i], 0),
            lax.while_loop(lambda v: v < 20, lambda v: v * 2 if v < 8 else v + 7, x[2]),
            lax.switch(7, [lambda: 1 / 0, lambda: float(x[0])]),
            lax.cond(x[1] > 0, lambda: 1 / 0, lambda: lisse.checkpoint(lambda v: v * int(v))(x[1])),
        )

    before = lisse.stats()
    with lisse.disable_jit():
        (total, totals), *others = f(jnp.asarray(X))
    assert (total, totals.tolist(), others) == (4, [3, 3, 0], [26, 26, 1, 4])
    assert (lisse.stats() - before).traces == 0


def test_disable_jit_composes_with_grad_and_vmap():
    def grow(x):
        return lax.while_loop(lambda v: v < 10, lambda v: v * 2, x)

    with lisse.disable_jit():
        assert lisse.grad(jit(grow))(3.0) == 4
        assert_array_equal(lisse.vmap(jit(grow))(abs(X)), [16, 16, 12])
        with pytest.raises(errors.ShapeError, match="keeps its type"):
            lax.fori_loop(0, 1, lambda i, v: v[1:], X)


def test_disable_jit_nests_and_belongs_to_a_thread():
    is_traced, seen = jit(lambda x: "Tracer" in repr(x) and 1, fullgraph=True), []
    with lisse.disable_jit():
        with lisse.disable_jit(False):
            assert is_traced(X)
        assert not is_traced(X)
        thread = threading.Thread(target=lambda: seen.append(bool(is_traced(X))))
        thread.start()
        thread.join()
    assert seen == [True]
    lisse.config.update("jax_disable_jit", True)
    try:
        assert not is_traced(X)
    finally:
        lisse.config.update("jax_disable_jit", False)
    assert is_traced(X)


def test_compile_time_values_need_no_break():
    def f(x):
        with lisse.ensure_compile_time_eval():
            count = int(jnp.arange(3).sum()) - 1
            y = jnp.sin(x)
        return y[:count].sum()

    assert_allclose(jit(lisse.grad(f), fullgraph=True)(X), np.cos(X) * [1, 1, 0], rtol=1e-6)
    assert_allclose(lax.map(f, np.stack([X, X])), [np.sin(X[:2]).sum()] * 2, rtol=1e-5)
    assert_allclose(f(X), np.sin(X[:2]).sum(), rtol=1e-5)


def test_a_context_that_a_generator_ends_late_does_no_harm():
    def suspended():
        with lisse.ensure_compile_time_eval():
            yield

    generator = suspended()
    jit(lambda x: next(generator) or x)(X)
    generator.close()
    assert_array_equal(jnp.asarray(X) + 1, X + 1)


@pytest.fixture
def log(caplog):
    lisse.config.update("jax_explain_cache_misses", True)
    yield caplog
    lisse.config.update("jax_explain_cache_misses", False)


@pytest.mark.parametrize(
    ("arguments", "keywords", "change"),
    [
        (({"w": X}, X[:2], "sum"), {"rate": 1.0}, "batch was f32[3], and is now f32[2]"),
        (({"w": X.astype(np.int32)}, X, "sum"), {"rate": 1.0}, "model['w'] was f32[3], and is now i32[3]"),
        (({"w": X}, X, "max"), {"rate": 1.0}, "how was 'sum', and is now 'max'"),
        (({"w": [X, X]}, X, "sum"), {"rate": 1.0}, "model['w'] was f32[3], and is now [*, *]"),
        (({"w": X}, X, "sum"), {"rate": X[0]}, "rate was f32[] (weak, as a bare number is), and is now f32[]"),
    ],
)
def test_the_log_names_what_changed(log, arguments, keywords, change):
    @jit
    def step(model, batch, how, *, rate):
        return batch

    step({"w": X}, X, "sum", rate=1.0)
    assert not log.messages
    step({"other": 1}, 2, "mean", rate=3)
    log.clear()
    for _ in range(2):
        step(*arguments, **keywords)
    (message,) = log.messages
    assert message.startswith(f"jit(step) is traced again at {__file__}:")
    assert message.splitlines()[1:] == ["  " + change]


@pytest.mark.parametrize(
    ("arguments", "keywords", "name"),
    [
        (({"w": X[:2]}, X, X), {"rate": X}, "model['w']"),
        (({"w": X}, X[:2], X), {"rate": X}, "batch"),
        (({"w": X}, X, X[:2]), {"rate": X}, "argument 2"),
        (({"w": X}, X, X), {"rate": X[:2]}, "rate"),
    ],
)
def test_the_log_of_filter_jit_uses_the_functions_own_names(log, arguments, keywords, name):
    step = lisse.filter_jit(lambda model, batch, *others, rate: batch)
    step({"w": X}, X, X, rate=X)
    step(*arguments, **keywords)
    (message,) = log.messages
    assert message.splitlines()[1:] == [f"  {name} was f32[3], and is now f32[2]"]


def test_the_log_of_a_jitted_module_calls_it_self(log):
    layer = lisse.nn.Linear(3, 2, key=lisse.random.key(0))
    lisse.filter_jit(layer)(X)
    log.clear()
    lisse.filter_jit(lisse.tree.map(lambda weight: weight.astype("float16"), layer))(X)
    (message,) = log.messages
    assert "  self.weight was f32[2,3], and is now f16[2,3]" in message.splitlines()


def test_the_log_names_a_break_once(log):
    f = jit(lambda x: x if x[0] > 0 else -x)
    f(X), f(-X)
    (message,) = log.messages
    assert f"bool() of bool[] at {__file__}:" in message


def test_the_log_is_off_by_default(caplog):
    f = jit(lambda x: x)
    f(X), f(X[:1])
    assert not caplog.messages


def test_settings_of_jax_are_accepted_only_if_they_hold():
    lisse.config.update("jax_platform_name", lisse.default_backend())
    lisse.config.update("jax_platforms", "cuda,cpu")
    lisse.config.update("jax_threefry_partitionable", True)
    with pytest.raises(errors.ValueError, match="LISSE_DEVICE"):
        lisse.config.update("jax_platform_name", "tpu")
    with pytest.raises(errors.ValueError, match="only the partitionable"):
        lisse.config.update("jax_threefry_partitionable", False)
