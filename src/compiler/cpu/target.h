// The processor that code is generated for.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lisse/dtype.h"

namespace lisse::cpu {

inline constexpr int kLineBytes = 64;  // of a cache line

struct Target {
  std::string triple, cpu, features;
  int vector_bytes = 16;
  int vector_registers = 16;
  int64_t l2_bytes = 0;

  // The elements that a loop handles in one step: one register of float32.
  int lanes() const { return vector_bytes / 4; }
  int lanes(DType dtype) const { return vector_bytes / static_cast<int>(itemsize(dtype)); }
};

// This processor, or the lesser one that LISSE_TARGET names; but while compiling ahead of time, the library's.
const Target& host_target();

// "sse", "avx2", "avx512" or "neon": the oldest processors with those instructions. Throws a ValueError for any other.
Target named_target(std::string_view name);

// The widest of those that the host's target can run.
std::string_view best_target_name();
// A named target for a library, which is linked here. Throws a ValueError for one of another architecture.
Target library_target(std::string_view name);

}  // namespace lisse::cpu
