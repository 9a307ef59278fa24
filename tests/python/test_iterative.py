"""lisse.scipy.sparse.linalg and lax.custom_linear_solve, against direct solves."""

import numpy as np
import pytest
import scipy.sparse.linalg
from linalg_samples import Dominant, Positive, hermitian, in_complex
from numpy.testing import assert_allclose
from optable import Call, Table, TableTests, X

import lisse
import lisse.numpy as lnp
from lisse import lax
from lisse.scipy.sparse import linalg as sparse


def by_cg(module, a, b, x0=None):
    return module.cg(hermitian(a), b, x0, tol=1e-14, maxiter=12, M=lambda r: r / a.diagonal().real)[0]


def by_bicgstab(module, a, b):
    return module.bicgstab(a, b, tol=1e-14, maxiter=12)[0]


def by_opaque_solvers(_, a, b):
    def solver(matrix):
        return lambda _, rhs: lnp.linalg.solve(lax.stop_gradient(matrix), rhs)

    return lax.custom_linear_solve(lambda x: a @ x, b, solver(a), solver(a.T))


class TestSolvers(TableTests):
    table = Table(sparse)
    table.expression(
        "cg",
        by_cg,
        Call(Positive(4, 4), X(4)),
        Call(Positive(3, 3), X(3), X(3)),
        reference=lambda a, b, x0=None: np.linalg.solve(a, b),
        bad=[(ValueError, r"x0.*\[3\].*\[2\]", Call(X(3, 3), X(3), X(2)))],
    )
    table.expression(
        "complex cg",
        in_complex(lambda module, a, b: by_cg(module, a, b + 0j)),
        Call(Positive(3, 3), X(3, 3, low=-0.5, high=0.5), X(3)),
        reference=lambda re, im, b: np.linalg.solve(hermitian(re + 1j * im), b),
    )
    table.expression(
        "bicgstab",
        by_bicgstab,
        Call(Dominant(4, 4), X(4)),
        reference=np.linalg.solve,
        dtypes=("float32", "complex64"),
        bad=[(ValueError, r"result of A.*\[3\].*\[2\]", Call(X(2, 3), X(3)))],
    )
    table.expression("custom_linear_solve", by_opaque_solvers, Call(Dominant(3, 3), X(3, 2)), reference=np.linalg.solve)

    def test_every_function_has_a_row(self):
        assert set(sparse.__all__) <= {row.name for row in self.table.rows}


@pytest.mark.parametrize("name", ["cg", "bicgstab"])
def test_the_steps_are_those_of_scipy(name):
    rng = np.random.default_rng(0)
    a, b, x0 = (array.draw(rng, "float32") for array in (Positive(6, 6), X(6), X(6)))
    got, info = getattr(sparse, name)(a, b, x0, maxiter=2)
    assert info is None
    assert_allclose(got, getattr(scipy.sparse.linalg, name)(a, b, x0, maxiter=2)[0], atol=1e-5)


@pytest.mark.parametrize("solver", [sparse.cg, sparse.bicgstab])
def test_trees_zeros_and_nans(solver):
    def solve(scale, b):
        return solver(lambda x: {"u": scale * x["u"], "v": 4 * x["v"]}, {"u": b, "v": 2 * b.sum()})[0]

    x = solve(2.0, lnp.ones(2))
    assert_allclose([*x["u"], x["v"]], [0.5, 0.5, 1], rtol=1e-5)
    assert_allclose(lisse.grad(lambda scale: solve(scale, lnp.ones(2))["u"].sum())(2.0), -0.5, rtol=1e-5)
    assert_allclose(lisse.grad(lambda b: solve(2.0, b)["u"][0])(lnp.zeros(2)), [0.5, 0], atol=1e-6)
    assert np.isnan(solve(np.nan, lnp.ones(2))["u"]).all()


@pytest.mark.parametrize("size", [1e-30, 1e30, np.inf])
def test_a_right_hand_side_whose_square_does_not_fit(size):
    x, _ = sparse.cg(lnp.diag(lnp.array([2.0, 4.0])), lnp.full(2, size))
    assert_allclose(x, [size / 2, size / 4] if np.isfinite(size) else [np.nan] * 2, rtol=1e-5)


def test_custom_linear_solve_passes_aux_on_and_needs_a_transpose_for_reverse_mode():
    def solve(scale, **options):
        return lax.custom_linear_solve(
            lambda x: scale * x, 6.0, lambda f, b: (b / f(1.0), {"steps": 1}), has_aux=True, **options
        )

    assert lisse.grad(lambda scale: solve(scale, symmetric=True), has_aux=True)(2.0) == (-1.5, {"steps": 1})
    assert lisse.grad(lambda scale: solve(scale, transpose_solve=lambda f, b: (b / f(1.0), 0))[0])(2.0) == -1.5
    assert lisse.jvp(lambda scale: solve(scale)[0], (2.0,), (1.0,)) == (3, -1.5)
    with pytest.raises(ValueError, match="transpose_solve"):
        lisse.grad(lambda scale: solve(scale)[0])(2.0)
