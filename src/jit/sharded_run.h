// Running graphs on the devices of a mesh.
#pragma once

#include "compiler/partition/partition.h"

namespace lisse {

// Whether the graph, on these arguments, must go to run_sharded.
bool is_sharded(const Graph& graph, Inputs arguments);

// Like run(). The compiled program is kept with the graph, for each combination of the arguments' shardings.
Arrays run_sharded(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name);

// A stored array with another sharding, by way of this process's memory. If other processes hold parts of it, all
// of them must call this.
Array relocated(const Array& x, const Sharding& sharding);

// What run_sharded compiles.
struct ShardedGraph {
  Mesh mesh;
  GraphPtr graph;                // of one device
  Arrays constants;              // sharded arrays that the function closed over, which it takes after the arguments
  std::vector<Sharding> inputs;  // on `mesh`, as are the outputs
  std::vector<Sharding> outputs;
  std::vector<Sharding> results;  // where the outputs belong: a constraint may name another mesh
};
// An argument with no sharding is replicated, unless its first use is a constraint.
ShardedGraph shard_graph(const GraphPtr& graph, std::vector<std::optional<Sharding>> arguments);
std::vector<std::optional<Sharding>> shardings_of(Inputs arrays);

}  // namespace lisse
