"""lisse.numpy.linalg, lisse.lax.linalg and lisse.scipy.linalg against NumPy and SciPy."""

import numpy as np
import scipy.linalg
from linalg_samples import LAPACK, Dominant, Positive, Regular, adjoint, hermitian, in_complex, projectors
from optable import INEXACT, Call, Table, TableTests, X

import lisse.numpy as lnp
import lisse.scipy.linalg
from lisse import lax

NOT_SQUARE = [(ValueError, r"square.*\[2,3\]", Call(X(2, 3))), (ValueError, r"\[3\]", Call(X(3)))]
NOT_MATRIX = [(ValueError, r"matrix.*\[3\]", Call(X(3)))]
SQUARES = (Call(Regular(2, 5, 5)), Call(Regular(1, 1)), Call(X(2, 0, 0)).rough(), Call(X(0, 2, 2)).rough())
POSITIVES = (Call(Positive(2, 3, 3)), Call(X(0, 0)).rough())
OBLONGS = (Call(Dominant(2, 5, 3)), Call(Dominant(2, 3)), Call(X(2, 0)).rough())
COMPLEX = Call(Dominant(4, 4), X(4, 4, low=-0.5, high=0.5))
COMPLEX_OBLONGS = [Call(Dominant(*shape), X(*shape, low=-0.5, high=0.5)) for shape in [(3, 2), (2, 3)]]


def eigh_invariants(module, a, *others):
    values, vectors = module.eigh(a, *others)
    return values, projectors(vectors)


def svd_invariants(module, a, full_matrices=False):
    u, s, vh = module.svd(a, full_matrices)
    k = s.shape[-1]
    pairs = u[..., :, None, :k] * vh.swapaxes(-1, -2)[..., None, :, :k]
    return s, pairs, u[..., k:] @ adjoint(u[..., k:]), adjoint(vh[..., k:, :]) @ vh[..., k:, :]


def complete_qr_invariants(module, a):
    q, r = module.qr(a, "complete")
    k = min(a.shape[-2:])
    return q[..., :k], r, q[..., k:] @ adjoint(q[..., k:])


def sorted_eig(module, a):
    values, vectors = module.eig(a)
    order = (values.real + values.imag / 2).argsort()
    return values[order] + 0j, projectors(vectors[:, order]) + 0j


def add_measures(table):
    vector_orders = [Call(X(3, 5), order, 1) for order in (0, 1, 2, 3, -1, np.inf, -np.inf)]
    matrix_orders = [Call(X(3, 2, 5), order, (2, 0), True) for order in ("fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)]
    table.add(
        "norm",
        Call(X(3, 2, 5)),
        Call(X(7)),
        Call(X()),
        Call(X(0, 3), axis=0),
        *vector_orders,
        *matrix_orders,
        dtypes=(*INEXACT, "int32"),
        bad=[
            (ValueError, "one axis or two", Call(X(2, 2, 2), 1)),
            (ValueError, "order 3", Call(X(2, 2), 3)),
            (ValueError, "two axes", Call(X(3), "fro")),
        ],
    )
    table.add("vector_norm", Call(X(3, 2, 5)), Call(X(3, 2, 5), axis=(0, 2), keepdims=True, ord=1), Call(X(0)))
    table.add("matrix_norm", Call(X(2, 3, 5)), Call(X(3, 5), ord=1, keepdims=True), Call(X(2, 3), ord="nuc"))
    table.add("diagonal trace", Call(X(2, 3, 5)), Call(X(3, 3), offset=-1))
    table.add("det", *SQUARES, Call(X(2, 3, 3)), Call(X(2, 2)), dtypes=(*LAPACK, "bfloat16"), bad=NOT_SQUARE)
    table.add("slogdet", *SQUARES, dtypes=LAPACK, bad=NOT_SQUARE)
    orders = [Call(Dominant(3, 3), order) for order in (-2, 1, "fro")]
    table.add("cond", Call(Dominant(2, 4, 3)), *orders, bad=[(ValueError, "elements", Call(X(0, 0)))])
    repeated = X(2, 4, 2, then=lambda a: a.repeat(2, -1)[..., :2])
    table.add(
        "matrix_rank",
        Call(repeated),
        Call(Dominant(3, 3), tol=3),
        Call(Dominant(3, 3), rtol=0.5),
        differentiable=False,
    )


def add_factorisations(table):
    def cholesky(a, **options):
        return np.linalg.cholesky(hermitian(a), **options)

    table.add(
        "cholesky", *POSITIVES, Call(Dominant(3, 3), upper=True), reference=cholesky, dtypes=LAPACK, bad=NOT_SQUARE
    )
    table.add("eigvalsh", *POSITIVES, dtypes=LAPACK, bad=NOT_SQUARE)
    table.expression("eigh", eigh_invariants, *POSITIVES, dtypes=LAPACK, bad=NOT_SQUARE)
    table.add("qr", *OBLONGS, Call(Regular(3, 3), "r"), dtypes=LAPACK, bad=[(ValueError, "mode", Call(X(2, 2), "x"))])
    table.expression("complete qr", complete_qr_invariants, *OBLONGS)
    table.add("svdvals", *OBLONGS, dtypes=LAPACK, bad=NOT_MATRIX)
    table.expression(
        "svd", svd_invariants, *OBLONGS, Call(Dominant(4, 2), True), Call(Dominant(2, 4), True), dtypes=LAPACK
    )
    table.expression("eig", sorted_eig, Call(Regular(4, 4)), dtypes=LAPACK, bad=NOT_SQUARE)
    table.expression("eigvals", lambda m, a: ((m.eigvals(a) + 0j) ** 4).mean(-1) / 256, Call(Regular(2, 4, 4)))
    table.exempt("eig eigh eigvals svd")

    table.expression("complex cholesky", in_complex(lambda m, a: m.cholesky(hermitian(a), upper=True)), COMPLEX)
    table.expression("complex eigh", in_complex(lambda m, a: eigh_invariants(m, hermitian(a))), COMPLEX)
    table.expression("complex eig", in_complex(lambda m, a: sorted_eig(m, a)), COMPLEX)
    table.expression("complex solves", in_complex(lambda m, a: (m.inv(a), m.det(a), *m.slogdet(a))), COMPLEX)
    table.expression("complex qr", in_complex(lambda m, a: tuple(m.qr(a))), *COMPLEX_OBLONGS)
    table.expression("complex svd", in_complex(svd_invariants), *COMPLEX_OBLONGS)
    table.expression("complex pinv", in_complex(lambda m, a: m.pinv(a)), *COMPLEX_OBLONGS)


def add_solves(table):
    table.add(
        "solve",
        Call(Regular(2, 5, 5), X(2, 5, 3)),
        Call(Regular(3, 3), X(3)),
        Call(Regular(3, 3), X(2, 3, 4)),
        Call(Regular(2, 1, 3, 3), X(4, 3, 1)),
        Call(Regular(2, 3, 3), X(3)),
        Call(X(0, 0), X(0, 2)).rough(),
        Call(Regular(2, 2), X(2, 0)).rough(),
        dtypes=LAPACK,
        bad=[(ValueError, r"\[3,3\].*\[4\]", Call(X(3, 3), X(4))), (ValueError, "batch", Call(X(2, 1, 1), X(3, 1, 1)))],
    )
    table.add("inv", *SQUARES, dtypes=(*LAPACK, "bfloat16"), bad=NOT_SQUARE)
    table.add("pinv", *OBLONGS, Call(Dominant(3, 3), 0.5).rough(), dtypes=LAPACK, bad=NOT_MATRIX)
    table.add(
        "lstsq",
        Call(Dominant(5, 3), X(5, 2)),
        Call(Dominant(4, 2), X(4)),
        dtypes=LAPACK,
        bad=[(ValueError, r"\[3,2\].*\[2\]", Call(X(3, 2), X(2)))],
    )
    table.expression(
        "wide lstsq", lambda m, a, b: m.lstsq(a, b)[0], Call(Dominant(2, 4), X(2)), Call(X(0, 2), X(0)).rough()
    )
    tensor = X(2, 3, 6, low=-1, high=1, then=lambda a: a + 4 * np.eye(6).reshape(2, 3, 6))
    table.add(
        "tensorsolve",
        Call(tensor, X(2, 3)),
        Call(Regular(3, 3), X(3), (0,)),
        bad=[(ValueError, "solve", Call(X(2, 3), X(2)))],
    )
    table.add("tensorinv", Call(tensor), bad=[(ValueError, "square", Call(X(2, 3, 5)))])


def add_products(table):
    table.add("cross vecdot", Call(X(4, 3), X(3)), Call(X(3, 2), X(3, 2), axis=0))
    table.add("matmul tensordot", Call(X(3, 3), X(3, 3)))
    table.add("outer", Call(X(3), X(5)))
    table.add("matrix_transpose", Call(X(2, 3, 5)))
    powers = (Call(X(2, 3, 3, low=-1, high=1), 5), Call(X(2, 2, 2), 0), Call(Regular(3, 3), -2))
    table.add("matrix_power", *powers, dtypes=("float32", "int32"))
    table.add(
        "multi_dot",
        Call([X(2, 5), X(5, 1), X(1, 4), X(4, 3)]),
        Call([X(3), X(3, 2), X(2)]),
        bad=[(ValueError, "at least two", Call([X(2, 2)])), (ValueError, "number 1", Call([X(2), X(2), X(2)]))],
    )


class TestNumpyLinalg(TableTests):
    table = Table(lnp.linalg, np.linalg)
    for add in (add_measures, add_factorisations, add_solves, add_products):
        add(table)


def triangular_solve(a, b, left_side=False, lower=False, transpose_a=False, conjugate_a=False, unit_diagonal=False):
    a = np.tril(a) if lower else np.triu(a)
    a = np.where(np.eye(a.shape[-1], dtype=bool) & unit_diagonal, 1, a.conj() if conjugate_a else a)
    inverse = np.linalg.inv(a.swapaxes(-1, -2) if transpose_a else a)
    return inverse @ b if left_side else b @ inverse


def packed_lu(a):
    return *scipy.linalg.lu_factor(a), scipy.linalg.lu(a, p_indices=True)[0].argsort()


def tridiagonal_solve(lower, main, upper, b):
    return np.linalg.solve(np.diag(lower[1:], -1) + np.diag(main) + np.diag(upper[:-1], 1), b)


class TestLaxLinalg(TableTests):
    table = Table(lax.linalg)
    table.add("cholesky", Call(Dominant(3, 3), symmetrize_input=False), reference=lambda a, **_: np.linalg.cholesky(a))
    table.add("lu", Call(Regular(4, 4)), Call(Regular(5, 3)), Call(X(2, 5)), reference=packed_lu, dtypes=LAPACK)
    table.add(
        "qr",
        Call(Dominant(4, 3), pivoting=True, full_matrices=False),
        reference=lambda a, **_: scipy.linalg.qr(a, mode="economic", pivoting=True),
        dtypes=LAPACK,
    )
    table.add("svd", Call(X(3, 2), compute_uv=False), reference=np.linalg.svd)
    table.expression(
        "eigh",
        lambda m, a: projectors(m.eigh(a, lower=False, symmetrize_input=False)[0]),
        Call(Dominant(3, 3)),
        reference=lambda a: projectors(np.linalg.eigh(a, "U")[1]),
        dtypes=LAPACK,
    )
    table.add("eig", Call(Regular(3, 3)), reference=lambda a: scipy.linalg.eig(a, left=True), dtypes=LAPACK)
    table.add(
        "triangular_solve",
        Call(Dominant(2, 3, 3), X(2, 3, 4), left_side=True, transpose_a=True, conjugate_a=True),
        Call(Dominant(3, 3), X(2, 3), lower=True, unit_diagonal=True),
        Call(Dominant(3, 3), X(3), transpose_a=True, lower=True),
        Call(Dominant(3, 3), X(3), left_side=True),
        reference=triangular_solve,
        dtypes=LAPACK,
    )
    table.add(
        "tridiagonal_solve",
        *(Call(X(n), X(n, low=5, high=6), X(n), X(n, 2)) for n in (5, 1)),
        reference=tridiagonal_solve,
        dtypes=LAPACK,
        bad=[(ValueError, "three diagonals", Call(X(2), X(3), X(3), X(3, 1)))],
    )
    table.exempt("eigh lu_pivots_to_permutation")


class TestScipyLinalg(TableTests):
    table = Table(lisse.scipy.linalg, scipy.linalg)
    table.add("cholesky", Call(Positive(3, 3)), Call(Dominant(3, 3), lower=True), dtypes=LAPACK)
    table.expression(
        "cho_solve",
        lambda m, a, b, lower: m.cho_solve(m.cho_factor(a, lower), b),
        Call(Positive(3, 3), X(3), False),
        Call(Positive(3, 3), X(3, 2), True),
        dtypes=LAPACK,
    )
    table.add("lu", Call(Regular(4, 3)), Call(Regular(3, 4), permute_l=True), dtypes=LAPACK)
    table.add("lu_factor det inv", Call(Regular(4, 4)))
    table.expression(
        "lu_solve",
        lambda m, a, b, trans: m.lu_solve(m.lu_factor(a), b, trans),
        Call(Regular(4, 4), X(4), 2),
        Call(Regular(4, 4), X(4, 2), 0),
        dtypes=LAPACK,
        bad=[(ValueError, "4 rows", Call(X(4, 4), X(5), 0))],
    )
    table.add(
        "solve_triangular",
        Call(Dominant(3, 3), X(3), "C"),
        Call(Dominant(3, 3), X(3, 2), 1, True, True),
        dtypes=LAPACK,
        bad=[(ValueError, "trans", Call(X(2, 2), X(2), 3))],
    )
    table.add("solve", Call(Regular(3, 3), X(3)), Call(Positive(3, 3), X(3, 2), assume_a="pos"))
    table.add("qr", Call(X(3, 3)), Call(X(4, 2), mode="economic"), Call(X(4, 2), mode="r"))
    table.add("svd", Call(X(3, 4), compute_uv=False))
    table.expression("eigh", eigh_invariants, Call(X(3, 3, then=hermitian), Positive(3, 3)), dtypes=LAPACK)
    table.add("eigh_tridiagonal", Call(X(4), X(3), eigvals_only=True))
    table.add("polar", Call(Dominant(4, 3)), Call(Dominant(2, 3), "left"), dtypes=LAPACK)
    skew = X(3, 3, then=lambda a: 3 * (a - a.T))
    table.add(
        "expm", Call(X(2, 3, 3, low=-1, high=1)), Call(skew), Call(X(0, 0)).rough(), dtypes=LAPACK, bad=NOT_SQUARE
    )
    table.add("expm_frechet", Call(skew, X(3, 3)).rough())
    table.add("block_diag", Call(X(2, 3), X(2), X(), X(1, 0)), dtypes=("float32", "int32"))
    table.add("toeplitz hankel", Call(X(3)), Call(X(2), X(4)), dtypes=("float32", "complex64"))
    table.add("circulant", Call(X(4)))
    table.add("hilbert", Call(3))
    table.exempt("cho_factor cho_solve eigh lu_solve")
