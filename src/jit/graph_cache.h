// Compiled graphs, found by their structure.
#pragma once

#include <string_view>

#include "base/bounded_cache.h"
#include "ir/graph.h"

namespace lisse {

class GraphCache {
 public:
  // One that belongs to the process doesn't keep the user's callbacks and large arrays alive.
  enum class Owner : uint8_t { kFunction, kProcess };
  GraphCache(size_t capacity, Owner owner) : graphs_(capacity), owner_(owner) {}

  // Runs the compiled code of `graph`, or that of an earlier graph with the same structure.
  Arrays run(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name);
  void clear() { graphs_.clear(); }

 private:
  BoundedCache graphs_;
  Owner owner_;
};

}  // namespace lisse
