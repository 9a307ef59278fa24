// The first half of partitioning: choosing a layout for every value.
#pragma once

#include <map>

#include "compiler/partition/factors.h"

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

// An operation, or a copy into or out of a loop or a branch: what layouts spread along.
struct Link {
  Factoring factoring;
  std::vector<size_t> tensors;  // numbers of values, in the graph or its bodies. The graph's inputs come first
  double runs;                  // the trips of the scans around it
  std::vector<size_t> order;    // of the tensors, strongest first
};
std::vector<Link> links_of(const GraphPtr& graph, Mesh mesh);

// With calls inlined and dead code dropped.
GraphPtr flattened(const GraphPtr& graph);

}  // namespace lisse::partitioner
