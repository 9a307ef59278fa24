#include "runtime/gpu/lifetime.h"

#include <pthread.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/format.h"
#include "lisse/gpus.h"
#include "runtime/gpu/driver.h"

namespace lisse::gpu {
namespace {

std::atomic<bool> is_forked_child{false}, is_exiting{false};

struct OpenDrivers {
  std::mutex mutex;
  std::vector<Driver*> all;
};

OpenDrivers& open_drivers() {
  static OpenDrivers& drivers = *new OpenDrivers;
  return drivers;
}

// A driver may keep thread_local objects, and this thread's have been destroyed. So a new thread makes the calls.
void wait_for_drivers() {
  if (is_forked_child) return;
  const std::lock_guard lock(open_drivers().mutex);
  for (Driver* driver : open_drivers().all) {
    const auto wait = [driver] {
      try {
        driver->wait();
      } catch (const Error&) {
        return;  // nobody is left to tell
      }
    };
    try {
      std::thread(wait).join();
    } catch (const std::system_error&) {
      return;  // there is no thread to be had
    }
  }
}

// exit() destroys its thread's objects before any static one, even those that a driver makes after our call of atexit.
// The thread that loads Lisse is nearly always the main one, which is the one that exits.
[[maybe_unused]] const bool kWaitsFirstAtExit = [] {
  struct Waiter {
    ~Waiter() {
      if (gettid() == getpid()) is_exiting = true;
      wait_for_drivers();
    }
  };
  thread_local const Waiter waiter;
  return true;
}();

}  // namespace

void note_loaded_driver() {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

void require_parent(Device device) {
  if (!is_forked_child) return;
  throw ValueError(
      fmt::format("{} can't be used after fork(), since the parent had loaded a GPU's driver", to_string(device)),
      {.hint = "start processes with multiprocessing's \"spawn\", or use only NumPy in them"});
}

void wait_at_exit(Driver& driver) {
  const std::lock_guard lock(open_drivers().mutex);
  open_drivers().all.push_back(&driver);
  std::atexit([] {
    is_exiting = true;
    wait_for_drivers();
  });
}

Handle own(void* object, int (*destroy)(void*)) {
  return {object, [destroy](void* held) {
            if (!is_exiting && !is_forked_child) destroy(held);
          }};
}

}  // namespace lisse::gpu
