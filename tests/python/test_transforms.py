"""The derivatives, vmap and eval_shape on trees, alone and nested."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, grad, jit, jvp, linearize, value_and_grad, vjp, vmap

X = np.array([0.5, -1.0, 2.0], np.float32)
M = np.arange(6, dtype=np.float32).reshape(2, 3)

# Each takes an elementwise function to another, and says how many times it differentiates.
WRAPPERS = {
    "jit": (jit, 0),
    "vmap": (lambda f: lambda x: vmap(f)(jnp.stack([x, x + 1]))[0], 0),
    "grad": (lambda f: grad(lambda x: f(x).sum()), 1),
    "jvp": (lambda f: lambda x: jvp(f, (x,), (jnp.ones_like(x),))[1], 1),
    "vjp": (lambda f: lambda x: vjp(f, x)[1](jnp.ones_like(x))[0], 1),
    "linearize": (lambda f: lambda x: linearize(f, x)[1](jnp.ones_like(x)), 1),
}


@pytest.mark.parametrize("names", list(itertools.product(WRAPPERS, repeat=3)), ids="-".join)
def test_transforms_nest_in_any_order(names):
    f, order = lambda x: x * jnp.exp(x), 0
    for name in names:
        wrap, derivatives = WRAPPERS[name]
        f, order = wrap(f), order + derivatives
    assert_allclose(f(jnp.asarray(X)), (X + order) * np.exp(X), rtol=1e-5, atol=1e-6)


def test_an_inner_derivative_treats_an_outer_variable_as_constant():
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1


def test_grad_takes_trees_argnums_and_keywords():
    def f(params, scale, *, shift):
        return (params["act"](params["w"]) * scale).sum() + shift * params["b"][0]

    params = {"w": X, "b": [2.0], "act": jnp.square, "none": None}
    value, (by_scale, by_params) = value_and_grad(f, argnums=(-1, 0))(params, 3.0, shift=5)
    assert value == 3 * 5.25 + 10
    assert by_scale == 5.25
    assert_array_equal(by_params["w"], 6 * X)
    assert (by_params["b"], by_params["act"], by_params["none"]) == ([5], None, None)
    assert grad(f).__name__ == "f"


def test_grad_follows_python_control_flow():
    f = grad(lambda x: x**2 if x > 0 else -3 * x)
    assert (f(2.0), f(-2.0)) == (4, -3)


def test_aux_loses_its_tracers_and_keeps_everything_else():
    note = object()

    def f(x):
        return x * x, {"half": x / 2, "count": 3, "note": note}

    for aux in (
        grad(f, has_aux=True)(4.0)[1],
        value_and_grad(f, has_aux=True)(4.0)[0][1],
        jvp(f, (4.0,), (1.0,), has_aux=True)[2],
        vjp(f, 4.0, has_aux=True)[2],
        linearize(f, 4.0, has_aux=True)[2],
    ):
        assert aux == {"half": 2, "count": 3, "note": note}
        assert type(aux["count"]) is int
    assert vjp(f, 4.0, has_aux=True)[1](1.0) == (8,)
    assert linearize(f, 4.0, has_aux=True)[1](2.0) == 16
    assert grad(lambda x: grad(f, has_aux=True)(x)[1]["half"])(4.0) == 0.5


def test_integer_and_complex_inputs():
    with pytest.raises(TypeError, match="allow_int"):
        grad(lambda n: n * 2.0)(1)
    assert grad(lambda n, x: n * x, (0, 1), allow_int=True)(3, 2.0) == (0, 3)
    assert grad(lambda z: z * z, holomorphic=True)(1 + 2j) == 2 + 4j
    assert jvp(lambda n, x: n * x, (3, 2.0), (np.zeros((), lisse.dtypes.float0), 1.0))[1] == 3


def test_jvp_and_vjp_take_trees():
    def f(pair, c):
        return {"product": pair[0] * pair[1], "sum": pair[0] + c}

    assert jvp(f, ((2.0, 3.0), 4.0), ((1.0, 0.5), 2.0)) == ({"product": 6, "sum": 6}, {"product": 4, "sum": 3})
    pull_back = vjp(f, (2.0, 3.0), 4.0)[1]
    for scale in (1.0, 2.0):
        assert pull_back({"product": scale, "sum": 10.0}) == ((3 * scale + 10, 2 * scale), 10)
    assert jvp(jnp.square, (jnp.float64(1),), (0.1,))[1].item() == 0.2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(lambda x: (x, x))(1.0), r"one scalar result, but got PyTreeDef\(\(\*, \*\)\)"),
        (lambda: grad(lambda x: None)(1.0), "one scalar result"),
        (lambda: grad(lambda x: x, has_aux=True)(1.0), r"\(result, aux\) pair"),
        (lambda: grad(lambda x: x, 1)(1.0), "argnums=1, but got 1 positional"),
        (lambda: grad(lambda x: x, (0, -1))(1.0), "twice"),
        (lambda: jvp(jnp.sin, X, X), "in tuples"),
        (lambda: jvp(lambda d: d, ({"a": X},), ({"b": X},)), r"differ at \[0\]"),
        (lambda: jvp(jnp.sin, (X,), (X[:2],)), r"(?s)f32\[3\].*f32\[2\]|f32\[2\].*f32\[3\]"),
        (lambda: vjp(jnp.sin, X)[1]((X,)), "differ at the root"),
        (lambda: vmap(jnp.add, (0,))(X, X), "1 in_axes.*2 positional"),
        (lambda: vmap(lambda d: d, ({"a": 0},))({"b": X}), r"in_axes.*differ at \[0\]"),
        (lambda: vmap(lambda x: [x], out_axes=(0,))(X), "out_axes.*differ at the root"),
        (lambda: vmap(jnp.sin, "0"), "integers or None"),
        (lambda: vmap(lambda x, y: x)(X, [object()]), r"can't map over y\[0\]"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises(errors.Error, match=message):
        call()


def test_vmap_axes_are_prefix_trees():
    def f(inputs, row):
        return {"sum": inputs["a"] + inputs["b"][0] + row, "fixed": inputs["b"][1]}

    result = vmap(f, [{"a": 1, "b": None}, -2], {"sum": -1, "fixed": None})({"a": M.T, "b": (X, 7.0)}, M)
    assert_array_equal(result["sum"], (2 * M + X).T)
    assert result["fixed"] == 7


def test_vmap_keywords_axis_size_and_unmapped_values():
    assert_array_equal(vmap(lambda x, *, y: x * y)(X, y=X), X * X)
    assert_array_equal(vmap(lambda: 1.5, axis_size=2)(), [1.5, 1.5])
    assert_array_equal(vmap(lambda x, n: jnp.stack([x] * n), (0, None))(X, 2), np.stack([X, X], 1))


def test_eval_shape_computes_nothing():
    huge = lisse.ShapeDtypeStruct((10**6, 10**6), jnp.bfloat16)
    before = lisse.stats()
    result = lisse.eval_shape(lambda x, *, k: {"y": x.sum(0) * k, "k": k}, huge, k=2.0)
    assert (lisse.stats() - before).kernels_launched == 0
    assert result["y"] == lisse.ShapeDtypeStruct((10**6,), jnp.bfloat16)
    assert repr(result["k"]) == "ShapeDtypeStruct(shape=(), dtype=float32, weak_type=True)"


def test_make_graph_shows_the_operations():
    text = lisse.make_graph(lambda x, n: sum(jnp.sin(x * i) for i in range(n)), static_argnums=1)(X, 3)
    assert text.count("= sin") == 3
    assert "f32[3]" in text


@pytest.mark.parametrize("transform", [lisse.vjp, lisse.linearize])
def test_a_derivative_is_a_tree_that_outlives_jit_and_vmap(transform):
    x = np.linspace(0, 1, 6, dtype=np.float32).reshape(2, 3)
    derivative_at = lambda x: transform(lisse.lax.sin, x)[1]  # noqa: E731
    apply = lambda derivative, t: lisse.tree.leaves(derivative(t))[0]  # noqa: E731
    np.testing.assert_allclose(apply(lisse.jit(derivative_at)(x), x), x * np.cos(x), rtol=1e-6)
    each_row = lisse.vmap(derivative_at)(x)
    np.testing.assert_allclose(lisse.vmap(apply)(each_row, x), x * np.cos(x), rtol=1e-6)
    with pytest.raises(ValueError, match=r"saved f32\[3\], but is now given f32\[2,3\]"):
        each_row(x[0])
