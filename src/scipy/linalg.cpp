#include "lisse/scipy/linalg.h"

#include <cmath>

#include "linalg/matrices.h"
#include "lisse/control_flow.h"
#include "lisse/linalg.h"
#include "primitives/indexing.h"

namespace lisse::scipy::linalg {
namespace {

// solver(columns), where b has been made a stack of matrices with all of a's leading axes.
Array on_columns(std::string_view name, const Array& a, const Array& b,
                 const std::function<Array(const Array&)>& solver) {
  const bool is_vector = b.ndim() == 1 || (b.ndim() > 1 && b.ndim() == a.ndim() - 1 && b.dim(-1) == a.dim(-1));
  require_system(a.type(), is_vector && b.ndim() > 1 ? ArrayType{b.dtype(), joined(b.shape(), {1})} : b.type(), name);
  const Array columns = is_vector ? as_column(b) : b;
  const Array x = solver(stacked_as(columns, broadcast_shapes(stack_shape(a), stack_shape(columns))));
  return is_vector ? squeeze(x, -1) : x;
}

// solver(a, columns), as one program.
Array solve_with(std::string_view name, const Array& a, const Array& b,
                 const std::function<Array(const Array&, const Array&)>& solver) {
  return on_floats({a, b}, [&](const Arrays& in) {
    return on_columns(name, in[0], in[1], [&](const Array& columns) { return solver(in[0], columns); });
  });
}

Array substitute(const Array& a, const Array& b, const TriangularOptions& options) {
  return lax::linalg::triangular_solve(a, b,
                                       {.left_side = true,
                                        .lower = options.lower,
                                        .transpose_a = options.trans != Transpose::kNo,
                                        .conjugate_a = options.trans == Transpose::kConjugate,
                                        .unit_diagonal = options.unit_diagonal});
}

// Padé's approximant of exp with numerator and denominator of an odd degree.
Array pade(const Array& a, int degree) {
  std::vector<double> coefficients{1};
  for (int j = 0; j < degree; ++j)
    coefficients.push_back(coefficients[j] * (degree - j) / ((2 * degree - j) * (j + 1)));
  const Array square = matmul(a, a), fourth = matmul(square, square);
  const Arrays powers{identity_like(a), square, fourth, matmul(fourth, square)};
  // The sum of coefficients[first + 2 k] a^(2 k). Powers beyond the sixth share it as a factor.
  const auto series = [&](int first) {
    Array low = powers[0] * coefficients[first], high;
    for (int k = 1; first + 2 * k <= degree; ++k) {
      const Array term = powers[k <= 3 ? k : k - 3] * coefficients[first + 2 * k];
      Array& total = k <= 3 ? low : high;
      total = total.is_null() ? term : total + term;
    }
    return high.is_null() ? low : low + matmul(powers[3], high);
  };
  const Array even = series(0), odd = matmul(a, series(1));
  return solve_by_lu(even - odd, even + odd);
}

// Squares each matrix as many times as `counts` says, up to `limit`.
Array squared(const Array& x, const Array& counts, int64_t limit) {
  const auto step = [&](const Array& i, const Arrays& carry) {
    const Array is_due = counts > i;
    const auto square = [&](const Arrays& in) {
      const Array due = where(is_due, in[0], 0);  // the others might overflow, and spoil a gradient
      return Arrays{where(is_due, matmul(due, due), in[0])};
    };
    return flat::cond(any(is_due), square, [](const Arrays& in) { return in; }, carry);
  };
  constexpr int64_t kMostUseful = 1024;  // no finite norm needs more
  return flat::fori_loop(0, std::min(limit, kMostUseful), step, {x})[0];
}

// The matrix whose element (i, j) is values[offset + i + step * j], for each vector of values.
Array banded(const Array& values, Dim rows, Dim columns, int64_t offset, int64_t step) {
  if (rows == 0 || columns == 0) return zeros(joined(stack_shape(values, 1), {rows, columns}), values.dtype());
  const Array index = as_column(positions(rows)) + (step * positions(columns) + offset);
  return take(values, index, -1, {.mode = OutOfBounds::kPromiseInBounds});
}

// The vectors of `first`, followed by those of `second` but for their first element.
Array overlapped(const Array& first, const Array& second) {
  const Shape stack = broadcast_shapes(stack_shape(first, 1), stack_shape(second, 1));
  const Array rest = span_of(second, second.ndim() - 1, second.dim(-1) == 0 ? 0 : 1, second.dim(-1));
  return concatenate({stacked_as(first, stack, 1), stacked_as(rest, stack, 1)}, -1);
}

}  // namespace

Array cholesky(const ArrayLike& a, bool lower) {
  return numpy::linalg::cholesky(a, {.upper = !lower, .symmetrize_input = false});
}

std::pair<Array, bool> cho_factor(const ArrayLike& a, bool lower) { return {cholesky(a, lower), lower}; }

Array cho_solve(const std::pair<Array, bool>& factor, const ArrayLike& b) {
  return solve_with("cho_solve", factor.first, b, [lower = factor.second](const Array& c, const Array& columns) {
    const Array half = substitute(c, columns, {lower ? Transpose::kNo : Transpose::kConjugate, lower});
    return substitute(c, half, {lower ? Transpose::kConjugate : Transpose::kNo, lower});
  });
}

std::tuple<Array, Array, Array> lu(const ArrayLike& a) {
  require_matrices(a.type(), "lu");
  const Arrays out = on_floats_all({a}, [](const Arrays& in) -> Arrays {
    const lax::linalg::Lu factors = lax::linalg::lu(in[0]);
    const Dim rows = in[0].dim(-2), k = shorter_side(in[0]);
    return {cast(as_column(positions(rows)) == as_row(factors.permutation), {real_dtype(in[0].dtype())}),
            tril(first_columns(factors.lu, k), -1) + eye(rows, k, 0, in[0].dtype()), triu(first_rows(factors.lu, k))};
  });
  return {out[0], out[1], out[2]};
}

std::pair<Array, Array> lu_factor(const ArrayLike& a) {
  const lax::linalg::Lu factors = lax::linalg::lu(a);
  return {factors.lu, factors.pivots};
}

Array lu_solve(const std::pair<Array, Array>& factors, const ArrayLike& b, Transpose trans) {
  const auto& [packed, pivots] = factors;
  require_square(packed.type(), "lu_solve");
  require_integer(pivots, "lu_solve", "pivots");
  if (pivots.shape() != stack_shape(packed, 1)) {
    throw ShapeError(
        fmt::format("lu_solve needs a pivot for each row of {}, but got {}", packed.type(), pivots.type()));
  }
  const int64_t n = shorter_side(packed);
  check((pivots < 0) | (pivots >= n), pivots, ErrorKind::kIndex,
        fmt::format("pivot {{}} is out of range for {} rows", n));
  return fuse(packed, pivots, b, [&](const Array& a, const Array& swaps, const Array& rhs) {
    return on_columns("lu_solve", a, rhs, [&](const Array& x) {
      const Array order = stacked_as(lax::linalg::lu_pivots_to_permutation(swaps, n), stack_shape(x), 1);
      const TriangularOptions l{trans, true, true}, u{trans};
      if (trans == Transpose::kNo) return substitute(a, substitute(a, rows_in_order(x, order), l), u);
      return rows_in_order(substitute(a, substitute(a, x, u), l), argsort(order));
    });
  });
}

Array solve_triangular(const ArrayLike& a, const ArrayLike& b, const TriangularOptions& options) {
  return solve_with("solve_triangular", a, b, [&](const Array& triangle, const Array& columns) {
    return substitute(triangle, columns, options);
  });
}

Array solve(const ArrayLike& a, const ArrayLike& b, const SolveOptions& options) {
  if (!options.positive_definite) return numpy::linalg::solve(a, b);
  require_system(a.type(), b.type(), "solve");
  const Array matrices = b.ndim() == 1 ? Array(b) : stacked_as(b, broadcast_shapes(stack_shape(a), stack_shape(b)));
  return cho_solve(cho_factor(a, options.lower), matrices);
}

std::pair<Array, Array> eigh(const ArrayLike& a, const ArrayLike& b) {
  if (b.is_null()) return numpy::linalg::eigh(a);
  require_square(a.type(), "eigh");
  if (a.shape() != b.shape()) {
    throw ShapeError(fmt::format("eigh needs two matrices of one shape, but got {} and {}", a.type(), b.type()));
  }
  const Arrays out = on_floats_all({a, b}, [](const Arrays& in) -> Arrays {
    const Array l = numpy::linalg::cholesky(in[1]);
    const auto [w, v] =
        numpy::linalg::eigh(substitute(l, adjoint(substitute(l, in[0], {.lower = true})), {.lower = true}));
    return {w, substitute(l, v, {Transpose::kConjugate, true})};
  });
  return {out[0], out[1]};
}

std::pair<Array, Array> eigh_tridiagonal(const ArrayLike& d, const ArrayLike& e) {
  if (d.ndim() != 1 || e.ndim() != 1 || d.dim(0) != e.dim(0) + 1) {
    throw ShapeError(
        fmt::format("eigh_tridiagonal needs vectors of n and n - 1, but got {} and {}", d.type(), e.type()));
  }
  return numpy::linalg::eigh(diag(d) + diag(e, -1), {.symmetrize_input = false});
}

std::pair<Array, Array> polar(const ArrayLike& a, bool left) {
  require_matrices(a.type(), "polar");
  const Arrays out = on_floats_all({a}, [&](const Arrays& in) -> Arrays {
    const auto [u, s, vh] = numpy::linalg::svd(in[0], false);
    const Array basis = left ? u : adjoint(vh);
    return {matmul(u, vh), matmul(basis * as_row(s), adjoint(basis))};
  });
  return {out[0], out[1]};
}

Array expm(const ArrayLike& a, int64_t max_squarings) {
  require_square(a.type(), "expm");
  if (max_squarings < 0) throw ValueError(fmt::format("expm cannot square {} times", max_squarings));
  return on_floats({a}, [&](const Arrays& in) {
    if (in[0].size() == 0) return in[0];
    // Up to these norms, the approximants err by less than a rounding (Higham, 2005).
    const bool is_double = real_dtype(in[0].dtype()) == float64;
    const double reach = is_double ? 5.37 : 3.92;
    const Array size = numpy::linalg::matrix_norm(lax::stop_gradient(in[0]), {.keepdims = true, .ord = 1});
    const Array counts = maximum(ceil(log2(size / reach)), 0);
    const Array result = squared(pade(in[0] * exp2(-counts), is_double ? 13 : 7), counts, max_squarings);
    return where(counts <= max_squarings, result, NAN);
  });
}

std::pair<Array, Array> expm_frechet(const ArrayLike& a, const ArrayLike& e) {
  if (a.shape() != e.shape()) {
    throw ShapeError(fmt::format("expm_frechet needs matrices of one shape, but got {} and {}", a.type(), e.type()));
  }
  const Arrays out = on_floats_all({a, e}, [](const Arrays& in) -> Arrays {
    const flat::Duals duals = flat::jvp([](const Arrays& x) { return Arrays{expm(x[0])}; }, {in[0]}, {in[1]});
    return {duals.primals[0], duals.tangents[0]};
  });
  return {out[0], out[1]};
}

Array block_diag(Span<Array> blocks, Caller /*caller*/) {
  if (blocks.empty()) return zeros({1, 0});
  int64_t width = 0;
  for (const Array& block : blocks) {
    if (block.ndim() > 2) throw ShapeError(fmt::format("block_diag needs single matrices, but got {}", block.type()));
    width += block.ndim() == 0 ? 1 : block.dim(-1).value();
  }
  return fuse_list(blocks, [&](const Arrays& in) {
    Arrays bands;
    int64_t before = 0;
    for (const Array& block : in) {
      const Array matrix = atleast_2d(block);
      const int64_t end = before + matrix.dim(1).value();
      bands.push_back(pad(matrix, {{0, 0}, {before, width - end}}));
      before = end;
    }
    return concatenate(bands);
  });
}

Array toeplitz(const ArrayLike& c, const ArrayLike& r) {
  return fuse(atleast_1d(c), atleast_1d(r.is_null() ? conj(c) : Array(r)), [](const Array& column, const Array& row) {
    const Array values = flip(overlapped(flip(column, -1), row), -1);
    return banded(values, column.dim(-1), row.dim(-1), row.dim(-1).value() - 1, -1);
  });
}

Array hankel(const ArrayLike& c, const ArrayLike& r) {
  return fuse(atleast_1d(c), atleast_1d(r.is_null() ? zeros_like(c) : Array(r)),
              [](const Array& column, const Array& row) {
                return banded(overlapped(column, row), column.dim(-1), row.dim(-1), 0, 1);
              });
}

Array circulant(const ArrayLike& c) {
  return fuse(atleast_1d(c), [](const Array& column) {
    const Dim n = column.dim(-1);
    return banded(concatenate({column, column}, -1), n, n, n.value(), -1);
  });
}

Array hilbert(int64_t n, Caller /*caller*/) {
  require_sizes({n}, "hilbert");
  return 1 / cast(as_column(positions(n)) + positions(n) + 1, {default_float()});
}

}  // namespace lisse::scipy::linalg
