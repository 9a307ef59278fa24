// Cutting parts out of a graph, and putting new ones in, without replaying the rest.
#pragma once

#include "ir/graph.h"

namespace lisse {

// The part of a graph that leads from some of its values to others, and perhaps to its effects.
GraphPtr extracted(const Graph& graph, Span<ValueId> inputs, Span<ValueId> outputs, bool with_effects = false);

// What stands for a node: a function, written with ordinary array functions, of earlier values.
struct Replacement {
  ValueIds operands;
  std::function<Arrays(const Arrays&)> compute;
};
// The graph itself if `find` has no replacement for any node.
GraphPtr with_replacements(const GraphPtr& graph, const std::function<std::optional<Replacement>(const Node&)>& find);

}  // namespace lisse
