// Timing what runs, on every thread, while a profile is being taken.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lisse/location.h"

namespace lisse {

// What a step does, in the user's terms.
struct StepDescription {
  std::string kind{};             // "loops", "copy", or the operation that it is built round
  std::string operations{};       // "add, tanh"
  std::string shapes{};           // "f32[8,4], f32[4] -> f32[8,4]"
  std::vector<Location> lines{};  // none for an eager operation, which belongs to whichever line calls it
  double flops = 0, bytes = 0;
  std::string scope{};  // as scope_text gives it
};
using StepDescriptionPtr = std::shared_ptr<const StepDescription>;

struct Timeline {
  // All the runs of one step, for one calling line. A step that ran others inside it leaves them their own share.
  struct Total {
    StepDescriptionPtr step;
    Location caller;
    int64_t calls = 0, nanoseconds = 0;
    bool is_parent = false;
  };
  struct Event {
    int32_t total = 0, thread = 0;
    int64_t start = 0, nanoseconds = 0;
  };
  static constexpr size_t kMostEvents = 200'000;

  std::vector<Total> totals;
  std::vector<Event> events;  // the first kMostEvents to begin
  std::vector<std::string> threads;
  int64_t nanoseconds = 0;
};

// One recording runs at a time, in the whole process. Throws ValueError if one has already begun.
void start_timeline();
Timeline stop_timeline();

extern std::atomic<bool> timeline_is_on;
inline bool is_profiling() { return timeline_is_on.load(std::memory_order_relaxed); }

// Puts its lifetime on this thread's track, if a profile is being taken. They nest.
class TimedStep {
 public:
  explicit TimedStep(const StepDescriptionPtr& step) {
    if (is_profiling() && step != nullptr) begin(step);
  }
  TimedStep(const TimedStep&) = delete;
  TimedStep& operator=(const TimedStep&) = delete;
  ~TimedStep() {
    if (recording_ != 0) end();
  }

 private:
  void begin(const StepDescriptionPtr& step);
  void end();

  int64_t recording_ = 0, start_ = 0, inner_nanoseconds_ = 0;
  int32_t total_ = 0, event_ = -1;
  TimedStep* outer_ = nullptr;
};

}  // namespace lisse
