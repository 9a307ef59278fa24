// Running a function on many examples at once.
#pragma once

#include "ir/graph.h"
#include "lisse/flat.h"

namespace lisse {

// f on each position of the leading axis, of `size`, of the mapped arguments. A result that doesn't depend on them
// isn't mapped. `name` is the transform, for errors.
Batched run_batched(const flat::Function& f, const Batched& arguments, Dim size, const char* name = nullptr);

struct BatchedGraph {
  GraphPtr graph;
  Mask mapped_outputs;
};
// Outputs marked in `forced`, which may be empty, get the leading axis even if they don't vary along it.
std::shared_ptr<const BatchedGraph> batch_graph(const Graph& graph, const Mask& mapped_inputs, Dim size,
                                                const Mask& forced = {});

// Broadcasts the values marked in `wanted` that aren't mapped yet.
Batched map_also(Batched batched, const Mask& wanted, Dim size);

}  // namespace lisse
