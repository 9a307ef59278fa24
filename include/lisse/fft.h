// Discrete Fourier transforms, as in jax.numpy.fft. Every length takes O(n log n) time.
#pragma once

#include "lisse/numpy/arguments.h"

namespace lisse {
namespace lax {

enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };
// Transforms the last axes, which have these lengths as a signal. The inverse transforms divide by the length.
Array fft(const ArrayLike& x, FftType type, const Ints& lengths);

}  // namespace lax

inline namespace numpy {
namespace fft {

// Which direction is divided by the length. With kOrtho, both are divided by its root.
enum class Norm : uint8_t { kBackward, kOrtho, kForward };

// Along one axis, which is first cut or padded with zeros to suit a signal of length n.
Array fft(const ArrayLike& x, std::optional<int64_t> n = {}, int64_t axis = -1, Norm norm = Norm::kBackward);
Array ifft(const ArrayLike& x, std::optional<int64_t> n = {}, int64_t axis = -1, Norm norm = Norm::kBackward);
// The n / 2 + 1 frequencies that aren't negative, of a real signal, and back. By default irfft takes n to be even.
Array rfft(const ArrayLike& x, std::optional<int64_t> n = {}, int64_t axis = -1, Norm norm = Norm::kBackward);
Array irfft(const ArrayLike& x, std::optional<int64_t> n = {}, int64_t axis = -1, Norm norm = Norm::kBackward);
// The real spectrum of a Hermitian signal, from its first half, and back.
Array hfft(const ArrayLike& x, std::optional<int64_t> n = {}, int64_t axis = -1, Norm norm = Norm::kBackward);
Array ihfft(const ArrayLike& x, std::optional<int64_t> n = {}, int64_t axis = -1, Norm norm = Norm::kBackward);

// Along several axes: by default the last ones, as many as there are `lengths`, or else all. A length of -1 is the
// axis's own. The real transforms halve the last of the axes.
using Lengths = std::optional<Ints>;
Array fftn(const ArrayLike& x, const Lengths& lengths = {}, const AxisSet& axes = {}, Norm norm = Norm::kBackward);
Array ifftn(const ArrayLike& x, const Lengths& lengths = {}, const AxisSet& axes = {}, Norm norm = Norm::kBackward);
Array rfftn(const ArrayLike& x, const Lengths& lengths = {}, const AxisSet& axes = {}, Norm norm = Norm::kBackward);
Array irfftn(const ArrayLike& x, const Lengths& lengths = {}, const AxisSet& axes = {}, Norm norm = Norm::kBackward);
Array fft2(const ArrayLike& x, const Lengths& lengths = {}, const Axes& axes = {-2, -1}, Norm norm = Norm::kBackward);
Array ifft2(const ArrayLike& x, const Lengths& lengths = {}, const Axes& axes = {-2, -1}, Norm norm = Norm::kBackward);
Array rfft2(const ArrayLike& x, const Lengths& lengths = {}, const Axes& axes = {-2, -1}, Norm norm = Norm::kBackward);
Array irfft2(const ArrayLike& x, const Lengths& lengths = {}, const Axes& axes = {-2, -1}, Norm norm = Norm::kBackward);

// The frequency of each element of a transform of n samples that are `spacing` apart.
Array fftfreq(int64_t n, const ArrayLike& spacing = {1.0, nullptr}, OptionalDType dtype = {}, Caller = {});
Array rfftfreq(int64_t n, const ArrayLike& spacing = {1.0, nullptr}, OptionalDType dtype = {}, Caller = {});
// Moves frequency 0 to the middle, and back.
Array fftshift(const ArrayLike& x, const AxisSet& axes = {});
Array ifftshift(const ArrayLike& x, const AxisSet& axes = {});

}  // namespace fft
}  // namespace numpy
}  // namespace lisse
