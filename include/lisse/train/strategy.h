// Spreading a Trainer's work over devices, with no change to the model.
#pragma once

#include <optional>
#include <string>
#include <utility>

#include "lisse/plan.h"

namespace lisse::train {

// With none of these, the state stays where it is, unless it is on one device in a job of several processes.
struct TrainerOptions {
  std::string strategy{};           // as in sharding::PlanOptions; by default "auto"
  std::optional<Mesh> mesh{};       // by default the current one, or else one of all the devices
  std::optional<int64_t> memory{};  // for each device; by default, for "auto", its share of its host's
};

}  // namespace lisse::train

namespace lisse::detail {

// What to plan step(state, batch) for; or nothing, if it is to run as it is.
std::optional<std::pair<Mesh, sharding::PlanOptions>> plan_request(const train::TrainerOptions& options,
                                                                   const Arrays& state, int64_t batch_size,
                                                                   bool donate);

// For a step whose graph breaks, and so can't be planned: a strategy that needs only the shapes of its arguments.
// Nothing if the one that was asked for needs more.
std::optional<std::string> strategy_by_shapes(const std::string& strategy);

// These take the plan of step(state, batch), and stored or traced arrays. Any batch will do.
Arrays placed_state(const sharding::Plan& plan, const Arrays& state);
Arrays placed_batch(const sharding::Plan& plan, const Arrays& batch);
// That of a Loader which reads only this process's examples; or nothing, if it needs them all.
std::optional<Sharding> loader_sharding(const sharding::Plan& plan);
// For the start of a run.
std::string summary_of(const sharding::Plan& plan);

// A train::Step whose results are laid out as its plan says.
template <class Step>
struct PlannedStep {
  Step step;
  sharding::Plan plan;

  template <class State, class Batch>
  auto operator()(const State& state, const Batch& batch) const {
    auto result = step(state, batch, {nullptr});
    result.first = with_leaves(result.first, placed_state(plan, tree::leaves(result.first)));
    return result;
  }
};

}  // namespace lisse::detail
