// The functions of polynomials that need a factorisation.

#include <cmath>

#include "linalg/matrices.h"
#include "lisse/linalg.h"

namespace lisse {
inline namespace numpy {
namespace {

// The eigenvalues of the companion matrix.
Array roots_of(const Array& p) {
  const Dim degree = p.dim(0) - 1;
  const Array top = -span_of(p, 0, 1, p.dim(0)) / span_of(p, 0, 0, 1);
  return linalg::eigvals(where(as_column(positions(degree)) == 0, top, eye(degree, {}, -1, p.dtype())));
}

// Moving leading zeros to the end adds as many roots at 0, which are then marked.
Array roots_or_nan(const Array& p, const Array& zeros) {
  const Array found = roots_of(where(zeros == p.dim(0).value(), 1, roll(p, -zeros)));
  const Array ordered = take(found, argsort(found == 0), 0, {.mode = OutOfBounds::kPromiseInBounds});
  return where(positions(found.dim(0)) < found.dim(0).value() - zeros, ordered, Scalar::complex(NAN, NAN));
}

}  // namespace

Array roots(const ArrayLike& p, bool strip_zeros) {
  const Array coefficients = widened(as_inexact(atleast_1d(p)));
  require_ndim(coefficients, 1, "roots");
  const int64_t count = coefficients.dim(0).value();
  const DType dtype = complex_dtype(coefficients.dtype());
  if (count < 2) return zeros({0}, dtype);
  const Array leading = fuse(coefficients, [&](const Array& c) { return min(where(c == 0, count, positions(count))); });
  if (!strip_zeros) return fuse(coefficients, leading, roots_or_nan);
  const auto start = leading.item<int64_t>();
  return count - start < 2 ? zeros({0}, dtype) : fuse(span_of(coefficients, 0, start, count), roots_of);
}

Polyfit polyfit(const ArrayLike& x, const ArrayLike& y, int64_t degree, const PolyfitOptions& options) {
  if (degree < 0) throw ValueError(fmt::format("polyfit needs a degree of at least 0, but got {}", degree));
  if (x.ndim() != 1 || x.size() == 0 || (y.ndim() != 1 && y.ndim() != 2) || y.dim(0) != x.dim(0)) {
    throw ShapeError(fmt::format("polyfit cannot fit {} to {}", y.type(), x.type()),
                     {.detail = "x must be a vector with elements, and y a vector or a matrix with a row for each"});
  }
  if (!options.weights.is_null() && options.weights.shape() != x.shape()) {
    throw ShapeError(
        fmt::format("polyfit needs a weight for each of {}, but got {}", x.type(), options.weights.type()));
  }
  const int64_t points = x.dim(0).value(), terms = degree + 1;
  if (options.covariance == PolyfitOptions::kScaled && points <= terms) {
    throw ValueError(
        fmt::format("polyfit cannot estimate the noise from {} points and {} coefficients", points, terms));
  }
  const auto [abscissas, ordinates] = promote_inexact(x, y);
  const DType parts = working_dtype(real_dtype(abscissas.dtype()));
  const Array rcond =
      cast(options.rcond.is_null() ? ArrayLike(points * epsilon_of(parts)) : options.rcond, {parts, true});
  const Array weights = options.weights.is_null() ? ones(x.shape(), abscissas.dtype()) : Array(options.weights);
  const bool is_single = y.ndim() == 1;
  Arrays out = on_floats_all({abscissas, ordinates, weights, rcond}, [&](const Arrays& in) {
    const auto per_row = [&](const Array& v) { return is_single ? v : as_column(v); };
    const Array powers = vander(in[0], terms) * as_column(in[2]), scale = linalg::norm(powers, 0);
    const Array system = powers / scale;
    const auto [scaled, residuals, rank, s] = linalg::lstsq(system, in[1] * per_row(in[2]), real(in[3]));
    Arrays results{scaled / per_row(scale), residuals, rank, s};
    if (options.covariance == PolyfitOptions::kNone) return results;
    const Array unscaled = linalg::inv(matmul(matrix_transpose(system), system)) / outer(scale, scale);
    const Array noise = residuals / (points - terms);
    const Array each = is_single ? unscaled : as_column(unscaled);
    results.push_back(options.covariance == PolyfitOptions::kScaled ? each * noise : each);
    return results;
  });
  out.resize(5);
  return {out[0], out[1], out[2], out[3], cast(rcond, {parts}), out[4]};
}

}  // namespace numpy
}  // namespace lisse
