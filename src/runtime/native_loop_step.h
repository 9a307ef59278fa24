// Running a loop that was compiled whole, to one function.
#pragma once

#include "runtime/buffer.h"
#include "runtime/code.h"

#include <functional>
#include <vector>

namespace lisse {

// What the generated function is told about one run.
struct NativeRun {
  int64_t length;      // of the outermost scan
  int64_t trips_left;  // until the next look for an interrupt; the function counts it down
  std::byte* const* constants;
  std::byte* scratch;  // for the routines
  // Calls one of the loop's routines, or with kPoll none, and looks for an interrupt. Nothing can be thrown through
  // generated code, so if this gives false the function returns at once, and the error is thrown then.
  bool (*call)(NativeRun* run, int64_t routine, std::byte* const* arrays);

  static constexpr int64_t kPoll = -1;
};

// `data` is as for any control step.
using NativeLoopFunction = void(std::byte* const* data, NativeRun* run);

struct NativeLoop {
  Code code;
  int64_t length = 0;
  std::vector<Buffer> constants;
  std::vector<std::function<void(std::byte* const*)>> routines;
  size_t scratch_array = 0, scratch_offset = 0;  // where the routines' scratch memory is
  // The carries that the function updates in the memory of their results, which must first hold their operands.
  struct Copy {
    size_t from, to, bytes;
  };
  std::vector<Copy> copies;
};

std::function<void(std::byte* const*)> native_loop_routine(NativeLoop loop);

}  // namespace lisse
