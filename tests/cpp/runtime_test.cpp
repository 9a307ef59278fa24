#include <gtest/gtest.h>
#include <sched.h>
#include <sys/resource.h>

#include <atomic>
#include <cfenv>
#include <csignal>
#include <cstring>
#include <set>
#include <thread>

#include "expect_throw.h"
#include "lisse/error.h"
#include "runtime/buffer.h"
#include "runtime/float_mode.h"
#include "runtime/machine.h"
#include "runtime/thread_pool.h"
#include "sandbox.h"

namespace lisse {
namespace {

using sandbox::in_child;

constexpr size_t kMiB = size_t{1} << 20;

Buffer filled(size_t bytes, int value = 1) {
  Buffer buffer(bytes);
  std::memset(buffer.data(), value, bytes);
  return buffer;
}

TEST(Allocator, BlocksAreAlignedAndDisjoint) {
  for (int round = 0; round < 2; ++round) {  // the second gets used blocks
    std::vector<Buffer> buffers;
    for (size_t bytes = 0; bytes < 5 * kMiB; bytes += 1 + bytes / 9) buffers.push_back(filled(bytes, buffers.size()));
    for (size_t i = 0; i < buffers.size(); ++i) {
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffers[i].data()) % kAlignment, 0U);
      const std::string expected(buffers[i].size(), static_cast<char>(i));
      ASSERT_EQ(std::memcmp(buffers[i].data(), expected.data(), expected.size()), 0) << expected.size();
    }
  }
}

TEST(Allocator, RefusesTheImpossibleAndGoesOn) {
  EXPECT_THROW_SAYING(allocate(size_t{1} << 50), MemoryError, "1 PiB");
  EXPECT_THROW(allocate(~size_t{0}), MemoryError);
  EXPECT_EQ(filled(kMiB).size(), kMiB);
}

TEST(Allocator, BlocksMayOutliveTheirThread) {
  Buffer kept;
  std::thread([&] {
    thread_local Buffer freed_after_the_cache;
    freed_after_the_cache = filled(100);
    filled(100);
    kept = filled(100, 7);
  }).join();
  EXPECT_EQ(kept.data()[99], std::byte{7});
}

#ifndef __SANITIZE_ADDRESS__  // which replaces the pools

int64_t page_faults() {
  rusage usage{};
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_minflt;
}

size_t mapped_bytes() {
  size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * getpagesize();
}

TEST(Allocator, RepeatedStepsTakeNoPageFaults) {
  Buffer output;
  const auto step = [&] { output = filled(16 * kMiB); };
  for (int i = 0; i < 3; ++i) step();
  const int64_t before = page_faults();
  for (int i = 0; i < 8; ++i) step();
  EXPECT_LT(page_faults() - before, 8);  // one fresh block takes 8 even with huge pages
}

TEST(Allocator, LargeBlocksStartAtDifferentCacheSets) {
  std::vector<Buffer> buffers;
  std::set<uintptr_t> offsets;
  for (int i = 0; i < 4; ++i)
    offsets.insert(reinterpret_cast<uintptr_t>(buffers.emplace_back(77 * kMiB).data()) % 4096);
  EXPECT_EQ(offsets.size(), 4U);
}

TEST(Allocator, ChangingSizesDoNotPileUp) {
  const size_t before = mapped_bytes();
  size_t total = 0;
  for (size_t bytes = kMiB; bytes < 256 * kMiB; bytes += bytes / 8) total += Buffer(bytes).size();
  EXPECT_GT(total, 2000 * kMiB);
  EXPECT_LT(mapped_bytes(), before + 512 * kMiB);
}

TEST(Allocator, GivesUpIdleBlocksBeforeFailing) {
  in_child([] {
    {
      const Buffer peak(300 * kMiB);
    }
    const rlimit limit = {mapped_bytes() + 8 * kMiB, RLIM_INFINITY};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
    EXPECT_EQ(filled(21 * kMiB).size(), 21 * kMiB);
    EXPECT_THROW(Buffer(limit.rlim_cur), MemoryError);
  });
}

#endif

TEST(Cgroups, Version2TakesTheTightestAncestor) {
  const sandbox::TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/jobs/a:b\n");
  root.write("proc/self/mountinfo", "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw\n");
  root.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/jobs/memory.max", "max\n");
  root.write("sys/fs/cgroup/jobs/a:b/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/jobs/a:b/memory.max", "1073741824\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.cpus, 2.5);
  EXPECT_EQ(limits.memory_bytes, 1 << 30);
}

TEST(Cgroups, Version1InAContainer) {
  const sandbox::TemporaryFolder root;
  root.write("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/1f/inner\n3:memory:/docker/1f\n0::/\n");
  root.write("proc/self/mountinfo",
             "37 36 0:33 /docker/1f /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
             "38 36 0:34 /docker/1f /cg/memory ro - cgroup cgroup rw,memory\n");
  root.write("cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  root.write("cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("cg/cpu,cpuacct/inner/cpu.cfs_quota_us", "50000\n");
  root.write("cg/cpu,cpuacct/inner/cpu.cfs_period_us", "100000\n");
  root.write("cg/memory/memory.limit_in_bytes", "4096\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.cpus, 0.5);
  EXPECT_EQ(limits.memory_bytes, 4096);
}

TEST(Cgroups, MissingFilesMeanNoLimit) {
  const CgroupLimits limits = read_cgroup_limits(sandbox::TemporaryFolder().path());
  EXPECT_FALSE(limits.cpus);
  EXPECT_FALSE(limits.memory_bytes);
}

bool flushes_subnormals() {
  volatile float tiny = 1e-30F;
  tiny = tiny * 1e-10F;
  return tiny == 0;
}

TEST(FloatMode, IsRestoredAfterwards) {
  std::fesetround(FE_UPWARD);
  {
    const FlushSubnormals outer;
    {
      const FlushSubnormals inner;
    }
    EXPECT_TRUE(flushes_subnormals());
    volatile float one = 1;
    EXPECT_EQ(one + 1e-20F, 1);
  }
  EXPECT_FALSE(flushes_subnormals());
  volatile float one = 1;
  EXPECT_GT(one + 1e-20F, 1);
  std::fesetround(FE_TONEAREST);
}

// A child reads the setting afresh.
void with_threads(const char* count, const std::function<void()>& body) {
  const sandbox::ScopedVariable setting("LISSE_NUM_THREADS", count);
  in_child(body);
}

void expect_each_task_once(int64_t tasks) {
  std::vector<std::atomic<int>> runs(tasks);
  parallel_for(tasks, [&](int64_t i) { ++runs[i]; });
  for (int64_t i = 0; i < tasks; ++i) ASSERT_EQ(runs[i], 1) << "task " << i << " of " << tasks;
}

// Returns only if every thread of the pool takes a task.
void on_every_thread(const std::function<void()>& task) {
  std::atomic<int> arrived = 0;
  parallel_for(thread_count(), [&](int64_t) {
    ++arrived;
    while (arrived < thread_count()) std::this_thread::yield();
    task();
  });
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const char* count : {"1", "2", "7"}) {
    with_threads(count, [] {
      for (int round = 0; round < 3000; ++round) expect_each_task_once(round % 19);
      expect_each_task_once(100'003);
    });
  }
}

TEST(ThreadPool, WakesWorkersThatSleep) {
  with_threads("3", [] {
    std::atomic<int> runs = 0;
    for (int round = 0; round < 5; ++round) {
      on_every_thread([&] { ++runs; });
      usleep(3000);
    }
    EXPECT_EQ(runs, 15);
  });
}

TEST(ThreadPool, WorkersFlushSubnormalsAndLeaveSignalsAlone) {
  with_threads("3", [] {
    std::atomic<int> flushing = 0, blocking = 0;
    on_every_thread([&] {
      sigset_t blocked;
      pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
      flushing += flushes_subnormals() ? 1 : 0;
      blocking += gettid() != getpid() ? sigismember(&blocked, SIGINT) : 0;
    });
    EXPECT_EQ(flushing, 3);
    EXPECT_EQ(blocking, 2);
    EXPECT_FALSE(flushes_subnormals());
  });
}

TEST(ThreadPool, RethrowsAndGoesOn) {
  with_threads("3", [] {
    const auto fail_on_workers = [] {
      if (gettid() != getpid()) throw IndexError("from a worker");
    };
    EXPECT_THROW_SAYING(on_every_thread(fail_on_workers), IndexError, "from a worker");
    expect_each_task_once(100);
  });
}

TEST(ThreadPool, TakesNestedAndConcurrentCalls) {
  with_threads("3", [] {
    const auto call = [] {
      for (int round = 0; round < 200; ++round) parallel_for(5, [](int64_t i) { expect_each_task_once(i); });
    };
    std::thread first(call), second(call);
    call();
    first.join();
    second.join();
  });
}

TEST(ThreadPool, ForkedChildGetsWorkersOfItsOwn) {
  with_threads("2", [] {
    on_every_thread([] {});
    in_child([] {
      std::atomic<int> runs = 0;
      on_every_thread([&] { runs += static_cast<int>(filled(kMiB).data()[0]); });
      EXPECT_EQ(runs, 2);
    });
  });
}

TEST(ThreadPool, CountFollowsTheSettingThenAffinity) {
  with_threads("5", [] { EXPECT_EQ(thread_count(), 5); });
  with_threads("", [] {
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    ASSERT_EQ(sched_setaffinity(0, sizeof one_cpu, &one_cpu), 0);
    EXPECT_EQ(thread_count(), 1);
  });
  for (const char* bad : {"0", "-2", "two", "2.5", "100000", "99999999999"}) {
    with_threads(bad, [&] { EXPECT_THROW_SAYING(thread_count(), ValueError, bad); });
  }
}

}  // namespace
}  // namespace lisse
