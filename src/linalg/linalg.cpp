// NumPy's names for the factorisations, and what is solved or multiplied with them.

#include "lisse/linalg.h"

#include "linalg/matrices.h"
#include "lisse/custom_derivatives.h"

namespace lisse {
inline namespace numpy {
namespace linalg {
namespace {

// Takes a and the relative tolerance. Gives the pseudo-inverse, the rank and the singular values.
Arrays invert_spectrum(const Arrays& in) {
  const auto [u, s, vh] = svd(in[0], false);
  const Array is_dropped = s <= relative_to_largest(s, in[1]);
  const Array inverse = matmul(adjoint(vh) * as_row(where(is_dropped, 0, 1 / where(is_dropped, 1, s))), adjoint(u));
  return {inverse, count_nonzero(~is_dropped & ~isnan(s), -1), s};
}

// The derivative at a constant rank (Golub and Pereyra, 1973). That of the singular vectors would be infinite wherever
// two singular values are equal.
Arrays pseudo_inverse(const Array& a, const Array& rtol) {
  const auto rule = [](const Arrays& in, const Arrays& tangents) {
    const Arrays out = pseudo_inverse(in[0], in[1]);
    const Array &x = in[0], &p = out[0], &dx = tangents[0];
    // A wide matrix goes by its adjoint, so that no product has the longer side twice.
    const auto of_tall = [](const Array& x, const Array& p, const Array& dx) {
      const Array dxh = adjoint(dx), left = matmul(matmul(p, adjoint(p)), dxh), right = matmul(dxh, adjoint(p));
      return left + matmul(right - matmul(matmul(p, x), right) - matmul(left, x) - matmul(p, dx), p);
    };
    const bool is_tall = x.dim(-1) == shorter_side(x);
    const Array dp = is_tall ? of_tall(x, p, dx) : adjoint(of_tall(adjoint(x), adjoint(p), adjoint(dx)));
    const flat::Duals s = flat::jvp([](const Arrays& y) { return Arrays{svdvals(y[0])}; }, {x}, {dx});
    return flat::Duals{out, {dp, Array(), s.tangents[0]}};
  };
  return flat::custom_jvp(invert_spectrum, rule, {a, rtol}, {.name = "pinv", .rules_may_capture = false});
}

// A tolerance in the real dtype that a is worked on in.
Array tolerance_for(DType dtype, const ArrayLike& given, int64_t default_epsilons) {
  const DType parts = working_dtype(real_dtype(inexact_dtype(dtype)));
  if (given.is_null()) return Array::scalar(static_cast<double>(default_epsilons) * epsilon_of(parts), {parts});
  return lax::stop_gradient(cast(given, {parts}));
}

// A tolerance as an argument of on_floats, which it must not promote.
Array weakly(const Array& tolerance) { return cast(tolerance, {tolerance.dtype(), true}); }

}  // namespace

Array cholesky(const ArrayLike& a, const CholeskyOptions& options) {
  require_square(a.type(), "cholesky");
  if (!options.upper) return lax::linalg::cholesky(a, options.symmetrize_input);
  return on_floats(
      {a}, [&](const Arrays& in) { return adjoint(lax::linalg::cholesky(adjoint(in[0]), options.symmetrize_input)); });
}

std::pair<Array, Array> qr(const ArrayLike& a, bool complete) {
  const lax::linalg::Qr factors = lax::linalg::qr(a, {.full_matrices = complete});
  return {factors.q, factors.r};
}

std::tuple<Array, Array, Array> svd(const ArrayLike& a, bool full_matrices) {
  const lax::linalg::Svd factors = lax::linalg::svd(a, {.full_matrices = full_matrices});
  return {factors.u, factors.s, factors.vh};
}

Array svdvals(const ArrayLike& a) { return lax::linalg::svd(a, {.compute_uv = false}).s; }

std::pair<Array, Array> eigh(const ArrayLike& a, const HermitianOptions& options) {
  const lax::linalg::Eigh factors = lax::linalg::eigh(a, {options.lower, options.symmetrize_input});
  return {factors.eigenvalues, factors.eigenvectors};
}

Array eigvalsh(const ArrayLike& a, const HermitianOptions& options) {
  return lax::linalg::eigh(a, {options.lower, options.symmetrize_input, false}).eigenvalues;
}

std::pair<Array, Array> eig(const ArrayLike& a) {
  const lax::linalg::Eig factors = lax::linalg::eig(a, {.compute_left_eigenvectors = false});
  return {factors.eigenvalues, factors.right_eigenvectors};
}

Array eigvals(const ArrayLike& a) { return lax::linalg::eig(a, {false, false}).eigenvalues; }

Array solve(const ArrayLike& a, const ArrayLike& b) {
  const bool is_vector = b.ndim() == 1;
  require_system(a.type(), b.type(), "solve");
  return on_floats({a, b}, [&](const Arrays& in) {
    return is_vector ? squeeze(solve_by_lu(in[0], as_column(in[1])), -1) : solve_by_lu(in[0], in[1]);
  });
}

Array inv(const ArrayLike& a) {
  require_square(a.type(), "inv");
  return on_floats({a}, [](const Arrays& in) { return solve_by_lu(in[0], identity_like(in[0])); });
}

Array pinv(const ArrayLike& a, const ArrayLike& rtol) {
  require_matrices(a.type(), "pinv");
  const Array tolerance = tolerance_for(a.dtype(), rtol, 10 * longer_side(a));
  if (!broadcasts_to(tolerance.shape(), stack_shape(a))) {
    throw ShapeError(
        fmt::format("pinv needs one rtol, or one for each matrix of {}, but got {}", a.type(), rtol.type()));
  }
  return on_floats({as_inexact(a), weakly(tolerance)},
                   [](const Arrays& in) { return pseudo_inverse(in[0], real(in[1]))[0]; });
}

std::tuple<Array, Array, Array, Array> lstsq(const ArrayLike& a, const ArrayLike& b, const ArrayLike& rcond) {
  if (a.ndim() != 2 || (b.ndim() != 1 && b.ndim() != 2) || a.dim(0) != b.dim(0)) {
    throw ShapeError(fmt::format("lstsq cannot solve {} for {}", a.type(), b.type()),
                     {.detail = "it needs a matrix, and a vector or a matrix with as many rows"});
  }
  const auto [matrix, targets] = promote_inexact(a, b);
  const Array tolerance = tolerance_for(matrix.dtype(), rcond, longer_side(a));
  require_ndim(tolerance, 0, "lstsq's rcond");
  const Arrays out = on_floats_all({matrix, targets, weakly(tolerance)}, [](const Arrays& in) -> Arrays {
    const Array rtol = real(in[2]);
    const Arrays inverse = pseudo_inverse(in[0], where(rtol < 0, epsilon_of(rtol.dtype()), rtol));
    // The second step wins back the digits that multiplying by an inverse loses.
    Array x = matmul(inverse[0], in[1]);
    x += matmul(inverse[0], in[1] - matmul(in[0], x));
    const Array residual = in[1] - matmul(in[0], x);
    return {x, atleast_1d(sum(real(conj(residual) * residual), 0)), inverse[1], inverse[2]};
  });
  return {out[0], out[1], out[2], out[3]};
}

Array tensorsolve(const ArrayLike& a, const ArrayLike& b, const Axes& axes) {
  const Array moved = moveaxis(a, axes, axis_range(-std::ssize(axes), 0));
  if (moved.ndim() < b.ndim() || stack_shape(moved, moved.ndim() - b.ndim()) != b.shape() ||
      a.size() != b.size() * b.size()) {
    throw ShapeError(fmt::format("tensorsolve cannot solve {} for {}", moved.type(), b.type()),
                     {.detail = "a's first axes must be b's, and its others must hold as many elements"});
  }
  const Shape shape(moved.shape().begin() + b.ndim(), moved.shape().end());
  return reshape(solve(reshape(moved, {b.size(), b.size()}), ravel(b)), shape);
}

Array tensorinv(const ArrayLike& a, int64_t ind) {
  const int64_t cut = std::clamp<int64_t>(ind, 0, a.ndim());
  const Shape rows(a.shape().begin(), a.shape().begin() + cut), columns(a.shape().begin() + cut, a.shape().end());
  const Dim n = element_count(rows);
  if (ind < 1 || ind != cut || n != element_count(columns)) {
    throw ShapeError(fmt::format("tensorinv cannot make a square matrix of {} with {} axes as rows", a.type(), ind));
  }
  return reshape(inv(reshape(a, {n, n})), joined(columns, rows));
}

Array matrix_power(const ArrayLike& a, int64_t n) {
  require_square(a.type(), "matrix_power");
  if (n == 0) return broadcast_to(identity_like(a), a.shape());
  return fuse(a, [&](const Array& x) {
    Array power = n < 0 ? inv(x) : x, result;
    for (uint64_t bits = n < 0 ? -static_cast<uint64_t>(n) : n; bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result = result.is_null() ? power : matmul(result, power);
      if (bits > 1) power = matmul(power, power);
    }
    return result;
  });
}

Array multi_dot(Span<Array> matrices, Caller /*caller*/) {
  const size_t count = matrices.size();
  if (count < 2) throw ValueError(fmt::format("multi_dot needs at least two matrices, but got {}", count));
  // Matrix i is sizes[i] by sizes[i + 1].
  std::vector<double> sizes{1};
  for (size_t i = 0; i < count; ++i) {
    const Array& matrix = matrices[i];
    if (matrix.ndim() != 2 && (matrix.ndim() != 1 || (i > 0 && i + 1 < count))) {
      throw ShapeError(
          fmt::format("multi_dot needs matrices, or a vector at an end, but number {} is {}", i, matrix.type()));
    }
    if (i == 0 && matrix.ndim() == 2) sizes[0] = static_cast<double>(matrix.dim(0).value());
    sizes.push_back(i > 0 && matrix.ndim() == 1 ? 1 : static_cast<double>(matrix.dim(-1).value()));
  }
  // The cheapest cut of each run of matrices follows from those of the shorter runs.
  struct Run {
    double cost = 0;
    size_t cut = 0;
  };
  std::vector<Run> runs((count + 1) * (count + 1));
  const auto run = [&](size_t begin, size_t end) -> Run& { return runs[begin * (count + 1) + end]; };
  for (size_t end = 2; end <= count; ++end) {
    for (size_t begin = end - 1; begin-- > 0;) {
      for (size_t cut = begin + 1; cut < end; ++cut) {
        const double cost = run(begin, cut).cost + run(cut, end).cost + sizes[begin] * sizes[cut] * sizes[end];
        if (cut == begin + 1 || cost < run(begin, end).cost) run(begin, end) = {cost, cut};
      }
    }
  }
  const auto product = [&](const auto& self, size_t begin, size_t end) -> Array {
    if (end - begin == 1) return matrices[begin];
    return matmul(self(self, begin, run(begin, end).cut), self(self, run(begin, end).cut, end));
  };
  return product(product, 0, count);
}

}  // namespace linalg
}  // namespace numpy
}  // namespace lisse
