#include "base/fork.h"

#include <pthread.h>

#include <deque>

namespace lisse {
namespace {

struct Mutexes {
  std::mutex guard;
  std::deque<std::mutex> all;
};

Mutexes& mutexes() {
  static Mutexes& instance = *new Mutexes;
  return instance;
}

void lock_all() {
  mutexes().guard.lock();
  for (std::mutex& mutex : mutexes().all) mutex.lock();
}

void unlock_all() {
  for (std::mutex& mutex : mutexes().all) mutex.unlock();
  mutexes().guard.unlock();
}

[[maybe_unused]] const int kRegistered = pthread_atfork(lock_all, unlock_all, unlock_all);

}  // namespace

std::mutex& fork_safe_mutex() {
  const std::lock_guard lock(mutexes().guard);
  return mutexes().all.emplace_back();
}

}  // namespace lisse
