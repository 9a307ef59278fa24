#include "runtime/job/courier.h"

#include <pthread.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/context.h"
#include "base/format.h"
#include "base/worker.h"

namespace lisse::job {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;
using std::chrono::nanoseconds;

// MPI sends a smaller message whole, at once, so no thread need be woken to see it through.
constexpr size_t kBytesWorthAThread = 2048;
// How often an idle process looks for news of the others.
constexpr milliseconds kIdlePause{50};
constexpr microseconds kShortestPause{50}, kLongestPause{2000};
// A waiter spins for this long: until the others arrive, and then until their data has.
constexpr microseconds kSpinToMeet{200}, kSpinForData{2000};

// It grows with the wait, so that it adds little to that and costs little.
nanoseconds pause_after(nanoseconds waited) {
  return std::clamp<nanoseconds>(waited / 16, kShortestPause, kLongestPause);
}

std::string current_exception_text() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of an unknown type";
  }
}

}  // namespace

Courier::Courier(const Mpi& mpi) : rank_(mpi.rank()), ledger_(mpi) {
  std::thread([this] { serve(); }).detach();
}

Courier::Turn::Turn(Courier& courier) : courier_(courier) {
  courier.throw_if_failed();
  if (!courier.is_taken_.exchange(true)) return;
  throw ValueError("two calls that communicate with other processes can't run at once",
                   {.hint = "make them from one thread, and not from a callback"});
}

void Courier::post(ErrandPtr errand) {
  std::unique_lock lock(mutex_);
  const bool is_large = errand->bytes >= kBytesWorthAThread;
  posted_.push_back(std::move(errand));
  if (!is_large && !is_busy_) {
    lock.unlock();
    if (const std::unique_lock driving(driving_, std::try_to_lock); driving) {
      drive();
      return;
    }
    lock.lock();
  }
  is_wanted_ = true;
  lock.unlock();
  has_work_.notify_one();
}

void Courier::await(const Errand& errand, const std::atomic<bool>& stop) {
  if (errand.is_done) return;
  struct Waiting {
    Courier& courier;
    ~Waiting() {
      if (--courier.waiters_ > 0 || !courier.is_busy_) return;
      std::unique_lock lock(courier.mutex_);
      courier.is_wanted_ = true;
      lock.unlock();
      courier.has_work_.notify_one();
    }
  } const waiting{*this};
  ++waiters_;
  for (auto last_moved = Clock::now(); !errand.is_done;) {
    throw_if_failed();
    if (stop) throw Cancelled();
    poll_interrupt();
    std::unique_lock driving(driving_);
    const Progress progress = drive();
    driving.unlock();
    if (progress.has_moved) {
      last_moved = Clock::now();
    } else if (const auto waited = Clock::now() - last_moved;
               waited < (progress.is_moving_data ? kSpinForData : kSpinToMeet)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(pause_after(waited));
    }
  }
}

void Courier::give_up() {
  if (has_failed_) return;
  fail({fmt::format("process {} failed in the middle of a call that communicates", rank_), current_exception_text(),
        "the processes are out of step, so the job must be started again"});
}

std::optional<Failure> Courier::failure() {
  const std::lock_guard driving(driving_);
  return ledger_.failure();
}

void Courier::leave() {
  std::unique_lock driving(driving_);
  if (is_closed_) return;
  ledger_.leave();
  for (const auto start = Clock::now(); !ledger_.close_if_all_left();) {
    if (drive().has_moved) continue;
    driving.unlock();
    std::this_thread::sleep_for(std::clamp<nanoseconds>((Clock::now() - start) / 16, kShortestPause, kIdlePause));
    driving.lock();
  }
  is_closed_ = true;
}

Courier::Progress Courier::drive() {
  if (is_closed_) {
    has_failed_ = true;
    return {};
  }
  std::unique_lock lock(mutex_);
  const std::vector<ErrandPtr> posted = std::exchange(posted_, {});
  lock.unlock();
  bool has_moved = !posted.empty();
  try {
    for (const ErrandPtr& errand : posted) ledger_.begin(errand);
    has_moved = ledger_.advance() || has_moved;
  } catch (const std::exception& error) {
    ledger_.fail({fmt::format("process {} can't communicate", rank_), error.what()});
  }
  has_failed_ = ledger_.failure().has_value();
  is_busy_ = ledger_.is_busy() && !has_failed_;
  return {has_moved, is_busy_, ledger_.is_moving_data()};
}

void Courier::fail(Failure failure) {
  const std::lock_guard driving(driving_);
  if (!is_closed_) ledger_.fail(std::move(failure));
  drive();
}

void Courier::throw_if_failed() {
  if (!has_failed_) return;
  const Failure found = failure().value_or(Failure{"this process has left its job, so it can't communicate"});
  throw ValueError(found.summary, {.detail = found.detail, .hint = found.hint});
}

void Courier::serve() {
  pthread_setname_np(pthread_self(), "lisse-network");
  for (auto last_moved = Clock::now();;) {
    Progress progress;
    if (waiters_ == 0) {
      const std::lock_guard driving(driving_);
      progress = drive();
    }
    if (progress.has_moved) {
      last_moved = Clock::now();
      continue;
    }
    const nanoseconds pause = progress.is_busy ? pause_after(2 * (Clock::now() - last_moved)) : kIdlePause;
    std::unique_lock lock(mutex_);
    if (has_work_.wait_for(lock, pause, [&] { return std::exchange(is_wanted_, false); })) last_moved = Clock::now();
  }
}

}  // namespace lisse::job
