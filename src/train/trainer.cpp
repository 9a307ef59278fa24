#include "lisse/train/trainer.h"

#include <cmath>

#include "base/context.h"
#include "base/format.h"
#include "io/formats.h"
#include "train/progress_bar.h"
#include "train/run_folder.h"
#include "train/signals.h"

namespace lisse::train {
namespace {

using detail::Task;

Values to_values(const Metrics& metrics) {
  Values values;
  for (const auto& [name, value] : metrics) values[name] = value.item<double>({nullptr});
  return values;
}

void require_at_least(int64_t least, const char* name, std::optional<int64_t> value) {
  if (value && *value < least) throw ValueError(fmt::format("{} must be at least {}, not {}", name, least, *value));
}

int64_t checked_steps(const Task& task, const FitOptions& options) {
  if (options.steps.has_value() == options.epochs.has_value()) throw ValueError("fit needs one of steps and epochs");
  require_at_least(0, "steps", options.steps);
  require_at_least(0, "epochs", options.epochs);
  require_at_least(1, "validate_every", options.validate_every);
  require_at_least(1, "patience", options.patience);
  require_at_least(1, "checkpoint_every", options.checkpoint_every);
  if (!task.validate && (options.patience || options.validate_every)) {
    throw ValueError(fmt::format("fit needs validation data for {}", options.patience ? "patience" : "validate_every"));
  }
  const int64_t steps = options.steps ? *options.steps : (Dim(*options.epochs) * task.order.batches()).value();
  if (steps < task.step) {
    throw ValueError(fmt::format("the state is at step {}, past the {} asked for", task.step, steps),
                     {.hint = "steps and epochs count from the start of the run"});
  }
  return steps;
}

// With those that the loop can see for itself.
io::Metadata all_settings(const Task& task, const FitOptions& options) {
  io::Metadata settings = options.settings;
  settings["the data"] = task.order.describe();
  if (task.accumulate != 1) settings["accumulate"] = std::to_string(task.accumulate);
  if (task.compute_dtype) settings["precision"] = to_string(*task.compute_dtype);
  if (task.validate) settings["the best model"] = (options.maximize ? "highest " : "lowest ") + options.monitor;
  return settings;
}

bool is_finite(const Array& x) { return !is_inexact(x.dtype()) || detail::all_finite({x}).item<bool>({nullptr}); }

class Run {
 public:
  Run(const Task& task, const FitOptions& options)
      : task_(task),
        options_(options),
        steps_(checked_steps(task, options)),
        at_{task.step, task.position},
        team_(Team::holding(task.state())),
        bar_(options.progress && team_.is_leader()) {
    team_.require_same("options of fit", describe_schedule(), "give fit the same arguments in every process");
    if (!task.summary.empty()) bar_.say(task.summary);
    if (options.directory.empty()) return;
    at_ = folder_.emplace(options.directory, all_settings(task, options), team_).resume(task, at_, steps_);
    if (at_.step != task.step) bar_.say(fmt::format("resuming from step {} of {}", at_.step, steps_));
    // Some arrays are meant to hold infinities, such as a mask, or a line search's last value.
    for (const auto& entry : task.state()) must_be_finite_.push_back(is_finite(entry.second));
  }

  Result finish() {
    std::optional<Outcome> end = agreed_end();
    for (; !end; end = agreed_end()) take_step();
    const Outcome outcome = *end;
    if (folder_) {
      save();
      if (outcome != Outcome::kInterrupted) folder_->save_model(task_.model());
      folder_->draw_losses();
    }
    if (outcome != Outcome::kFinished) {
      bar_.say(fmt::format("{} after step {}{}{}", outcome == Outcome::kStopped ? "stopped" : "interrupted", at_.step,
                           at_.best_step ? fmt::format("; the best was step {}", *at_.best_step) : "",
                           folder_ ? fmt::format("; saved in '{}'", options_.directory) : ""));
    }
    // A signal is about to end the other processes, and a job's launcher would then end this one.
    team_.gather("end", "");
    return {outcome, at_.step, at_.best_step, at_.best_step ? std::optional(at_.best) : std::nullopt};
  }

 private:
  // What decides when the processes meet, and on which examples.
  std::string describe_schedule() const {
    const auto or_none = [](std::optional<int64_t> number) { return number ? std::to_string(*number) : "none"; };
    return fmt::format("steps {} to {} from batch {} of {}, validation every {}, patience {}, and checkpoints every {}",
                       at_.step, steps_, at_.position, task_.order.describe(),
                       or_none(task_.validate ? std::optional(validation_interval()) : std::nullopt),
                       or_none(options_.patience),
                       or_none(options_.directory.empty() ? std::nullopt : std::optional(options_.checkpoint_every)));
  }

  int64_t validation_interval() const { return options_.validate_every.value_or(task_.order.batches()); }

  // Nothing if there is to be another step. A signal or a stop() in one process counts in all.
  std::optional<Outcome> agreed_end() const {
    bool is_stopped = (options_.patience && at_.stale >= *options_.patience) || task_.should_stop();
    bool is_interrupted = false;
    for (const std::string& news :
         team_.gather("step", {static_cast<char>(is_stopped), static_cast<char>(DeferredSignals::arrived())})) {
      is_stopped = is_stopped || news[0] != 0;
      is_interrupted = is_interrupted || news[1] != 0;
      if (news[1] != 0) DeferredSignals::adopt(news[1]);
    }
    if (at_.step == steps_) return Outcome::kFinished;
    if (is_stopped) return Outcome::kStopped;
    return is_interrupted ? std::optional(Outcome::kInterrupted) : std::nullopt;
  }

  void take_step() {
    poll_interrupt();
    Progress progress{.steps = steps_, .metrics = to_values(task_.train())};
    progress.step = ++at_.step;
    progress.epoch = static_cast<double>(++at_.position) / static_cast<double>(task_.order.batches());
    if (const double loss = progress.metrics.at("loss"); !std::isfinite(loss)) {
      throw_diverged(fmt::format("the loss is {} at step {}", std::isnan(loss) ? "NaN" : "infinite", at_.step));
    }
    bar_.update(progress);
    const bool is_due = at_.step % validation_interval() == 0 || at_.step == steps_;
    if (task_.validate && is_due) progress.validation = validate();
    if (folder_) folder_->log(progress);
    for (const auto& callback : options_.callbacks) callback(progress);
    if (folder_ && at_.step % options_.checkpoint_every == 0) save();
  }

  Values validate() {
    Values values = task_.validate();
    if (!values.contains(options_.monitor)) {
      throw ValueError(fmt::format("there is no metric '{}' to monitor", options_.monitor),
                       {.detail = "the validation gave " + describe(values)});
    }
    bar_.say(fmt::format("step {}  validation {}", at_.step, describe(values)));
    const double value = values.at(options_.monitor);
    const bool is_best = at_.best_step ? (options_.maximize ? value > at_.best : value < at_.best) : !std::isnan(value);
    at_.stale = is_best ? 0 : at_.stale + 1;
    if (is_best) {
      at_.best = value;
      at_.best_step = at_.step;
      if (folder_) folder_->save_best(task_.model());
    }
    return values;
  }

  // A bad gradient spoils the weights a step before the loss shows it, and they mustn't replace good ones.
  void save() {
    if (folder_->saved_step() == at_.step) return;
    const io::NamedArrays state = task_.state();
    for (size_t i = 0; i < state.size(); ++i) {
      if (!must_be_finite_.at(i) || is_finite(state[i].second)) continue;
      throw_diverged(fmt::format("{} isn't finite after step {}", io::quoted(state[i].first), at_.step));
    }
    folder_->save_checkpoint(state, at_);
  }

  [[noreturn]] void throw_diverged(const std::string& summary) const {
    throw ValueError(
        summary, {.detail = folder_ ? fmt::format("the checkpoint of step {} is intact: '{}'", folder_->saved_step(),
                                                  folder_->checkpoint_path())
                                    : "",
                  .hint = "run it again with debug_nans on (Watch::kNans in C++) to find the line; look for a bad "
                          "example, lower the learning rate, or clip the gradients"});
  }

  const Task& task_;
  const FitOptions& options_;
  int64_t steps_;
  Bookmark at_;
  Team team_;
  ProgressBar bar_;
  std::vector<bool> must_be_finite_;
  std::optional<RunFolder> folder_;
};

}  // namespace
}  // namespace lisse::train

namespace lisse::detail {

train::Result fit(const Task& task, const train::FitOptions& options) {
  const train::DeferredSignals signals;
  return train::Run(task, options).finish();
}

train::Values mean_over(const BatchOrder& order, const std::function<train::Metrics(int64_t)>& evaluate) {
  train::Values means;
  double examples = 0;
  for (int64_t position = 0; position < order.batches(); ++position) {
    const auto weight = static_cast<double>(order.rows(position).size());
    for (const auto& [name, value] : train::to_values(evaluate(position))) means[name] += weight * value;
    examples += weight;
  }
  for (auto& entry : means) entry.second /= examples;
  return means;
}

}  // namespace lisse::detail
