// lisse.numpy.linalg, lisse.lax.linalg and lisse.scipy.linalg. Python names the fields of what the private functions
// give.
#include "lisse/linalg.h"

#include "base/format.h"
#include "lisse/random.h"
#include "lisse/scipy/linalg.h"
#include "norms.h"
#include "numpy_arguments.h"

namespace lisse::python {

template <>
struct Caster<scipy::linalg::Transpose> {
  static scipy::linalg::Transpose load(nb::handle object) {
    const int64_t choice =
        nb::isinstance<nb::str>(object) ? choice_among(object, "trans", {"N", "T", "C"}) : to_int(object);
    if (choice < 0 || choice > 2) throw ValueError(fmt::format("trans must be 0, 1 or 2, but got {}", choice));
    return static_cast<scipy::linalg::Transpose>(choice);
  }
};

namespace {

using Matrix = const ArrayLike&;

Array norm_by_name(const ArrayLike& x, nb::handle ord, const AxisSet& axis, bool keepdims) {
  return linalg::norm(x, axis, norm_over(x, ord, axis, keepdims));
}

linalg::HermitianOptions hermitian_options(nb::handle uplo, bool symmetrize_input) {
  return {uplo.is_none() || choice_among(uplo, "UPLO", {"L", "U"}) == 0, symmetrize_input};
}

// The arrays that aren't null.
nb::object present(Span<Array> arrays) {
  Arrays found;
  for (const Array& array : arrays) {
    if (!array.is_null()) found.push_back(array);
  }
  return to_tuple(Span<Array>(found));
}

constexpr const char* kOneMatrix = "(a: ArrayLike) -> Array";
constexpr const char* kTwoResults = "(a: ArrayLike) -> tuple[Array, Array]";

void bind_measures(Scope& m) {
  m.def("norm", "(x: ArrayLike, ord: float | str | None = None, axis: Axis = None, keepdims: bool = False) -> Array",
        "A vector norm over one axis, or a matrix norm over two. Its derivative at 0 is 0.", norm_by_name);
  m.def("vector_norm", "(x: ArrayLike, /, *, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Array",
        "The norm of the elements along some axes, or all, taken as one vector.",
        [](const ArrayLike& x, const AxisSet& axis, bool keepdims, double ord) {
          return linalg::vector_norm(x, axis, {keepdims, ord});
        });
  m.def("matrix_norm", "(x: ArrayLike, /, *, keepdims: bool = False, ord: float | str = 'fro') -> Array",
        "The norm of each matrix in the last two axes.",
        [](Matrix a, bool keepdims, nb::handle ord) { return linalg::matrix_norm(a, norm_named(ord, keepdims)); });
  m.def("cond", "(x: ArrayLike, p: float | str | None = None) -> Array",
        "The norm of a matrix times that of its inverse; by default the ratio of its extreme singular values.",
        [](Matrix a, nb::handle p) { return p.is_none() ? linalg::cond(a) : linalg::cond(a, norm_named(p, false)); });
  m.def("matrix_rank",
        "(M: ArrayLike, rtol: ArrayLike | None = None, *, hermitian: bool = False, tol: ArrayLike | None = None) -> "
        "Array",
        "How many singular values are above tol, or else above rtol times the largest.",
        [](Matrix a, ArrayOrNone rtol, Ignored, ArrayOrNone tol) { return linalg::matrix_rank(a, rtol, tol); });
  m.def("det", kOneMatrix, "The determinant. Its gradient is right at singular matrices too.", linalg::det);
  m.def("_slogdet", kTwoResults, "The determinant's sign and logarithm.", linalg::slogdet);
  m.def("diagonal", "(x: ArrayLike, /, *, offset: int = 0) -> Array", "A diagonal of each matrix in the last two axes.",
        [](const ArrayLike& x, int64_t offset) { return diagonal(x, offset, -2, -1); });
  m.def("trace", "(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array",
        "The sum of a diagonal of each matrix in the last two axes.",
        [](const ArrayLike& x, int64_t offset, OptionalDType dtype) { return trace(x, offset, -2, -1, dtype); });
}

void bind_factorisations(Scope& m) {
  m.def("cholesky", "(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array",
        "The triangular factor of a positive definite matrix; NaN for any other.",
        [](Matrix a, bool upper, bool symmetrize) { return linalg::cholesky(a, {upper, symmetrize}); });
  m.def("svdvals", "(x: ArrayLike, /) -> Array", "The singular values, falling.", linalg::svdvals);
  m.def("eigvals", kOneMatrix, "The complex eigenvalues of a square matrix, in no order.", linalg::eigvals);
  m.def("eigvalsh", "(a: ArrayLike, UPLO: str | None = 'L', *, symmetrize_input: bool = True) -> Array",
        "The eigenvalues of a Hermitian matrix, rising.", [](Matrix a, nb::handle uplo, bool symmetrize) {
          return linalg::eigvalsh(a, hermitian_options(uplo, symmetrize));
        });
  m.def("_eig", kTwoResults, "Eigenvalues and eigenvectors.", linalg::eig);
  m.def("_eigh", "(a: ArrayLike, UPLO: str | None, symmetrize_input: bool) -> tuple[Array, Array]",
        "Eigenvalues and eigenvectors.", [](Matrix a, nb::handle uplo, bool symmetrize) {
          return linalg::eigh(a, hermitian_options(uplo, symmetrize));
        });
  m.def("_qr", "(a: ArrayLike, mode: str) -> tuple[Array, Array]", "q and r.", [](Matrix a, nb::handle mode) {
    return linalg::qr(a, choice_among(mode, "mode", {"complete", "reduced", "r"}) == 0);
  });
}

void bind_solves(Scope& m) {
  m.def("solve", "(a: ArrayLike, b: ArrayLike) -> Array", "The x with a @ x = b, for one vector b or for matrices.",
        linalg::solve);
  m.def("inv", kOneMatrix, "The inverse. That of a singular matrix isn't finite.", linalg::inv);
  m.def("pinv",
        "(a: ArrayLike, rtol: ArrayLike | None = None, hermitian: bool = False, *, rcond: ArrayLike | None = None) -> "
        "Array",
        "The pseudo-inverse. Singular values up to rtol times the largest count as 0; rcond is rtol's older name.",
        [](Matrix a, ArrayOrNone rtol, Ignored, ArrayOrNone rcond) {
          if (!rtol.is_null() && !rcond.is_null()) throw ValueError("pinv takes rtol or rcond, but not both");
          return linalg::pinv(a, rtol.is_null() ? rcond : rtol);
        });
  m.def("lstsq",
        "(a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None = None, *, numpy_resid: bool = False) "
        "-> tuple[Array, Array, Array, Array]",
        "The shortest x that minimises |a @ x - b|, the squared residuals, a's rank and its singular values. With "
        "numpy_resid, the residuals are empty unless a is tall and of full rank.",
        [](Matrix a, Matrix b, ArrayOrNone rcond, bool numpy_resid) {
          auto results = linalg::lstsq(a, b, rcond);
          auto& [x, residuals, rank, s] = results;
          const int64_t columns = a.dim(1).value();
          if (numpy_resid && (a.dim(0).value() <= columns || rank.item<int64_t>() < columns)) {
            residuals = zeros({0}, residuals.dtype());
          }
          return results;
        });
  m.def("tensorsolve", "(a: ArrayLike, b: ArrayLike, axes: Sequence[int] | None = None) -> Array",
        "The x with tensordot(a, x, x.ndim) = b, after a's `axes` have been moved to its end.",
        [](Matrix a, Matrix b, const std::optional<Axes>& axes) {
          return linalg::tensorsolve(a, b, axes.value_or(Axes{}));
        });
  m.def("tensorinv", "(a: ArrayLike, ind: int = 2) -> Array",
        "The inverse under tensordot, with the first `ind` axes as the rows.", linalg::tensorinv);
  m.def("matrix_power", "(a: ArrayLike, n: int) -> Array", "A square matrix to an integer power, of either sign.",
        linalg::matrix_power);
  m.def("multi_dot", "(arrays: Sequence[ArrayLike], *, precision: Any = None) -> Array",
        "The product of matrices, in the cheapest order. The first and the last may be vectors.",
        [](const Arrays& arrays, Ignored) { return linalg::multi_dot(arrays); });
  m.def("cross", "(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array", "The cross product.",
        [](const ArrayLike& a, const ArrayLike& b, int64_t axis) { return cross(a, b, {axis, axis, axis}); });
}

nb::object fit_polynomial(Matrix x, Matrix y, int64_t degree, ArrayOrNone rcond, bool full, ArrayOrNone w,
                          nb::handle cov) {
  PolyfitOptions options{rcond, w};
  if (nb::isinstance<nb::str>(cov)) {
    choice_among(cov, "cov", {"unscaled"});
    options.covariance = PolyfitOptions::kUnscaled;
  } else if (to_bool(cov) && !full) {
    options.covariance = PolyfitOptions::kScaled;
  }
  const Polyfit fit = polyfit(x, y, degree, options);
  if (full) return present({fit.coefficients, fit.residuals, fit.rank, fit.singular_values, fit.rcond});
  return fit.covariance.is_null() ? wrap(fit.coefficients) : present({fit.coefficients, fit.covariance});
}

void bind_polynomial_fits(Scope& m) {
  m.def("roots", "(p: ArrayLike, *, strip_zeros: bool = True) -> Array",
        "The complex roots of a polynomial. Without strip_zeros, as under jit, each leading zero gives a NaN.", roots);
  m.def(
      "polyfit",
      "(x: ArrayLike, y: ArrayLike, deg: int, rcond: ArrayLike | None = None, full: bool = False, "
      "w: ArrayLike | None = None, cov: bool | str = False) -> Any",
      "The coefficients of the least-squares polynomial. `full` adds the residuals, the rank, the singular values and "
      "rcond; else `cov` adds the coefficients' covariance.",
      fit_polynomial);
}

void bind_lax(Scope& m) {
  namespace low = lax::linalg;
  m.def("cholesky", "(x: ArrayLike, *, symmetrize_input: bool = True) -> Array",
        "The lower triangular factor of a positive definite matrix; NaN for any other.", low::cholesky);
  m.def("lu", "(x: ArrayLike) -> tuple[Array, Array, Array]",
        "l and u in one matrix, the pivots, and the permutation with x[permutation] = l @ u.", [](Matrix a) {
          const low::Lu out = low::lu(a);
          return present({out.lu, out.pivots, out.permutation});
        });
  m.def("lu_pivots_to_permutation", "(pivots: ArrayLike, permutation_size: int) -> Array",
        "The order that swapping each row i with pivots[i] leads to.", low::lu_pivots_to_permutation);
  m.def("qr",
        "(x: ArrayLike, *, pivoting: bool = False, full_matrices: bool = True, use_magma: bool | None = None) "
        "-> tuple[Array, ...]",
        "q and r, and with pivoting the permutation with x[:, permutation] = q @ r.",
        [](Matrix a, bool pivoting, bool full_matrices, Ignored) {
          const low::Qr out = low::qr(a, {pivoting, full_matrices});
          return present({out.q, out.r, out.permutation});
        });
  m.def("svd",
        "(x: ArrayLike, *, full_matrices: bool = True, compute_uv: bool = True, subset_by_index: None = None, "
        "algorithm: Any = None) -> Any",
        "u, s and vh, or s alone.", [](Matrix a, bool full_matrices, bool compute_uv, OnlyNone, Ignored) {
          const low::Svd out = low::svd(a, {full_matrices, compute_uv});
          return compute_uv ? present({out.u, out.s, out.vh}) : wrap(out.s);
        });
  m.def("eigh",
        "(x: ArrayLike, *, lower: bool = True, symmetrize_input: bool = True, sort_eigenvalues: bool = True, "
        "subset_by_index: None = None, implementation: Any = None) -> tuple[Array, Array]",
        "The eigenvectors of a Hermitian matrix, and then its eigenvalues, which always rise.",
        [](Matrix a, bool lower, bool symmetrize, Ignored, OnlyNone, Ignored) {
          const low::Eigh out = low::eigh(a, {lower, symmetrize});
          return present({out.eigenvectors, out.eigenvalues});
        });
  m.def("eig",
        "(x: ArrayLike, *, compute_left_eigenvectors: bool = True, compute_right_eigenvectors: bool = True, "
        "enable_eigvec_derivs: bool = False, implementation: Any = None, use_magma: bool | None = None) "
        "-> tuple[Array, ...]",
        "The eigenvalues, then the left and the right eigenvectors that are asked for. All have derivatives.",
        [](Matrix a, bool left, bool right, Ignored, Ignored, Ignored) {
          const low::Eig out = low::eig(a, {left, right});
          return present({out.eigenvalues, out.left_eigenvectors, out.right_eigenvectors});
        });
  m.def("triangular_solve",
        "(a: ArrayLike, b: ArrayLike, *, left_side: bool = False, lower: bool = False, transpose_a: bool = False, "
        "conjugate_a: bool = False, unit_diagonal: bool = False) -> Array",
        "The x with x @ a = b, or with a @ x = b if left_side. Reads one triangle of a.",
        [](Matrix a, Matrix b, bool left_side, bool lower, bool transpose, bool conjugate, bool unit_diagonal) {
          return low::triangular_solve(a, b, {left_side, lower, transpose, conjugate, unit_diagonal});
        });
  m.def("tridiagonal_solve", "(dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike) -> Array",
        "The x with dl[i] x[i - 1] + d[i] x[i] + du[i] x[i + 1] = b[i], for a matrix b.", low::tridiagonal_solve);
}

// SciPy's flags that permit something, or ask for a check, change nothing here.
#define LISSE_FLAGS(operand) "overwrite_" operand ": bool = False, check_finite: bool = True)"

void bind_scipy_solves(Scope& m) {
  namespace sp = scipy::linalg;
  m.def("cholesky", "(a: ArrayLike, lower: bool = False, " LISSE_FLAGS("a") " -> Array",
        "The triangular factor of a positive definite matrix, from the same triangle of it.",
        [](Matrix a, bool lower, Ignored, Ignored) { return sp::cholesky(a, lower); });
  m.def("cho_factor", "(a: ArrayLike, lower: bool = False, " LISSE_FLAGS("a") " -> tuple[Array, bool]",
        "The Cholesky factor and `lower`, for cho_solve.",
        [](Matrix a, bool lower, Ignored, Ignored) { return sp::cho_factor(a, lower); });
  m.def("cho_solve", "(c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, " LISSE_FLAGS("b") " -> Array",
        "The x with a @ x = b, from a's Cholesky factor.",
        [](const std::pair<Array, bool>& factor, Matrix b, Ignored, Ignored) { return sp::cho_solve(factor, b); });
  m.def("lu", "(a: ArrayLike, permute_l: bool = False, " LISSE_FLAGS("a") " -> tuple[Array, ...]",
        "p, l and u with a = p @ l @ u; or p @ l and u.", [](Matrix a, bool permute_l, Ignored, Ignored) {
          const auto [p, l, u] = sp::lu(a);
          return permute_l ? present({matmul(p, l), u}) : present({p, l, u});
        });
  m.def("lu_factor", "(a: ArrayLike, " LISSE_FLAGS("a") " -> tuple[Array, Array]",
        "l and u in one matrix, and the pivots, for lu_solve.",
        [](Matrix a, Ignored, Ignored) { return sp::lu_factor(a); });
  m.def("lu_solve",
        "(lu_and_piv: tuple[ArrayLike, ArrayLike], b: ArrayLike, trans: int = 0, " LISSE_FLAGS("b") " -> Array",
        "The x with a @ x = b, from a's LU factors. A trans of 1 transposes a, and 2 conjugates it too.",
        [](const std::pair<Array, Array>& factors, Matrix b, sp::Transpose trans, Ignored, Ignored) {
          return sp::lu_solve(factors, b, trans);
        });
  m.def(
      "solve_triangular",
      "(a: ArrayLike, b: ArrayLike, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False, "
      "overwrite_b: bool = False, debug: Any = None, check_finite: bool = True) -> Array",
      "The x with a @ x = b, from one triangle of a. A trans of 1 or 'T' transposes a, and 2 or 'C' conjugates it too.",
      [](Matrix a, Matrix b, sp::Transpose trans, bool lower, bool unit_diagonal, Ignored, Ignored, Ignored) {
        return sp::solve_triangular(a, b, {trans, lower, unit_diagonal});
      });
  m.def("solve",
        "(a: ArrayLike, b: ArrayLike, lower: bool = False, overwrite_a: bool = False, overwrite_b: bool = False, "
        "debug: bool = False, check_finite: bool = True, assume_a: str = 'gen') -> Array",
        "The x with a @ x = b. If assume_a is 'pos', by the Cholesky factor of one triangle of a.",
        [](Matrix a, Matrix b, bool lower, Ignored, Ignored, Ignored, Ignored, nb::handle assume_a) {
          return sp::solve(a, b, {choice_among(assume_a, "assume_a", {"pos", "gen", "sym", "her"}) == 0, lower});
        });
  m.def("inv", "(a: ArrayLike, " LISSE_FLAGS("a") " -> Array", "The inverse.",
        [](Matrix a, Ignored, Ignored) { return linalg::inv(a); });
  m.def("det", "(a: ArrayLike, " LISSE_FLAGS("a") " -> Array", "The determinant.",
        [](Matrix a, Ignored, Ignored) { return linalg::det(a); });
}

void bind_scipy_others(Scope& m) {
  namespace sp = scipy::linalg;
  m.def("qr",
        "(a: ArrayLike, overwrite_a: bool = False, lwork: Any = None, mode: str = 'full', pivoting: bool = False, "
        "check_finite: bool = True) -> tuple[Array, ...]",
        "q unless mode is 'r', then r, then with pivoting the order of the columns. q is square unless mode is "
        "'economic'.",
        [](Matrix a, Ignored, Ignored, nb::handle mode, bool pivoting, Ignored) {
          const size_t choice = choice_among(mode, "mode", {"economic", "r", "full"});
          const lax::linalg::Qr out = lax::linalg::qr(a, {pivoting, choice != 0});
          return present({choice == 1 ? Array() : out.q, out.r, out.permutation});
        });
  m.def("svd",
        "(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, overwrite_a: bool = False, "
        "check_finite: bool = True, lapack_driver: str = 'gesdd') -> Any",
        "u, s and vh, or s alone.", [](Matrix a, bool full_matrices, bool compute_uv, Ignored, Ignored, Ignored) {
          const lax::linalg::Svd out = lax::linalg::svd(a, {full_matrices, compute_uv});
          return compute_uv ? present({out.u, out.s, out.vh}) : wrap(out.s);
        });
  m.def(
      "eigh",
      "(a: ArrayLike, b: ArrayLike | None = None, lower: bool = True, eigvals_only: bool = False, "
      "overwrite_a: bool = False, overwrite_b: bool = False, turbo: bool = True, eigvals: None = None, type: int = 1, "
      "check_finite: bool = True) -> Any",
      "The rising w and the columns v with a @ v = w * (b @ v). Both triangles are read, and averaged.",
      [](Matrix a, ArrayOrNone b, Ignored, bool values_only, Ignored, Ignored, Ignored, OnlyNone, int64_t type,
         Ignored) {
        if (type != 1) throw ValueError(fmt::format("eigh solves only problems of type 1, but got type {}", type));
        if (values_only && b.is_null()) return wrap(linalg::eigvalsh(a));
        const auto [w, v] = sp::eigh(a, b);
        return values_only ? wrap(w) : present({w, v});
      });
  m.def("eigh_tridiagonal", "(d: ArrayLike, e: ArrayLike, *, eigvals_only: bool = False) -> Any",
        "eigh of the symmetric matrix with the diagonal d, and e beside it.", [](Matrix d, Matrix e, bool values_only) {
          const auto [w, v] = sp::eigh_tridiagonal(d, e);
          return values_only ? wrap(w) : present({w, v});
        });
  m.def(
      "polar",
      "(a: ArrayLike, side: str = 'right', *, method: str = 'qdwh', eps: float | None = None, "
      "max_iterations: int | None = None) -> tuple[Array, Array]",
      "An isometry u and a positive semidefinite p, with a = u @ p or, on the left, p @ u. Every method uses the SVD.",
      [](Matrix a, nb::handle side, Ignored, Ignored, Ignored) {
        return sp::polar(a, choice_among(side, "side", {"left", "right"}) == 0);
      });
  m.def("expm", "(A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int = 16) -> Array",
        "The matrix exponential; NaN if the norm is too large for max_squarings.",
        [](Matrix a, Ignored, int64_t max_squarings) { return sp::expm(a, max_squarings); });
  m.def("expm_frechet", "(A: ArrayLike, E: ArrayLike, *, method: str | None = None, compute_expm: bool = True) -> Any",
        "expm(A) if compute_expm, and its derivative in the direction E.",
        [](Matrix a, Matrix e, Ignored, bool with_value) {
          const auto [value, derivative] = sp::expm_frechet(a, e);
          return with_value ? present({value, derivative}) : wrap(derivative);
        });
  m.def("block_diag", "(*arrs: ArrayLike) -> Array", "Matrices along a diagonal, with zeros elsewhere.",
        [](const Arrays& blocks) { return sp::block_diag(blocks); });
  constexpr const char* kBorders = "(c: ArrayLike, r: ArrayLike | None = None) -> Array";
  m.def("toeplitz", kBorders, "The matrix with constant diagonals, the first column c and the first row r or conj(c).",
        [](Matrix c, ArrayOrNone r) { return sp::toeplitz(c, r); });
  m.def("hankel", kBorders, "The matrix with constant antidiagonals, the first column c and the last row r or zeros.",
        [](Matrix c, ArrayOrNone r) { return sp::hankel(c, r); });
  m.def("circulant", "(c: ArrayLike) -> Array", "The matrix whose columns are c, rolled one step further each.",
        sp::circulant);
  m.def("hilbert", "(n: int) -> Array", "The matrix of 1 / (i + j + 1).", sp::hilbert);
}

void bind_samplers(Scope& m) {
  m.def("multivariate_normal",
        "(key: ArrayLike, mean: ArrayLike, cov: ArrayLike, shape: Shape | None = None, dtype: DTypeLike | None = None, "
        "method: str = 'cholesky') -> Array",
        "Normal vectors, along a last axis. The methods 'svd' and 'eigh' take a singular covariance too.",
        [](const ArrayLike& key, const ArrayLike& mean, Matrix cov, const std::optional<Shape>& shape,
           OptionalDType dtype, nb::handle method) {
          const size_t choice = choice_among(method, "method", {"cholesky", "svd", "eigh"});
          return random::multivariate_normal(key, mean, cov, shape, dtype, static_cast<random::Factorisation>(choice));
        });
  m.def("orthogonal",
        "(key: ArrayLike, n: int, shape: Shape = (), dtype: DTypeLike | None = None, m: int | None = None) -> Array",
        "Uniform n-by-m matrices with orthonormal rows or columns; by default square.", random::orthogonal);
}

const Registration samplers("random", bind_samplers);
const Registration numpy_linalg("linalg", [](Scope& m) {
  bind_measures(m);
  bind_factorisations(m);
  bind_solves(m);
});
const Registration polynomials("numpy", bind_polynomial_fits);
const Registration lax_linalg("lax_linalg", bind_lax);
const Registration scipy_linalg("scipy_linalg", [](Scope& m) {
  bind_scipy_solves(m);
  bind_scipy_others(m);
});

}  // namespace
}  // namespace lisse::python
