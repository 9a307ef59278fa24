// Steps that branch and loop, by running other executables.
//
// Their arrays are the operands, the results, and last a block of scratch memory, in which they lay out everything
// that their bodies need. So they allocate nothing, however deeply they nest.
#pragma once

#include "runtime/executable.h"

namespace lisse {

using ExecutablePtr = std::shared_ptr<const Executable>;

// Any loop counts as long enough to let the host's other threads run.
inline constexpr double kLeastLoopWork = 100'000;

struct ControlStep {
  std::function<void(std::byte* const* data)> routine;
  size_t scratch_bytes = 0;
  double work = 0;  // as in Executable
  // Pairs of arrays, an operand and a result, that may be the same memory.
  std::vector<std::pair<size_t, size_t>> in_place{};
  bool is_native = false;  // one generated function, which launches no kernels
};

ControlStep call_step(const ExecutablePtr& callee);

// Operand 0, a bool or an int32, is clamped and chooses the branch that is given the others.
ControlStep cond_step(const std::vector<ExecutablePtr>& branches, DType index);

// The operands are the constants and then the carry. The body returns the carry, and the test a bool.
ControlStep while_step(const ExecutablePtr& test, const ExecutablePtr& body);

struct ScanLayout {
  size_t consts = 0, carries = 0;
  std::vector<size_t> slice_bytes;  // of each operand after the carry
  int64_t length = 0;
  bool reverse = false;
};
ControlStep scan_step(const ExecutablePtr& body, const ScanLayout& layout);

}  // namespace lisse
