// One call that takes a loss's gradient and applies an optimizer, compiled as one program.
//
//   const train::Step step(loss_of, optim::adamw({.learning_rate = 1e-3}));
//   train::State state = step.init(model);
//   for (...) std::tie(state, metrics) = step(state, batch);
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lisse/jit.h"
#include "lisse/model.h"
#include "lisse/nn/precision.h"
#include "lisse/nn/state.h"
#include "lisse/optim/optimizer.h"

namespace lisse::train {

// Scalars, by name.
using Metrics = std::map<std::string, Array>;

// What a loss function may return in place of a bare scalar.
struct Loss {
  Array value;
  Metrics metrics{};
  std::optional<nn::State> model_state{};  // if it changed
};

// All that training changes.
template <class Model>
struct State {
  Model model;
  nn::State model_state;
  OptimizerState optimizer;
  Array step;                    // the number taken
  Array key;                     // each step's is folded from it
  Array loss_scale, good_steps;  // those of an nn::LossScale; null unless the precision is float16
  LISSE_FIELDS(model, model_state, optimizer, step, key, loss_scale, good_steps);
};

struct StepOptions {
  int64_t accumulate = 1;                    // cuts each batch into this many parts, and averages their gradients
  std::optional<nn::Precision> precision{};  // the loss gets the model's and the batch's floats in its compute_dtype
  Filter trainable = Filter::all();          // of the floats; the rest are frozen
  bool donate = true;                        // the new state takes the old one's memory, which can't be used again
};

}  // namespace lisse::train

// The step on lists of arrays, which both languages call.
namespace lisse::detail {

struct StepState {
  Arrays model, model_state, optimizer;
  Array step{}, key{}, loss_scale{}, good_steps{};
};

struct LossTerms {
  Array loss;
  train::Metrics metrics;
  Arrays model_state;
};

// These hold the trained arrays alone.
struct Gradient {
  Array loss;
  Arrays parameters, gradients;
  std::function<Array(const Arrays& parameters)> loss_at;  // for a line search
};

struct StepRules {
  std::function<LossTerms(const Arrays& model, const Arrays& model_state, const Arrays& batch, const Array& key)> loss;
  std::optional<DType> compute_dtype;
  int64_t accumulate;
  // The new parameters, and the optimizer's new state.
  std::function<std::pair<Arrays, Arrays>(const Gradient&, const Arrays& optimizer)> update{};
  std::vector<bool> trained{};  // for each array of the model
};

// Adds the counters. Its arrays are copies, so donating them leaves the caller's usable.
StepState first_state(StepState state, std::optional<DType> compute_dtype);
std::pair<StepState, train::Metrics> train_step(const StepRules& rules, const StepState& state, const Arrays& batch);
train::Metrics evaluate_step(const StepRules& rules, const StepState& state, const Arrays& batch);

template <class Model>
StepState to_flat(const train::State<Model>& state) {
  return {tree::leaves(state.model),
          tree::leaves(state.model_state),
          state.optimizer.leaves(),
          state.step,
          state.key,
          state.loss_scale,
          state.good_steps};
}

template <class Model>
train::State<Model> from_flat(const train::State<Model>& like, const StepState& flat) {
  return {with_leaves(like.model, flat.model),
          with_leaves(like.model_state, flat.model_state),
          like.optimizer.with_leaves(flat.optimizer),
          flat.step,
          flat.key,
          flat.loss_scale,
          flat.good_steps};
}

// What a train::Step compiles.
template <class F>
struct TypedStep {
  F loss;
  Optimizer optimizer;
  train::StepOptions options;

  std::optional<DType> compute_dtype() const {
    return options.precision ? std::optional(options.precision->compute_dtype) : std::nullopt;
  }
  Filter trained() const {
    return options.trainable & Filter::where([](const Array& x) { return is_inexact(x.dtype()); });
  }

  template <class Model, class Batch>
  train::Loss loss_of(const Model& model, const Batch& batch, const Array& key, const nn::State& state) const {
    if constexpr (std::is_invocable_v<const F&, const Model&, const Batch&, const Array&, const nn::State&>) {
      return train::Loss{loss(model, batch, key, state)};
    } else if constexpr (std::is_invocable_v<const F&, const Model&, const Batch&, const Array&>) {
      return train::Loss{loss(model, batch, key)};
    } else {
      return train::Loss{loss(model, batch)};
    }
  }

  // The arguments must outlive the result.
  template <class Model, class Batch>
  StepRules rules(const Model& model, const nn::State& state, const Batch& batch) const {
    const auto flat_loss = [&](const Arrays& weights, const Arrays& variables, const Arrays& data, const Array& key) {
      train::Loss result =
          loss_of(with_leaves(model, weights), with_leaves(batch, data), key, with_leaves(state, variables));
      return LossTerms{result.value, std::move(result.metrics),
                       result.model_state ? tree::leaves(*result.model_state) : variables};
    };
    return {flat_loss, compute_dtype(), options.accumulate};
  }

  template <class Model, class Batch>
  std::pair<train::State<Model>, train::Metrics> operator()(const train::State<Model>& state,
                                                            const Batch& batch) const {
    const optim::Tree parameters = optim::Tree::of(filter(state.model, trained(), {nullptr}));
    StepRules all = rules(state.model, state.model_state, batch);
    all.trained = select(state.model, trained(), {nullptr});
    all.update = [&](const Gradient& at, const Arrays& moments) {
      const optim::Tree before = parameters.with_leaves(at.parameters), grads = parameters.with_leaves(at.gradients);
      const optim::ExtraArgs extra{at.loss, grads,
                                   [&](const optim::Tree& trial) { return at.loss_at(trial.leaves()); }};
      const auto [updates, next] =
          optimizer.update(grads, state.optimizer.with_leaves(moments), before, extra, {nullptr});
      return std::pair(optim::apply_updates(before, updates, {nullptr}).leaves(), next.leaves());
    };
    auto [next, metrics] = train_step(all, to_flat(state), tree::leaves(batch));
    return {from_flat(state, next), std::move(metrics)};
  }
};

template <class F>
struct TypedEvaluation {
  TypedStep<F> step;

  template <class Model, class Batch>
  train::Metrics operator()(const train::State<Model>& state, const Batch& batch) const {
    const Model model = nn::inference_mode(state.model);
    return evaluate_step(step.rules(model, state.model_state, batch), to_flat(state), tree::leaves(batch));
  }
};

}  // namespace lisse::detail

namespace lisse::train {

// The loss function takes (model, batch), (model, batch, key) or (model, batch, key, model_state). It returns the mean
// over the batch, as a scalar or in a Loss.
template <class F>
class Step {
 public:
  Step(F loss, Optimizer optimizer, StepOptions options = {})
      : rules_{std::move(loss), std::move(optimizer), std::move(options)},
        train_(rules_, {.donate_argnums = rules_.options.donate ? Ints{0} : Ints{}, .name = "train_step"}),
        evaluate_({rules_}, {.name = "evaluate"}) {}

  // Without a key, it is that of seed 0.
  template <class Model>
  State<Model> init(const Model& model, const Array& key = {}, const nn::State& model_state = {}, Caller = {}) const {
    const OptimizerState optimizer = rules_.optimizer.init(filter(model, rules_.trained(), {nullptr}), {nullptr});
    const State<Model> given{model, model_state, optimizer, {}, key, {}, {}};
    return detail::from_flat(given, detail::first_state(detail::to_flat(given), rules_.compute_dtype()));
  }

  // The next state, and the loss function's metrics with the "loss" among them.
  template <class Model, class Batch>
  std::pair<State<Model>, Metrics> operator()(const State<Model>& state, const Batch& batch, Caller = {}) const {
    return train_.call(state, batch);
  }

  // The metrics of the model in inference mode.
  template <class Model, class Batch>
  Metrics evaluate(const State<Model>& state, const Batch& batch, Caller = {}) const {
    return evaluate_.call(state, batch);
  }

 private:
  template <class, class>
  friend class Trainer;

  detail::TypedStep<F> rules_;
  Jit<detail::TypedStep<F>> train_;
  Jit<detail::TypedEvaluation<F>> evaluate_;
};

}  // namespace lisse::train
