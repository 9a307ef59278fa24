// Giving every tensor of a program an address.
#pragma once

#include "compiler/program.h"
#include "runtime/executable.h"

namespace lisse {

struct MemoryPlan {
  std::vector<Address> addresses;  // of each tensor
  std::vector<Buffer> constants;
  std::vector<Executable::Result> results;
  size_t arena_bytes = 0;
};

// Outputs get buffers of their own, and temporaries share one arena, in which those that are never alive together may
// overlap. A kernel writes over an operand that it is the last to need. `donated` marks arguments, and may be empty.
MemoryPlan plan_memory(const Program& program, const Mask& donated);

std::string to_string(const MemoryPlan& plan);

}  // namespace lisse
