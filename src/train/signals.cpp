#include "train/signals.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <ctime>

#include "base/fork.h"

namespace lisse::train {
namespace {

// A terminal and a job's runner may each pass on the same Ctrl-C.
constexpr int64_t kEchoMilliseconds = 1000;

std::mutex& mutex = fork_safe_mutex();
int holders = 0;
struct sigaction earlier_interrupt, earlier_terminate;
std::atomic<pid_t> process{0};
std::atomic<int> pending{0};
std::atomic<int64_t> first_arrival{0};

void restore(int signal) { sigaction(signal, signal == SIGINT ? &earlier_interrupt : &earlier_terminate, nullptr); }

void on_signal(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const int64_t now = time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  if (pending == 0) first_arrival = now;
  // A forked child, such as a worker that makes batches, has no run to save.
  if (getpid() != process || (signal == SIGINT && now - first_arrival > kEchoMilliseconds)) {
    pending = 0;
    restore(signal);
    std::raise(signal);
  } else if (pending != SIGTERM) {
    pending = signal;
  }
}

}  // namespace

DeferredSignals::DeferredSignals() {
  const std::lock_guard lock(mutex);
  process = getpid();
  if (holders++ > 0) return;
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &earlier_interrupt);
  sigaction(SIGTERM, &action, &earlier_terminate);
}

DeferredSignals::~DeferredSignals() {
  {
    const std::lock_guard lock(mutex);
    if (--holders > 0) return;
    restore(SIGINT);
    restore(SIGTERM);
  }
  if (const int signal = pending.exchange(0); signal != 0) {
    std::fflush(nullptr);
    std::raise(signal);
  }
}

int DeferredSignals::arrived() { return pending; }

void DeferredSignals::adopt(int signal) {
  if (pending == 0) on_signal(signal);
}

}  // namespace lisse::train
