#include "runtime/timeline.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <map>
#include <tuple>
#include <utility>

#include "base/context.h"
#include "base/fork.h"
#include "lisse/error.h"
#include "runtime/timeline_spans.h"

namespace lisse {
namespace {

struct Recorder {
  std::mutex& mutex = fork_safe_mutex();
  int64_t recording = 0;  // counts starts and stops, so that a step that outlives its recording is left out
  int64_t start = 0;
  Timeline timeline;
  std::map<std::tuple<const StepDescription*, const char*, int>, int32_t> totals;
};

Recorder& recorder() {
  static Recorder& instance = *new Recorder;
  return instance;
}

thread_local TimedStep* innermost = nullptr;

int64_t now() { return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count(); }

int32_t this_track(Recorder& state) {
  thread_local int64_t recording = 0;
  thread_local int32_t track = 0;
  if (std::exchange(recording, state.recording) != state.recording) {
    std::array<char, 64> name{};
    pthread_getname_np(pthread_self(), name.data(), name.size());
    track = static_cast<int32_t>(state.timeline.threads.size());
    state.timeline.threads.emplace_back(name.data());
  }
  return track;
}

int32_t total_of(Recorder& state, const StepDescriptionPtr& step, Location caller) {
  std::vector<Timeline::Total>& totals = state.timeline.totals;
  const auto [total, is_new] = state.totals.try_emplace({step.get(), caller.file, caller.line}, totals.size());
  if (is_new) totals.push_back({step, caller});
  return total->second;
}

}  // namespace

std::atomic<bool> timeline_is_on{false};

void start_timeline() {
  Recorder& state = recorder();
  std::unique_lock lock(state.mutex);
  if (timeline_is_on.exchange(true)) {
    lock.unlock();
    throw ValueError("a profile is already being taken", {.hint = "one profile sees every thread; stop it first"});
  }
  ++state.recording;
  state.start = now();
}

Timeline stop_timeline() {
  Recorder& state = recorder();
  const std::lock_guard lock(state.mutex);
  timeline_is_on = false;
  ++state.recording;
  state.totals.clear();
  state.timeline.nanoseconds = now() - state.start;
  return std::exchange(state.timeline, {});
}

void TimedStep::begin(const StepDescriptionPtr& step) {
  const Location caller = step->lines.empty() ? current_location() : Location{};
  Recorder& state = recorder();
  const std::lock_guard lock(state.mutex);
  if (!is_profiling()) return;
  Timeline& timeline = state.timeline;
  total_ = total_of(state, step, caller);
  if (timeline.events.size() < Timeline::kMostEvents) {
    event_ = static_cast<int32_t>(timeline.events.size());
    timeline.events.push_back({total_, this_track(state), now() - state.start});
  }
  recording_ = state.recording;
  outer_ = std::exchange(innermost, this);
  start_ = now();
}

void TimedStep::end() {
  const int64_t nanoseconds = now() - start_;
  innermost = outer_;
  if (outer_ != nullptr) outer_->inner_nanoseconds_ += nanoseconds;
  Recorder& state = recorder();
  const std::lock_guard lock(state.mutex);
  if (recording_ != state.recording) return;
  Timeline::Total& total = state.timeline.totals[total_];
  ++total.calls;
  total.nanoseconds += nanoseconds - inner_nanoseconds_;
  total.is_parent = total.is_parent || inner_nanoseconds_ > 0;
  if (event_ < 0) return;
  state.timeline.events[event_].start = start_ - state.start;
  state.timeline.events[event_].nanoseconds = nanoseconds;
}

void record_span(const char* track, const StepDescriptionPtr& step, std::chrono::steady_clock::time_point start) {
  Recorder& state = recorder();
  const std::lock_guard lock(state.mutex);
  if (!is_profiling()) return;
  Timeline& timeline = state.timeline;
  const int64_t begin = std::max(std::chrono::nanoseconds(start.time_since_epoch()).count(), state.start);
  const int64_t nanoseconds = now() - begin;
  const int32_t total = total_of(state, step, {});
  ++timeline.totals[total].calls;
  timeline.totals[total].nanoseconds += nanoseconds;
  if (timeline.events.size() == Timeline::kMostEvents) return;
  const auto place = static_cast<int32_t>(std::ranges::find(timeline.threads, track) - timeline.threads.begin());
  if (place == std::ssize(timeline.threads)) timeline.threads.emplace_back(track);
  timeline.events.push_back({total, place, begin - state.start, nanoseconds});
}

}  // namespace lisse
