#include <algorithm>

#include "compiler/simplify/layouts.h"
#include "compiler/simplify/passes.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sliding.h"

namespace lisse {
namespace {

std::optional<Arrays> expand_window_node(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* windowed = op.as<WindowPrimitive>();
  if (windowed == nullptr) return std::nullopt;
  if (!windowed->chooses_layout()) return Arrays{windowed->expand(in)};
  return Arrays{graph.keep_all([&] { return windowed->expand(in); })};
}

// Pooling reduces a few elements at a time, with others inside them. Written out, it needs no accumulators in memory.
std::optional<Arrays> unroll_short_reductions(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  constexpr int64_t kMostTerms = 9;
  const auto* reduce = op.as<Reduce>();
  if (reduce == nullptr || reduce->axes().empty() || in[0].size() == 0) return std::nullopt;
  const Shape& shape = in[0].shape();
  const Axes& axes = reduce->axes();
  const bool rounds = reduce->op() == ScalarOp::kAdd || reduce->op() == ScalarOp::kMul;
  if (axes[0] == 0 || element_count(pick(shape, axes)).value() > kMostTerms || (rounds && is_half(in[0].dtype())) ||
      element_count({shape.begin() + axes.back() + 1, shape.end()}) == 1) {
    return std::nullopt;
  }
  Array total;
  for (const Array& term : slices_along(in[0], axes)) {
    if (total.is_null() && reduce->op() == ScalarOp::kAdd) total = Array::scalar(0, {term.dtype()});  // -0 sums to 0
    total = total.is_null() ? term : Elementwise::of(reduce->op()).bind_one({term, total});
  }
  return Arrays{total};
}

}  // namespace

GraphPtr expand_windows(const GraphPtr& graph) {
  const auto is_windowed = [](const Node& node) { return node.op->as<WindowPrimitive>() != nullptr; };
  if (std::none_of(graph->nodes().begin(), graph->nodes().end(), is_windowed)) return graph;
  return rewrite(*graph, {expand_window_node, sink_transposes, unroll_short_reductions});
}

}  // namespace lisse
