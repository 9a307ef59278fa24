// One job runs at a time. Its tasks are grouped into chunks, and each thread is dealt a contiguous share of those, the
// same share every time, so that it finds its data still in its own cache. A thread that runs out takes chunks from the
// far end of the others' shares. So a worker that is asleep, slow or missing delays nobody.
#include "runtime/thread_pool.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/format.h"
#include "runtime/float_mode.h"
#include "runtime/machine.h"
#include "runtime/openmp_threads.h"
#include "runtime/thread_share.h"

namespace lisse {
namespace {

using Clock = std::chrono::steady_clock;
using Word = std::atomic<uint32_t>;

constexpr int kMostThreads = 1024;
constexpr int64_t kChunksPerThread = 32;
constexpr size_t kCacheLine = 128;  // processors fetch their 64-byte lines in pairs
// Long enough to bridge the gap between two calls from Python; waking a sleeping thread takes tens of microseconds.
constexpr std::chrono::microseconds kSpinTime{200};
constexpr std::chrono::microseconds kYieldAfter{30};

void sleep_while_equal(Word& word, uint32_t value) { syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, value, nullptr); }
void wake(Word& word, int64_t threads) { syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, static_cast<int>(threads)); }

void relax_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

// Polls `ready` for up to `time`, and says whether it came true. After `yield_after` other threads may have the CPU.
template <class Ready>
bool spin_until(const Ready& ready, Clock::duration time, Clock::duration yield_after) {
  if (ready()) return true;
  const auto start = Clock::now();
  for (Clock::duration spent{}; spent < time; spent = Clock::now() - start) {
    if (spent > yield_after) sched_yield();
    for (int i = 0; i < 64; ++i) {
      relax_cpu();
      if (ready()) return true;
    }
  }
  return false;
}

// The chunks of one thread that nobody has claimed yet.
class alignas(kCacheLine) Share {
 public:
  void assign(uint64_t begin, uint64_t end) { range_.store(end << 32 | begin, std::memory_order_release); }

  // The owner works from the front, and the others from the back.
  std::optional<int64_t> claim(bool is_owner) {
    uint64_t range = range_.load(std::memory_order_relaxed);
    while (true) {
      const auto begin = static_cast<uint32_t>(range), end = static_cast<uint32_t>(range >> 32);
      if (begin == end) return std::nullopt;
      const uint64_t rest = is_owner ? range + 1 : range - (uint64_t{1} << 32);
      if (range_.compare_exchange_weak(range, rest, std::memory_order_acquire)) return is_owner ? begin : end - 1;
    }
  }

 private:
  std::atomic<uint64_t> range_{0};
};

struct Job {
  void (*run)(const void* context, int64_t begin, int64_t end) = nullptr;
  const void* context = nullptr;
  int64_t tasks = 0;
  int64_t chunks = 0;

  int64_t first_task(int64_t chunk) const { return tasks / chunks * chunk + std::min(chunk, tasks % chunks); }
};

// Is never destroyed, and its threads are never joined, so the process may exit at any time.
class Pool {
 public:
  // With more threads than CPUs, a spinning thread would only keep a working one waiting.
  explicit Pool(int threads) : shares_(threads), spin_time_(threads <= usable_cpus() ? kSpinTime : kSpinTime.zero()) {
    // Workers inherit this mask, which leaves signals such as Ctrl-C to the user's threads. Faults can't be blocked.
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    for (int thread = 1; thread < threads && start_worker(thread);) ++thread;
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
  }

  void run(Job job) {
    const auto threads = static_cast<int64_t>(shares_.size());
    job.chunks = std::min(job.tasks, threads * kChunksPerThread);
    job_ = job;
    unfinished_.store(job.chunks, std::memory_order_relaxed);
    const auto first_chunk = [&](int64_t thread) { return (job.chunks * thread + threads - 1) / threads; };
    for (int64_t thread = 0; thread < threads; ++thread) {
      shares_[thread].assign(first_chunk(thread), first_chunk(thread + 1));
    }
    if (const OnOpenMpThreads* team = OnOpenMpThreads::current()) {
      team->run(work_as_member, this);
    } else {
      ++jobs_started_;
      if (sleeping_workers_ > 0) wake(jobs_started_, job.chunks - 1);
      work(0);
    }
    await_workers();
    if (failed_.load(std::memory_order_relaxed)) {
      failed_ = false;
      std::rethrow_exception(std::exchange(failure_, nullptr));
    }
  }

 private:
  bool start_worker(size_t thread) {
    try {
      std::thread([this, thread] { serve(thread); }).detach();
      return true;
    } catch (const std::system_error&) {
      return false;  // the threads that did start take the others' shares
    }
  }

  [[noreturn]] void serve(size_t thread) {
    pthread_setname_np(pthread_self(), "lisse-worker");
    const FlushSubnormals mode;
    while (true) {
      const uint32_t seen = jobs_started_;
      work(thread);
      if (spin_until([&] { return jobs_started_ != seen; }, spin_time_, kYieldAfter)) continue;
      ++sleeping_workers_;
      while (jobs_started_ == seen) sleep_while_equal(jobs_started_, seen);
      --sleeping_workers_;
    }
  }

  // job_ is read only after a claim. The job can't end until that chunk is reported, so it can't change meanwhile.
  void work(size_t thread) {
    uint32_t finished = 0;
    for (size_t step = 0; step < shares_.size(); ++step) {
      Share& share = shares_[(thread + step) % shares_.size()];
      for (; const auto chunk = share.claim(step == 0); ++finished) run_chunk(*chunk);
    }
    if (finished > 0 && unfinished_.fetch_sub(finished) == finished && caller_sleeps_) wake(unfinished_, 1);
  }

  static void work_as_member(void* self, int number) {
    Pool& pool = *static_cast<Pool*>(self);
    if (number < std::ssize(pool.shares_)) pool.work(static_cast<size_t>(number));
  }

  void run_chunk(int64_t chunk) {
    if (failed_.load(std::memory_order_relaxed)) return;
    try {
      job_.run(job_.context, job_.first_task(chunk), job_.first_task(chunk + 1));
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  void await_workers() {
    if (spin_until([&] { return unfinished_ == 0; }, spin_time_, spin_time_)) return;
    caller_sleeps_ = true;
    for (uint32_t left = 0; (left = unfinished_) != 0;) sleep_while_equal(unfinished_, left);
    caller_sleeps_ = false;
  }

  std::vector<Share> shares_;
  const Clock::duration spin_time_;

  alignas(kCacheLine) Word jobs_started_{0};
  std::atomic<int> sleeping_workers_{0};
  Job job_;
  std::atomic<bool> failed_{false};
  std::exception_ptr failure_;

  alignas(kCacheLine) Word unfinished_{0};
  std::atomic<bool> caller_sleeps_{false};
};

int (*thread_share)() = [] { return kMostThreads; };
std::atomic<int> known_thread_count{0};
std::atomic<bool> pool_is_taken{false};
Pool* pool = nullptr;  // belongs to the thread that set pool_is_taken

// A child has none of its parent's workers, and may be given other CPUs.
void start_afresh_in_child() {
  known_thread_count = 0;
  pool_is_taken = false;
  pool = nullptr;
}
[[maybe_unused]] const int kRegistered = pthread_atfork(nullptr, nullptr, start_afresh_in_child);

struct PoolRelease {
  ~PoolRelease() { pool_is_taken.store(false, std::memory_order_release); }
};

int choose_thread_count() {
  const char* setting = std::getenv("LISSE_NUM_THREADS");
  if (setting == nullptr || *setting == '\0') return std::min(usable_cpus(), thread_share());
  const std::string_view text = setting;
  int count = 0;
  const char* end = std::from_chars(text.data(), text.data() + text.size(), count).ptr;
  if (end != text.data() + text.size() || count < 1 || count > kMostThreads) {
    throw ValueError(
        fmt::format("LISSE_NUM_THREADS must be a whole number from 1 to {}, but it is \"{}\"", kMostThreads, text),
        {.hint = "unset it to use every CPU that this process is allowed"});
  }
  return count;
}

}  // namespace

void set_thread_share(int (*share)()) { thread_share = share; }

int thread_count() {
  int count = known_thread_count.load(std::memory_order_relaxed);
  if (count == 0) known_thread_count = count = choose_thread_count();
  return count;
}

void parallel_for(int64_t tasks, void (*run)(const void* context, int64_t begin, int64_t end), const void* context) {
  if (tasks <= 0) return;
  const FlushSubnormals mode;
  if (tasks == 1 || thread_count() == 1 || pool_is_taken.exchange(true, std::memory_order_acquire)) {
    return run(context, 0, tasks);
  }
  const PoolRelease release;
  if (pool == nullptr) pool = new Pool(thread_count());
  pool->run({.run = run, .context = context, .tasks = tasks});
}

}  // namespace lisse
