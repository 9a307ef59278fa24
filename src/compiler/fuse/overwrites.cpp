#include "compiler/fuse/overwrites.h"

#include <algorithm>

#include "compiler/fuse/roots.h"
#include "transforms/control/primitives.h"

namespace lisse {
namespace {

// Copying fewer elements costs less than the launch of one more kernel.
constexpr int64_t kLeastWorthKeeping = 256;
// Bounds the search for what a read depends on, and so keeps the whole linear in the graph.
constexpr size_t kMostMovedNodes = 64;

Span<ValueId> overwritten_operands(const Node& node) {
  const Span<ValueId> operands(node.inputs);
  if (node.op->lowering() == Lowering::kUpdate) return operands.first(1);
  if (node.op->lowering() != Lowering::kHost) return {};
  if (const auto* loop = node.op->as<Loop>()) return operands.from(loop->consts()).first(loop->carries());
  return node.op->as<Cond>() != nullptr ? operands.from(1) : Span<ValueId>();
}

}  // namespace

Overwrites::Overwrites(const Graph& graph) : graph_(graph), is_small_read_(graph.nodes().size()) {
  // For each array and each view of it, the last node that could overwrite it.
  std::vector<const Node*> writers(graph.value_count());
  for (const Node& node : graph.nodes()) {
    for (const ValueId operand : overwritten_operands(node)) {
      if (size_of(graph, operand) >= kLeastWorthKeeping) writers[memory_source(graph, operand)] = &node;
    }
  }
  for (const Node& node : graph.nodes()) {
    const Lowering lowering = node.op->lowering();
    if (lowering != Lowering::kView && lowering != Lowering::kPointwise) continue;
    const ValueId result = node.outputs[0];
    for (const ValueId input : node.inputs) {
      if (writers[input] == nullptr) continue;
      if (size_of(graph, result) <= size_of(graph, input) / 4) {
        is_small_read_[index_of(node)] = true;
        reads_[writers[input]].push_back(&node);
      } else if (lowering == Lowering::kView && writers[result] == nullptr) {
        writers[result] = writers[input];
      }
    }
  }
}

Span<const Node*> Overwrites::reads_before(const Node& writer) const {
  const auto found = reads_.find(&writer);
  return found == reads_.end() ? Span<const Node*>() : Span<const Node*>(found->second);
}

// The read and all that it still lacks, in order; nothing if they can't come before the writer.
std::vector<const Node*> Overwrites::needed_for(const Node& read, const Node& writer, const Mask& is_placed) const {
  std::vector<const Node*> nodes{&read};
  for (size_t next = 0; next < nodes.size(); ++next) {
    if (nodes[next] == &writer || nodes[next]->op->has_effect() || nodes.size() > kMostMovedNodes) return {};
    for (const ValueId input : nodes[next]->inputs) {
      const Node* source = graph_.producer(input);
      if (source == nullptr || is_placed[index_of(*source)]) continue;
      if (std::find(nodes.begin(), nodes.end(), source) == nodes.end()) nodes.push_back(source);
    }
  }
  std::sort(nodes.begin(), nodes.end());
  return nodes;
}

std::vector<const Node*> Overwrites::order() const {
  std::vector<const Node*> order;
  Mask is_placed(graph_.nodes().size());
  const auto place = [&](const Node* node) {
    if (!is_placed[index_of(*node)]) order.push_back(node);
    is_placed[index_of(*node)] = true;
  };
  for (const Node& node : graph_.nodes()) {
    for (const Node* read : reads_before(node)) {
      for (const Node* earlier : needed_for(*read, node, is_placed)) place(earlier);
    }
    place(&node);
  }
  return order;
}

}  // namespace lisse
