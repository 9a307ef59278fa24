"""The names that are there for programs written for JAX."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, grad, jit, lax, nn, vmap
from lisse.experimental import io_callback

X = np.array([0.5, -1.5, 100.0], np.float32)


def test_make_jaxpr_gives_the_graph_and_the_types():
    def repeated(x, count):
        return {"y": jnp.tile(jnp.sin(x), count)}

    text, types = lisse.make_jaxpr(repeated, static_argnums=1, return_shape=True)(X, 2)
    assert "f32[3] = sin" in text and text == lisse.make_jaxpr(repeated, 1)(X, 2)
    assert types == {"y": lisse.ShapeDtypeStruct((6,), "float32")}


@pytest.mark.parametrize("transform", [lambda f: f, jit])
def test_custom_gradient_closes_over_what_the_function_computed(transform):
    @lisse.custom_gradient
    def softplus(x):
        e = jnp.exp(x)
        return jnp.log1p(e), lambda g: g * (1 - 1 / (1 + e))

    @lisse.custom_gradient
    def product(x, y):
        return x * y, lambda g: (2 * g * y, None)

    assert_allclose(transform(softplus)(X[:2]), np.logaddexp(0, X[:2]), rtol=1e-6)
    assert_allclose(transform(vmap(grad(softplus)))(X), 1 / (1 + np.exp(-X.astype(float))), rtol=1e-6)
    assert_allclose(transform(grad(grad(softplus)))(0.0), 0.25)
    assert transform(grad(product, (0, 1)))(2.0, 5.0) == (10, 0)
    with pytest.raises(errors.TreeError, match="result, rule"):
        transform(lisse.custom_gradient(jnp.sin))(X)


def test_a_default_device_is_accepted_only_if_it_holds():
    for device in (None, lisse.devices()[0], lisse.default_backend()):
        with lisse.default_device(device), lisse.default_matmul_precision("highest"):
            assert jnp.ones(2).devices() == {lisse.devices()[0]}
    with pytest.raises(errors.ValueError, match="device_put"), lisse.default_device("tpu"):
        pass


def test_callbacks_have_run_after_the_barrier():
    seen = []
    jit(lambda x: lisse.debug.callback(seen.append, x))(3.0)
    lisse.effects_barrier()
    assert seen == [3]


def test_compiling_ahead_runs_nothing_and_leaves_no_code_to_generate():
    seen = []

    @jit(static_argnums=1, static_argnames="shift", donate_argnums=0)
    def f(x, power, w, shift):
        lisse.debug.callback(seen.append, w[0, 0])
        return jnp.arcsinh(x @ w) ** power + shift

    x, w = jnp.array(np.ones((4, 5), np.float32)), np.ones((5, 7))
    lowered = f.lower(x, 3, lisse.ShapeDtypeStruct(w.shape, "float32"), shift=1)
    assert "f32[4,7] = dot_general" in lowered.as_text()
    compiled = lowered.compile()
    assert seen == []
    before = lisse.stats()
    y = compiled(x, w)
    after = lisse.stats()
    assert (after.kernels_compiled, after.disk_cache_hits) == (before.kernels_compiled, before.disk_cache_hits)
    assert_allclose(y, np.full((4, 7), np.arcsinh(5) ** 3 + 1), rtol=1e-6)
    assert seen == [1] and x.is_deleted() and "kernels" in compiled.as_text()


def test_the_cost_of_a_lowered_product():
    cost = jit(jnp.matmul).lower(np.ones((4, 5)), np.ones((5, 7))).compile().cost_analysis()
    assert cost == {"flops": 2 * 4 * 5 * 7, "bytes accessed": 4 * (20 + 35 + 28)}


def test_what_filter_jit_compiles_takes_all_its_arguments():
    model = nn.Linear(3, 2, key=lisse.random.key(0))
    compiled = lisse.filter_jit(lambda m, x, count: m(x)[:count]).lower(model, X, 1).compile()
    assert_allclose(compiled(model, X, 1), (np.asarray(model.weight) @ X + np.asarray(model.bias))[:1], rtol=1e-5)


def test_a_function_that_breaks_cannot_be_lowered():
    with pytest.raises(errors.ConcretizationError):
        jit(lambda x: x if x > 0 else -x).lower(1.0)


def test_the_folder_of_the_compilation_cache_can_be_set(tmp_path, monkeypatch):
    monkeypatch.setenv("LISSE_CACHE_DIR", str(tmp_path / "before"))
    lisse.config.update("jax_compilation_cache_dir", tmp_path / "kernels")
    lisse.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    assert_allclose(jit(lambda x: jnp.arctan(x) * x - jnp.cbrt(x))(X), np.arctan(X) * X - np.cbrt(X), rtol=1e-5)
    assert {path.parent for path in tmp_path.glob("*/*")} == {Path(lisse.config.jax_compilation_cache_dir)}
    with pytest.raises(errors.ValueError, match="local folder"):
        lisse.config.update("jax_compilation_cache_dir", "gs://bucket")


def test_a_matmul_precision_is_checked_and_lasts_for_its_context():
    with lisse.default_matmul_precision("high"):
        with pytest.raises(errors.ValueError, match="'hihgest'"), lisse.default_matmul_precision("hihgest"):
            pass
        assert lisse.config.jax_default_matmul_precision == "high"
    assert lisse.config.jax_default_matmul_precision == "default"
    with pytest.raises(errors.ValueError, match="no matmul precision"):
        lisse.config.update("jax_default_matmul_precision", "fast")


@pytest.mark.parametrize("donate", ["none", "all", "all-except-first"])
def test_a_jitted_module_can_be_lowered(donate):
    model, x = nn.Linear(3, 2, key=lisse.random.key(0)), jnp.array(X)
    y = lisse.filter_jit(model, donate=donate).lower(x).compile()(x)
    assert_allclose(y, np.asarray(model.weight) @ X + np.asarray(model.bias), rtol=1e-5)
    assert x.is_deleted() == (donate == "all")


def test_an_optimization_barrier_changes_no_value_but_keeps_work_apart():
    def twice(x):
        return jnp.sin(x) + jnp.sin(lax.optimization_barrier({"x": x})["x"])

    assert_allclose(jit(vmap(grad(twice)))(X), 2 * np.cos(X), rtol=1e-5)
    flops = [lisse.explain(f)(X).flops for f in (twice, lambda x: jnp.sin(x) + jnp.sin(x))]
    assert flops[0] > flops[1]


def test_io_callback_runs_for_its_effect_and_refuses_results():
    seen = []
    assert jit(lambda x: io_callback(seen.append, None, x + 1, ordered=True))(2.0) is None
    assert seen == [3]
    with pytest.raises(errors.ValueError, match="pure_callback"):
        io_callback(np.sin, X, X)


def test_jit_takes_only_the_default_backend():
    y = jit(jnp.negative, backend=lisse.default_backend())(X)
    y.copy_to_host_async()
    assert_array_equal(y, -X)
    with pytest.raises(errors.ValueError, match="device_put"):
        jit(jnp.negative, backend="tpu")


def test_a_missing_name_says_what_to_use():
    for module, name, advice in [(lisse, "profiler", "lisse.profile"), (nn, "Module", "lisse.Module")]:
        with pytest.raises(AttributeError, match=f"no attribute '{name}'\n  hint: .*{advice}"):
            getattr(module, name)
    with pytest.raises(AttributeError, match=r"no attribute 'nothing'$"):
        _ = lisse.nothing
