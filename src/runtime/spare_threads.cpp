#include "runtime/spare_threads.h"

#include <pthread.h>

#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>

#include "base/format.h"

namespace lisse {
namespace {

// Is never destroyed, and its threads are never joined, so the process may exit at any time.
class SpareThreads {
 public:
  void run(std::function<void()> job) {
    const std::lock_guard lock(mutex_);
    if (idle_ == jobs_.size()) start_thread();
    jobs_.push_back(std::move(job));
    has_job_.notify_one();
  }

 private:
  void start_thread() {
    try {
      std::thread([this] { serve(); }).detach();
    } catch (const std::system_error& error) {
      throw MemoryError(fmt::format("cannot start a thread for a device: {}", error.what()));
    }
    ++idle_;
  }

  [[noreturn]] void serve() {
    pthread_setname_np(pthread_self(), "lisse-device");
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    pthread_sigmask(SIG_BLOCK, &interrupt, nullptr);
    std::unique_lock lock(mutex_);
    while (true) {
      has_job_.wait(lock, [&] { return !jobs_.empty(); });
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      --idle_;
      lock.unlock();
      job();
      job = nullptr;
      lock.lock();
      ++idle_;
    }
  }

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::deque<std::function<void()>> jobs_;
  size_t idle_ = 0;
};

SpareThreads* threads = new SpareThreads;
// A child has none of its parent's threads.
[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, [] { threads = new SpareThreads; });

}  // namespace

void run_on_spare_thread(std::function<void()> job) { threads->run(std::move(job)); }

}  // namespace lisse
