#include "lisse/signal.h"

#include <algorithm>

#include "jit/fused.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"

namespace lisse {
namespace {

// The first element kept of the full convolution along an axis, and how many are kept.
using Keep = std::pair<int64_t, int64_t> (*)(int64_t first_size, int64_t second_size);

std::pair<int64_t, int64_t> keep_full(int64_t m, int64_t n) { return {0, m + n - 1}; }
std::pair<int64_t, int64_t> keep_valid(int64_t m, int64_t n) { return {std::min(m, n) - 1, std::abs(m - n) + 1}; }
std::pair<int64_t, int64_t> keep_first(int64_t m, int64_t n) { return {(n - 1) / 2, m}; }
std::pair<int64_t, int64_t> keep_first_mirrored(int64_t m, int64_t n) { return {n / 2, m}; }
std::pair<int64_t, int64_t> keep_longer(int64_t m, int64_t n) { return {(std::min(m, n) - 1) / 2, std::max(m, n)}; }
// NumPy exchanges the operands of a correlation to put the longer first, which moves the middle.
std::pair<int64_t, int64_t> keep_longer_mirrored(int64_t m, int64_t n) {
  return m < n ? std::pair(m / 2, n) : keep_longer(m, n);
}

Array convolved(const ArrayLike& a, const ArrayLike& b, ConvolveMode mode, Keep same, bool correlates) {
  const char* name = correlates ? "correlate" : "convolve";
  if (a.ndim() != b.ndim() || a.size() == 0 || b.size() == 0) {
    throw ShapeError(fmt::format("{} needs arrays that aren't empty and have equally many axes, but got {} and {}",
                                 name, a.type(), b.type()));
  }
  const Ints first = static_sizes(a.shape()), second = static_sizes(b.shape());
  const auto holds = [](const Ints& outer, const Ints& inner) {
    return std::equal(outer.begin(), outer.end(), inner.begin(), std::greater_equal<>());
  };
  if (mode == ConvolveMode::kValid && !holds(first, second) && !holds(second, first)) {
    throw ShapeError(fmt::format("{} in mode 'valid' needs one array to hold the other, but got {} and {}", name,
                                 a.type(), b.type()));
  }
  const Keep keep = mode == ConvolveMode::kFull ? keep_full : mode == ConvolveMode::kValid ? keep_valid : same;
  const bool exchanges = a.size().value() < b.size().value();  // the smaller is the kernel
  const Ints ones(first.size(), 1);
  ConvGeometry geometry{ones, {}, {}, ones, ones};
  for (size_t axis = 0; axis < first.size(); ++axis) {
    const auto [start, count] = keep(first[axis], second[axis]);
    geometry.low.push_back((exchanges ? first : second)[axis] - 1 - start);
    geometry.high.push_back(start + count - (exchanges ? second : first)[axis]);
  }
  const ElementType element{inexact_dtype(promote(a.type().element(), b.type().element()).dtype)};
  return fused({a, b}, [&](const Arrays& in) {
    const Axes all = axis_range(0, in[0].ndim()), added{0, 1, 2};
    Array signal = cast(in[0], element), kernel = cast(in[1], element);
    if (correlates) kernel = lax::rev(is_complex(element.dtype) ? lax::conj(kernel) : kernel, all);
    if (exchanges) std::swap(signal, kernel);
    return lax::squeeze(
        grouped_conv(lax::expand_dims(signal, added), lax::expand_dims(lax::rev(kernel, all), added), geometry), added);
  });
}

const ArrayLike& require_vector(const ArrayLike& x) {
  if (x.ndim() == 1) return x;
  throw ShapeError(fmt::format("numpy's convolve and correlate take vectors, but got {}", x.type()),
                   {.hint = "scipy.signal's take any number of axes"});
}

const ArrayLike& require_matrix(const ArrayLike& x) {
  if (x.ndim() == 2) return x;
  throw ShapeError(fmt::format("convolve2d and correlate2d take matrices, but got {}", x.type()),
                   {.hint = "convolve and correlate take any number of axes"});
}

}  // namespace

Array numpy::convolve(const ArrayLike& a, const ArrayLike& v, ConvolveMode mode) {
  return convolved(require_vector(a), require_vector(v), mode, keep_longer, false);
}

Array numpy::correlate(const ArrayLike& a, const ArrayLike& v, ConvolveMode mode) {
  return convolved(require_vector(a), require_vector(v), mode, keep_longer_mirrored, true);
}

Array scipy::signal::convolve(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode) {
  return convolved(in1, in2, mode, keep_first, false);
}
Array scipy::signal::correlate(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode) {
  return convolved(in1, in2, mode, keep_first, true);
}

Array scipy::signal::convolve2d(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode) {
  return convolved(require_matrix(in1), require_matrix(in2), mode, keep_first, false);
}
Array scipy::signal::correlate2d(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode) {
  return convolved(require_matrix(in1), require_matrix(in2), mode, keep_first_mirrored, true);
}

}  // namespace lisse
