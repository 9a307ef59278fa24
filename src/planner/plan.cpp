// The search among strategies.
#include "lisse/plan.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/axes.h"
#include "base/context.h"
#include "base/format.h"
#include "compiler/partition/propagate.h"
#include "debug/text.h"
#include "ir/sharded.h"
#include "ir/stage.h"
#include "jit/sharded_run.h"
#include "planner/cost.h"
#include "planner/dimensions.h"
#include "primitives/placement.h"
#include "runtime/shards.h"

namespace lisse::planner {
namespace {

using sharding::Leaf;
using sharding::Plan;
using sharding::PlanOptions;

void require_valid(const PlanOptions& options, Mesh mesh) {
  if (mesh.sizes().empty()) throw ValueError("plan needs a mesh with at least one axis");
  if (options.memory && *options.memory <= 0) {
    throw ValueError(fmt::format("memory must be a positive number of bytes, not {}", *options.memory));
  }
  const sharding::Hardware& hardware = options.hardware;
  std::vector<double> rates = hardware.network_bandwidth;
  if (rates.size() != 1 && rates.size() != mesh.sizes().size()) {
    throw ValueError(fmt::format("network_bandwidth has {} figures, but needs one, or one for each axis of {}",
                                 rates.size(), to_string(mesh)));
  }
  rates.insert(rates.end(), {hardware.flops, hardware.memory_bandwidth});
  for (const double rate : rates) {
    if (!(rate > 0))
      throw ValueError(fmt::format("the hardware's flops and bandwidths must be positive, not {}", rate));
  }
  if (!(hardware.latency >= 0) || std::isinf(hardware.latency)) {
    throw ValueError(fmt::format("the hardware's latency must be finite and at least 0, not {}", hardware.latency));
  }
}

Mask leaves_in(const Ints& argnums, const std::vector<Leaf>& leaves) {
  Mask mask;
  for (const Leaf& leaf : leaves) mask.push_back(argnums.contains(leaf.argument));
  return mask;
}

// For each result, the leaf that it is the next value of, or -1. An argument comes back if the shapes of its leaves
// appear in a row among the results. The longest look first, since an optimizer's state holds runs like the model's.
Ints find_state(const Graph& graph, const std::vector<Leaf>& leaves) {
  std::map<int64_t, Ints> by_argument;
  for (int64_t i = 0; i < std::ssize(leaves); ++i) by_argument[leaves[i].argument].push_back(i);
  std::vector<Ints> arguments;
  for (const auto& entry : by_argument) arguments.push_back(entry.second);
  std::ranges::stable_sort(arguments, std::greater(), &Ints::size);
  Ints sources(graph.outputs().size(), -1);
  const Axes results = axis_range(0, std::ssize(sources));
  for (const Ints& own : arguments) {
    const auto run = std::ranges::search(results, own, [&](int64_t result, int64_t leaf) {
      return sources[result] < 0 && graph.type(graph.outputs()[result]).shape == leaves[leaf].type.shape;
    });
    if (!run.empty()) std::ranges::copy(own, sources.begin() + run.front());
  }
  return sources;
}

class Search {
 public:
  Search(const GraphPtr& graph, Mesh mesh, const PlanOptions& options, const std::vector<Leaf>& leaves)
      : graph_(graph),
        mesh_(mesh),
        options_(options),
        leaves_(leaves),
        sources_(find_state(*graph, leaves)),
        dimensions_(graph, mesh, state_mask(), leaves_in(options.batch_argnums, leaves)) {}

  // Every pair of roles for the two longest mesh axes, and then one axis at a time for as long as that helps.
  void explore() {
    Axes axes = axis_range(0, std::ssize(mesh_.sizes()));
    std::ranges::stable_sort(axes, std::greater(), [&](int64_t axis) { return mesh_.sizes()[axis]; });
    for (const Role first : kRoles) weigh(Roles(axes.size(), first));
    for (const Role first : kRoles) {
      for (const Role second : kRoles) {
        Roles roles(axes.size(), first);
        if (axes.size() > 1) roles[axes[1]] = second;
        weigh(roles);
      }
    }
    for (Roles centre; centre != best().roles;) {
      centre = best().roles;
      for (const int64_t axis : axes) {
        Roles roles = centre;
        for (const Role role : kRoles) {
          roles[axis] = role;
          weigh(roles);
        }
      }
    }
  }

  void weigh(const Roles& roles) {
    Trial trial{roles, dimensions_.layouts(roles)};
    if (std::ranges::find(trials_, trial.layouts, &Trial::layouts) != trials_.end()) return;
    for (size_t i = 0; i < leaves_.size(); ++i) {
      const ArrayType& type = leaves_[i].type;
      trial.argument_bytes += ArrayType{type.dtype, local_shape(mesh_, trial.layouts[i], type.shape)}.nbytes();
    }
    if (fits(trial.argument_bytes)) partition(trial);
    trials_.insert(std::ranges::upper_bound(trials_, merit(trial), {}, [&](const Trial& t) { return merit(t); }),
                   trial);
  }

  Plan finish() {
    if (!best().cost) partition(trials_[0]);
    const Trial& chosen = best();
    if (!fits(chosen.memory_bytes())) throw_too_large(chosen);
    Plan plan{mesh_, to_text(chosen.roles), leaves_, shardings_of(chosen), chosen.outputs, options_.donate_argnums};
    plan.memory_bytes = chosen.memory_bytes();
    plan.argument_bytes = chosen.argument_bytes;
    plan.seconds = chosen.cost->seconds;
    plan.waiting_seconds = chosen.cost->waiting_seconds;
    plan.collectives = chosen.cost->collectives;
    for (const Trial& trial : trials_) {
      plan.candidates.push_back(
          {to_text(trial.roles), trial.memory_bytes(), trial.cost ? std::optional(trial.cost->seconds) : std::nullopt});
    }
    return plan;
  }

 private:
  struct Trial {
    Roles roles;
    std::vector<Layout> layouts;
    int64_t argument_bytes = 0;
    std::vector<Sharding> outputs{};
    std::optional<Cost> cost{};  // none if the arguments alone don't fit

    int64_t memory_bytes() const { return cost ? cost->memory_bytes : argument_bytes; }
  };

  const Trial& best() const { return trials_[0]; }
  bool fits(int64_t bytes) const { return bytes <= options_.memory.value_or(INT64_MAX); }

  // Less is better: the fastest that fits, and failing that the smallest.
  std::tuple<int, double, int64_t> merit(const Trial& trial) const {
    if (trial.cost && fits(trial.memory_bytes())) return {0, trial.cost->seconds, trial.memory_bytes()};
    return {trial.cost ? 1 : 2, 0, trial.memory_bytes()};
  }

  Mask state_mask() const {
    Mask is_state(leaves_.size());
    for (const int64_t leaf : sources_) {
      if (leaf >= 0) is_state[leaf] = true;
    }
    return is_state;
  }

  std::vector<Sharding> shardings_of(const Trial& trial) const {
    std::vector<Sharding> shardings;
    for (const Layout& layout : trial.layouts) shardings.push_back(sharding_of(mesh_, layout));
    return shardings;
  }

  void partition(Trial& trial) const {
    poll_interrupt();
    const std::vector<Sharding> inputs = shardings_of(trial);
    const auto keeping_state = [&](const Arrays& arguments) {
      Arrays results = evaluate(*graph_, arguments);
      for (size_t i = 0; i < results.size(); ++i) {
        if (sources_[i] >= 0) results[i] = constrain(results[i], inputs[sources_[i]]);
      }
      return results;
    };
    const ShardedGraph sharded =
        shard_graph(stage_closed(keeping_state, graph_->types(graph_->inputs())), {inputs.begin(), inputs.end()});
    if (sharded.mesh != mesh_) {
      throw ValueError(
          fmt::format("cannot plan for {} a step that uses another mesh, {}", to_string(mesh_),
                      to_string(sharded.mesh)),
          {.hint = "write the step's constraints as bare PartitionSpecs, and pass its sharded arrays as arguments"});
    }
    trial.outputs = sharded.outputs;
    trial.cost = cost_of(sharded.graph, leaves_in(options_.donate_argnums, leaves_), mesh_, options_.hardware);
  }

  [[noreturn]] void throw_too_large(const Trial& smallest) const {
    throw MemoryError(
        fmt::format("the step doesn't fit in {} on each device of {}", bytes_text(*options_.memory), to_string(mesh_)),
        {.detail =
             fmt::format("{} {}: it needs {}, of which the arguments take {}",
                         trials_.size() > 1 ? "the smallest strategy is" : "the strategy is", to_text(smallest.roles),
                         bytes_text(smallest.memory_bytes()), bytes_text(smallest.argument_bytes)),
         .hint = fmt::format("{}use more devices or a smaller batch, or recompute activations with checkpoint",
                             options_.donate_argnums.empty() ? "donate the state, " : "")});
  }

  GraphPtr graph_;
  Mesh mesh_;
  const PlanOptions& options_;
  const std::vector<Leaf>& leaves_;
  Ints sources_;  // see find_state
  Dimensions dimensions_;
  std::vector<Trial> trials_;  // the best first
};

GraphPtr trace(const flat::Function& step, Mesh mesh, const std::vector<Leaf>& leaves) {
  std::vector<ArrayType> types;
  for (const Leaf& leaf : leaves) types.push_back(leaf.type);
  const detail::MeshScope scope(mesh);
  const Staged staged = stage(step, types, "plan");
  if (staged.captured.empty()) return partitioner::flattened(staged.graph);
  throw ValueError("cannot plan a step that closes over a traced array", {.hint = "pass it as an argument"});
}

}  // namespace
}  // namespace lisse::planner

namespace lisse {

sharding::Plan flat::plan(const Function& step, Mesh mesh, const sharding::PlanOptions& options,
                          const std::vector<sharding::Leaf>& leaves) {
  planner::require_valid(options, mesh);
  if (leaves.empty()) throw ValueError("plan needs the step's arguments, with at least one array among them");
  const std::optional<planner::Roles> given = planner::to_roles(options.strategy, mesh);
  planner::Search search(planner::trace(step, mesh, leaves), mesh, options, leaves);
  given ? search.weigh(*given) : search.explore();
  return search.finish();
}

Arrays detail::placed(Arrays arrays, const std::vector<Sharding>& shardings, const char* what) {
  if (arrays.size() != shardings.size()) {
    throw TreeError(
        fmt::format("the plan is for {} with {} arrays, but these have {}", what, shardings.size(), arrays.size()));
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    Array& x = arrays[i];
    const Sharding& to = shardings[i];
    // An array that is all here, or is in place already, needs no program.
    const Shards* shards = shards_of(x);
    const bool stays =
        shards == nullptr || (shards->sharding().mesh() == to.mesh() && shards->layout() == layout_of(to, x.shape()));
    x = stays && !x.is_tracer() && &current_trace() == &eager_trace() ? relocated(x, to) : constrain(x, to);
  }
  return arrays;
}

}  // namespace lisse
