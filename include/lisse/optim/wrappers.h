// Optimizers that are made of others.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lisse/optim/optimizer.h"
#include "lisse/optim/schedules.h"

namespace lisse::optim {

// Each part transforms the updates of the one before. The state is a tuple of theirs.
Optimizer chain(const std::vector<Optimizer>& parts);
// The same, with a dict for a state.
Optimizer named_chain(const std::vector<std::pair<std::string, Optimizer>>& parts, Caller = {});

// Transforms the leaves that the mask picks. The others pass through unchanged, which doesn't freeze them.
Optimizer masked(const Optimizer& inner, const Mask& mask);
// Gives each leaf to the optimizer that its label names.
Optimizer partition(const std::map<std::string, Optimizer>& transforms, const Labels& param_labels, Caller = {});
inline Optimizer multi_transform(const std::map<std::string, Optimizer>& transforms, const Labels& param_labels) {
  return partition(transforms, param_labels);
}
// Zeroes the updates that the mask picks.
Optimizer freeze(const Mask& mask);
// Shows `inner` all the leaves as one vector.
Optimizer flatten(const Optimizer& inner);

// Skips a step whose gradients aren't all finite, unless more than `max_consecutive_errors` in a row weren't.
Optimizer apply_if_finite(const Optimizer& inner, const ArrayLike& max_consecutive_errors);
// When the condition is false, the first passes the updates on as they are, and the second zeroes them.
using Condition = std::function<Array(const Array& step, const ExtraArgs&)>;
Optimizer conditionally_transform(const Optimizer& inner, const Condition& should_transform_fn);
Optimizer conditionally_mask(const Optimizer& inner, const Condition& should_transform_fn);

// Whether to leave these gradients out, and what to record of that in the state.
using Skip = std::pair<Array, Tree>;
Skip skip_not_finite(const Tree& updates);
Skip skip_large_updates(const Tree& updates, const ArrayLike& max_squared_norm);

struct MultiStepsOptions {
  bool use_grad_mean = true;  // or else their sum
  std::function<Skip(const Tree& updates, const Array& gradient_step, const Tree& params)> should_skip_update_fn{};
  OptionalDType accumulator_dtype{};
};
// Gradient accumulation: `inner` takes one step for every k gradients, and the updates in between are zero.
Optimizer multi_steps(const Optimizer& inner, const Schedule& every_k_schedule, const MultiStepsOptions& options = {},
                      Caller = {});
// Whether the last update that gave this state of multi_steps was a step of its inner optimizer.
Array has_updated(const OptimizerState& state, Caller = {});

// Keeps hyperparameters in the state, where tree_get reads them and tree_set changes them with no new trace.
using Hyperparams = std::map<std::string, Array>;
Optimizer inject_hyperparams(const std::function<Optimizer(const Hyperparams&)>& factory,
                             const std::map<std::string, Schedule>& hyperparams, OptionalDType hyperparam_dtype = {});

template <class T>
struct LookaheadParams {
  T fast, slow;
  LISSE_FIELDS(fast, slow);
};
// Takes LookaheadParams, and the gradients of the fast ones. Every `sync_period` steps the slow ones move towards the
// fast ones, which then start again from them.
Optimizer lookahead(const Optimizer& fast_optimizer, int64_t sync_period, const ArrayLike& slow_step_size,
                    bool reset_state = false);

}  // namespace lisse::optim
