#include "transforms/attention/attention.h"

#include <algorithm>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "transforms/attention/recognize.h"

namespace lisse {
namespace {

using enum ScalarOp;
using Rewritten = std::optional<Arrays>;

class GraphHistory final : public History {
 public:
  explicit GraphHistory(Rewriter& graph) : graph_(graph) {}

  Origin origin(const Array& array) const override {
    const Node* node = graph_.producer(array);
    if (node == nullptr || node->outputs.size() != 1) return {};
    Arrays operands;
    for (const ValueId input : node->inputs) operands.push_back(graph_.array_of(input));
    return {node->op.get(), std::move(operands), node};
  }

 private:
  Rewriter& graph_;
};

// ---- Masks that are bands of diagonals

constexpr int64_t kRow = 0, kColumn = 1, kBatch = 2, kUnbounded = AttentionRules::kUnbounded;
constexpr int kMostDepth = 8;

// row * query's position + column * key's position + constant
struct Linear {
  int64_t row = 0, column = 0, constant = 0;

  Linear plus(const Linear& other, int64_t sign) const {
    return {row + sign * other.row, column + sign * other.column, constant + sign * other.constant};
  }
};

std::optional<Linear> linear_form(const Source& x, int depth) {
  // With these limits no sum comes near the end of int32, for any lengths whose mask could be made.
  constexpr double kLargest = 1 << 20;
  if (depth > kMostDepth || (x.array.dtype() != int32 && x.array.dtype() != int64)) return std::nullopt;
  if (const std::optional<double> number = x.number()) {
    return std::abs(*number) <= kLargest ? std::optional(Linear{0, 0, static_cast<int64_t>(*number)}) : std::nullopt;
  }
  if (x.op() != nullptr && x.op()->name() == "iota") {
    const int64_t label = x.labels[x.op()->attributes().integer("axis")];
    return label >= kBatch ? std::nullopt : std::optional(Linear{label == kRow ? 1 : 0, label == kColumn ? 1 : 0});
  }
  if (!x.is(kAdd) && !x.is(kSub) && !x.is(kNeg)) return std::nullopt;
  const auto left = x.is(kNeg) ? Linear{} : linear_form(x.source(0), depth + 1);
  const auto right = linear_form(x.source(x.is(kNeg) ? 0 : 1), depth + 1);
  return left && right ? std::optional(left->plus(*right, x.is(kAdd) ? 1 : -1)) : std::nullopt;
}

struct Band {
  int64_t behind = kUnbounded, ahead = kUnbounded;
};

std::optional<Band> both(const std::optional<Band>& a, const std::optional<Band>& b) {
  if (!a || !b) return std::nullopt;
  return Band{std::min(a->behind, b->behind), std::min(a->ahead, b->ahead)};
}

std::optional<Band> outside(const std::optional<Band>& band) {
  if (!band || (band->behind == kUnbounded) == (band->ahead == kUnbounded)) return std::nullopt;
  return band->behind == kUnbounded ? Band{.behind = -band->ahead - 1} : Band{.ahead = -band->behind - 1};
}

// Where x isn't zero.
std::optional<Band> band_of(const Source& x, int depth) {
  if (const std::optional<double> number = x.number()) return *number != 0 ? std::optional(Band{}) : std::nullopt;
  if (depth > kMostDepth || x.op() == nullptr) return std::nullopt;
  const auto inner = [&](size_t number) { return band_of(x.source(number), depth + 1); };
  const auto is_zero = [&](size_t number) { return x.source(number).number() == 0.0; };
  const bool is_bool = x.array.dtype() == bool_;
  if (const auto* convert = x.op()->as<Convert>()) {
    return !convert->is_bitcast() && (is_bool || x.raw_operand(0).dtype() == bool_) ? inner(0) : std::nullopt;
  }
  if ((x.is(kAnd) && is_bool) || (x.is(kSelect) && is_zero(2))) return both(inner(0), inner(1));
  if ((x.is(kNot) && is_bool) || (x.is(kEq) && is_zero(1))) return outside(inner(0));
  if (x.is(kNe) && is_zero(1)) return inner(0);
  if (!x.is(kLe) && !x.is(kLt)) return std::nullopt;
  const auto left = linear_form(x.source(0), 0), right = linear_form(x.source(1), 0);
  if (!left || !right) return std::nullopt;
  const Linear excess = left->plus(*right, -1);
  if (excess.row + excess.column != 0 || std::abs(excess.row) != 1) return std::nullopt;
  const int64_t most = -excess.constant - (x.is(kLt) ? 1 : 0);
  return excess.column == 1 ? Band{.ahead = most} : Band{.behind = most};
}

// Splits a mask into a band and the other conditions. Says whether it found any band.
bool split_mask(const Source& mask, int depth, Band& band, std::vector<Aligned>& others) {
  if (const std::optional<Band> narrowed = both(band, band_of(mask, 0))) {
    band = *narrowed;
    return true;
  }
  if (!mask.is(kAnd) || depth > kMostDepth) {
    others.push_back(mask);
    return false;
  }
  const bool in_left = split_mask(mask.source(0), depth + 1, band, others);
  return split_mask(mask.source(1), depth + 1, band, others) || in_left;
}

// A causal or windowed mask need not be stored or read.
Rewritten absorb_bands(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* attention = op.as<AttentionPrimitive>();
  if (attention == nullptr) return std::nullopt;
  AttentionArrays arrays = attention->named(in);
  const Array mask = std::exchange(arrays[AttentionRole::kMask], {});
  if (mask.is_null()) return std::nullopt;
  const Ints labels = joined(axis_range(kBatch, mask.ndim()), {kRow, kColumn});
  AttentionSettings settings = attention->settings();
  Band band{settings.rules.behind, settings.rules.ahead};
  std::vector<Aligned> others;
  const GraphHistory history(graph);
  if (!split_mask({history, {mask, labels}}, 0, band, others)) return std::nullopt;
  settings.rules.behind = band.behind;
  settings.rules.ahead = band.ahead;
  Array& rest = arrays[AttentionRole::kMask];
  for (const Aligned& other : others) rest = rest.is_null() ? other.arranged(labels) : rest & other.arranged(labels);
  return attention->rebind(arrays, settings);
}

// ---- The other rules

Rewritten recognize(Rewriter& graph, const Primitive& op, Inputs in) {
  if (op.lowering() != Lowering::kContraction) return std::nullopt;
  const GraphHistory history(graph);
  // Weights that are used again are computed anyway.
  const auto is_shared_quotient = [&](const Array& x) {
    const auto* made = graph.made_by<Elementwise>(x);
    return made != nullptr && (made->op() == kMul || made->op() == kDiv) && graph.is_shared(x) &&
           Source(history, {graph.operand_of(x), axis_range(0, graph.operand_of(x).ndim())}).is(kExp);
  };
  if (std::any_of(in.begin(), in.end(), is_shared_quotient)) return std::nullopt;
  const std::optional<Array> output = recognize_attention(history, op, in);
  return output ? Rewritten(Arrays{*output}) : std::nullopt;
}

Rewritten expand_unblocked(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const auto* attention = op.as<AttentionPrimitive>();
  if (attention == nullptr) return std::nullopt;
  const bool is_empty = std::any_of(in.begin(), in.end(), [](const Array& x) { return x.shape().contains(0); });
  if (!is_empty && attention->pass() != AttentionPrimitive::Pass::kTangent) return std::nullopt;
  return attention->expand(in);
}

bool has_attention(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [](const Node& node) {
    return node.op->lowering() == Lowering::kHost && node.op->as<AttentionPrimitive>() != nullptr;
  });
}

// Whether a reduction and then an exp lie between two products.
bool may_spell_attention(const Graph& graph) {
  int stage = 0;
  for (const Node& node : graph.nodes()) {
    const Lowering lowering = node.op->lowering();
    const bool is_next = stage == 1   ? lowering == Lowering::kReduction
                         : stage == 2 ? scalar_op_of(*node.op) == kExp
                                      : lowering == Lowering::kContraction;
    if (is_next && ++stage == 4) return true;
  }
  return false;
}

}  // namespace

GraphPtr form_attention(const GraphPtr& graph) {
  if (!has_attention(*graph) && !may_spell_attention(*graph)) return graph;
  return remove_dead_code(rewrite(*graph, {recognize, expand_unblocked, absorb_bands}));
}

}  // namespace lisse
