#include "runtime/native_loop_step.h"

#include <cstring>
#include <exception>

#include "base/context.h"
#include "base/stats.h"

namespace lisse {
namespace {

// A trip takes from a nanosecond to some microseconds.
constexpr int64_t kTripsBetweenPolls = 4096;

struct Run : NativeRun {
  const NativeLoop* loop;
  std::exception_ptr error;
};

bool call_routine(NativeRun* native, int64_t routine, std::byte* const* arrays) {
  Run& run = *static_cast<Run*>(native);
  try {
    if (routine != NativeRun::kPoll) run.loop->routines[routine](arrays);
    run.trips_left = kTripsBetweenPolls;
    poll_interrupt();
    return true;
  } catch (...) {
    run.error = std::current_exception();
    return false;
  }
}

}  // namespace

std::function<void(std::byte* const*)> native_loop_routine(NativeLoop loop) {
  std::vector<std::byte*> constants;
  constants.reserve(loop.constants.size());
  for (const Buffer& constant : loop.constants) constants.push_back(constant.data());
  return [loop = std::move(loop), constants = std::move(constants)](std::byte* const* data) {
    count(&Stats::kernels_launched);
    for (const auto& [from, to, bytes] : loop.copies) {
      if (data[to] != data[from]) std::memcpy(data[to], data[from], bytes);
    }
    Run run{{loop.length, kTripsBetweenPolls, constants.data(), data[loop.scratch_array] + loop.scratch_offset,
             call_routine},
            &loop,
            nullptr};
    function_at<NativeLoopFunction>(loop.code)(data, &run);
    if (run.error) std::rethrow_exception(run.error);
  };
}

}  // namespace lisse
