// Counts of the work that Lisse has done in this process. Subtract two readings to measure a piece of code.
#pragma once

#include <cstdint>

namespace lisse {

struct Stats {
  int64_t traces = 0;             // functions traced by jit
  int64_t jit_cache_hits = 0;     // calls of a jitted function that needed no trace
  int64_t kernels_compiled = 0;   // pieces of machine code that LLVM generated
  int64_t kernel_cache_hits = 0;  // pieces found in memory instead
  int64_t disk_cache_hits = 0;    // pieces found on disk instead
  int64_t kernels_launched = 0;   // kernels run; a matmul with its epilogue is one
  int64_t kernels_tuned = 0;      // kernels timed under several schedules
};

// The counts so far.
Stats stats();

}  // namespace lisse
