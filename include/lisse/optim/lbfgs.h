// L-BFGS and line searches. A line search evaluates the loss itself, so `update` needs `objective`:
//
//   auto [value, grads] = optim::value_and_grad_from_state(loss, model, state);
//   auto [updates, next_state] = lbfgs.update(grads, state, model, optim::objective(loss, model, value, grads));
#pragma once

#include <optional>

#include "lisse/optim/optimizer.h"
#include "lisse/optim/schedules.h"

namespace lisse::optim {

// Multiplies by an estimate of the inverse Hessian, made from the last changes in parameters and gradients.
Optimizer scale_by_lbfgs(int64_t memory_size = 10, bool scale_init_precond = true, Caller = {});

struct ZoomLinesearchOptions {
  ArrayLike max_linesearch_steps{20, nullptr};
  ArrayLike max_learning_rate = none;
  ArrayLike tol{0.0, nullptr}, increase_factor{2.0, nullptr}, slope_rtol{1e-4, nullptr}, curv_rtol{0.9, nullptr};
  ArrayLike approx_dec_rtol{1e-6, nullptr};  // a rise this small may be rounding, so slopes decide; or none
  ArrayLike stepsize_precision{1e-5, nullptr};
  bool start_from_one = false;  // or else from the last step size: Python's initial_guess_strategy
};
// Finds a step size that meets the strong Wolfe conditions.
Optimizer scale_by_zoom_linesearch(const ZoomLinesearchOptions& options = {});

struct BacktrackingLinesearchOptions {
  ArrayLike max_backtracking_steps{20, nullptr};
  ArrayLike slope_rtol{1e-4, nullptr}, decrease_factor{0.8, nullptr}, increase_factor{1.5, nullptr};
  ArrayLike max_learning_rate{1.0, nullptr}, atol{0.0, nullptr}, rtol{0.0, nullptr};
  bool store_grad = false;  // for value_and_grad_from_state
};
// Shrinks the step until the loss falls enough.
Optimizer scale_by_backtracking_linesearch(const BacktrackingLinesearchOptions& options = {});

struct LbfgsOptions {
  Schedule learning_rate{};  // may be left out
  int64_t memory_size = 10;
  bool scale_init_precond = true;
  std::optional<Optimizer> linesearch = scale_by_zoom_linesearch({.start_from_one = true});
};
// scale_by_lbfgs, followed by the learning rate and the line search.
Optimizer lbfgs(const LbfgsOptions& options = {});

// The extra arguments of a line search on f, whose value and gradient at `params` are given.
template <class F, class T>
ExtraArgs objective(F f, const T& params, const Array& value, const T& grad) {
  return {value, Tree::of(grad), [f = std::move(f), params](const Tree& at) -> Array { return f(at.as(params)); }};
}

// The value and gradient of f at `params`. If a line search has left them in the state, f isn't evaluated.
std::pair<Array, Tree> value_and_grad_from_state(const std::function<Array(const Tree&)>& f, const Tree& params,
                                                 const Array& stored_value, const Tree& stored_grad);
template <class F, class T>
std::pair<Array, T> value_and_grad_from_state(const F& f, const T& params, const OptimizerState& state, Caller = {}) {
  const Tree value = tree_get(state, "value");
  const auto [found, grad] =
      value_and_grad_from_state([&](const Tree& at) -> Array { return f(at.as(params)); }, Tree::of(params),
                                value.is_null() ? Array() : value.array(), tree_get(state, "grad"));
  return {found, grad.as(params)};
}

}  // namespace lisse::optim
