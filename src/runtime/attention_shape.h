// What one call of attention computes, and where its arrays lie.
#pragma once

#include <algorithm>
#include <array>

#include "base/array_types.h"
#include "lisse/shape.h"

namespace lisse {

// The parts that arrays play. Each is a batch of matrices, with the rows and columns given here.
enum class AttentionRole : uint8_t {
  kQuery,         // queries, features
  kKey,           // keys, features
  kValue,         // keys, value features
  kBias,          // queries, keys
  kScale,         // 1, 1
  kMask,          // queries, keys
  kQueryLengths,  // 1, 1
  kKeyLengths,    // 1, 1
  kOutput,        // queries, value features
  kPeak,          // queries, 1: the largest score
  kTotal,         // queries, 1: the sum of exp(score - peak)
  kOutputSlope,   // the cotangent of the output
  kDelta,         // queries, 1: the sum of the output times its cotangent
  kQuerySlope,    // the tangents or cotangents of the first four
  kKeySlope,
  kValueSlope,
  kBiasSlope,
  kCount,
};

template <class T>
struct ByRole {
  std::array<T, static_cast<size_t>(AttentionRole::kCount)> items{};

  T& operator[](AttentionRole role) { return items[static_cast<size_t>(role)]; }
  const T& operator[](AttentionRole role) const { return items[static_cast<size_t>(role)]; }
};

// Which keys a query sees, by position alone.
struct AttentionRules {
  static constexpr int64_t kUnbounded = int64_t{1} << 60;

  int64_t behind = kUnbounded, ahead = kUnbounded;  // query i sees the keys from i - behind to i + ahead
  bool blind_is_nan = false;                        // else a query that sees no key gets the mean of the values
};

// Strides count elements. That of the columns is 1, or 0 along a broadcast.
struct AttentionView {
  int array = -1;  // of the step; negative if there is none
  int64_t offset = 0;
  Ints batch_strides{};
  int64_t row_stride = 0, column_stride = 0;
};

struct AttentionShape {
  DType dtype = float32;         // of keys and values. If it has 16 bits, the other floats are float32
  bool query_is_narrow = false;  // the query has those 16 bits too
  // A head is a position in the batch. Runs of `group` heads share their keys and values.
  Ints batch;
  int64_t group = 1;
  int64_t queries = 0, keys = 0, features = 0, value_features = 0;
  AttentionRules rules;
  ByRole<AttentionView> views;

  bool has(AttentionRole role) const { return views[role].array >= 0; }
  bool is_backward() const { return has(AttentionRole::kOutputSlope); }
  DType working_dtype() const { return is_half(dtype) ? float32 : dtype; }
  int64_t heads() const {
    int64_t count = 1;
    for (const int64_t size : batch) count *= size;
    return count;
  }
  // Roughly the multiply-adds of the forward pass, over the keys that positions let each query see.
  double work() const {
    const auto pairs_past = [&](int64_t diagonal, int64_t rows, int64_t columns) {
      const auto triangle = [](int64_t side) {
        return side <= 0 ? 0 : 0.5 * static_cast<double>(side) * static_cast<double>(side + 1);
      };
      const int64_t side = std::min(columns - 1 - diagonal, rows + columns);
      return triangle(side) - triangle(side - rows) - triangle(side - columns) + triangle(side - rows - columns);
    };
    const double pairs = static_cast<double>(queries) * static_cast<double>(keys) -
                         pairs_past(rules.ahead, queries, keys) - pairs_past(rules.behind, keys, queries);
    return std::max(pairs, static_cast<double>(queries)) * static_cast<double>(heads() * (features + value_features));
  }
};

}  // namespace lisse
