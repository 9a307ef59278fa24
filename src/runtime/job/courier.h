// Carries out errands while the process computes. MPI moves data only while it is being called, so a thread keeps
// calling it, and a thread that waits for an errand takes that over.
#pragma once

#include <condition_variable>
#include <mutex>

#include "runtime/job/ledger.h"

namespace lisse::job {

// Is never destroyed, and its thread is never joined.
class Courier {
 public:
  explicit Courier(const Mpi& mpi);

  // Held for a whole program or host exchange, since the order of two at once would be a matter of chance.
  class Turn {
   public:
    // Throws ValueError if another is held, or after a failure.
    explicit Turn(Courier& courier);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { courier_.is_taken_ = false; }

   private:
    Courier& courier_;
  };

  // Returns at once.
  void post(ErrandPtr errand);
  // Throws ValueError after a failure, Cancelled once `stop` is set, and whatever poll_interrupt throws.
  void await(const Errand& errand, const std::atomic<bool>& stop);

  // This process has given up halfway, for the exception being handled. Every process's waits now throw.
  void give_up();
  std::optional<Failure> failure();

  // Waits until all the processes have called it, and then leaves MPI alone.
  void leave();

 private:
  using Clock = std::chrono::steady_clock;
  struct Progress {
    bool has_moved = false, is_busy = false, is_moving_data = false;
  };

  // Needs driving_.
  Progress drive();
  void fail(Failure failure);
  void throw_if_failed();
  [[noreturn]] void serve();

  const int rank_;
  std::mutex driving_;  // of the ledger
  Ledger ledger_;
  bool is_closed_ = false;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::vector<ErrandPtr> posted_;
  bool is_wanted_ = false;

  std::atomic<int> waiters_{0};
  std::atomic<bool> is_taken_{false}, has_failed_{false}, is_busy_{false};
};

}  // namespace lisse::job
