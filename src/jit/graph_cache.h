// Compiled graphs, found by their structure.
#pragma once

#include <string_view>

#include "ir/graph.h"
#include "jit/bounded_cache.h"

namespace lisse {

class GraphCache {
 public:
  explicit GraphCache(size_t capacity) : graphs_(capacity) {}

  // Runs the compiled code of `graph`, or that of an earlier graph with the same structure.
  Arrays run(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name);
  void clear() { graphs_.clear(); }

 private:
  BoundedCache graphs_;
};

}  // namespace lisse
