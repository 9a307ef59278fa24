// What keeping a graph in a cache costs.
#pragma once

#include "ir/graph.h"

namespace lisse {

// For BoundedCache: one more for every 512 nodes, which take a few hundred kilobytes with their compiled program.
// The graphs that it calls count too, since the compiler inlines them.
size_t cache_weight(const Graph& graph);

// Whether the graph holds a callback or a large array, at any depth. A cache that outlives the user's functions must
// not keep such a graph.
bool holds_user_data(const Graph& graph);

}  // namespace lisse
