// The first half of partitioning: choosing a layout for every value.
#pragma once

#include <map>

#include "base/layout.h"
#include "ir/graph.h"

namespace lisse::partitioner {

struct Annotated {
  GraphPtr graph;               // has no calls
  std::vector<Layout> layouts;  // of each value
  // For each branch or loop, by its place among the nodes: the branches; or the body, and then any test.
  std::map<size_t, std::vector<Annotated>> bodies;
};

// Spreads the layouts of the arguments and of constraints along the factors of each operation, forwards and backwards
// and through control flow, until nothing changes. A value only ever gains splits, so that ends.
Annotated propagate(const GraphPtr& graph, Mesh mesh, const std::vector<Layout>& arguments);

// With calls inlined and dead code dropped.
GraphPtr flattened(const GraphPtr& graph);

}  // namespace lisse::partitioner
