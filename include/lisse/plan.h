// Choosing how a step's arguments are laid out over a mesh, by a cost model and on shapes alone.
//
//   const sharding::Plan chosen = sharding::plan(step, mesh, {.memory = 16'000'000'000}, state, batch);
//   std::tie(state, loss) = chosen.jit(step)(state, batch);
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "lisse/explain.h"

namespace lisse::detail {

// Each array with its sharding. Throws TreeError unless there are as many of both.
Arrays placed(Arrays arrays, const std::vector<Sharding>& shardings, const char* what);

// While one lives, it is the current mesh.
class MeshScope {
 public:
  explicit MeshScope(Mesh mesh) : outer_(set_mesh(mesh)) {}
  MeshScope(const MeshScope&) = delete;
  MeshScope& operator=(const MeshScope&) = delete;
  ~MeshScope() { set_mesh(outer_); }

 private:
  std::optional<Mesh> outer_;
};

}  // namespace lisse::detail

namespace lisse::sharding {

// What the cost model assumes of one device. By default, a processor core on a fast network.
struct Hardware {
  double flops = 5e10;                         // a second
  double memory_bandwidth = 1e10;              // bytes a second
  std::vector<double> network_bandwidth{3e9};  // bytes sent a second: one figure, or one for each mesh axis
  double latency = 2e-5;                       // seconds for one message
};

struct PlanOptions {
  std::optional<int64_t> memory{};  // the bytes that one device may hold
  // Instead of a search: "data", "fsdp" or "tensor", or one of those for each mesh axis, as in "fsdp,tensor".
  std::string strategy = "auto";
  Ints donate_argnums{};  // the arguments whose memory the results may take
  Ints batch_argnums{};   // those whose first axes count examples. By default they are found from the step's graph
  Hardware hardware{};
};

// A leaf of the step's arguments.
struct Leaf {
  ArrayType type;
  int64_t argument = 0;  // the position of the argument that it is in
  std::string name{};
};

struct Plan {
  struct Candidate {
    std::string strategy;
    int64_t memory_bytes = 0;
    std::optional<double> seconds{};  // none if its arguments alone, which are then `memory_bytes`, don't fit
  };

  Mesh mesh;
  std::string strategy{};  // as in PlanOptions
  std::vector<Leaf> leaves{};
  std::vector<Sharding> in_shardings{}, out_shardings{};  // for each leaf
  Ints donate_argnums{};

  // These are for one device and one step.
  int64_t memory_bytes = 0;
  int64_t argument_bytes = 0;  // the part of that which the arguments take
  double seconds = 0;
  double waiting_seconds = 0;  // the part of that which is communication that no work hides
  std::vector<Report::Collective> collectives{};

  std::vector<Candidate> candidates{};  // all that were weighed, the best first

  // A tuple of the step's arguments, moved to their shardings.
  template <class... Args>
  auto place(const Args&... arguments) const {
    const std::tuple<detail::Held<Args>...> all(arguments...);
    return detail::with_leaves(all, detail::placed(tree::leaves(all), in_shardings, "arguments"));
  }

  // The step, compiled to run under the plan. Arguments that aren't in place are moved first.
  template <class F>
  auto jit(F step) const {
    const auto run = [step = std::move(step), plan = *this](const auto&... arguments) {
      const detail::MeshScope scope(plan.mesh);
      const auto result = detail::apply_to(step, plan.place(arguments...));
      return detail::with_leaves(result, detail::placed(tree::leaves(result), plan.out_shardings, "results"));
    };
    return lisse::jit(run, {.donate_argnums = donate_argnums, .name = "step"});
  }
};

// The plan, as text to be read.
std::string to_string(const Plan& plan);

}  // namespace lisse::sharding

namespace lisse::flat {

// sharding::plan, from the types of the leaves.
sharding::Plan plan(const Function& step, Mesh mesh, const sharding::PlanOptions& options,
                    const std::vector<sharding::Leaf>& leaves);

}  // namespace lisse::flat

namespace lisse::sharding {

// The fastest layout of step(arguments...) among those that fit in the memory. Throws MemoryError if none does.
// An argument that the step returns, as it does its state, keeps its layout. Nothing is run: the mesh may be abstract,
// and inside eval_shape the arguments need no data.
template <class F, class... Args>
Plan plan(const F& step, Mesh mesh, const PlanOptions& options, const Args&... arguments) {
  const std::tuple<detail::Held<Args>...> inputs(arguments...);
  const detail::Flattener all = detail::flatten(inputs);
  std::vector<Leaf> leaves;
  int64_t argument = 0;
  for (const size_t count :
       std::vector<size_t>{tree::leaves(static_cast<const detail::Held<Args>&>(arguments)).size()...}) {
    for (const size_t end = leaves.size() + count; leaves.size() < end;) {
      leaves.push_back({all.leaves[leaves.size()].type(), argument, all.structure.path_to_leaf(leaves.size())});
    }
    ++argument;
  }
  detail::TreeFunction function(step, inputs);
  return flat::plan(function.on_leaves(), mesh, options, leaves);
}

}  // namespace lisse::sharding
