// The threads that kernels run on.
#pragma once

#include <cstdint>

namespace lisse {

// LISSE_NUM_THREADS if it is set; else the CPUs that affinity and the cgroup's quota allow. The caller is one of them.
int thread_count();

// Calls run(context, begin, end) on disjoint ranges that cover [0, tasks), on any threads, and returns when all have
// ended. If one throws, the rest may be skipped and the first exception is rethrown here. It may be called from many
// threads at once, from inside a task, and after fork(). Tasks run under FlushSubnormals, whichever thread they are on.
void parallel_for(int64_t tasks, void (*run)(const void* context, int64_t begin, int64_t end), const void* context);

// Calls task(i) for each i in [0, tasks).
template <class Task>
void parallel_for(int64_t tasks, const Task& task) {
  const auto run = [](const void* context, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) (*static_cast<const Task*>(context))(i);
  };
  parallel_for(tasks, run, &task);
}

}  // namespace lisse
