"""Linear algebra at its edges: what isn't finite or invertible, threads, fork, and what is built on it."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import lisse
import lisse.numpy as lnp
import lisse.scipy.linalg as sla
from lisse import lax, random
from lisse.nn import initializers
from lisse.numpy import linalg


def wide(x):
    return lnp.asarray(x, "float64")


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_matrix_that_is_not_finite_spoils_only_its_own_results(bad, dtype, capfd):
    stack = np.stack([np.eye(30) + 0.1] * 2)
    stack[0, 20, 3] = stack[0, 3, 20] = bad
    a = lnp.asarray(stack, dtype)
    for function in (linalg.eigh, linalg.eig, linalg.svd, linalg.pinv, linalg.cholesky, linalg.qr, sla.expm):
        results = [np.asarray(leaf) for leaf in lisse.tree.leaves(function(a))]
        assert all(np.isfinite(result[1]).all() and not np.isfinite(result[0]).all() for result in results), function
    for orders in (lax.linalg.lu(a)[2], lax.linalg.qr(a, pivoting=True)[2]):
        assert_array_equal(np.sort(orders), [np.arange(30)] * 2)
    assert capfd.readouterr() == ("", "")


def test_singular_matrices():
    a = lnp.array([[1, 2], [2, 4]])
    assert_array_equal(linalg.cholesky(a), [[np.nan, 0], [np.nan, np.nan]])
    assert not np.isfinite(linalg.inv(a)).any()
    assert linalg.det(a) == 0 and linalg.slogdet(a) == (0, -np.inf)
    assert linalg.cond(a, 1) == linalg.cond(0 * a) == np.inf
    assert linalg.matrix_rank(a) == 1 and linalg.matrix_rank(0 * a) == linalg.matrix_rank(lnp.zeros((0, 2))) == 0
    assert_allclose(linalg.pinv(a), np.asarray(a) / 25, rtol=1e-5)
    x, residuals, rank, _ = linalg.lstsq(lnp.ones((3, 2)), lnp.arange(3.0))
    assert_allclose([*x, *residuals, rank], [0.5, 0.5, 2, 1], rtol=1e-5)
    assert linalg.lstsq(lnp.ones((3, 2)), lnp.arange(3.0), numpy_resid=True)[1].shape == (0,)


def cofactors(a):
    n = len(a)
    return [[(-1) ** (i + j) * np.linalg.det(np.delete(np.delete(a, i, 0), j, 1)) for j in range(n)] for i in range(n)]


@pytest.mark.parametrize("zeroed", [np.s_[:, 0], np.s_[:, 3], np.s_[1], np.s_[:2], np.s_[:]])
def test_the_gradient_of_a_singular_determinant_is_the_cofactors(zeroed):
    a = np.random.default_rng(0).normal(size=(4, 4))
    a[zeroed] = 0
    assert_allclose(lisse.grad(linalg.det)(wide(a)), cofactors(a), atol=1e-12)


def test_the_second_derivative_of_a_determinant_whose_last_pivot_is_zero():
    a, direction = np.random.default_rng(0).normal(size=(2, 4, 4))
    a[2] = 0
    _, got = lisse.jvp(lisse.grad(linalg.det), (wide(a),), (wide(direction),))
    assert_allclose(
        got, np.subtract(cofactors(a + 1e-6 * direction), cofactors(a - 1e-6 * direction)) / 2e-6, atol=1e-7
    )


def test_gradients_where_eigenvalues_repeat():
    identity = lnp.eye(3)
    assert_allclose(lisse.grad(lambda a: linalg.eigh(a).eigenvalues.sum())(identity), np.eye(3))
    assert_allclose(lisse.grad(lambda a: linalg.svd(a).S.sum())(identity), np.eye(3))
    assert_allclose(lisse.grad(lambda a: linalg.pinv(a).sum())(identity), -np.ones((3, 3)))
    assert_allclose(lisse.grad(lambda a: linalg.lstsq(a, lnp.ones(3))[0].sum())(identity), -np.ones((3, 3)))
    assert_allclose(lisse.grad(lambda a: sla.expm(a).sum())(0 * identity), np.ones((3, 3)), rtol=1e-6)
    assert_array_equal(lisse.grad(lambda a: linalg.norm(a, 2))(0 * identity), np.zeros((3, 3)))


def test_large_matrices_take_the_blocked_routines():
    a = np.random.default_rng(0).normal(size=(150, 150))
    u, s, vh = linalg.svd(wide(a))
    w, v = linalg.eigh(wide(a + a.T))
    q, r = linalg.qr(wide(a))
    c = linalg.cholesky(wide(a @ a.T))
    for got, wanted in [((u * s) @ vh, a), ((v * w) @ v.T, a + a.T), (q @ r, a), (c @ c.T, a @ a.T)]:
        assert_allclose(got, wanted, atol=1e-11)
    assert_allclose(a @ np.asarray(linalg.inv(wide(a))), np.eye(150), atol=1e-10)


def test_expm_says_when_it_cannot_square_enough():
    assert np.isnan(sla.expm(lnp.eye(2) * -100, max_squarings=2)).all()
    assert_allclose(sla.expm(wide(np.eye(2) * -100)), np.eye(2) * np.exp(-100), rtol=1e-12)


def test_pivots():
    assert_array_equal(lax.linalg.lu_pivots_to_permutation(lnp.array([2, 2]), 4), [2, 0, 1, 3])
    assert_array_equal(lax.linalg.lu_pivots_to_permutation(lnp.array([9, -9]), 3), [1, 2, 0])
    with pytest.raises(IndexError, match="pivot 7"):
        sla.lu_solve((lnp.eye(2), lnp.array([7, 1])), lnp.ones(2))


def test_many_threads_get_the_same_bits():
    a = wide(np.random.default_rng(0).normal(size=(4, 70, 70)))
    wanted = np.asarray(linalg.inv(a))
    with ThreadPoolExecutor(40) as pool:
        for got in pool.map(lambda _: linalg.inv(a), range(120)):
            assert_array_equal(got, wanted)


PROCESS = """
import os, threading
import numpy as np
from lisse.numpy import linalg

def loaded():
    return "libopenblas64" in open("/proc/self/maps").read()

a = np.eye(120, dtype="float32") * 2
threads, cpus = len(os.listdir("/proc/self/task")), os.sched_getaffinity(0)
assert not loaded()
linalg.inv(a)
assert loaded() and len(os.listdir("/proc/self/task")) == threads and os.sched_getaffinity(0) == cpus

def factorise():
    while not done.is_set():
        linalg.inv(a)

done = threading.Event()
threading.Thread(target=factorise).start()
statuses = []
for _ in range(10):
    if (child := os.fork()) == 0:
        os._exit(0 if linalg.inv(a)[0, 0] == 0.5 else 1)
    statuses.append(os.waitpid(child, 0)[1])
done.set()
assert statuses == [0] * 10
"""


def test_openblas_loads_late_starts_no_threads_and_survives_fork():
    subprocess.run(
        [sys.executable, "-c", PROCESS], env={**os.environ, "LISSE_NUM_THREADS": "1"}, check=True, timeout=60
    )


def test_roots():
    assert_allclose(np.sort(lnp.roots(lnp.array([0, 1, -3, 2, 0]))), [0, 1, 2], atol=1e-6)
    assert lnp.roots(lnp.zeros(3)).shape == lnp.roots(lnp.ones(1)).shape == (0,)
    unstripped = lisse.jit(lambda p: lnp.roots(p, strip_zeros=False))
    assert_allclose(unstripped(lnp.array([0, 1, 2, 0])), [-2, 0, complex(np.nan, np.nan)], atol=1e-6)
    assert np.isnan(unstripped(lnp.zeros(3))).all()
    assert_allclose(lisse.grad(lambda p: unstripped(p).real.sum())(lnp.array([1.0, -3, 2])), [-3, -1, 0], atol=1e-5)


@pytest.mark.parametrize("options", [{}, {"full": True}, {"cov": True}, {"cov": "unscaled", "w": np.arange(1.0, 8)}])
@pytest.mark.parametrize("shape", [(7,), (7, 2)])
def test_polyfit(options, shape):
    x, y = np.linspace(-1, 2, 7), np.random.default_rng(0).normal(size=shape)
    got, wanted = lnp.polyfit(wide(x), wide(y), 2, **options), np.polyfit(x, y, 2, **options)
    for actual, desired in zip(lisse.tree.leaves(got), lisse.tree.leaves(wanted), strict=True):
        assert_allclose(actual, desired, rtol=1e-9)


@pytest.mark.parametrize("method", ["cholesky", "svd", "eigh"])
def test_multivariate_normal_has_its_moments(method):
    mean, cov = np.array([1.0, -2.0]), np.array([[2.0, -0.6], [-0.6, 0.5]])
    sample = np.asarray(random.multivariate_normal(random.key(0), mean, cov, (40000,), method=method))
    assert_allclose(sample.mean(0), mean, atol=0.03)
    assert_allclose(np.cov(sample.T), cov, atol=0.05)
    assert random.multivariate_normal(random.key(0), np.zeros((3, 1, 2)), [cov] * 4, method=method).shape == (3, 4, 2)
    with pytest.raises(lisse.errors.ShapeError, match=r"\[3\].*\[2,2\]"):
        random.multivariate_normal(random.key(0), np.zeros(3), cov)


def test_orthogonal_matrices_are_uniform():
    q = np.asarray(random.orthogonal(random.key(0), 3, (4000,)))
    assert_allclose(q @ q.mT, np.broadcast_to(np.eye(3), q.shape), atol=1e-5)
    assert np.abs(q.mean(0)).max() < 0.04


def test_orthogonal_matrices_are_those_of_jax():
    key = random.key(1)
    wanted = np.array([[-0.12034643, -0.10596387, 0.9870605], [0.5959599, -0.8029002, -0.01353186]])
    assert_allclose(random.orthogonal(key, 2, m=3), wanted, atol=1e-6)
    assert_allclose(initializers.orthogonal(2.0)(key, (3, 2)), 2 * wanted.T, atol=1e-6)
    assert_allclose(initializers.orthogonal(column_axis=0)(key, (3, 1, 2)), wanted.T[:, None], atol=1e-6)
    kernel = initializers.delta_orthogonal()(key, (3, 2, 2, 3))
    assert_allclose(kernel, np.pad(wanted[None, None], [(1, 1), (0, 1), (0, 0), (0, 0)]), atol=1e-6)
    with pytest.raises(lisse.errors.ShapeError, match=r"in <= out.*\[3,4,2\]"):
        initializers.delta_orthogonal()(key, (3, 4, 2))
