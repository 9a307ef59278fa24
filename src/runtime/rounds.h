// Lets one very long kernel be interrupted.
#pragma once

#include <algorithm>

#include "base/context.h"
#include "runtime/thread_pool.h"

namespace lisse {

// parallel_for, with a look for an interrupt each time that the threads have had `share` tasks apiece.
template <class Task>
void parallel_for_in_rounds(int64_t tasks, int64_t share, const Task& task) {
  const int64_t round = share * thread_count();
  for (int64_t first = 0; first < tasks; first += round) {
    if (first > 0) poll_interrupt();
    parallel_for(std::min(round, tasks - first), [&](int64_t i) { task(first + i); });
  }
}

}  // namespace lisse
