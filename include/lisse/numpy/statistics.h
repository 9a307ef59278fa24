// Quantiles, weighted averages, covariances and histograms.
#pragma once

#include <utility>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// What a quantile that lies between two elements is.
enum class QuantileMethod : uint8_t { kLinear, kLower, kHigher, kMidpoint, kNearest, kInvertedCdf };
struct QuantileOptions {
  bool keepdims = false;
  QuantileMethod method = QuantileMethod::kLinear;
  ArrayLike weights = none;  // with kInvertedCdf only
};
// The axes of q come first in the result.
Array quantile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis = {}, const QuantileOptions& options = {});
Array percentile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis = {}, const QuantileOptions& options = {});
Array median(const ArrayLike& x, const AxisSet& axis = {}, bool keepdims = false);
// These leave NaNs out.
Array nanquantile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis = {},
                  const QuantileOptions& options = {});
Array nanpercentile(const ArrayLike& x, const ArrayLike& q, const AxisSet& axis = {},
                    const QuantileOptions& options = {});
Array nanmedian(const ArrayLike& x, const AxisSet& axis = {}, bool keepdims = false);

// The weighted mean, and the total of the weights. These have the shape of x, or of its axes `axis`.
std::pair<Array, Array> average(const ArrayLike& x, const AxisSet& axis = {}, const ArrayLike& weights = none,
                                bool keepdims = false);

struct CovarianceOptions {
  bool rowvar = true;  // whether each row is a variable, and each column an observation
  int64_t ddof = 1;
  ArrayLike fweights = none;  // how often each observation occurred
  ArrayLike aweights = none;  // how much each one is trusted
  OptionalDType dtype{};
};
// `y` holds more variables.
Array cov(const ArrayLike& x, const ArrayLike& y = none, const CovarianceOptions& options = {});
Array corrcoef(const ArrayLike& x, const ArrayLike& y = none, const CovarianceOptions& options = {});

// How often each of 0, 1, ... occurs. Without a `length`, x is read on the host. Values out of range are dropped.
Array bincount(const ArrayLike& x, const ArrayLike& weights = none, int64_t minlength = 0,
               std::optional<int64_t> length = {});

struct Bins {
  ArrayLike bins{10, nullptr};  // a number of equal bins, or a vector of edges
  ArrayLike range = none;       // the two ends of equal bins; by default those of the data
};
// The edges that `histogram` would use.
Array histogram_bin_edges(const ArrayLike& x, const Bins& bins = {});
// The count in each bin, and the edges. The last bin includes its upper edge.
std::pair<Array, Array> histogram(const ArrayLike& x, const Bins& bins = {}, const ArrayLike& weights = none,
                                  bool density = false);
// The same for `points` of shape [count, dimensions], with bins for each dimension. These counts are integers.
std::pair<Array, Arrays> histogramdd(const ArrayLike& points, Span<Bins> bins, const ArrayLike& weights = none,
                                     bool density = false);

}  // namespace numpy
}  // namespace lisse
