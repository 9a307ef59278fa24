#include <algorithm>
#include <cmath>

#include "lisse/config.h"
#include "lisse/numpy.h"
#include "numpy/common.h"
#include "primitives/indexing.h"
#include "primitives/sizes.h"

namespace lisse {
inline namespace numpy {
namespace {

// `weights`, which has the shape of x or of its `axes`, spread to the shape of x.
Array spread_weights(const Array& weights, const Array& x, const Axes& axes, std::string_view operation) {
  if (weights.shape() == x.shape()) return weights;
  if (weights.shape() != pick(x.shape(), axes)) {
    throw ShapeError(fmt::format("{} needs weights of the shape of {}, or of its axes {}, but got {}", operation,
                                 x.type(), axes, weights.type()));
  }
  const Array padded = expand_dims(weights, axis_range(weights.ndim(), x.ndim()));
  return broadcast_to(moveaxis(padded, axis_range(0, weights.ndim()), axes), x.shape());
}

// x with `axes` merged into one last axis.
Array as_rows(const Array& x, const Axes& axes) {
  const Axes rest = other_axes(axes, x.ndim());
  return reshape(transpose(x, joined(rest, axes)),
                 joined(pick(x.shape(), rest), {element_count(pick(x.shape(), axes))}));
}

Array elements_at(const Array& rows, const Array& ranks) {
  return take_along_axis(rows, astype(ranks, index_dtype(rows.dim(-1))), -1,
                         {.mode = OutOfBounds::kClip, .wrap_negative_indices = false});
}

// In these two, `rows` is [..., n], `q` is [k] and the result is [..., k].
Array weighted_quantiles(const Array& rows, const Array& weights, const Array& q) {
  const Array order = argsort(rows), values = elements_at(rows, order);
  const Array totals = cumsum(where(isnan(values), 0, astype(elements_at(weights, order), q.dtype())), -1);
  const Array shares = expand_dims(totals / totals[{ellipsis, Slice{-1}}], -2);
  return elements_at(values, count_nonzero((shares < expand_dims(q, -1)) | (shares == 0), -1));
}

Array plain_quantiles(const Array& rows, const Array& q, QuantileMethod method) {
  const Array values = sort(rows), count = astype(count_nonzero(rows == rows, -1, true), q.dtype());
  const Array rank = q * (count - 1);
  if (method == QuantileMethod::kInvertedCdf) return elements_at(values, ceil(q * count) - 1);
  if (method == QuantileMethod::kNearest) return elements_at(values, rint(rank));
  const Array lower = elements_at(values, floor(rank)), higher = elements_at(values, ceil(rank));
  if (method == QuantileMethod::kLower) return lower;
  if (method == QuantileMethod::kHigher) return higher;
  if (method == QuantileMethod::kMidpoint) return lower / 2 + higher / 2;
  const Array share = cast_like(rank - floor(rank), rows);
  return where(share == 0, lower, lower * (1 - share) + higher * share);
}

// `whole` is the q of the greatest element.
Array quantiles(const Array& x, const ArrayLike& q, int whole, const AxisSet& axis, const QuantileOptions& options,
                bool skip_nans) {
  const std::string_view name = whole == 1 ? "quantile" : "percentile";
  require_real(x, name);
  require_real(q, name);
  const Axes axes = resolve_axes(axis, x.type(), name);
  if (!options.weights.is_null() && options.method != QuantileMethod::kInvertedCdf) {
    throw ValueError(fmt::format("{} takes weights only with the method \"inverted_cdf\"", name));
  }
  const DType dtype = inexact_dtype(x.dtype());
  const Shape reduced = options.keepdims ? collapsed(x.shape(), axes) : pick(x.shape(), other_axes(axes, x.ndim()));
  const Shape shape = joined(q.shape(), reduced);
  if (x.size() == 0) return full(shape, std::nan(""), dtype);

  const Array levels = q.number() || !is_floating(q.dtype()) ? astype(q, float64) : widened(q);
  return fuse(x, levels, options.weights, [&](const Array& x, const Array& levels, const Array& weights) {
    check(~((levels >= 0) & (levels <= whole)), astype(levels, int32), ErrorKind::kValue,
          fmt::format("{} needs every q to lie between 0 and {}", name, whole));
    const Array rows = as_rows(astype(x, working_dtype(dtype)), axes), q = ravel(levels) / whole;
    Array result = weights.is_null()
                       ? plain_quantiles(rows, q, options.method)
                       : weighted_quantiles(rows, as_rows(spread_weights(weights, x, axes, name), axes), q);
    if (!skip_nans) result = where(any(isnan(rows), -1, {.keepdims = true}), std::nan(""), result);
    return astype(reshape(moveaxis(result, -1, 0), shape), dtype);
  });
}

// A row for each variable.
Array variables(const Array& x, bool rowvar) {
  if (x.ndim() > 2) throw ShapeError(fmt::format("cov needs a vector or a matrix, but got {}", x.type()));
  return x.ndim() == 2 && !rowvar ? transpose(x) : atleast_2d(x);
}

Array observation_weights(const Array& weights, const Array& data) {
  if (weights.is_null()) return ones({data.dim(1)}, real_dtype(data.dtype()));
  if (weights.shape() != Shape{data.dim(1)}) {
    throw ShapeError(
        fmt::format("cov needs a weight for each of {} observations, but got {}", data.dim(1), weights.type()));
  }
  return astype(weights, real_dtype(data.dtype()));
}

void require_weights(const Array& weights, const Shape& shape, std::string_view operation) {
  if (!weights.is_null() && weights.shape() != shape) {
    throw ShapeError(fmt::format("{} needs weights of shape {}, but got {}", operation, shape, weights.type()));
  }
}

// Returns `edges`. Out of order, they would count the wrong elements.
Array rising_edges(const Array& edges) {
  const Array falls = diff(edges) < 0;
  check(falls, positions(falls.size()), ErrorKind::kValue,
        "histogram needs edges that rise, but they fall after edge {}");
  return edges;
}

const IndexOptions kDropOutside{.mode = OutOfBounds::kDrop, .wrap_negative_indices = false};

}  // namespace

Array quantile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis, const QuantileOptions& options) {
  return quantiles(x, q, 1, axis, options, /*skip_nans=*/false);
}

Array percentile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis, const QuantileOptions& options) {
  return quantiles(x, q, 100, axis, options, /*skip_nans=*/false);
}

Array median(const ArrayLike& x, const AxisSet& axis, bool keepdims) {
  return quantile(x, 0.5, axis, {keepdims, QuantileMethod::kMidpoint});
}

Array nanquantile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis, const QuantileOptions& options) {
  return quantiles(x, q, 1, axis, options, /*skip_nans=*/true);
}

Array nanpercentile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis, const QuantileOptions& options) {
  return quantiles(x, q, 100, axis, options, /*skip_nans=*/true);
}

Array nanmedian(const ArrayLike& x, const AxisSet& axis, bool keepdims) {
  return nanquantile(x, 0.5, axis, {keepdims, QuantileMethod::kMidpoint});
}

std::pair<Array, Array> average(const ArrayLike& x, const AxisSet& axis, const ArrayLike& weights, bool keepdims) {
  const Axes axes = resolve_axes(axis, x.type(), "average");
  if (weights.is_null()) {
    const Array result = mean(x, axes, {.keepdims = keepdims});
    return {result, full_like(result, size_operand(element_count(pick(x.shape(), axes))))};
  }
  const auto [values, given] = promote_inexact(x, weights);
  const Array spread = spread_weights(given, x, axes, "average"), total = sum(spread, axes, {.keepdims = keepdims});
  return {sum(values * spread, axes, {.keepdims = keepdims}) / total, total};
}

Array cov(const ArrayLike& x, const ArrayLike& y, const CovarianceOptions& options) {
  Array data = variables(x, options.rowvar);
  if (!y.is_null()) data = concatenate({data, variables(y, options.rowvar)});
  const DType dtype = options.dtype.value_or(inexact_dtype(data.dtype()));
  if (!is_inexact(dtype)) throw DTypeError(fmt::format("cov cannot give its result as {}", dtype));
  return fuse(data, options.fweights, options.aweights,
              [&](const Array& given, const Array& often, const Array& trust) {
                const Array data = astype(given, working_dtype(dtype)), trusts = observation_weights(trust, data);
                const Array weights = observation_weights(often, data) * trusts, total = sum(weights);
                const Array apart = data - sum(data * weights, 1, {.keepdims = true}) / total;
                const Array freedom = maximum(total - options.ddof * sum(weights * trusts) / total, 0);
                return astype(squeeze(inner(apart, conj(apart * weights)) / freedom), dtype);
              });
}

Array corrcoef(const ArrayLike& x, const ArrayLike& y, const CovarianceOptions& options) {
  return fuse(cov(x, y, options), [](const Array& covariance) {
    if (covariance.ndim() == 0) return covariance / covariance;
    const Array deviations = sqrt(real(diagonal(covariance))), ratios = covariance / outer(deviations, deviations);
    if (!is_complex(ratios.dtype())) return clip(ratios, -1, 1);
    return lax::complex(clip(real(ratios), -1, 1), clip(imag(ratios), -1, 1));
  });
}

Array bincount(const ArrayLike& x, const ArrayLike& weights, int64_t minlength, std::optional<int64_t> length) {
  Array values = x.dtype() == bool_ ? astype(x, int32) : Array(x);
  require_integer(values, "bincount", "its values");
  require_ndim(x, 1, "bincount");
  require_weights(weights, x.shape(), "bincount");
  if (config::index_mode() == config::IndexMode::kJax) values = maximum(values, 0);
  if (!length) length = std::max(minlength, x.size() == 0 ? 0 : max(values).item<int64_t>() + 1);
  require_sizes({*length}, "bincount");
  Array amounts = weights.is_null() ? ones({}, default_int()) : Array(weights);
  if (amounts.dtype() == bool_) amounts = astype(amounts, default_int());
  return at(zeros({*length}, amounts.dtype()), values).add(amounts, kDropOutside);
}

Array histogram_bin_edges(const ArrayLike& x, const Bins& bins) {
  require_real(x, "histogram");
  const DType dtype = inexact_dtype(x.dtype());
  if (bins.bins.ndim() == 1 && bins.bins.size() != 0) return rising_edges(astype(bins.bins, dtype));
  if (bins.bins.ndim() != 0 || !is_integer(bins.bins.dtype()) || bins.bins.item<int64_t>() < 1) {
    throw ValueError(fmt::format("histogram needs a positive number of bins or a vector of edges, but got {}",
                                 bins.bins.number() ? to_string(*bins.bins.number()) : to_string(bins.bins.type())));
  }
  if (!bins.range.is_null() && bins.range.shape() != Shape{2}) {
    throw ShapeError(fmt::format("histogram needs two numbers for its range, but got {}", bins.range.type()));
  }
  const Array ends = !bins.range.is_null() ? Array(bins.range) : x.size() == 0 ? arange(2) : stack({min(x), max(x)});
  const Array low = astype(ends[0], dtype), high = astype(ends[1], dtype), margin = where(low == high, 0.5, 0);
  if (!bins.range.is_null()) {
    check(low > high, zeros({}, int32), ErrorKind::kValue, "histogram needs a range whose lower end comes first");
  }
  return linspace(low - margin, high + margin, bins.bins.item<int64_t>() + 1);
}

std::pair<Array, Array> histogram(const ArrayLike& x, const Bins& bins, const ArrayLike& weights, bool density) {
  require_weights(weights, x.shape(), "histogram");
  const auto [counts, edges] =
      histogramdd(reshape(x, {x.size(), 1}), {&bins, 1}, weights.is_null() ? Array() : ravel(weights), density);
  return {astype(counts, common_element(counts, edges[0]).dtype), edges[0]};
}

std::pair<Array, Arrays> histogramdd(const ArrayLike& points, Span<Bins> bins, const ArrayLike& weights, bool density) {
  require_ndim(points, 2, "histogramdd");
  require_weights(weights, {points.dim(0)}, "histogramdd");
  if (points.dim(1) != static_cast<int64_t>(bins.size()) || bins.empty()) {
    throw ShapeError(
        fmt::format("histogramdd was given bins for {} dimensions, and points {}", bins.size(), points.type()));
  }
  Arrays edges;
  Shape shape;
  std::vector<Subscript> cell;
  for (const Array& coordinate : unstack(points, 1)) {
    const Array& edge = edges.emplace_back(histogram_bin_edges(coordinate, bins[edges.size()]));
    shape.push_back(edge.size() - 1);
    cell.emplace_back(searchsorted(edge, coordinate, Side::kRight) - where(coordinate == edge[-1], 2, 1));
  }
  const Array amounts = weights.is_null() ? ones({}, index_dtype(points.dim(0))) : Array(weights);
  Array counts = at(zeros(shape, amounts.dtype()), cell).add(amounts, kDropOutside);
  if (density) {
    counts = counts / sum(counts);
    for (int64_t axis = 0; axis < counts.ndim(); ++axis) {
      counts = counts / expand_dims(diff(edges[axis]), axis_range(1, counts.ndim() - axis));
    }
  }
  return {counts, edges};
}

}  // namespace numpy
}  // namespace lisse
