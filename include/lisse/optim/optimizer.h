// An optimizer is a pair of pure functions: `init` makes a state for some parameters, and `update` turns gradients
// and that state into updates and the next state.
//
//   const Optimizer adam = optim::adam({.learning_rate = 1e-3});
//   OptimizerState state = adam.init(model);
//   auto [updates, next_state] = adam.update(grads, state, model);
//   model = optim::apply_updates(model, updates);
#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "lisse/optim/tree.h"

namespace lisse::optim {

using OptimizerState = Tree;

// What some optimizers need besides gradients. Wrappers and chains pass it on.
struct ExtraArgs {
  Array value{};  // the loss at the parameters
  Tree grad{};    // its gradient there
  std::function<Array(const Tree& params)> value_fn{};
  std::shared_ptr<const void> keywords{};  // for Lisse's own use: Python's, for a transformation written in Python
};

class Optimizer {
 public:
  using Step = std::pair<Tree, OptimizerState>;
  using Init = std::function<OptimizerState(const Tree& params)>;
  // `params` is null if the caller gave none.
  using Update = std::function<Step(const Tree& updates, const OptimizerState&, const Tree& params, const ExtraArgs&)>;

  // Both functions get 16-bit floats as float32. An `update` is `traceable` if it reads no array's value and no extra
  // argument; it then runs as one compiled program outside jit too.
  Optimizer(Init init, Update update, bool traceable = false);

  // The state before the first step.
  OptimizerState init(const Tree& params, Caller = {}) const;
  template <class T>
  OptimizerState init(const T& params, Caller = {}) const {
    return init(Tree::of(params), {nullptr});
  }

  // A null gradient gives a null update, and leaves that parameter's state as it is.
  Step update(const Tree& grads, const OptimizerState& state, const Tree& params = {}, const ExtraArgs& extra = {},
              Caller = {}) const;
  template <class T>
  std::pair<T, OptimizerState> update(const T& grads, const OptimizerState& state, Caller = {}) const {
    auto [updates, next] = update(Tree::of(grads), state, Tree(), {}, {nullptr});
    return {updates.as(grads), std::move(next)};
  }
  // The two types differ only for lookahead.
  template <class Grads, class Params>
  std::pair<Params, OptimizerState> update(const Grads& grads, const OptimizerState& state, const Params& params,
                                           const ExtraArgs& extra = {}, Caller = {}) const {
    auto [updates, next] = update(Tree::of(grads), state, Tree::of(params), extra, {nullptr});
    if constexpr (std::is_same_v<Grads, Params>) {
      return {updates.as(grads), std::move(next)};
    } else {
      return {updates.as(params), std::move(next)};
    }
  }

  bool is_traceable() const { return functions_->traceable; }
  // Copies are equal, so an optimizer can be a static value.
  friend bool operator==(const Optimizer& a, const Optimizer& b) { return a.functions_ == b.functions_; }

 private:
  struct Functions {
    Init init;
    Update update;
    bool traceable;
  };
  std::shared_ptr<const Functions> functions_;
};

}  // namespace lisse::optim

namespace lisse {
using optim::Optimizer;
using optim::OptimizerState;
}  // namespace lisse
