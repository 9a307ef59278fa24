#include <algorithm>
#include <numbers>

#include "lisse/numpy.h"
#include "numpy/common.h"
#include "numpy/formula.h"
#include "numpy/series.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

using std::numbers::pi;

Array cumulative(const Array& x, OptionalAxis axis, OptionalDType dtype, bool include_initial, bool product) {
  const std::string_view name = product ? "cumulative_prod" : "cumulative_sum";
  if (!axis && x.ndim() != 1) throw ShapeError(fmt::format("{} needs an axis for {}", name, x.type()));
  const int64_t along = normalize_axis(axis.value_or(0), x.type(), name);
  const Array totals = (product ? cumprod : cumsum)(x, along, dtype.value_or(total_dtype(x.dtype())));
  if (!include_initial) return totals;
  return concatenate({full_like(totals, product ? 1 : 0, {}, with_size(x.shape(), along, 1)), totals}, along);
}

// Python's x[..., start:stop].
Array part(const Array& x, std::optional<Dim> start, std::optional<Dim> stop = {}) {
  return x[{ellipsis, Slice{start, stop}}];
}

// The slopes, along the last axis, of the parabola through each sample and its neighbours.
Array slopes_at_samples(const Array& samples, const Array& distances, int64_t edge_order) {
  const bool is_even = distances.ndim() == 0;
  const Array steps = is_even ? broadcast_to(distances, {samples.dim(-1) - 1}) : diff(distances);
  const Array chords = diff(samples) / steps;
  const Array bends = diff(chords) / (part(steps, 0, -1) + part(steps, 1));
  // Between even steps a sample has no share in its own slope, even if it is NaN.
  const Array inner = is_even ? (part(samples, 2) - part(samples, 0, -2)) / (2 * distances)
                              : part(chords, 0, -1) + bends * part(steps, 0, -1);
  if (edge_order == 1) return concatenate({part(chords, 0, 1), inner, part(chords, -1)}, -1);
  return concatenate({part(chords, 0, 1) - part(bends, 0, 1) * part(steps, 0, 1), inner,
                      part(chords, -1) + part(bends, -1) * part(steps, -1)},
                     -1);
}

// `shape` at `size` points from -1 to 1.
Array window(int64_t size, Array (*shape)(const Array&)) {
  if (size <= 1) return ones({std::max<int64_t>(size, 0)});
  return fuse(linspace(-1, 1, size), [&](const Array& t) { return shape(t); });
}

std::pair<Array, Array> polynomials(const ArrayLike& p, const ArrayLike& q, std::string_view operation) {
  for (const ArrayLike* each : {&p, &q}) {
    if (each->ndim() != 1 || each->size() == 0) {
      throw ShapeError(
          fmt::format("{} needs vectors of coefficients, but got {} and {}", operation, p.type(), q.type()));
    }
  }
  return promote_inexact(p, q);
}

// With leading zeros, to have as many coefficients as `other` if that has more.
Array lengthened(const Array& p, const Array& other) {
  require_min_ndim(p, 1, "a polynomial");
  require_min_ndim(other, 1, "a polynomial");
  const int64_t missing = std::max<int64_t>(other.dim(0).value() - p.dim(0).value(), 0);
  return concatenate({zeros_like(p, {}, with_size(p.shape(), 0, missing)), p});
}

// By Faddeev and LeVerrier's recurrence.
Array characteristic_polynomial(const Array& matrix) {
  const int64_t size = matrix.dim(0).value();
  Arrays coefficients{ones({}, matrix.dtype())};
  Array product = zeros_like(matrix);
  for (int64_t k = 1; k <= size; ++k) {
    product = matmul(matrix, product + coefficients.back() * identity(size, matrix.dtype()));
    coefficients.push_back(-trace(product) / k);
  }
  return stack(coefficients);
}

void require_order(int64_t order, std::string_view operation) {
  if (order < 0) throw ValueError(fmt::format("{} needs an order of 0 or more, but got {}", operation, order));
}

}  // namespace

Array cumulative_sum(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype, bool include_initial) {
  return cumulative(x, axis, dtype, include_initial, /*product=*/false);
}

Array cumulative_prod(const ArrayLike& x, OptionalAxis axis, OptionalDType dtype, bool include_initial) {
  return cumulative(x, axis, dtype, include_initial, /*product=*/true);
}

Array diff(const ArrayLike& x, int64_t n, int64_t axis, const ArrayLike& prepend, const ArrayLike& append) {
  require_order(n, "diff");
  const int64_t along = normalize_axis(axis, x.type(), "diff");
  if (n == 0) return x;
  Arrays pieces;
  for (const ArrayLike* piece : {&prepend, &x, &append}) {
    if (piece->is_null()) continue;
    const Array typed = cast(*piece, common_element(*piece, x));
    pieces.push_back(typed.ndim() == 0 ? broadcast_to(typed, with_size(x.shape(), along, 1)) : typed);
  }
  return fuse_list(pieces, [&](const Arrays& in) {
    Array result = concatenate(in, along);
    for (int64_t i = 0; i < n && result.dim(along) != 0; ++i) {
      const Dim size = result.dim(along);
      const Array later = span_of(result, along, 1, size), earlier = span_of(result, along, 0, size - 1);
      result = result.dtype() == bool_ ? later != earlier : later - earlier;
    }
    return result;
  });
}

Array ediff1d(const ArrayLike& x, const ArrayLike& to_end, const ArrayLike& to_begin) {
  Arrays pieces{diff(ravel(x))};
  if (!to_begin.is_null()) pieces.insert(pieces.begin(), cast_like(to_begin, x));
  if (!to_end.is_null()) pieces.push_back(cast_like(to_end, x));
  return concatenate(pieces, std::nullopt);
}

Array gradient(const ArrayLike& samples, int64_t axis, const ArrayLike& spacing, int64_t edge_order) {
  const Dim size = samples.dim(normalize_axis(axis, samples.type(), "gradient"));
  if (edge_order != 1 && edge_order != 2) {
    throw ValueError(fmt::format("gradient needs an edge_order of 1 or 2, but got {}", edge_order));
  }
  if (size.is_static() && size.value() <= edge_order) {
    throw ShapeError(
        fmt::format("gradient needs more than {} samples along axis {} of {}", edge_order, axis, samples.type()));
  }
  if (spacing.ndim() != 0 && spacing.shape() != Shape{size}) {
    throw ShapeError(fmt::format("gradient needs one distance or {} coordinates, but got {}", size, spacing.type()));
  }
  const auto [values, distances] = promote_inexact(samples, spacing);
  return fuse(values, distances, [&](const Array& values, const Array& distances) {
    return moveaxis(slopes_at_samples(moveaxis(values, axis, -1), distances, edge_order), -1, axis);
  });
}

Array trapezoid(const ArrayLike& y, const ArrayLike& x, const ArrayLike& dx, int64_t axis) {
  normalize_axis(axis, y.type(), "trapezoid");
  const auto [heights, given] = promote_inexact(y, x.is_null() ? dx : x);
  return fuse(heights, given, [&](const Array& heights, const Array& given) {
    const Array rows = moveaxis(heights, axis, -1), along = given.ndim() > 1 ? moveaxis(given, axis, -1) : given;
    return sum((x.is_null() ? along : diff(along)) * (part(rows, 1) + part(rows, 0, -1)), -1) / 2;
  });
}

Array interp(const ArrayLike& x, const ArrayLike& xp, const ArrayLike& fp, const InterpOptions& options) {
  require_real(x, "interp");
  require_real(xp, "interp");
  if (xp.ndim() != 1 || xp.shape() != fp.shape() || xp.size() == 0) {
    throw ShapeError(
        fmt::format("interp needs xp and fp to be vectors of one length, but got {} and {}", xp.type(), fp.type()));
  }
  auto [queries, knots] = promote_inexact(x, xp);
  Array heights = cast(fp, common_element(fp, knots));
  if (!options.period.is_null()) {
    const Array period = abs(cast_like(options.period, knots)), order = argsort(knots % period);
    const Array inner = (knots % period)[order];
    queries = queries % period;
    knots = concatenate({part(inner, -1) - period, inner, part(inner, 0, 1) + period});
    heights = heights[pad(order, {{1, 1}}, {PadMode::kWrap})];
  }
  const auto beyond = [&](const ArrayLike& given, int64_t end) {
    return given.is_null() ? heights[end] : cast_like(given, heights);
  };
  return fuse_list(
      {queries, knots, heights, beyond(options.left, 0), beyond(options.right, -1)}, [&](const Arrays& in) {
        const Array &x = in[0], &xp = in[1], &fp = in[2];
        const Array after = clip(searchsorted(xp, x, Side::kRight), 1, size_operand(xp.size() - 1));
        const auto near = [&](const Array& table, int back) {
          return take(table, after - back, 0, {OutOfBounds::kClip});
        };
        const Array width = near(xp, 0) - near(xp, 1), rise = near(fp, 0) - near(fp, 1);
        Array result =
            where(width == 0, near(fp, 0), near(fp, 1) + (x - near(xp, 1)) / where(width == 0, 1, width) * rise);
        if (!options.extrapolate_left) result = where(x < xp[0], in[3], result);
        return options.extrapolate_right ? result : where(x > xp[-1], in[4], result);
      });
}

Array unwrap(const ArrayLike& x, const ArrayLike& discont, int64_t axis, const ArrayLike& period) {
  require_real(x, "unwrap");
  const int64_t along = normalize_axis(axis, x.type(), "unwrap");
  const auto [angles, turn] = promote_inexact(x, period.is_null() ? ArrayLike(2 * pi) : period);
  if (x.size() == 0) return angles;
  return fuse(angles, turn, discont, [&](const Array& angles, const Array& turn, const Array& discont) {
    const Array jumps = diff(angles, 1, along, span_of(angles, along, 0, 1));
    const Array turns = sign(jumps) * ceil(abs(jumps) / turn - 0.5);  // a jump of exactly half a period stays
    return angles - turn * cumsum(discont.is_null() ? turns : where(abs(jumps) < discont, 0, turns), along);
  });
}

Array bartlett(int64_t size, Caller) {
  return window(size, [](const Array& t) { return 1 - abs(t); });
}

Array blackman(int64_t size, Caller) {
  return window(size, [](const Array& t) { return 0.42 + 0.5 * cos(pi * t) + 0.08 * cos(2 * pi * t); });
}

Array hamming(int64_t size, Caller) {
  return window(size, [](const Array& t) { return 0.54 + 0.46 * cos(pi * t); });
}

Array hanning(int64_t size, Caller) {
  return window(size, [](const Array& t) { return 0.5 + 0.5 * cos(pi * t); });
}

Array kaiser(int64_t size, const ArrayLike& beta) {
  require_real(beta, "kaiser");
  const Array radius = window(size, [](const Array& t) { return sqrt((1 - t) * (1 + t)); });
  // Scaled, since i0 overflows where the ratio doesn't.
  const auto ratio = [](const Arrays& in) {
    return bessel_i(in[0] * in[1], 0, /*scaled=*/true) / bessel_i(in[0], 0, /*scaled=*/true) *
           exp(in[0] * sign(in[0]) * (in[1] - 1));
  };
  return fused_inexact("kaiser", {beta, radius}, ratio, float64);
}

Array polyval(const ArrayLike& p, const ArrayLike& x) {
  require_min_ndim(p, 1, "polyval");
  const auto [coefficients, points] = promote_inexact(p, x);
  return fuse(coefficients, points, [](const Array& p, const Array& x) {
    Array value = zeros_like(x);
    for (const Array& coefficient : unstack(p)) value = value * x + coefficient;
    return value;
  });
}

Array polyadd(const ArrayLike& p, const ArrayLike& q) { return lengthened(p, q) + lengthened(q, p); }
Array polysub(const ArrayLike& p, const ArrayLike& q) { return lengthened(p, q) - lengthened(q, p); }

Array polymul(const ArrayLike& p, const ArrayLike& q) {
  const auto [left, right] = polynomials(p, q, "polymul");
  return fuse(left, right, [](const Array& p, const Array& q) {
    // Reading the padded table of products with shorter rows lines up the terms of each power in a column.
    const Dim rows = p.size(), length = rows + q.size() - 1;
    const Array products = ravel(pad(outer(p, q), {{0, 0}, {0, rows.value()}}));
    return sum(reshape(span_of(products, 0, 0, rows * length), {rows, length}), 0);
  });
}

std::pair<Array, Array> polydiv(const ArrayLike& p, const ArrayLike& q) {
  auto [rest, divisor] = polynomials(p, q, "polydiv");
  const int64_t length = q.size().value(), steps = p.size().value() - length + 1;
  if (steps <= 0) return {zeros({1}, rest.dtype()), rest};
  Arrays quotient;
  for (int64_t i = 0; i < steps; ++i) {
    quotient.push_back(rest[i] / divisor[0]);
    rest = at(at(rest, Slice{i, i + length}).subtract(quotient.back() * divisor), i).set(0);
  }
  return {stack(quotient), rest};
}

Array polyder(const ArrayLike& p, int64_t order) {
  require_order(order, "polyder");
  require_ndim(p, 1, "polyder");
  Array result = as_inexact(p);
  for (int64_t i = 0; i < order && result.size() != 0; ++i) {
    result = part(result, 0, -1) * arange(result.size().value() - 1, 0, -1);
  }
  return result;
}

Array polyint(const ArrayLike& p, int64_t order, const ArrayLike& constants) {
  require_order(order, "polyint");
  require_ndim(p, 1, "polyint");
  auto [result, given] = promote_inexact(p, constants.is_null() ? ArrayLike(0) : constants);
  given = broadcast_to(given, {order});
  for (int64_t i = 0; i < order; ++i) result = append(result / arange(result.size().value(), 0, -1), given[i]);
  return result;
}

Array poly(const ArrayLike& roots) {
  const Array values = astype(atleast_1d(roots), inexact_dtype(roots.dtype()));
  if (values.ndim() == 2 && values.dim(0) == values.dim(1)) {
    // The recurrence loses digits, so it is given more.
    const Array wide = astype(values, is_complex(values.dtype()) ? complex128 : float64);
    return astype(characteristic_polynomial(wide), values.dtype());
  }
  if (values.ndim() != 1)
    throw ShapeError(fmt::format("poly needs a vector or a square matrix, but got {}", roots.type()));
  Array result = ones(values.size() == 0 ? Shape{} : Shape{1}, values.dtype());
  for (const Array& root : unstack(values)) result = pad(result, {{0, 1}}) - root * pad(result, {{1, 0}});
  return result;
}

Array vander(const ArrayLike& x, std::optional<int64_t> columns, bool increasing) {
  require_ndim(x, 1, "vander");
  const int64_t count = columns.value_or(x.size().value());
  require_sizes({count}, "vander");
  const Array powers = cumprod(where(positions(count) == 0, 1, expand_dims(x, 1)), 1);
  return increasing ? powers : flip(powers, 1);
}

}  // namespace numpy
}  // namespace lisse
