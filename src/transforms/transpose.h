// Running a linear graph backwards, which turns forward-mode derivatives into reverse-mode ones.
#pragma once

#include "ir/graph.h"

namespace lisse {

// The graph is linear in the inputs that are null in `known`. Returns a cotangent for each input, null where it is
// zero or the input is known.
Arrays run_transposed(const Graph& graph, Inputs known, Inputs cotangents);

struct TransposedGraph {
  GraphPtr graph;       // (known inputs, nonzero cotangents of the outputs) -> nonzero cotangents of the inputs
  Mask nonzero_inputs;  // over all the inputs
};
// Inputs marked in `forced`, which may be empty, get a cotangent even if it is zero.
std::shared_ptr<const TransposedGraph> transpose_graph(const Graph& graph, const Mask& known_inputs,
                                                       const Mask& nonzero_outputs, const Mask& forced = {});

}  // namespace lisse
