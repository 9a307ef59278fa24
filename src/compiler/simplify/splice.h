// Putting new parts into a graph, without replaying the rest.
#pragma once

#include "ir/graph.h"

namespace lisse {

// What stands for a node: a function, written with ordinary array functions, of earlier values.
struct Replacement {
  ValueIds operands;
  std::function<Arrays(const Arrays&)> compute;
};
// The graph itself if `find` has no replacement for any node.
GraphPtr with_replacements(const GraphPtr& graph, const std::function<std::optional<Replacement>(const Node&)>& find);

}  // namespace lisse
