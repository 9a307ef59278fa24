// Reductions, running totals, softmax and losses.
#include "lisse/numpy/reductions.h"

#include "lisse/indexing.h"
#include "lisse/nn.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"
#include "primitives/sizes.h"

namespace lisse::onnx {
namespace {

using Reduction = Array (*)(const Array&, const Axes&);

Array total(const Array& x, const Axes& axes) { return lax::reduce_sum(x, axes); }
Array product(const Array& x, const Axes& axes) { return lax::reduce_prod(x, axes); }
Array sum_of_sizes(const Array& x, const Axes& axes) { return total(abs(x), axes); }
Array sum_of_squares(const Array& x, const Axes& axes) { return total(x * x, axes); }
Array length(const Array& x, const Axes& axes) { return sqrt(sum_of_squares(x, axes)); }
Array log_of_sum(const Array& x, const Axes& axes) { return log(total(x, axes)); }
Array log_sum_exp(const Array& x, const Axes& axes) { return nn::logsumexp(x, axes); }

Array average(const Array& x, const Axes& axes) {
  return lax::div(total(x, axes), cast_like(size_operand(element_count(pick(x.shape(), axes))), x));
}

Array extreme(const Array& x, const Axes& axes, bool is_greatest) {
  if (x.size() == 0) {
    const Shape kept = pick(x.shape(), other_axes(axes, x.ndim()));
    return lax::full(kept, is_greatest ? Scalar::lowest(x.dtype()) : Scalar::highest(x.dtype()), x.dtype());
  }
  return is_greatest ? max(x, axes) : min(x, axes);
}
Array greatest(const Array& x, const Axes& axes) { return extreme(x, axes, true); }
Array least(const Array& x, const Axes& axes) { return extreme(x, axes, false); }

Array reduced(const Use& use, Reduction reduction) {
  const Array x = use[0];
  Axes axes = sorted(use.axes("axes", 1, x.ndim()).value_or(Axes{}));
  if (axes.empty() && !use.flag("noop_with_empty_axes")) axes = axis_range(0, x.ndim());
  const Array result = cast_like(reduction(widened(x), axes), x);
  return use.flag("keepdims", true) ? lax::expand_dims(result, axes) : result;
}

template <Reduction F>
constexpr Operator reduction(std::string_view name) {
  return {name, [](const Use& use) -> Results { return reduced(use, F); }, {.read = {1}}};
}

Results position_of_extreme(const Use& use) {
  const int64_t axis = use.axis(use[0].type(), 0);
  const bool is_last = use.flag("select_last_index");
  const Array x = is_last ? lax::rev(use[0], {axis}) : use[0];
  Array position = use.name() == "ArgMax" ? lax::argmax(x, axis, int64) : lax::argmin(x, axis, int64);
  if (is_last) position = size_operand(x.dim(axis) - 1) - position;
  return use.flag("keepdims", true) ? lax::expand_dims(position, {axis}) : position;
}

Results running(const Use& use) {
  Array x = use[0];
  const int64_t axis = normalize_axis(use.size(1).value(), x.type(), use.name());
  const bool is_sum = use.name() == "CumSum", is_reversed = use.flag("reverse");
  if (use.flag("exclusive") && x.size() != 0) {
    x = pad_along(x, cast_like(is_sum ? 0 : 1, x), axis, is_reversed ? -1 : 1, is_reversed ? 1 : -1);
  }
  return is_sum ? lax::cumsum(x, axis, is_reversed) : lax::cumprod(x, axis, is_reversed);
}

// Before opset 13, a row ran over all the axes from `axis` on.
Axes row_axes(const Use& use) {
  const ArrayType& type = use.value(0).type();
  const int64_t axis = use.axis(type, use.opset() < 13 ? 1 : -1);
  return axis_range(axis, use.opset() < 13 ? type.ndim() : axis + 1);
}

Results hardmax(const Use& use) {
  const Array x = use[0];
  const Axes axes = row_axes(use);
  const Dim size = element_count(pick(x.shape(), axes));
  const Array rows = reshape(x, with_size(collapsed(x.shape(), axes), axes[0], size));
  return reshape(nn::one_hot(lax::argmax(rows, axes[0], int64), size, x.dtype(), axes[0]), x.shape());
}

// The classes are along axis 1.
Array likelihood_loss(const Use& use, const Array& log_probabilities) {
  Array labels = use.with_rank(1, log_probabilities.ndim() - 1), counts = ones_like(labels, bool_);
  if (use.has("ignore_index")) counts = astype(labels, int64) != Array::scalar(use.integer("ignore_index"), {int64});
  labels = where(counts, labels, 0);
  const Array picked = widened(squeeze(take_along_axis(log_probabilities, expand_dims(labels, 1), 1), 1));
  const Array weights =
      where(counts, use.has(2) ? cast_like(take(use.with_rank(2, 1), labels), picked) : cast_like(1, picked), 0);
  const Array losses = where(counts, -picked * weights, 0);
  const std::string_view reduction = use.choice("reduction", {"mean", "sum", "none"});
  return cast_like(reduction == "none"  ? losses
                   : reduction == "sum" ? sum(losses)
                                        : sum(losses) / sum(weights),
                   log_probabilities);
}

Results cross_entropy(const Use& use) {
  const Array log_probabilities = nn::log_softmax(use.with_least_rank(0, 2), 1);
  return {likelihood_loss(use, log_probabilities), log_probabilities};
}

constexpr Operator kReductionsOperators[] = {
    {"ArgMax", position_of_extreme},
    {"ArgMin", position_of_extreme},
    {"CumProd", running, {.read = {1}}},
    {"CumSum", running, {.read = {1}}},
    {"Hardmax", hardmax},
    {"LogSoftmax", [](const Use& use) -> Results { return nn::log_softmax(use[0], row_axes(use)); }},
    {"NegativeLogLikelihoodLoss",
     [](const Use& use) -> Results { return likelihood_loss(use, use.with_least_rank(0, 2)); }},
    reduction<sum_of_sizes>("ReduceL1"),
    reduction<length>("ReduceL2"),
    reduction<log_of_sum>("ReduceLogSum"),
    reduction<log_sum_exp>("ReduceLogSumExp"),
    reduction<greatest>("ReduceMax"),
    reduction<average>("ReduceMean"),
    reduction<least>("ReduceMin"),
    reduction<product>("ReduceProd"),
    reduction<total>("ReduceSum"),
    reduction<sum_of_squares>("ReduceSumSquare"),
    {"Softmax", [](const Use& use) -> Results { return nn::softmax(use[0], row_axes(use)); }},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
};

}  // namespace

Span<Operator> reduction_operators() { return {kReductionsOperators, std::size(kReductionsOperators)}; }

}  // namespace lisse::onnx
