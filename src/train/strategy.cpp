#include "lisse/train/strategy.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <climits>
#include <map>
#include <numeric>

#include "base/format.h"
#include "debug/text.h"
#include "ir/sharded.h"
#include "ir/stored.h"
#include "lisse/multihost.h"
#include "planner/strategy.h"
#include "runtime/machine.h"
#include "train/team.h"

namespace lisse::detail {
namespace {

using sharding::Plan;
using train::Team;

// Where the batch is too small to give each device an example, a second axis lets the others split the weights.
Mesh default_mesh(const std::string& strategy, int64_t batch_size) {
  if (const std::optional<Mesh> mesh = current_mesh()) return *mesh;
  const int64_t count = device_count(), groups = std::gcd(count, batch_size);
  if (strategy == "auto" && groups > 1 && groups < count) return make_mesh({groups, count / groups}, {"data", "model"});
  return make_mesh({count}, {strategy == "tensor" ? "model" : "data"});
}

// The least that any device has, if those of a host share its memory evenly.
int64_t memory_share(Mesh mesh, const Team& team) {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, HOST_NAME_MAX);
  const std::vector<std::string> hosts = team.gather("hosts", host);
  const int64_t neighbours = std::ranges::count_if(
      mesh.devices(), [&](Device device) { return team.size() == 1 || hosts[process_index(device)] == host; });
  int64_t least = INT64_MAX;
  for (const std::string& share : team.gather("memory", std::to_string(usable_memory_bytes() / neighbours))) {
    least = std::min<int64_t>(least, std::stoll(share));
  }
  return least;
}

// Each process keeps its own parts of these, so a difference would never be noticed.
void require_same_start(const Arrays& state, const Team& team) {
  if (team.size() == 1) return;
  uint64_t hash = 0;
  for (const Array& x : state) {
    if (shards_of(x) == nullptr) hash = XXH3_64bits_withSeed(buffer_of(x).data(), x.type().nbytes(), hash);
  }
  team.require_same("first state", fmt::format("the hash {:016x}", hash),
                    "make the model and the key from the same seed in every process");
}

size_t state_size(const Plan& plan) { return std::ranges::count(plan.leaves, 0, &sharding::Leaf::argument); }

Sharding by_example(const Plan& plan) {
  for (size_t i = state_size(plan); i < plan.leaves.size(); ++i) {
    if (plan.leaves[i].type.ndim() > 0) return plan.in_shardings[i];
  }
  return {plan.mesh, {}};
}

}  // namespace

std::optional<std::pair<Mesh, sharding::PlanOptions>> plan_request(const train::TrainerOptions& options,
                                                                   const Arrays& state, int64_t batch_size,
                                                                   bool donate) {
  const bool is_asked = !options.strategy.empty() || options.mesh || options.memory;
  if (!is_asked && (process_count() == 1 || any_sharded(state))) return std::nullopt;
  const std::string strategy = options.strategy.empty() ? "auto" : options.strategy;
  const Mesh mesh = options.mesh ? *options.mesh : default_mesh(strategy, batch_size);
  const bool is_search = !planner::to_roles(strategy, mesh);
  const Team team({mesh});
  if (mesh.size() == 1 && !options.memory) return std::nullopt;
  require_same_start(state, team);
  return std::pair(
      mesh, sharding::PlanOptions{.memory = options.memory || !is_search ? options.memory : memory_share(mesh, team),
                                  .strategy = strategy,
                                  .donate_argnums = donate ? Ints{0} : Ints{},
                                  .batch_argnums = {1}});
}

std::optional<std::string> strategy_by_shapes(const std::string& strategy) {
  if (strategy.find("tensor") != std::string::npos) return std::nullopt;
  return strategy == "auto" ? "data" : strategy;
}

Arrays placed_state(const Plan& plan, const Arrays& state) {
  const auto first = plan.in_shardings.begin();
  return placed(state, {first, first + static_cast<int64_t>(state_size(plan))}, "a state");
}

Arrays placed_batch(const Plan& plan, const Arrays& batch) {
  std::vector<Sharding> shardings;
  for (const Array& x : batch) shardings.push_back(x.ndim() > 0 ? by_example(plan) : Sharding(plan.mesh, {}));
  return placed(batch, shardings, "a batch");
}

std::optional<Sharding> loader_sharding(const Plan& plan) {
  const Sharding sharding = by_example(plan);
  return is_fully_addressable(sharding) || sharding.is_fully_replicated() ? std::nullopt : std::optional(sharding);
}

std::string summary_of(const Plan& plan) {
  const bool is_divided = plan.mesh.size() == 1 || !by_example(plan).is_fully_replicated();
  return fmt::format(
      "strategy {} on {}, with {} of state and data on each device{}", plan.strategy, to_string(plan.mesh),
      bytes_text(plan.argument_bytes),
      is_divided || plan.strategy == "tensor" ? "" : "; the batch doesn't divide, so each runs all of it");
}

}  // namespace lisse::detail
