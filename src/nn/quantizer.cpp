// Rounding a weight to a QuantizedWeight. It needs no example inputs. docs/generation.md has the format and reasons.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/context.h"
#include "base/integers.h"
#include "ir/stored.h"
#include "lisse/nn/quantized.h"
#include "numpy/common.h"
#include "runtime/projection_step.h"
#include "runtime/rounds.h"

namespace lisse::nn {
namespace {

// One number for each of four outputs. Every processor has vectors of this size.
constexpr int kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Integers = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));

constexpr float kLargestInt8 = 127;

Floats all(float x) { return Floats{} + x; }
Floats least(Floats a, Floats b) { return a < b ? a : b; }
Floats most(Floats a, Floats b) { return a > b ? a : b; }
Floats reciprocal(Floats x) { return x == 0 ? x : 1 / x; }

// The nearest integer from `low` to `high`. Adding so large a number leaves no bits for a fraction.
Floats nearest(Floats x, float low, float high) {
  constexpr float kLarge = 3 << 22;
  return (least(most(x, all(low)), all(high)) + kLarge) - kLarge;
}

// The scale of a group of 4-bit codes, as a multiple of `unit`. The value of the largest size is put near -8, the end
// of the range that has no opposite, wherever that leaves the least squared error.
Floats group_scale(const Floats* values, Floats unit) {
  Floats low{}, high{};
  for (int k = 0; k < kGroupDepth; ++k) low = least(low, values[k]), high = most(high, values[k]);
  const Floats extreme = (high > -low ? high : low) * reciprocal(unit);
  Floats best{}, best_error = all(INFINITY);
  for (const float place : {-8.6F, -8.2F, -7.8F, -7.4F, -7.0F}) {
    const Floats multiple = nearest(extreme / place, -kLargestInt8, kLargestInt8);
    const Floats scale = multiple * unit, factor = reciprocal(scale);
    Floats error{};
    for (int k = 0; k < kGroupDepth; ++k) {
      const Floats miss = nearest(values[k] * factor, -8, 7) * scale - values[k];
      error += miss * miss;
    }
    best = error < best_error ? multiple : best;
    best_error = least(error, best_error);
  }
  return best;
}

class Quantizer {
 public:
  Quantizer(const Array& weight, bool is_int4)
      : weight_(static_cast<const float*>(weight.data())),
        outputs_(weight.dim(0).value()),
        inputs_(weight.dim(1).value()),
        panels_(ceil_divide(outputs_, kPanelWidth)),
        depth_(round_up(inputs_, kGroupDepth)),
        is_int4_(is_int4) {}

  QuantizedWeight run() {
    QuantizedWeight result;
    result.codes = is_int4_ ? new_array({int16, {panels_, depth_ / 8, kPanelWidth, 2}}, nibbles_)
                            : new_array({int8, {panels_, depth_ / 2, kPanelWidth, 2}}, bytes_);
    if (is_int4_) result.group_scales = new_array({int8, {panels_, depth_ / kGroupDepth, kPanelWidth}}, group_scales_);
    result.output_scales = new_array({float32, {outputs_}}, output_scales_);
    result.input_scales = new_array({float32, {inputs_}}, deviations_);
    result.input_offsets = new_array({float32, {inputs_}}, means_);
    const BlockingScope blocking;
    measure_columns();
    constexpr int64_t kPanelsPerRound = 1024;
    parallel_for_in_rounds(panels_, kPanelsPerRound, [&](int64_t panel) {
      for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) round_outputs(panel, lane);
    });
    return result;
  }

 private:
  template <class T>
  static Array new_array(const ArrayType& type, T*& elements) {
    Buffer buffer = allocate_for(type);
    elements = reinterpret_cast<T*>(buffer.data());
    return stored_array(type, std::move(buffer));
  }

  // The mean and the deviation of each column. Sums are of differences from the first row, so that they don't cancel.
  void measure_columns() {
    constexpr int64_t kParts = 16;
    std::vector<float> sums(2 * kParts * inputs_);
    parallel_for(kParts, [&](int64_t part) {
      float* __restrict total = &sums[2 * part * inputs_];
      float* __restrict squares = total + inputs_;
      for (int64_t row = outputs_ * part / kParts; row < outputs_ * (part + 1) / kParts; ++row) {
        for (int64_t k = 0; k < inputs_; ++k) {
          const float difference = weight_[row * inputs_ + k] - weight_[k];
          total[k] += difference;
          squares[k] += difference * difference;
        }
      }
    });
    factors_.resize(inputs_);
    for (int64_t k = 0; k < inputs_; ++k) {
      double mean = 0, square = 0;
      for (int64_t part = 0; part < kParts; ++part) {
        mean += sums[2 * part * inputs_ + k] / static_cast<double>(outputs_);
        square += sums[(2 * part + 1) * inputs_ + k] / static_cast<double>(outputs_);
      }
      if (!std::isfinite(square)) {
        throw ValueError(fmt::format("a weight of shape [{}, {}] cannot be quantised", outputs_, inputs_),
                         {.detail = fmt::format("its column {} has a NaN, an infinity or a number too large", k)});
      }
      means_[k] = static_cast<float>(weight_[k] + mean);
      deviations_[k] = static_cast<float>(std::sqrt(std::max(square - mean * mean, 0.0)));
      factors_[k] = deviations_[k] == 0 ? 0 : 1 / deviations_[k];
    }
  }

  // Outputs past the last are copies of it.
  void round_outputs(int64_t panel, int64_t lane) const {
    const int64_t first = panel * kPanelWidth + lane;
    const float* rows[kLanes];
    for (int i = 0; i < kLanes; ++i) rows[i] = weight_ + std::min(first + i, outputs_ - 1) * inputs_;
    auto* values = reinterpret_cast<Floats*>(thread_scratch(depth_ * sizeof(Floats)));
    Floats low{}, high{};
    for (int64_t k = 0; k < inputs_; ++k) {
      values[k] = (Floats{rows[0][k], rows[1][k], rows[2][k], rows[3][k]} - means_[k]) * factors_[k];
      low = least(low, values[k]), high = most(high, values[k]);
    }
    std::fill(values + inputs_, values + depth_, Floats{});
    const Floats unit = most(high, -low) / (is_int4_ ? 7.8F * kLargestInt8 : kLargestInt8);
    for (int i = 0; i < kLanes && first + i < outputs_; ++i) output_scales_[first + i] = unit[i];
    is_int4_ ? write_nibbles(values, unit, panel, lane) : write_bytes(values, unit, panel, lane);
  }

  void write_bytes(const Floats* values, Floats unit, int64_t panel, int64_t lane) const {
    using Pairs = uint16_t __attribute__((vector_size(kLanes * sizeof(uint16_t))));
    const Floats factor = reciprocal(unit);
    const auto code = [&](int64_t k) {
      return __builtin_convertvector(nearest(values[k] * factor, -kLargestInt8, kLargestInt8), Integers) & 0xff;
    };
    for (int64_t k = 0; k < depth_; k += 2) {
      const Pairs pairs = __builtin_convertvector(code(k) | code(k + 1) << 8, Pairs);
      std::memcpy(bytes_ + (panel * depth_ + k) * kPanelWidth + 2 * lane, &pairs, sizeof pairs);
    }
  }

  void write_nibbles(const Floats* values, Floats unit, int64_t panel, int64_t lane) const {
    for (int64_t k = 0; k < depth_; k += kGroupDepth) {
      const Floats multiple = group_scale(values + k, unit), factor = reciprocal(multiple * unit);
      for (int i = 0; i < kLanes; ++i) group_scales_[panel * depth_ + k + lane + i] = static_cast<int8_t>(multiple[i]);
      for (int64_t first = k; first < k + kGroupDepth; first += 8) {
        Integers words{};
        for (int i = 0; i < 8; ++i) {
          const Integers code = __builtin_convertvector(nearest(values[first + i] * factor, -8, 7), Integers) & 0xf;
          words |= code << (i % 2 * 16 + i / 2 * 4);
        }
        std::memcpy(nibbles_ + ((panel * depth_ + first) / 8 * kPanelWidth + lane) * 2, &words, sizeof words);
      }
    }
  }

  const float* weight_;
  int64_t outputs_, inputs_, panels_, depth_;
  bool is_int4_;
  int8_t *bytes_ = nullptr, *group_scales_ = nullptr;
  int16_t* nibbles_ = nullptr;
  float *output_scales_ = nullptr, *deviations_ = nullptr, *means_ = nullptr;
  std::vector<float> factors_;
};

}  // namespace

QuantizedWeight::QuantizedWeight(const ArrayLike& weight, Quantization to) {
  if (weight.ndim() != 2 || weight.size() == 0) {
    throw ShapeError(fmt::format("only a matrix with elements can be quantised, but got {}", weight.type()),
                     {.hint = "quantise layers before they are stacked"});
  }
  if (!is_floating(weight.dtype()))
    throw DTypeError(fmt::format("only floats can be quantised, but got {}", weight.type()));
  const Array wide = cast(weight, {float32});
  *this = Quantizer(wide, to == Quantization::kInt4).run();
}

}  // namespace lisse::nn

lisse::nn::Quantization lisse::detail::quantization_named(std::string_view name) {
  if (name == "int8") return nn::Quantization::kInt8;
  if (name == "int4") return nn::Quantization::kInt4;
  throw ValueError(fmt::format("weights can be quantised to 'int8' or 'int4', but not to '{}'", name));
}
