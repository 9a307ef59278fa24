// Convolution of signals, as in numpy and scipy.signal.
#pragma once

#include <string_view>

#include "lisse/array.h"

namespace lisse {

// How much of the result to keep: wherever the two overlap, the middle of that, or where they overlap wholly.
enum class ConvolveMode : uint8_t { kFull, kSame, kValid };

inline namespace numpy {

// On vectors. kSame keeps as many elements as the longer has.
Array convolve(const ArrayLike& a, const ArrayLike& v, ConvolveMode mode = ConvolveMode::kFull);
Array correlate(const ArrayLike& a, const ArrayLike& v, ConvolveMode mode = ConvolveMode::kValid);

}  // namespace numpy

namespace scipy::signal {

// On any number of axes. kSame keeps the shape of `in1`.
Array convolve(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode = ConvolveMode::kFull);
Array correlate(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode = ConvolveMode::kFull);

// On matrices, with zeros beyond their edges. With kSame, correlate2d puts the middle of an even `in2` one earlier.
Array convolve2d(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode = ConvolveMode::kFull);
Array correlate2d(const ArrayLike& in1, const ArrayLike& in2, ConvolveMode mode = ConvolveMode::kFull);

}  // namespace scipy::signal
}  // namespace lisse
