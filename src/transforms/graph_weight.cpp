#include "transforms/graph_weight.h"

#include <algorithm>

#include "transforms/call.h"
#include "transforms/host_operation.h"

namespace lisse {
namespace {

constexpr size_t kNodesPerWeight = 512;
constexpr size_t kMostNodesCounted = size_t{1} << 30;
constexpr int64_t kLargestConstantBytes = 16384;

std::vector<GraphPtr> bodies_of(const Primitive& op) {
  const bool may_have_body = op.lowering() == Lowering::kInlined || op.lowering() == Lowering::kHost;
  return may_have_body ? graphs_of(op) : std::vector<GraphPtr>();
}

size_t count_nodes(const Graph& graph) {
  size_t count = graph.nodes().size();
  for (const Node& node : graph.nodes()) {
    for (const GraphPtr& body : bodies_of(*node.op)) {
      count += *body->derived<size_t>("nodes", [&] { return count_nodes(*body); });
    }
  }
  return std::min(count, kMostNodesCounted);
}

}  // namespace

size_t cache_weight(const Graph& graph) { return 1 + count_nodes(graph) / kNodesPerWeight; }

bool holds_user_data(const Graph& graph) {
  return std::any_of(graph.nodes().begin(), graph.nodes().end(), [&](const Node& node) {
    if (node.op->lowering() == Lowering::kConstant) return graph.type(node.outputs[0]).nbytes() > kLargestConstantBytes;
    if (node.op->lowering() == Lowering::kHost && node.op->as<HostOperation>() != nullptr) return true;
    const std::vector<GraphPtr> bodies = bodies_of(*node.op);
    return std::any_of(bodies.begin(), bodies.end(), [](const GraphPtr& body) {
      return *body->derived<bool>("holds user data", [&] { return holds_user_data(*body); });
    });
  });
}

}  // namespace lisse
