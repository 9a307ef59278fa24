// Shows how a run is going, on standard error: a bar on a terminal, and otherwise a plain line now and then.
#pragma once

#include <chrono>
#include <string>

#include "lisse/train/trainer.h"

namespace lisse::train {

class ProgressBar {
 public:
  explicit ProgressBar(bool enabled);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  // After each step.
  void update(const Progress& progress);
  // A line that stays.
  void say(const std::string& line);

 private:
  using Clock = std::chrono::steady_clock;

  bool enabled_, is_terminal_, bar_is_shown_ = false;
  Clock::time_point started_, shown_;
  int64_t steps_seen_ = 0, steps_since_shown_ = 0;
  double loss_since_shown_ = 0;
};

// "loss 0.25, accuracy 0.91"
std::string describe(const Values& values);

}  // namespace lisse::train
