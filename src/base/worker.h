// Threads that run whole programs on behalf of a user's thread.
#pragma once

#include <atomic>

namespace lisse {

// Thrown in a worker whose work is no longer wanted, because another has failed. It never reaches the user.
struct Cancelled {};

// For its lifetime this thread leaves the host language alone, and poll_interrupt throws Cancelled once `stop` is set.
class WorkerScope {
 public:
  explicit WorkerScope(const std::atomic<bool>& stop);
  WorkerScope(const WorkerScope&) = delete;
  WorkerScope& operator=(const WorkerScope&) = delete;
  ~WorkerScope();
};

}  // namespace lisse
