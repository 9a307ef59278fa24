#include "transforms/attention/recognize.h"

#include <algorithm>
#include <cmath>

#include "primitives/dot.h"
#include "primitives/rules.h"
#include "transforms/attention/attention.h"

namespace lisse {
namespace {

using enum ScalarOp;

// The other labels are the numbers of the weights' axes.
constexpr int64_t kFeatures = 1000, kValueFeatures = 1001, kNoLabel = Aligned::kNoLabel;
// With fewer keys the scores are smaller than the operands. With more features these are ordinary matrix products.
constexpr int64_t kLeastKeys = 16, kMostFeatures = 256;
constexpr size_t kMostSteps = 6;

// Whether a score that is replaced by `fill` may be taken to weigh nothing beside any that is kept.
bool hides(std::optional<double> fill, DType dtype) { return fill && *fill <= (dtype == float16 ? -65504 : -0.99e9); }

// One operation between the product and the softmax.
struct Adjustment {
  ScalarOp op;  // kMul, kDiv, kAdd, kSub, or kSelect for a mask
  Aligned operand;
  bool keeps_false = false;
  double fill = 0;
};

class Recognizer {
 public:
  Recognizer(const History& history, const DotGeneral& dot, Inputs in, int weights_side)
      : history_(history),
        weights_(in[weights_side]),
        values_(in[1 - weights_side]),
        own_(dot.side(weights_side, weights_.ndim())),
        other_(dot.side(1 - weights_side, values_.ndim())),
        weights_are_left_(weights_side == 0) {}

  // Binds nothing, since that could move the history.
  bool match() {
    if (own_.contracting.size() != 1) return false;
    keys_ = own_.contracting[0];
    if (const Dim keys = weights_.shape()[keys_]; keys.is_static() && keys.value() < kLeastKeys) return false;
    const std::optional<Source> scores = softmax_operand({history_, {weights_, axis_range(0, weights_.ndim())}});
    return scores && match_scores(*scores) && match_values() && choose_rows();
  }

  Array bind() const {
    using enum AttentionRole;
    const ElementType working{is_half(weights_.dtype()) ? float32 : weights_.dtype()};
    const auto matrices = [&](const Aligned& x, int64_t rows, int64_t columns) {
      const Array arranged = x.arranged(joined(batch_, {rows, columns}));
      return arranged.dtype() == bool_ ? arranged : cast(arranged, working);
    };
    const auto with_batch = [&](const Array& x, Shape shape) {
      for (const size_t axis : {batch_.size(), batch_.size() + 1}) shape[axis] = x.shape()[axis];
      return broadcast_to_shape(x, shape);
    };
    AttentionArrays in;
    const Array key = matrices(*key_, keys_, kFeatures), value = matrices(*value_, keys_, kValueFeatures);
    Shape shared = key.shape();
    for (size_t axis = 0; axis < batch_.size(); ++axis)
      shared[axis] = shared[axis] == 1 ? value.shape()[axis] : shared[axis];
    in[kQuery] = with_batch(matrices(*query_, rows_, kFeatures), joined(pick(weights_.shape(), batch_), {1, 1}));
    in[kKey] = with_batch(key, shared);
    in[kValue] = with_batch(value, shared);
    in[kScale] = lax::full(Shape(shared.size(), 1), 1, working.dtype);

    AttentionSettings settings{.rules = {.blind_is_nan = true}, .row_axis = row_axis_};
    Array& bias = in[kBias];
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      Array x = matrices(step->operand, rows_, keys_);
      if (step->op == kSelect) {
        if (step->keeps_false) x = ~x;
        in[kMask] = in[kMask].is_null() ? x : in[kMask] & x;
        settings.rules.blind_is_nan = std::isinf(step->fill);
      } else if (step->op == kMul || step->op == kDiv) {
        for (Array* scaled : {&in[kScale], &bias}) {
          if (!scaled->is_null()) *scaled = step->op == kMul ? *scaled * x : *scaled / x;
        }
      } else {
        if (step->op == kSub) x = -x;
        bias = bias.is_null() ? x : bias + x;
      }
    }
    const Aligned output(attend(in, settings)[kOutput], joined(batch_, {rows_, kValueFeatures}));
    const Ints features = pick(value_->labels, other_.free);
    const Ints free = weights_are_left_ ? joined(own_.free, features) : joined(features, own_.free);
    return cast(output.arranged(joined(own_.batch, free)), {weights_.dtype(), weights_.weak() && values_.weak()});
  }

 private:
  // x, if the weights are exp(x - max(x)) divided by their sum.
  std::optional<Source> softmax_operand(const Source& weights) const {
    if (!weights.is(kDiv) && !weights.is(kMul)) return std::nullopt;
    const Source terms = weights.source(0);
    if (!terms.is(kExp)) return std::nullopt;
    Source total = weights.source(1);
    if (weights.is(kMul)) {
      if (!total.is(kDiv) || total.source(0).number() != 1.0) return std::nullopt;
      total = total.source(1);
    }
    const std::optional<Source> summed = total.reduced(kAdd, keys_);
    const Source shifted = terms.source(0);
    if (!summed || !summed->is_same(terms) || !shifted.is(kSub)) return std::nullopt;
    const auto unstopped = [](const Source& x) { return x.is(kStopGradient) ? x.source(0) : x; };
    const Source scores = shifted.source(0);
    const std::optional<Source> compared = unstopped(shifted.source(1)).reduced(kMax, keys_);
    return compared && unstopped(*compared).is_same(scores) ? std::optional(scores) : std::nullopt;
  }

  bool match_scores(const Source& x) {
    if (x.op() == nullptr || !is_floating(x.array.dtype())) return false;
    if (const auto* dot = x.op()->as<DotGeneral>()) return match_product(x, *dot);
    if (steps_.size() == kMostSteps) return false;
    for (const size_t side : {0, 1}) {
      const std::optional<Adjustment> step = adjustment(x, side);
      if (!step || !can_precede(*step)) continue;
      steps_.push_back(*step);
      if (match_scores(x.source(x.is(kSelect) ? side + 1 : side))) return true;
      steps_.pop_back();
    }
    return false;
  }

  // What x does to the scores, if they are its first or its second number.
  std::optional<Adjustment> adjustment(const Source& x, size_t side) const {
    if (x.is(kSelect)) {
      const std::optional<double> fill = x.source(2 - side).number();
      if (!fill || !hides(fill, x.array.dtype())) return std::nullopt;
      return Adjustment{kSelect, x.operand(0), side == 1, *fill};
    }
    for (const ScalarOp op : {kMul, kDiv, kAdd, kSub}) {
      if (!x.is(op) || (side == 1 && (op == kDiv || op == kSub))) continue;
      const Source other = x.source(1 - side);
      // Adding where(mask, 0, -inf) is masking. So is adding any number that swamps every score.
      for (const size_t zero : {1, 2}) {
        if (op != kAdd || !other.is(kSelect) || other.source(zero).number() != 0.0) continue;
        const double fill = other.source(3 - zero).number().value_or(0);
        if (fill <= -1e30) return Adjustment{kSelect, other.operand(0), zero == 2, fill};
      }
      return Adjustment{op, x.operand(1 - side)};
    }
    return std::nullopt;
  }

  // Attention masks last, so the steps after a mask must leave its scores hidden, and all masks alike.
  bool can_precede(const Adjustment& step) const {
    if (step.op != kSelect) return true;
    return std::all_of(steps_.begin(), steps_.end(), [&](const Adjustment& later) {
      if (later.op == kSelect) return later.fill == step.fill;
      if (later.op == kAdd || later.op == kSub) return step.fill <= -1e30;
      const double factor = Source(history_, later.operand).number().value_or(0);
      return factor > 0 && factor < HUGE_VAL && (later.op == kMul ? factor >= 1 / 64.0 : factor <= 64) &&
             (std::isinf(step.fill) || (later.op == kMul ? factor <= 1 : factor >= 1));
    });
  }

  static bool is_head_size(Dim size) { return size.is_static() && size.value() > 1 && size.value() <= kMostFeatures; }

  bool match_product(const Source& x, const DotGeneral& dot) {
    if (dot.dimensions().lhs_contracting.size() != 1) return false;
    query_.reset();
    key_.reset();
    size_t next = dot.dimensions().lhs_batch.size();
    for (const int number : {0, 1}) {
      const Array& operand = x.raw_operand(number);
      const DotGeneral::Side side = dot.side(number, operand.ndim());
      if (!is_head_size(operand.shape()[side.contracting[0]])) return false;
      Ints labels(operand.ndim(), kFeatures);
      for (size_t i = 0; i < side.batch.size(); ++i) labels[side.batch[i]] = x.labels[i];
      for (const int64_t axis : side.free) labels[axis] = x.labels[next++];
      (labels.contains(keys_) ? key_ : query_) = Aligned(operand, labels);
    }
    return query_ && key_;
  }

  bool match_values() {
    const Shape free = pick(values_.shape(), other_.free);
    if (!is_head_size(element_count(free)) || !free.contains(element_count(free))) return false;
    Ints labels(values_.ndim(), kValueFeatures);
    for (size_t i = 0; i < other_.batch.size(); ++i) labels[other_.batch[i]] = own_.batch[i];
    labels[other_.contracting[0]] = keys_;
    value_ = Aligned(values_, labels);
    return true;
  }

  // The rows are the longest axis that neither keys nor values have. The results get the query's order in memory.
  bool choose_rows() {
    const Shape& shape = weights_.shape();
    const auto length = [&](int64_t axis) { return shape[axis].is_static() ? shape[axis].value() : INT64_MAX; };
    for (const int64_t axis : own_.free) {
      if (!query_->labels.contains(axis) || key_->labels.contains(axis)) continue;
      if (rows_ == kNoLabel || length(axis) >= length(rows_)) rows_ = axis;
    }
    for (const int64_t label : joined(Source(history_, *query_).labels, axis_range(0, weights_.ndim()))) {
      if (label == kNoLabel || label == kFeatures || label == keys_ || shape[label] == 1 || batch_.contains(label))
        continue;
      if (label != rows_) {
        batch_.push_back(label);
      } else if (row_axis_ < 0) {
        row_axis_ = static_cast<int64_t>(batch_.size());
      }
    }
    if (row_axis_ < 0) row_axis_ = static_cast<int64_t>(batch_.size());
    return std::none_of(steps_.begin(), steps_.end(), [&](const Adjustment& step) {
      const Ints& labels = step.operand.labels;
      return (step.op == kMul || step.op == kDiv) &&
             (labels.contains(keys_) || (rows_ != kNoLabel && labels.contains(rows_)));
    });
  }

  const History& history_;
  const Array &weights_, &values_;
  DotGeneral::Side own_, other_;
  bool weights_are_left_;

  int64_t keys_ = kNoLabel, rows_ = kNoLabel, row_axis_ = -1;
  Ints batch_;
  std::optional<Aligned> query_, key_, value_;
  std::vector<Adjustment> steps_;  // the last first
};

}  // namespace

std::optional<Array> recognize_attention(const History& history, const Primitive& op, Inputs in) {
  const auto* dot = op.as<DotGeneral>();
  if (dot == nullptr || !is_floating(in[0].dtype())) return std::nullopt;
  op.infer(types_of(in));  // a product that is wrong gets its own error
  for (const int side : {0, 1}) {
    if (Recognizer recognizer(history, *dot, in, side); recognizer.match()) return recognizer.bind();
  }
  return std::nullopt;
}

}  // namespace lisse
