#include "onnx/functions.h"

#include <algorithm>

#include "base/format.h"

namespace lisse::onnx {
namespace {

// Weights are in sixteenths of a node.
constexpr int64_t kNodeWeight = 16;

int64_t weight_of(std::string_view name) { return 1 + std::ssize(name) / 64; }

int64_t weight_of(const std::vector<std::string>& names) {
  int64_t weight = 0;
  for (const std::string& name : names) weight += weight_of(name);
  return weight;
}

int64_t weight_of(const std::vector<proto::Attribute>& attributes) {
  int64_t weight = 0;
  for (const proto::Attribute& attribute : attributes)
    weight += weight_of(attribute.name) + weight_of(attribute.reference);
  return weight;
}

int64_t weight_of(const proto::Node& node) {
  return kNodeWeight + weight_of(node.op_type) + weight_of(node.domain) + weight_of(node.overload) +
         weight_of(node.inputs) + weight_of(node.outputs) + weight_of(node.attributes);
}

// Without its nodes.
int64_t weight_of(const proto::Graph& graph) {
  int64_t weight = kNodeWeight;
  for (const proto::Tensor& tensor : graph.initializers) weight += weight_of(tensor.name);
  for (const proto::SparseTensor& tensor : graph.sparse_initializers) weight += weight_of(tensor.values.name);
  for (const auto* ports : {&graph.inputs, &graph.outputs}) {
    for (const proto::ValueInfo& port : *ports) weight += kNodeWeight + weight_of(port.name);
  }
  return weight;
}

}  // namespace

Functions::Functions(const proto::Model& model, const std::string& source) : source_(source) {
  for (const proto::Function& function : model.functions) {
    by_name_.insert_or_assign({function.domain, function.name, function.overload}, &function);
  }
  if (!by_name_.empty()) measure(model.graph.nodes, 0, false);
}

const proto::Function* Functions::find(const proto::Node& node) const {
  const auto found = by_name_.find({node.domain, node.op_type, node.overload});
  return found != by_name_.end() ? found->second : nullptr;
}

Functions::Extent Functions::measure(const proto::Function& function, int depth) {
  if (const auto found = extents_.find(&function); found != extents_.end()) return found->second;
  Extent extent = measure(function.nodes, depth, true);
  extent.weight += weight_of(function.inputs) + weight_of(function.outputs) + weight_of(function.defaults);
  return extents_[&function] = extent;
}

Functions::Extent Functions::measure(const std::vector<proto::Node>& nodes, int depth, bool is_inlined) {
  Extent total;
  const auto add = [&](Extent inner) {
    total = {total.weight + inner.weight, std::max(total.depth, inner.depth)};
    if (depth + total.depth > kMaxInlinedDepth) {
      throw FileError(
          fmt::format("the functions of {} call themselves, or nest over {} deep", source_, kMaxInlinedDepth));
    }
    if (total.weight > kMaxInlinedNodes * kNodeWeight) {
      throw FileError(fmt::format("the functions of {} expand to over {} nodes", source_, kMaxInlinedNodes));
    }
  };
  for (const proto::Node& node : nodes) {
    add({is_inlined ? weight_of(node) : 0});
    if (const proto::Function* function = find(node)) add(measure(*function, depth + 1));
    for (const proto::Attribute& attribute : node.attributes) {
      if (const auto* graph = std::get_if<std::shared_ptr<const proto::Graph>>(&attribute.value)) {
        add({is_inlined ? weight_of(**graph) : 0});
        add(measure((*graph)->nodes, depth + 1, is_inlined));
      }
    }
  }
  ++total.depth;
  return total;
}

}  // namespace lisse::onnx
