// The functions that neural networks are made of, and the initializers of their weights.
#pragma once

#include <functional>
#include <optional>
#include <utility>

#include "lisse/numpy/arguments.h"

namespace lisse::nn {

// Activations. They act elementwise, and those with fractional values turn integers into floats.

Array identity(const ArrayLike& x);
// max(x, 0), with a derivative of 0 at 0. NaN stays NaN.
Array relu(const ArrayLike& x);
// min(relu(x), 6), with a derivative of 0 at both corners.
Array relu6(const ArrayLike& x);
// x where it is positive, else negative_slope * x.
Array leaky_relu(const ArrayLike& x, const ArrayLike& negative_slope = {0.01, nullptr});
// x where it is positive, else alpha * (exp(x) - 1).
Array elu(const ArrayLike& x, const ArrayLike& alpha = {1.0, nullptr});
// x where it is positive, else alpha * (exp(x / alpha) - 1).
Array celu(const ArrayLike& x, const ArrayLike& alpha = {1.0, nullptr});
// The multiple of elu that keeps a mean of 0 and a variance of 1.
Array selu(const ArrayLike& x);
// x times the normal distribution function of x, or times its usual approximation by tanh.
Array gelu(const ArrayLike& x, bool approximate = true);
// 1 / (1 + exp(-x)), and its logarithm.
Array sigmoid(const ArrayLike& x);
Array log_sigmoid(const ArrayLike& x);
// x * sigmoid(x)
Array silu(const ArrayLike& x);
inline Array swish(const ArrayLike& x) { return silu(x); }
// log(1 + exp(x))
Array softplus(const ArrayLike& x);
// x * tanh(softplus(x))
Array mish(const ArrayLike& x);
// (x + sqrt(x * x + b)) / 2
Array squareplus(const ArrayLike& x, const ArrayLike& b = {4, nullptr});
// x / (1 + |x|)
Array soft_sign(const ArrayLike& x);
// 0 below -1, x above 1, and (x + 1)^2 / 4 between. sparse_sigmoid is its derivative.
Array sparse_plus(const ArrayLike& x);
Array sparse_sigmoid(const ArrayLike& x);
// x clipped to [-1, 1].
Array hard_tanh(const ArrayLike& x);
// relu6(x + 3) / 6
Array hard_sigmoid(const ArrayLike& x);
// x * hard_sigmoid(x)
Array hard_silu(const ArrayLike& x);
inline Array hard_swish(const ArrayLike& x) { return hard_silu(x); }
// log(1 - exp(-x))
Array log1mexp(const ArrayLike& x);
// The first half of `axis` times the sigmoid of the second.
Array glu(const ArrayLike& x, int64_t axis = -1);

// Functions along axes. Elements at which `where` is false take no part.

// Gives 0 where `where` is false, as log_softmax gives -inf.
Array softmax(const ArrayLike& x, const AxisSet& axis = -1, const ArrayLike& where = none);
Array log_softmax(const ArrayLike& x, const AxisSet& axis = -1, const ArrayLike& where = none);

struct LogSumExpOptions {
  ArrayLike b = none;  // weights of the terms
  bool keepdims = false;
  ArrayLike where = none;
};
// log(sum(b * exp(a))), without overflow.
Array logsumexp(const ArrayLike& a, const AxisSet& axis = {}, const LogSumExpOptions& options = {});
// The logarithm of that sum's magnitude, and its sign.
std::pair<Array, Array> logsumexp_with_sign(const ArrayLike& a, const AxisSet& axis = {},
                                            const LogSumExpOptions& options = {});
// log(mean(exp(x))), without overflow.
Array logmeanexp(const ArrayLike& x, const AxisSet& axis = {}, const ArrayLike& where = none, bool keepdims = false);

struct StandardizeOptions {
  ArrayLike mean = none, variance = none;  // those of x, if left out
  ArrayLike epsilon = {1e-5, nullptr};
  ArrayLike where = none;
};
// (x - mean) / sqrt(variance + epsilon)
Array standardize(const ArrayLike& x, const AxisSet& axis = -1, const StandardizeOptions& options = {});

// Adds an axis that is 1 at position x and 0 elsewhere. An x out of range gives only zeros.
Array one_hot(const ArrayLike& x, Dim num_classes, OptionalDType dtype = {}, int64_t axis = -1);

struct AttentionOptions {
  ArrayLike bias = none;   // added to the scores, whose shape is [batch, heads, queries, keys]
  ArrayLike mask = none;   // true where a query may attend to a key
  ArrayLike scale = none;  // of the scores; 1 / sqrt(features) if left out
  bool is_causal = false;
  ArrayLike query_seq_lengths = none, key_value_seq_lengths = none;  // one integer for each sequence
  std::optional<std::pair<int64_t, int64_t>> local_window_size{};    // how far a query sees to the left and right
};
// softmax(scale * query . key) . value, for arrays of shape [batch, length, heads, features] or without the batch.
// Keys and values may have fewer heads, each serving a group of the query's.
Array dot_product_attention(const ArrayLike& query, const ArrayLike& key, const ArrayLike& value,
                            const AttentionOptions& options = {});
// The same, and the logsumexp of each query's scores, of shape [batch, length, heads].
std::pair<Array, Array> dot_product_attention_with_residual(const ArrayLike& query, const ArrayLike& key,
                                                            const ArrayLike& value,
                                                            const AttentionOptions& options = {});

namespace initializers {

// Makes an array of weights from a key and a shape.
class Initializer {
 public:
  using Function = std::function<Array(const Array& key, const Shape& shape, DType dtype)>;

  explicit Initializer(Function function, OptionalDType dtype = {}) : function_(std::move(function)), dtype_(dtype) {}
  // Without a dtype here or in the constructor, the result has the default float.
  Array operator()(const ArrayLike& key, const Shape& shape, OptionalDType dtype = {}) const;

 private:
  Function function_;
  OptionalDType dtype_;
};

// These three ignore the key.
Array zeros(const ArrayLike& key, const Shape& shape, OptionalDType dtype = {});
Array ones(const ArrayLike& key, const Shape& shape, OptionalDType dtype = {});
Initializer constant(const ArrayLike& value, OptionalDType dtype = {});
// In [0, scale).
Initializer uniform(const ArrayLike& scale = {0.01, nullptr}, OptionalDType dtype = {});
// With a mean of 0.
Initializer normal(const ArrayLike& stddev = {0.01, nullptr}, OptionalDType dtype = {});
// `stddev` times a standard normal that is cut off at `lower` and `upper`.
Initializer truncated_normal(const ArrayLike& stddev = {0.01, nullptr}, OptionalDType dtype = {},
                             const ArrayLike& lower = {-2.0, nullptr}, const ArrayLike& upper = {2.0, nullptr});

// `scale` times a uniform orthogonal matrix, whose columns run along `column_axis` and whose rows along the others.
Initializer orthogonal(const ArrayLike& scale = {1.0, nullptr}, int64_t column_axis = -1, OptionalDType dtype = {});
// A convolution's kernel of shape [window..., in, out], orthogonal at the centre of the window and 0 elsewhere.
Initializer delta_orthogonal(const ArrayLike& scale = {1.0, nullptr}, int64_t column_axis = -1,
                             OptionalDType dtype = {});

// The roles of a weight's axes. The rest are a convolution's window, which counts toward both fans.
struct FanAxes {
  Axes in_axis{-2}, out_axis{-1}, batch_axis{};
};
enum class FanMode : uint8_t { kFanIn, kFanOut, kFanAvg, kFanGeoAvg };
enum class Distribution : uint8_t { kTruncatedNormal, kNormal, kUniform };

// Weights with a mean of 0 and a variance of scale / fan.
Initializer variance_scaling(const ArrayLike& scale, FanMode mode, Distribution distribution, const FanAxes& axes = {},
                             OptionalDType dtype = {});
// A variance of 1 / fan_in.
Initializer lecun_normal(const FanAxes& axes = {}, OptionalDType dtype = {});
Initializer lecun_uniform(const FanAxes& axes = {}, OptionalDType dtype = {});
// A variance of 2 / fan_in.
Initializer he_normal(const FanAxes& axes = {}, OptionalDType dtype = {});
Initializer he_uniform(const FanAxes& axes = {}, OptionalDType dtype = {});
// A variance of 2 / (fan_in + fan_out).
Initializer glorot_normal(const FanAxes& axes = {}, OptionalDType dtype = {});
Initializer glorot_uniform(const FanAxes& axes = {}, OptionalDType dtype = {});

// The same, by their authors' first names.
inline Initializer kaiming_normal(const FanAxes& axes = {}, OptionalDType dtype = {}) { return he_normal(axes, dtype); }
inline Initializer kaiming_uniform(const FanAxes& axes = {}, OptionalDType dtype = {}) {
  return he_uniform(axes, dtype);
}
inline Initializer xavier_normal(const FanAxes& axes = {}, OptionalDType dtype = {}) {
  return glorot_normal(axes, dtype);
}
inline Initializer xavier_uniform(const FanAxes& axes = {}, OptionalDType dtype = {}) {
  return glorot_uniform(axes, dtype);
}

}  // namespace initializers
}  // namespace lisse::nn
