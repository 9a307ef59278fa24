// Attention by cuDNN. Its single operation for that has no causal mask, so attention is spelled out, and its engines
// recognise the spelling. They know only this one: the same arithmetic in another order is refused, or isn't fused.

#include <algorithm>
#include <cmath>

#include "runtime/gpu/cudnn_graph.h"

namespace lisse::gpu::cuda {
namespace {

using Tensor = DnnGraph::Tensor;

// Earlier releases don't take a mask of -inf, or a window without a causal mask.
constexpr size_t kLeastVersion = 91002;
// Up to this release the backward pass is wrong unless the keys fill its blocks.
constexpr size_t kLastVersionWithWholeBlocks = 91500;
constexpr int64_t kBlockKeys = 128;

// The routine's arrays. The forward pass's workspace comes after the residual.
enum Place : uint8_t {
  kQuery,
  kKey,
  kValue,
  kOutput,
  kResidual,
  kOutputSlope,
  kQuerySlope,
  kKeySlope,
  kValueSlope,
  kLast
};

class Speller {
 public:
  explicit Speller(const Attention& attention)
      : a_(attention),
        query_(graph_.add(operand(kQuery, a_.query, a_.heads, a_.queries, a_.features))),
        turned_key_(graph_.add(operand(kKey, a_.key, a_.key_heads, a_.keys, a_.features).transposed())),
        output_(dense(kOutput, a_.heads, a_.queries, a_.value_features)),
        residual_(graph_.add({.sizes = by_query(1), .array = kResidual})),
        scale_(graph_.number(float32, a_.scale)) {}

  PlannedRoutine forward(void* handle, int64_t most_bytes) && {
    const Tensor scores = in_window(scaled_scores());
    const Tensor peaks = graph_.reduce(kLargestOf, scores, graph_.add({float32, by_query(1)}));
    const Tensor terms = graph_.pointwise(kExponential, {graph_.pointwise(kMinus, {scores, peaks})});
    const Tensor totals = graph_.reduce(kTotalOf, terms, graph_.add({float32, by_query(1)}));
    graph_.pointwise(kPlus, {peaks, graph_.pointwise(kLogarithm, {totals})}, residual_);
    const Tensor weights = graph_.pointwise(kOver, {terms, totals}, graph_.add({a_.dtype, by_query(a_.keys)}));
    graph_.product(weights, graph_.add(value()), output_);
    return std::move(graph_).plan(handle, kResidual + 1, 0, most_bytes);
  }

  // The queries' slope comes straight from a product, which asks for an engine that adds nothing atomically.
  PlannedRoutine backward(void* handle, int64_t most_bytes) && {
    const Tensor slope = dense(kOutputSlope, a_.heads, a_.queries, a_.value_features);
    const Tensor dots =
        graph_.reduce(kTotalOf, graph_.pointwise(kTimes, {slope, output_}), graph_.add({float32, by_query(1)}));
    // The factor is where dropout's would be.
    const Tensor deltas =
        graph_.pointwise(kTimes, {dots, graph_.number(float32, 1)}, graph_.add({.sizes = by_query(1), .array = kLast}));

    const Tensor weights =
        graph_.pointwise(kExponential, {in_window(graph_.pointwise(kMinus, {scaled_scores(), residual_}))});
    sum_for_keys(weights, slope, kValueSlope);
    const Tensor reaches =
        graph_.product(slope, graph_.add(value().transposed()), graph_.add({float32, by_query(a_.keys)}));
    const Tensor excess = graph_.pointwise(kMinus, {reaches, deltas});
    const Tensor slopes = graph_.pointwise(kTimes, {graph_.pointwise(kTimes, {excess, weights}), scale_});
    sum_for_keys(slopes, query_, kKeySlope);
    graph_.product(slopes, graph_.transpose(turned_key_, float32),
                   dense(kQuerySlope, a_.heads, a_.queries, a_.features));
    return std::move(graph_).plan(handle, kLast, a_.batch * a_.heads * a_.queries * int64_t{sizeof(float)}, most_bytes);
  }

 private:
  DnnGraph::Four by_query(int64_t columns) const { return {a_.batch, a_.heads, a_.queries, columns}; }

  Tensor operand(Place array, const Attention::Operand& x, int64_t heads, int64_t rows, int64_t features) const {
    return {a_.dtype,
            {a_.batch, heads, rows, features},
            {x.batch_stride, x.head_stride, x.row_stride, 1},
            array,
            x.offset * static_cast<int64_t>(itemsize(a_.dtype))};
  }
  Tensor value() const { return operand(kValue, a_.value, a_.key_heads, a_.keys, a_.value_features); }
  Tensor dense(Place array, int64_t heads, int64_t rows, int64_t features) {
    return graph_.add(operand(array, {0, rows * heads * features, features, heads * features}, heads, rows, features));
  }

  Tensor scaled_scores() {
    return graph_.pointwise(kTimes,
                            {graph_.product(query_, turned_key_, graph_.add({float32, by_query(a_.keys)})), scale_});
  }

  // One edge is tested in integers and the other in floats, as the engines expect.
  Tensor in_window(Tensor scores) {
    const auto like_scores = [&](DType dtype) { return graph_.add({dtype, scores.sizes}); };
    const auto positions = [&](int64_t axis, DType dtype) {
      return graph_.pointwise(kPosition, {scores}, like_scores(dtype), float32, axis);
    };
    const auto keep_where = [&](int test, const Tensor& left, const Tensor& right) {
      const Tensor is_seen = graph_.pointwise(test, {left, right}, like_scores(bool_), bool_);
      scores = graph_.pointwise(kChoice, {scores, graph_.number(float32, -INFINITY), is_seen});
    };
    if (a_.ahead != Attention::kUnbounded) {
      Tensor last = positions(2, int32);
      const Tensor keys = positions(3, int32);
      if (a_.ahead != 0)
        last = graph_.pointwise(kPlus, {last, graph_.number(int32, static_cast<double>(a_.ahead))}, like_scores(int32),
                                int32);
      keep_where(kAtLeast, last, keys);
    }
    if (a_.behind != Attention::kUnbounded) {
      const Tensor queries = positions(2, float32), keys = positions(3, float32);
      keep_where(kAbove, graph_.pointwise(kPlus, {keys, graph_.number(float32, static_cast<double>(a_.behind + 1))}),
                 queries);
    }
    return scores;
  }

  // The sum, over the queries and over the heads that share a key, of weights times rows.
  void sum_for_keys(const Tensor& weights, const Tensor& rows, Place array) {
    const Tensor turned = graph_.transpose(weights, a_.dtype),
                 sums = dense(array, a_.key_heads, a_.keys, rows.sizes[3]);
    if (a_.heads == a_.key_heads) {
      graph_.product(turned, rows, sums);
    } else {
      const Tensor of_heads = graph_.add({a_.dtype, {a_.batch, a_.heads, a_.keys, rows.sizes[3]}});
      graph_.reduce(kTotalOf, graph_.product(turned, rows, of_heads), sums);
    }
  }

  const Attention& a_;
  DnnGraph graph_;
  const Tensor query_, turned_key_, output_, residual_, scale_;
};

bool is_sound(const Attention& a) {
  constexpr int64_t kMostFeatures = 128, kMostExactPosition = 1 << 23;
  const size_t version = dnn()->cudnnGetVersion();
  return version >= kLeastVersion && a.queries > 1 && a.keys > 1 &&
         std::max(a.features, a.value_features) <= kMostFeatures && std::max(a.queries, a.keys) <= kMostExactPosition &&
         (!a.is_backward || version > kLastVersionWithWholeBlocks || a.keys % kBlockKeys == 0);
}

}  // namespace

PlannedRoutine Dnn::plan(const Attention& attention) {
  if (!is_sound(attention)) return {};
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(attentions_, attention, &std::pair<Attention, PlannedRoutine>::first);
  if (known != attentions_.end()) return known->second;

  // Some engines keep the slopes of all the scores. Past a constant, the workspace may grow only as the operands do.
  constexpr int64_t kBytesForFeature = 16;
  const int64_t most_bytes = int64_t{kMostWorkspaceBytes} + kBytesForFeature * attention.batch * attention.heads *
                                                                (attention.queries + attention.keys) *
                                                                attention.features;
  const Context::Scope scope(context_);
  PlannedRoutine planned;
  try {
    planned = attention.is_backward ? Speller(attention).backward(handle_, most_bytes)
                                    : Speller(attention).forward(handle_, most_bytes);
    planned.routine = in_turn(std::move(planned.routine));
  } catch (const DnnGraph::Refusal&) {
    planned = {};
  }
  return attentions_.emplace_back(attention, std::move(planned)).second;
}

}  // namespace lisse::gpu::cuda
