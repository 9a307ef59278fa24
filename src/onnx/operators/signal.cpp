// Fourier transforms, their windows, and mel filters. A complex number is a last axis of size 2.
#include <numbers>

#include "base/symbolic.h"
#include "lisse/fft.h"
#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

Array signal_of(const Use& use, const Array& x) {
  use.require(x.dim(-1) == 1 || x.dim(-1) == 2, "needs a last axis of size 1 or 2, but got {}", x.type());
  const Arrays parts = unstack(widened(x), -1);
  return parts.size() == 1 ? parts[0] : lax::complex(parts[0], parts[1]);
}

Array parts_of(const Use& use, const Array& signal) {
  return cast_like(is_complex(signal.dtype()) ? stack({real(signal), imag(signal)}, -1) : expand_dims(signal, -1),
                   use[0]);
}

Results fourier(const Use& use) {
  const Array x = use.with_least_rank(0, 2), signal = signal_of(use, x);
  const int64_t given = use.opset() < 20 ? use.integer("axis", 1) : use.has(2) ? use.size(2).value() : -2;
  const int64_t axis = normalize_axis(given, x.type(), "DFT");
  const std::optional<int64_t> length = use.has(1) ? std::optional(use.size(1).value()) : std::nullopt;
  const auto transform = use.flag("onesided") ? (use.flag("inverse") ? fft::irfft : fft::rfft)
                                              : (use.flag("inverse") ? fft::ifft : fft::fft);
  return parts_of(use, transform(signal, length, axis, fft::Norm::kBackward));
}

Results short_time_fourier(const Use& use) {
  // PyTorch leaves out the last axis of a real signal.
  const Array signal = use[0].ndim() == 2 ? widened(use[0]) : signal_of(use, use.with_rank(0, 3));
  const Dim step = use.size(1), length = use.has(3)   ? use.size(3)
                                         : use.has(2) ? use.with_rank(2, 1).dim(0)
                                                      : signal.dim(1);
  use.require(step.value() > 0 && is_at_least(signal.dim(1), length) != false,
              "cannot take frames of {} in steps of {} from {}", length, step, use[0].type());
  const Array places =
      astype(positions_along(floor_div(signal.dim(1) - length, step) + 1, 0, 2), int64) * step.value() +
      positions(length);
  Array frames = take(signal, places, 1, {.mode = OutOfBounds::kPromiseInBounds});
  if (use.has(2)) frames = frames * use[2];
  return parts_of(use, use.flag("onesided", true) ? fft::rfft(frames) : fft::fft(frames));
}

// a0 - a1 cos(t) + a2 cos(2t), over one period.
Array cosine_window(const Use& use, double a0, double a1, double a2) {
  const Dim size = use.size(0);
  const Array angle =
      lax::iota(float64, size) * (2 * std::numbers::pi) / size_operand(use.flag("periodic", true) ? size : size - 1);
  return astype(a0 - a1 * cos(angle) + a2 * cos(2 * angle), use.dtype("output_datatype", float32));
}

// Triangles whose corners are evenly spaced in mels, and are rounded down to whole bins.
Results mel_weights(const Use& use) {
  const Dim bands = use.size(0), length = use.size(1);
  const auto mels = [&](size_t input) { return 2595 * log10(1 + astype(use.scalar(input), float64) / 700); };
  const Array step = (mels(4) - mels(3)) / size_operand(bands + 2);
  const Array hertz = 700 * (power(10.0, (mels(3) + lax::iota(float64, bands + 2) * step) / 2595) - 1);
  const Array corners = floor(size_operand(length + 1) * hertz / use.scalar(2));
  const Array low = span_of(corners, 0, 0, bands), peak = span_of(corners, 0, 1, bands + 1),
              high = span_of(corners, 0, 2, bands + 2);
  const Array bin = expand_dims(lax::iota(float64, length / 2 + 1), 1);
  const Array height =
      where(bin == peak, 1, where(bin < peak, (bin - low) / (peak - low), (high - bin) / (high - peak)));
  return astype(maximum(height, 0), use.dtype("output_datatype", float32));
}

constexpr Operator kSignalOperators[] = {
    {"BlackmanWindow",
     [](const Use& use) -> Results { return cosine_window(use, 0.42, 0.5, 0.08); },
     {.read = {0}, .grows = true}},
    {"DFT", fourier, {.read = {1, 2}, .grows = true}},
    {"HammingWindow",
     [](const Use& use) -> Results { return cosine_window(use, 25.0 / 46, 21.0 / 46, 0); },
     {.read = {0}, .grows = true}},
    {"HannWindow",
     [](const Use& use) -> Results { return cosine_window(use, 0.5, 0.5, 0); },
     {.read = {0}, .grows = true}},
    {"MelWeightMatrix", mel_weights, {.read = {0, 1}, .grows = true}},
    {"STFT", short_time_fourier, {.read = {1, 3}}},
};

}  // namespace

Span<Operator> signal_operators() { return {kSignalOperators, std::size(kSignalOperators)}; }

}  // namespace lisse::onnx
