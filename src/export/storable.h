// Between a traced graph and one that holds only the vocabulary of exported functions.
#pragma once

#include "base/symbolic.h"
#include "ir/graph.h"

namespace lisse::exporting {

// Inlines calls and checkpoints, drops shardings, and turns the rules of custom derivatives into graphs. Throws a
// ValueError that names any operation that can't be stored.
GraphPtr storable(const Graph& graph);

// The graph with these sizes for its names, and every node checked again.
GraphPtr with_sizes(const Graph& graph, const Sizes& sizes);

// A stored graph in the form that the transforms and the compiler know.
GraphPtr runnable(const Graph& graph);

}  // namespace lisse::exporting
