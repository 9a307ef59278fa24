// What the layers share, and the parts of them that Python calls, since there a sublayer or a state can be anything.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lisse/nn/multihead.h"
#include "lisse/nn/normalization.h"

namespace lisse::nn {

void require_at_least(int64_t least, int64_t value, std::string_view layer, std::string_view argument);
// The dtype of new weights.
DType weight_dtype(OptionalDType dtype, std::string_view layer);
// Uniform within 1 / sqrt(fan_in) of zero.
Array draw_weights(const Array& key, const Shape& shape, DType dtype, int64_t fan_in);
// weight . x + bias, along the last axis of x. The bias may be null.
Array affine(const Array& x, const Array& weight, const Array& bias, std::string_view layer);

// All of MultiheadAttention between its projections.
Array attend(const Array& query, const Array& key, const Array& value, int64_t num_heads, int64_t num_kv_heads,
             const ArrayLike& dropout_p, const AttendOptions& options);

struct RunningStatistics {
  Array progress;  // whether this is the first step, or the number of steps, by the mode
  Array mean, variance;
};
// Updates `running`, unless the layer is in inference mode.
Array batch_norm(const BatchNorm& layer, const Array& x, RunningStatistics& running, int64_t batch_ndim);

// `reduce` removes the last axis of what it is given.
Array adaptive_pool(const Array& x, const Ints& target_shape, const std::function<Array(const Array&)>& reduce);

}  // namespace lisse::nn
