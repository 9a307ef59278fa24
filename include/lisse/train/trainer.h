// The training loop: validation, early stopping, callbacks, logs, and checkpoints that a run resumes from exactly.
//
//   train::Trainer trainer(step, step.init(model));
//   trainer.fit(batches, validation_batches, {.epochs = 10, .directory = "run"});
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lisse/save.h"
#include "lisse/train/loader.h"
#include "lisse/train/step.h"
#include "lisse/train/strategy.h"

namespace lisse::train {

// Metrics, as numbers.
using Values = std::map<std::string, double>;

struct Progress {
  int64_t step = 0, steps = 0;  // taken so far, and in all
  double epoch = 0;             // the passes over the data so far
  Values metrics{};
  Values validation{};  // empty unless this step ended with one
};

struct FitOptions {
  // Give one of these. It counts from the start of the run, not from this call.
  std::optional<int64_t> steps{}, epochs{};

  std::optional<int64_t> validate_every{};  // in steps; by default an epoch. The last step is always validated
  std::string monitor = "loss";             // the validation metric that decides which model is best
  bool maximize = false;
  std::optional<int64_t> patience{};  // stops after this many validations in a row without a new best

  std::string directory{};  // for checkpoints, logs and the model. If it has a checkpoint, the run resumes
  int64_t checkpoint_every = 1000;
  io::Metadata settings{};  // such as the learning rate: a run resumes only if they are as they were

  std::vector<std::function<void(const Progress&)>> callbacks{};  // after each step
  bool progress = true;                                           // on standard error
};

enum class Outcome : uint8_t {
  kFinished,
  kStopped,      // by patience, or by stop()
  kInterrupted,  // by a signal that didn't end the process
};

struct Result {
  Outcome outcome;
  int64_t step;
  std::optional<int64_t> best_step;  // of the validations
  std::optional<double> best;
};

}  // namespace lisse::train

namespace lisse::detail {

// All that the loop knows of a model and its data, in either language.
struct Task {
  int64_t step;      // where the state stands,
  int64_t position;  // and the loader
  BatchOrder order;
  std::optional<DType> compute_dtype;
  int64_t accumulate;
  std::function<train::Metrics()> train;    // on the next batch
  std::function<train::Values()> validate;  // may be empty
  std::function<io::NamedArrays()> state, model;
  std::function<void(const Arrays& state, int64_t position)> restore;
  std::function<bool()> should_stop;
  std::string summary{};  // of its plan, if it has one
};

train::Result fit(const Task& task, const train::FitOptions& options);
// The mean over an epoch, in which each batch weighs as much as it has examples.
train::Values mean_over(const BatchOrder& order, const std::function<train::Metrics(int64_t position)>& evaluate);
Arrays read_state(const std::string& directory, const io::NamedArrays& like);

// While one lives, a loader that has no sharding reads only the examples that a plan gives this process.
template <class Batch>
class OwnExamples {
 public:
  OwnExamples(train::Loader<Batch>& data, const std::optional<sharding::Plan>& plan)
      : data_(data), is_set_(plan && !data.sharding() && loader_sharding(*plan)) {
    if (is_set_) data_.set_sharding(loader_sharding(*plan));
  }
  OwnExamples(const OwnExamples&) = delete;
  OwnExamples& operator=(const OwnExamples&) = delete;
  ~OwnExamples() {
    if (is_set_) data_.set_sharding(std::nullopt);
  }

 private:
  train::Loader<Batch>& data_;
  bool is_set_;
};

}  // namespace lisse::detail

namespace lisse::train {

// The state in a run's checkpoint, with the structure and the shardings of `like`, whichever mesh saved it.
template <class Model>
State<Model> load_state(const std::string& directory, const State<Model>& like, Caller = {}) {
  return detail::with_leaves(like, detail::read_state(directory, detail::named_leaves(detail::flatten(like))));
}

// Holds a state, and takes it through a run of steps.
template <class Step, class Model>
class Trainer {
 public:
  Trainer(Step step, State<Model> state, TrainerOptions options = {})
      : step_(std::move(step)), state_(std::move(state)), options_(std::move(options)) {}

  // If the step donates, the next one takes these arrays, even from a copy of the state.
  const State<Model>& state() const { return state_; }
  const Model& model() const { return state_.model; }
  // What the strategy came to, once `fit` has begun.
  const std::optional<sharding::Plan>& plan() const { return plan_; }

  // Throws ValueError, naming the step, if the loss isn't finite. On SIGINT or SIGTERM it ends the step, saves, and
  // then raises the signal again.
  template <class Batch>
  Result fit(Loader<Batch>& data, const FitOptions& options, Caller = {}) {
    spread(data);
    const detail::OwnExamples own(data, plan_);
    return detail::fit(task(data), options);
  }
  template <class Batch>
  Result fit(Loader<Batch>& data, Loader<Batch>& validation, const FitOptions& options, Caller = {}) {
    spread(data);
    const detail::OwnExamples own(data, plan_);
    detail::Task validated = task(data);
    validated.validate = [&] { return evaluate(validation, {nullptr}); };
    return detail::fit(validated, options);
  }

  // The mean of each metric over the loader's first epoch, in inference mode.
  template <class Batch>
  Values evaluate(Loader<Batch>& data, Caller = {}) const {
    const detail::OwnExamples own(data, plan_);
    return detail::mean_over(
        data.order_, [&](int64_t at) { return step_.evaluate(state_, placed(data.batch(at, {nullptr})), {nullptr}); });
  }

  // For a callback: ends the run after this step.
  void stop() { stopping_ = true; }

 private:
  // Plans the step if there is a strategy, and moves the state.
  template <class Batch>
  void spread(Loader<Batch>& data) {
    const bool donate = step_.rules_.options.donate;
    const int64_t batch_size = data.order_.options().batch_size;
    auto request = plan_ ? std::nullopt : detail::plan_request(options_, tree::leaves(state_), batch_size, donate);
    if (!request) return;
    auto& [mesh, options] = *request;
    const Batch batch = data.batch(data.position(), {nullptr});
    try {
      plan_ = sharding::plan(step_, mesh, options, state_, batch);
    } catch (const ConcretizationError&) {
      const std::optional<std::string> simpler = detail::strategy_by_shapes(options.strategy);
      if (!simpler) throw;
      options.strategy = *simpler;
      plan_ = sharding::plan([](const State<Model>& same, const Batch&) { return same; }, mesh, options, state_, batch);
    }
    planned_.emplace(detail::PlannedStep<Step>{step_, *plan_}, JitOptions{options.donate_argnums, "train_step"});
    state_ = detail::with_leaves(state_, detail::placed_state(*plan_, tree::leaves(state_)));
  }

  template <class Batch>
  Batch placed(const Batch& batch) const {
    return plan_ ? detail::with_leaves(batch, detail::placed_batch(*plan_, tree::leaves(batch))) : batch;
  }

  template <class Batch>
  detail::Task task(Loader<Batch>& data) {
    stopping_ = false;
    const auto train = [this, &data] {
      Metrics metrics;
      const Batch batch = placed(data.next({nullptr}));
      std::tie(state_, metrics) = planned_ ? planned_->call(state_, batch) : step_(state_, batch, {nullptr});
      return metrics;
    };
    const auto model = [this] {
      return detail::named_leaves(state_.model_state.values.empty()
                                      ? detail::flatten(state_.model)
                                      : detail::flatten(std::pair(state_.model, state_.model_state)));
    };
    const auto restore = [this, &data](const Arrays& leaves, int64_t position) {
      state_ = detail::with_leaves(state_, leaves);
      data.seek(position);
    };
    return {.step = state_.step.template item<int64_t>({nullptr}),
            .position = data.position(),
            .order = data.order_,
            .compute_dtype = step_.rules_.compute_dtype(),
            .accumulate = step_.rules_.options.accumulate,
            .train = train,
            .validate = {},
            .state = [this] { return detail::named_leaves(detail::flatten(state_)); },
            .model = model,
            .restore = restore,
            .should_stop = [this] { return stopping_; },
            .summary = plan_ ? detail::summary_of(*plan_) : ""};
  }

  Step step_;
  State<Model> state_;
  TrainerOptions options_;
  std::optional<sharding::Plan> plan_;
  std::optional<Jit<detail::PlannedStep<Step>>> planned_;
  bool stopping_ = false;
};

}  // namespace lisse::train
