#include "jit/graph_cache.h"

#include "jit/run.h"

namespace lisse {

Arrays GraphCache::run(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name) {
  const size_t hash = structure_hash(*graph);
  GraphPtr known = graphs_.find<Graph>(hash, [&](const Graph& other) { return same_structure(*graph, other); });
  if (known == nullptr) graphs_.insert(hash, known = graph);
  return lisse::run(known, arguments, donated, name);
}

}  // namespace lisse
