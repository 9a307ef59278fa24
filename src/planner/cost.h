// The cost model: what one device holds, and how long it takes.
#pragma once

#include "ir/graph.h"
#include "lisse/plan.h"

namespace lisse::planner {

struct Cost {
  int64_t memory_bytes = 0;
  double seconds = 0, waiting_seconds = 0;
  std::vector<Report::Collective> collectives{};
};

// Of a partitioned graph. It is fused, ordered and given its memory just as if it were to run.
Cost cost_of(const GraphPtr& graph, const Mask& donated, Mesh mesh, const sharding::Hardware& hardware);

}  // namespace lisse::planner
