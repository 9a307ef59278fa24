#include "transforms/attention/history.h"

#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/views.h"

namespace lisse {
namespace {

// The labels of `shape`, if it differs from that of x only in axes of size 1.
std::optional<Ints> labels_of_reshaped(const Aligned& x, const Shape& shape) {
  Ints labels(shape.size(), Aligned::kNoLabel);
  size_t own = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    while (own < x.labels.size() && x.array.shape()[own] == 1) ++own;
    if (own == x.labels.size() || x.array.shape()[own] != shape[axis]) return std::nullopt;
    labels[axis] = x.labels[own++];
  }
  return labels;
}

bool only_rounds(DType from, DType to) {
  const auto is_short = [](DType dtype) { return dtype == float32 || is_half(dtype); };
  return from == to || (is_short(from) && is_short(to));
}

}  // namespace

void RecentHistory::add(const Primitive& op, Inputs in, Inputs results) {
  // Room for a softmax and for the masks and projections that are made in between.
  constexpr size_t kMostEntries = 128;
  if (results.size() != 1) return;
  if (entries_.size() == kMostEntries) entries_.pop_front();
  entries_.push_back({op.shared_from_this(), in.to_vector(), results[0]});
}

Origin RecentHistory::origin(const Array& array) const {
  // The first entry, since a later operation may have returned its operand as it was.
  for (const Entry& entry : entries_) {
    if (entry.result.state() != array.state()) continue;
    for (const Array& operand : entry.operands) {
      if (operand.state() == array.state()) return {};
    }
    return {entry.op.get(), entry.operands, &entry};
  }
  return {};
}

Aligned::Aligned(Array array, Ints labels) : array(std::move(array)), labels(std::move(labels)) {
  for (size_t axis = 0; axis < this->labels.size(); ++axis) {
    if (this->array.shape()[axis] == 1) this->labels[axis] = kNoLabel;
  }
}

Array Aligned::arranged(const Ints& order) const {
  Axes axes;
  Shape shape;
  for (const int64_t label : order) {
    const bool is_present = label != kNoLabel && labels.contains(label);
    if (is_present) axes.push_back(labels.index_of(label));
    shape.push_back(is_present ? array.shape()[axes.back()] : 1);
  }
  return lax::reshape(lax::transpose(array, joined(other_axes(axes, array.ndim()), axes)), shape);
}

Source::Source(const History& history, Aligned start) : Aligned(std::move(start)), history_(&history) {
  do {
    origin_ = history.origin(array);
  } while (op() != nullptr && origin_.operands.size() == 1 && step_back());
}

bool Source::step_back() {
  const Array& operand = raw_operand(0);
  std::optional<Ints> earlier;
  if (const auto* transpose = op()->as<Transpose>()) {
    earlier = pick(labels, inverse_permutation(transpose->order()));
  } else if (const auto* broadcast = op()->as<Broadcast>()) {
    earlier = pick(labels, broadcast->axes());
  } else if (op()->as<Reshape>() != nullptr) {
    earlier = labels_of_reshaped(*this, operand.shape());
  } else if (const auto* convert = op()->as<Convert>()) {
    // A constant keeps its rounding, which may have made it infinite.
    const bool is_plain = !convert->is_bitcast() && (operand.ndim() > 0 || operand.dtype() == array.dtype());
    if (is_plain && only_rounds(operand.dtype(), array.dtype())) earlier = labels;
  }
  if (earlier) static_cast<Aligned&>(*this) = {operand, *earlier};
  return earlier.has_value();
}

bool Source::is(ScalarOp wanted) const { return op() != nullptr && scalar_op_of(*op()) == wanted; }

bool Source::is_same(const Source& other) const {
  return op() != nullptr && origin_.identity == other.origin_.identity && labels == other.labels;
}

Aligned Source::operand(size_t number) const {
  const Array& x = raw_operand(number);
  return {x, {labels.end() - x.ndim(), labels.end()}};
}

std::optional<Source> Source::reduced(ScalarOp wanted, int64_t label) const {
  const auto* reduce = op() == nullptr ? nullptr : op()->as<Reduce>();
  if (reduce == nullptr || reduce->op() != wanted || reduce->axes().size() != 1) return std::nullopt;
  Ints all = labels;
  all.insert(all.begin() + reduce->axes()[0], label);
  return Source(*history_, {raw_operand(0), all});
}

std::optional<double> Source::number() const {
  if (is_complex(array.dtype()) || array.dtype() == DType::key) return std::nullopt;
  if (!array.is_tracer()) return array.ndim() == 0 ? std::optional(array.item().real()) : std::nullopt;
  const auto* convert = op() == nullptr ? nullptr : op()->as<Convert>();
  if (!is(ScalarOp::kNeg) && (convert == nullptr || convert->is_bitcast())) return std::nullopt;
  const std::optional<double> inner = source(0).number();
  if (!inner || !is_floating(array.dtype()))
    return inner == 0.0 || (convert != nullptr && inner == 1.0) ? inner : std::nullopt;
  uint64_t bits = 0;
  Scalar(convert != nullptr ? *inner : -*inner).store(array.dtype(), &bits);
  return Scalar::load(array.dtype(), &bits).real();
}

}  // namespace lisse
