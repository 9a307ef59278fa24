// Threads for jobs that may wait for each other, and so can't share the pool that kernels run on.
#pragma once

#include <functional>

namespace lisse {

// Starts the job at once, on an idle thread or else a new one. It must not throw.
void run_on_spare_thread(std::function<void()> job);

}  // namespace lisse
