// Norms, condition numbers, ranks and determinants.

#include <cmath>

#include "linalg/matrices.h"
#include "lisse/custom_derivatives.h"
#include "lisse/linalg.h"

namespace lisse {
inline namespace numpy {
namespace {

using lax::linalg::triangular_solve;

// The root of a total that may be 0, where the derivative is taken to be 0 rather than 0 * infinity.
Array root_of(const Array& total, double degree) {
  const Array is_zero = total == 0;
  return where(is_zero, 0, power(where(is_zero, 1, total), 1 / degree));
}

Array norm_of_vectors(const Array& x, const Axes& axes, double ord, bool keepdims) {
  const ReduceOptions options{.keepdims = keepdims};
  if (ord == 2) {
    return root_of(sum(is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x), axes, options), 2);
  }
  const Array magnitude = abs(x);
  if (ord == 0) return sum(cast_like(x != 0, magnitude), axes, options);
  if (ord == 1) return sum(magnitude, axes, options);
  if (ord == INFINITY)
    return max(magnitude, axes, {.keepdims = keepdims, .initial = x.size() == 0 ? ArrayLike(0) : none});
  if (ord == -INFINITY) return min(magnitude, axes, options);
  const Array total = sum(power(magnitude, ord), axes, options);
  return ord > 0 ? root_of(total, ord) : power(total, 1 / ord);
}

// The vector norm of the singular values. One that is 0 is given a derivative of 0.
Array norm_of_spectra(const Array& x, const Axes& axes, double ord, bool keepdims) {
  const Array s = linalg::svdvals(moveaxis(x, axes, {-2, -1}));
  const Array result = norm_of_vectors(where(s == 0, 0, s), {s.ndim() - 1}, ord, false);
  return keepdims ? reshape(result, collapsed(x.shape(), axes)) : result;
}

// The greatest or least singular value (2), or sum of magnitudes along a column (1) or a row (infinity).
Array norm_of_matrices(const Array& x, const Axes& axes, double ord, bool keepdims) {
  if (std::abs(ord) == 2) return norm_of_spectra(x, axes, ord * INFINITY, keepdims);
  if (std::abs(ord) != 1 && !std::isinf(ord)) {
    throw ValueError(
        fmt::format("norm cannot take a matrix norm of order {}", ord),
        {.detail = "the orders are 1, -1, 2, -2, inf, -inf, the nuclear norm, and Frobenius's by default"});
  }
  const Array sums = sum(abs(x), axes[std::isinf(ord) ? 1 : 0], {.keepdims = true});
  return norm_of_vectors(sums, axes, ord > 0 ? INFINITY : -INFINITY, keepdims);
}

Array measured(const Array& x, const Axes& axes, const linalg::NormOptions& options,
               Array (*norm)(const Array&, const Axes&, double, bool)) {
  return fuse(as_inexact(x), [&](const Array& x) {
    return astype(norm(widened(x), axes, options.ord.value_or(2), options.keepdims), real_dtype(x.dtype()));
  });
}

// The determinant of the permutation, in the dtype of the factors.
Array parity(const lax::linalg::Lu& factors) {
  const Array swaps = count_nonzero(factors.pivots != positions(factors.pivots.dim(-1)), -1);
  return cast_like(1 - 2 * (swaps & 1), factors.lu);
}

// Laplace's expansion along a row, of the minor with the rows from there on and these columns.
Array expand_minor(const Array& a, const Ints& columns) {
  const int64_t row = a.dim(-1).value() - std::ssize(columns);
  Array total;
  for (size_t i = 0; i < columns.size(); ++i) {
    Ints others = columns;
    others.erase(others.begin() + i);
    Array term = a[{ellipsis, row, columns[i]}];
    if (!others.empty()) term *= expand_minor(a, others);
    total = i == 0 ? term : i % 2 == 0 ? total + term : total - term;
  }
  return total;
}

// The determinant and the adjugate, which is the determinant times the inverse. With u's last pivot set to 1, no step
// divides by it, so both are smooth where it is 0. An earlier pivot of 0 is moved by a rounding error, which moves the
// adjugate no further (Stewart, "On the adjugate matrix", 1998).
std::pair<Array, Array> det_and_adjugate(const Array& a) {
  const lax::linalg::Lu factors = lax::linalg::lu(a);
  const Dim n = a.dim(-1);
  const Array pivots = diagonal_of(factors.lu), is_last = positions(n) == n.value() - 1;
  const Array scale = lax::stop_gradient(max(abs(factors.lu), {-2, -1}));
  const double least = real_dtype(a.dtype()) == float64 ? 1e-150 : 1e-18;
  const Array nudge = as_column(where(scale == 0, least, scale * epsilon_of(a.dtype())));
  const Array divisors = where(is_last, 1, where(pivots == 0, pivots + nudge, pivots));
  const Array permutation = cast_like(as_column(factors.permutation) == positions(n), a);
  const Array lower =
      triangular_solve(factors.lu, permutation, {.left_side = true, .lower = true, .unit_diagonal = true});
  const Array weights = where(is_last, 1, span_of(pivots, pivots.ndim() - 1, n - 1, n));
  const Array upper = triangular_solve(where(on_diagonal(n), as_row(divisors), factors.lu), as_column(weights) * lower,
                                       {.left_side = true});
  return {parity(factors) * prod(pivots, -1), expand_dims(parity(factors) * prod(divisors, -1), {-2, -1}) * upper};
}

Array det_by_lu(const Array& a) {
  const auto value = [](const Arrays& in) {
    const lax::linalg::Lu factors = lax::linalg::lu(in[0]);
    return Arrays{parity(factors) * prod(diagonal_of(factors.lu), -1)};
  };
  const auto rule = [](const Arrays& in, const Arrays& tangents) {
    const auto [determinant, adjugate] = det_and_adjugate(in[0]);
    return flat::Duals{{determinant}, {sum(matrix_transpose(adjugate) * tangents[0], {-2, -1})}};
  };
  return flat::custom_jvp(value, rule, {a}, {.name = "det", .rules_may_capture = false})[0];
}

}  // namespace

Array linalg::norm(const ArrayLike& x, const AxisSet& axis, const NormOptions& options) {
  const Axes axes = resolve_axes(axis, x.type(), "norm");
  if (options.nuclear) {
    if (axes.size() != 2) throw ShapeError(fmt::format("the nuclear norm needs two axes, of {}", x.type()));
    return measured(x, axes, {options.keepdims, 1}, norm_of_spectra);
  }
  const bool is_flattened = !axis.listed() && !options.ord;
  if (!is_flattened && axes.size() != 1 && axes.size() != 2) {
    throw ShapeError(fmt::format("norm needs one axis or two, but got axes {} of {}", axes, x.type()),
                     {.hint = "vector_norm takes any number"});
  }
  return measured(x, axes, options, axes.size() == 2 && options.ord ? norm_of_matrices : norm_of_vectors);
}

Array linalg::vector_norm(const ArrayLike& x, const AxisSet& axis, const NormOptions& options) {
  if (options.nuclear) throw ValueError("vector_norm cannot take the nuclear norm, which is a matrix's");
  return measured(x, resolve_axes(axis, x.type(), "vector_norm"), options, norm_of_vectors);
}

Array linalg::matrix_norm(const ArrayLike& a, const NormOptions& options) {
  require_matrices(a.type(), "matrix_norm");
  return norm(a, {-2, -1}, options);
}

Array linalg::cond(const ArrayLike& a, const NormOptions& options) {
  const bool is_spectral = !options.nuclear && std::abs(options.ord.value_or(0)) == 2;
  (is_spectral ? require_matrices : require_square)(a.type(), "cond");
  if (shorter_side(a) == 0) throw ShapeError(fmt::format("cond needs a matrix with elements, but got {}", a.type()));
  return on_floats({a}, [&](const Arrays& in) {
    const NormOptions order{false, options.ord, options.nuclear};
    Array ratio;
    if (is_spectral) {
      const Array s = svdvals(in[0]), largest = s[{ellipsis, 0}], least = s[{ellipsis, -1}];
      ratio = *options.ord > 0 ? largest / least : least / largest;
    } else {
      ratio = matrix_norm(in[0], order) * matrix_norm(inv(in[0]), order);
    }
    // A NaN that wasn't in the matrix comes of its being singular.
    ratio = where(isnan(ratio) & ~any(isnan(in[0]), {-2, -1}), INFINITY, ratio);
    return options.keepdims ? expand_dims(ratio, {-2, -1}) : ratio;
  });
}

Array linalg::matrix_rank(const ArrayLike& a, const ArrayLike& rtol, const ArrayLike& tol) {
  if (!rtol.is_null() && !tol.is_null()) throw ValueError("matrix_rank takes rtol or tol, but not both");
  if (a.ndim() < 2) return astype(any(a != 0), default_int());
  const Array s = svdvals(widened(lax::stop_gradient(a)));
  if (!tol.is_null()) return count_nonzero(s > as_column(cast_like(tol, s)), -1);
  const ArrayLike relative = rtol.is_null() ? ArrayLike(longer_side(a) * epsilon_of(s.dtype())) : rtol;
  return count_nonzero(s > relative_to_largest(s, cast_like(relative, s)), -1);
}

Array linalg::det(const ArrayLike& a) {
  require_square(a.type(), "det");
  return on_floats({a}, [](const Arrays& in) {
    constexpr int64_t kLargestExpanded = 3;
    const int64_t n = shorter_side(in[0]);
    if (n == 0) return ones(stack_shape(in[0]), in[0].dtype());
    return n <= kLargestExpanded ? expand_minor(in[0], axis_range(0, n)) : det_by_lu(in[0]);
  });
}

std::pair<Array, Array> linalg::slogdet(const ArrayLike& a) {
  require_square(a.type(), "slogdet");
  const Arrays out = on_floats_all({a}, [](const Arrays& in) -> Arrays {
    const lax::linalg::Lu factors = lax::linalg::lu(in[0]);
    const Array pivots = diagonal_of(factors.lu), is_singular = any(pivots == 0, -1);
    const Array signs = is_complex(pivots.dtype()) ? pivots / abs(pivots) : sign(pivots);
    return {where(is_singular, 0, parity(factors) * prod(signs, -1)), sum(log(abs(pivots)), -1)};
  });
  return {out[0], out[1]};
}

}  // namespace numpy
}  // namespace lisse
