// The partitioner: from a graph on whole arrays to the one program that every device of a mesh runs on its own parts.
// It reads only shapes and the sizes of the mesh's axes, so the mesh may be abstract, and its size costs no time.
#pragma once

#include "base/layout.h"
#include "ir/graph.h"
#include "runtime/communicator.h"

namespace lisse {

struct Partitioned {
  GraphPtr graph;
  std::vector<Layout> outputs;
};
Partitioned partition(const GraphPtr& graph, Mesh mesh, const std::vector<Layout>& arguments);

// Those of the constraints and sharded constants in the graph and its bodies, each once.
const std::vector<Mesh>& meshes_in(const Graph& graph);

// One exchange of a partitioned graph.
struct Transfer {
  ExchangeKind kind;
  Axes axes;
  int64_t bytes;     // on one device: the larger of what goes in and what comes out
  int64_t times;     // the trips of the scans around it
  bool is_fallback;  // it replicates an axis because an operation needs that whole
  Location where;
};
// In the order of the program, with those of every branch.
std::vector<Transfer> transfers_of(const Graph& partitioned);

}  // namespace lisse
