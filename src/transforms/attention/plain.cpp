// Attention in plain operations: what the blocked code computes, for higher derivatives and other back ends.
#include <limits>

#include "primitives/rules.h"
#include "transforms/attention/attention.h"

namespace lisse {
namespace {

using enum AttentionRole;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

class Weights {
 public:
  Weights(const AttentionArrays& in, const AttentionRules& rules)
      : rows(in[kQuery].ndim() - 2), columns(rows + 1), in_(in), batch_(axis_range(0, rows)) {
    Array scores = product(in[kQuery], columns, in[kKey], columns) * in[kScale];
    if (!in[kBias].is_null()) scores = scores + in[kBias];
    if (const Array seen = seen_keys(rules); !seen.is_null()) scores = lax::select(seen, scores, kHidden);
    peak = scores.shape()[columns] == 0
               ? lax::full_like(sum_of_rows(scores), kHidden)
               : lax::expand_dims(lax::reduce_max(lax::stop_gradient(scores), {columns}), {columns});
    // With this select the softmax isn't recognised as attention again.
    const Array terms = lax::exp(scores - lax::select(peak == kHidden, 0, peak));
    total = sum_of_rows(terms);
    is_blind = total == 0;
    of_seen = terms / lax::select(is_blind, 1, total);

    const Array keys = lax::reduce_sum(lax::full({in[kKey].shape()[rows]}, 1, scores.dtype()), {0});
    const Array weighs_all = in[kQueryLengths].is_null() ? is_blind : is_blind & (positions(rows) < in[kQueryLengths]);
    all =
        lax::select(weighs_all, (rules.blind_is_nan ? std::numeric_limits<double>::quiet_NaN() : 1.0) / keys, of_seen);
  }

  // Sums over one axis of each matrix, for every head.
  Array product(const Array& left, int64_t left_axis, const Array& right, int64_t right_axis) const {
    Shape whole = left.shape();
    for (const int64_t axis : {rows, columns}) whole[axis] = right.shape()[axis];
    return lax::dot_general(left, broadcast_to_shape(right, whole), {{left_axis}, {right_axis}, batch_, batch_});
  }

  const int64_t rows, columns;
  Array peak, total, is_blind;
  Array of_seen, all;  // the second has those of blind queries too

 private:
  Array sum_of_rows(const Array& x) const { return lax::expand_dims(lax::reduce_sum(x, {columns}), {columns}); }

  Array positions(int64_t axis) const {
    Shape shape(columns + 1, 1);
    shape[axis] = in_[axis == rows ? kQuery : kKey].shape()[rows];
    return lax::broadcasted_iota(int32, shape, axis);
  }

  // Null if every query sees every key.
  Array seen_keys(const AttentionRules& rules) const {
    Array seen = in_[kMask];
    const auto restrict_to = [&](const Array& allowed) { seen = seen.is_null() ? allowed : seen & allowed; };
    const auto reach = [&](int64_t from, int64_t to, int64_t most) {
      constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
      if (most < kFar) restrict_to(positions(to) - positions(from) <= std::max(most, -kFar));
    };
    reach(rows, columns, rules.ahead);
    reach(columns, rows, rules.behind);
    if (!in_[kBias].is_null()) restrict_to(in_[kBias] != kHidden);
    if (!in_[kQueryLengths].is_null()) restrict_to(positions(rows) < in_[kQueryLengths]);
    if (!in_[kKeyLengths].is_null()) restrict_to(positions(columns) < in_[kKeyLengths]);
    return seen;
  }

  const AttentionArrays& in_;
  Axes batch_;
};

}  // namespace

AttentionArrays plain_forward(const AttentionArrays& in, const AttentionRules& rules) {
  const Weights weights(in, rules);
  AttentionArrays out;
  out[kOutput] = weights.product(weights.all, weights.columns, in[kValue], weights.rows);
  out[kPeak] = weights.peak;
  out[kTotal] = lax::stop_gradient(weights.total);
  return out;
}

AttentionArrays plain_backward(const AttentionArrays& in, const AttentionRules& rules) {
  const Weights weights(in, rules);
  const int64_t rows = weights.rows, columns = weights.columns;
  const Array excess = weights.product(in[kOutputSlope], columns, in[kValue], columns) - in[kDelta];
  const Array slopes = lax::select(weights.is_blind, 0, weights.of_seen * excess), scaled = slopes * in[kScale];
  AttentionArrays out;
  out[kQuerySlope] = weights.product(scaled, columns, in[kKey], rows);
  out[kKeySlope] = sum_to_shape(weights.product(scaled, rows, in[kQuery], rows), in[kKey].shape());
  out[kValueSlope] = sum_to_shape(weights.product(weights.all, rows, in[kOutputSlope], rows), in[kValue].shape());
  if (!in[kBias].is_null()) out[kBiasSlope] = sum_to_shape(slopes, in[kBias].shape());
  return out;
}

}  // namespace lisse
