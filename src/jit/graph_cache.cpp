#include "jit/graph_cache.h"

#include "base/watch.h"
#include "jit/run.h"
#include "jit/watched.h"
#include "transforms/graph_weight.h"

namespace lisse {

Arrays GraphCache::run(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name) {
  const size_t hash = structure_hash(*graph);
  GraphPtr known = graphs_.find<Graph>(hash, [&](const Graph& other) { return same_structure(*graph, other); });
  if (known == nullptr) {
    known = graph;
    if (owner_ == Owner::kFunction || !holds_user_data(*graph)) graphs_.insert(hash, graph, cache_weight(*graph));
  }
  const auto run_known = [&] { return lisse::run(known, arguments, donated, name); };
  return watches_numbers() ? run_watched(*graph, arguments, run_known) : run_known();
}

}  // namespace lisse
