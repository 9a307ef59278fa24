"""pure_callback, debug.callback and debug.print."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as jnp
from lisse import ShapeDtypeStruct, debug, errors, grad, jit, pure_callback, vmap
from lisse.test_util import check_grads

X = np.array([0.5, -1.0, 2.0], np.float32)
stages = pytest.mark.parametrize("stage", [lambda f: f, jit])


@stages
def test_trees_in_and_out(stage):
    def host(x, *, by):
        return {"sum": np.asarray(x, np.float64).sum() * float(by), "order": np.argsort(np.asarray(x))}

    types = {"sum": ShapeDtypeStruct((), jnp.float64), "order": ShapeDtypeStruct((3,), jnp.int32)}
    result = stage(lambda x: pure_callback(host, types, x + 1, by=2))(X)
    assert (result["sum"], result["sum"].dtype, result["order"].tolist()) == (9, np.float64, [1, 0, 2])


@stages
@pytest.mark.parametrize(
    ("method", "shapes"),
    [
        (None, [((), ())] * 6),
        ("sequential", [((), ())] * 6),
        ("expand_dims", [((2, 1), (1, 3))]),
        ("broadcast_all", [((2, 3), (2, 3))]),
    ],
)
def test_vmap_methods(stage, method, shapes):
    seen = []

    def host(x, y):
        seen.append((x.shape, y.shape))
        return np.asarray(x) - np.asarray(y)

    def f(x, y):
        return pure_callback(host, x, x, y, vmap_method=method)

    assert_array_equal(stage(vmap(vmap(f, (None, 0)), (0, None)))(X[:2], X), X[:2, None] - X)
    assert seen == shapes


def test_a_callback_gets_its_derivative_from_a_rule():
    def host_exp(x):
        return pure_callback(lambda v: np.exp(np.asarray(v)), x, x)

    with pytest.raises(errors.ValueError, match="pure_callback has no derivative"):
        grad(host_exp)(1.0)
    f = lisse.custom_jvp(host_exp)
    f.defjvps(lambda t, y, x: t * y)
    check_grads(jit(vmap(f)), (jnp.asarray(X, jnp.float64),), order=2)


@stages
def test_bad_results_and_exceptions_reach_the_caller(stage):
    def run(host, **options):
        return stage(lambda x: pure_callback(host, x, x, **options))(X)

    with pytest.raises(errors.ShapeError, match=r"(?s)f32\[3\].*f32\[2\].*test_callbacks.py"):
        run(lambda x: x[:2])
    with pytest.raises(errors.DTypeError, match="i32"):
        run(lambda x: np.arange(3))
    with pytest.raises(errors.TreeError):
        run(lambda x: (x, x))
    with pytest.raises(ZeroDivisionError):
        run(lambda x: 1 // 0)
    with pytest.raises(errors.ValueError, match="parallel"):
        run(lambda x: x, vmap_method="parallel")
    assert_array_equal(run(lambda x: x), X)


@pytest.mark.parametrize(
    "wrap", [lambda f: f, jit, grad, lambda f: jit(grad(f)), lambda f: grad(grad(jit(f))), lisse.hessian]
)
def test_effects_run_once_each_in_order(wrap):
    seen = []

    def f(x):
        for label, value in [("late", jnp.exp(x - x)), ("same", x), ("same", x), ("nothing", None)]:
            debug.callback(lambda label, value: seen.append((label, value)), label, value=value)
        return x * x

    g = wrap(f)
    g(3.0), g(3.0)
    assert seen == [("late", 1), ("same", 3), ("same", 3), ("nothing", None)] * 2


@stages
def test_print(stage, capsys):
    def f(x, shared):
        debug.print("{:.1f} of {all}", x, all=shared)
        debug.print("{{shared}} {}", {"first": shared[0]}["first"], ordered=True)

    stage(vmap(f, (0, None)))(X[:2], jnp.arange(2))
    assert capsys.readouterr().out == "0.5 of [0 1]\n-1.0 of [0 1]\n{shared} 0\n"
    with pytest.raises(errors.ValueError, match="f-string"):
        debug.print("no field", X)


def test_callbacks_in_long_computations_from_many_threads():
    """The computation has let go of the GIL, and flushes subnormal numbers. The callback must see neither."""
    tiny = np.float64(5e-324)

    def host(x):
        assert tiny * 3 > 2 * tiny
        return jit(lambda v: v @ v)(x)

    f = jit(lambda x: pure_callback(host, x, x @ x) @ x)

    def run(scale):
        for _ in range(5):
            assert_allclose(f(scale * jnp.eye(128)), scale**5 * np.eye(128))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, [1.0, 2.0, 3.0, 4.0]))
    with pytest.raises(ZeroDivisionError):
        jit(lambda x: debug.callback(lambda _: 1 // 0, x @ x))(jnp.eye(128))
