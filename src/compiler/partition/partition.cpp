#include "compiler/partition/partition.h"

#include <algorithm>

#include "compiler/partition/combine.h"
#include "compiler/partition/rewrite.h"
#include "ir/constant.h"
#include "ir/sharded.h"
#include "primitives/placement.h"
#include "runtime/shards.h"
#include "transforms/control/primitives.h"

namespace lisse {

Partitioned partition(const GraphPtr& graph, Mesh mesh, const std::vector<Layout>& arguments) {
  const partitioner::Annotated annotated = partitioner::propagate(graph, mesh, arguments);
  std::vector<Layout> outputs;
  for (const ValueId output : annotated.graph->outputs()) outputs.push_back(annotated.layouts[output]);
  partitioner::Resharder resharder(mesh);
  return {partitioner::device_program(annotated, outputs, resharder), outputs};
}

const std::vector<Mesh>& meshes_in(const Graph& graph) {
  return *graph.derived<std::vector<Mesh>>("meshes", [&] {
    std::vector<Mesh> meshes;
    const auto note = [&](Mesh mesh) {
      if (std::find(meshes.begin(), meshes.end(), mesh) == meshes.end()) meshes.push_back(mesh);
    };
    for (const Node& node : graph.nodes()) {
      if (const auto* constraint = node.op->as<Constraint>()) {
        note(constraint->sharding().mesh());
      } else if (const auto* constant = node.op->as<Constant>()) {
        const Shards* shards = shards_of(constant->value());
        if (shards != nullptr && constant->value().ndim() > 0) note(shards->sharding().mesh());
      } else if (node.op->as<GraphPrimitive>() != nullptr) {
        for (const GraphPtr& body : graphs_of(*node.op)) std::ranges::for_each(meshes_in(*body), note);
      }
    }
    return meshes;
  });
}

std::vector<Transfer> transfers_of(const Graph& partitioned) {
  std::vector<Transfer> transfers;
  for (const Node& node : partitioned.nodes()) {
    if (const auto* exchange = node.op->as<partitioner::ExchangeOp>()) {
      const auto& [kind, axes, sources, is_fallback] = exchange->options();
      transfers.push_back({kind, axes, partitioner::exchanged_bytes(partitioned, node), 1, is_fallback, node.where});
    }
    if (node.op->as<ControlFlow>() == nullptr) continue;
    const auto* scan = node.op->as<Scan>();
    for (const GraphPtr& body : graphs_of(*node.op)) {
      for (Transfer transfer : transfers_of(*body)) {
        if (scan != nullptr) transfer.times *= scan->length().value();
        transfers.push_back(transfer);
      }
    }
  }
  return transfers;
}

}  // namespace lisse
