"""jacfwd, jacrev, hessian, linear_transpose and check_grads."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import errors, hessian, jacfwd, jacrev, jit, linear_transpose, vmap
from lisse.test_util import check_grads

X = np.array([0.5, -1.0, 2.0], np.float32)
M = np.arange(6, dtype=np.float32).reshape(2, 3) / 4
both_modes = pytest.mark.parametrize("jacobian", [jacfwd, jacrev])


@both_modes
@pytest.mark.parametrize("stage", [lambda f: f, jit])
def test_blocks_follow_the_result_and_then_the_argument(jacobian, stage):
    def f(params, x):
        return {"y": jnp.sin(params["w"] @ x), "sum": params["b"] * x.sum()}, "label"

    blocks, aux = stage(jacobian(f, (0, 1), has_aux=True))({"w": M, "b": 3.0}, X)
    slopes = np.cos(M @ X)
    assert aux == "label"
    assert_allclose(blocks["y"][0]["w"], np.einsum("i,ij,k->ijk", slopes, np.eye(2), X), rtol=1e-5)
    assert_allclose(blocks["y"][1], slopes[:, None] * M, rtol=1e-5)
    assert_array_equal(blocks["y"][0]["b"], np.zeros(2), strict=False)
    assert_array_equal(blocks["sum"][0]["w"], np.zeros((2, 3), np.float32), strict=True)
    assert (blocks["sum"][0]["b"], blocks["sum"][1].tolist()) == (1.5, [3, 3, 3])


@both_modes
def test_the_function_runs_once_on_real_values(jacobian):
    calls = []

    def f(x):
        calls.append(float(x[0]))
        return (x * x if x[0] > 0 else x), x.argmax()

    matrix, position = jacobian(f, has_aux=True)(X)
    assert_array_equal(matrix, np.diag(2 * X))
    assert (calls, position.shape, position) == ([0.5], (), 2)


@both_modes
def test_dtypes_and_empty_arrays(jacobian):
    assert jacobian(lambda z: z**3, holomorphic=True)(1 + 2j) == pytest.approx(3 * (1 + 2j) ** 2)
    assert jacobian(lambda x: jnp.ones(2) * x.sum())(jnp.zeros((0, 3))).shape == (2, 0, 3)
    assert jacobian(lambda x: x[:0])(X).shape == (0, 3)
    with pytest.raises(errors.DTypeError, match="i32"):
        jacobian(lambda n: n * 1.5)(3)
    with pytest.raises(errors.DTypeError, match="holomorphic"):
        jacobian(lambda z: z * z)(1j)


def test_hessians():
    def f(x):
        return jnp.log(jnp.exp(x).sum())

    p = np.exp(M) / np.exp(M).sum(1, keepdims=True)
    want = np.stack([np.diag(row) - np.outer(row, row) for row in p])
    for second in [hessian(f), jacrev(jacrev(f)), jacrev(jacfwd(jit(f))), jit(jacfwd(jacfwd(f)))]:
        assert_allclose(vmap(second)(M), want, atol=1e-6)
    assert hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_linear_transpose():
    def f(x, y):
        return {"a": M @ x - y, "b": jit(lambda v: (jnp.cumsum(v) * jnp.exp(X), jnp.exp(X)))(x)[0]}

    transposed = linear_transpose(f, lisse.ShapeDtypeStruct((3,), jnp.float32), 0.0)
    for run in [transposed, jit(transposed)]:
        by_x, by_y = run({"a": X[:2], "b": X})
        assert_allclose(by_x, X[:2] @ M + np.cumsum((X * np.exp(X))[::-1])[::-1], rtol=1e-5)
        assert by_y == 0.5
    for nonlinear in [jnp.sin, lambda x: x * x]:
        with pytest.raises(ValueError, match="linear"):
            linear_transpose(nonlinear, X)(X)


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.float64, jnp.complex64])
def test_check_grads_accepts_right_derivatives(dtype):
    arguments = ({"x": jnp.asarray(X / 2, dtype)}, 2)
    check_grads(lambda tree, n: (jnp.sin(tree["x"]) * n, n, jnp.exp(tree["x"]).sum()), arguments, order=2)


@pytest.mark.parametrize("mode", ["fwd", "rev"])
def test_check_grads_finds_a_wrong_derivative_at_its_order(mode):
    cosine = lisse.custom_jvp(jnp.cos)
    cosine.defjvps(lambda t, _, x: -1.05 * jnp.sin(x) * t)
    sine = lisse.custom_jvp(jnp.sin)
    sine.defjvps(lambda t, _, x: cosine(x) * t)
    check_grads(sine, (X,), order=1, modes=[mode])
    for f, order in [(cosine, 1), (sine, 2)]:
        with pytest.raises(AssertionError, match="tangent"):
            check_grads(f, (X,), order, modes=[mode])
