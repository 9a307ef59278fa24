#include "runtime/gpu/gpu.h"

#include <pthread.h>

#include <bit>
#include <cstdlib>

#include "base/context.h"
#include "base/fork.h"
#include "base/format.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/library.h"

namespace lisse {
namespace gpu {
namespace {

// The cache may hold as much as was ever in use at once, and this much more.
constexpr int64_t kSpareCacheBytes = int64_t{256} << 20;

std::atomic<bool> is_forked_child{false};

struct OpenGpus {
  std::mutex mutex;
  std::map<int64_t, Gpu*> by_id;
};

OpenGpus& open_gpus() {
  static OpenGpus& gpus = *new OpenGpus;
  return gpus;
}

// A driver's threads must not be at work when its own destructors run.
void wait_at_exit() {
  if (is_forked_child) return;
  const std::lock_guard lock(open_gpus().mutex);
  for (const auto& [id, gpu] : open_gpus().by_id) {
    try {
      if (gpu != nullptr) gpu->driver().wait();
    } catch (const Error&) {
      continue;  // nobody is left to tell
    }
  }
}

// exit() destroys its thread's objects before any static one, even those that a driver makes after our call of atexit.
// The thread that loads Lisse is nearly always the one that exits.
[[maybe_unused]] const bool kWaitsFirstAtExit = [] {
  struct Waiter {
    ~Waiter() { wait_at_exit(); }
  };
  thread_local const Waiter waiter;
  return true;
}();

void require_parent(Device device) {
  if (!is_forked_child) return;
  throw ValueError(
      fmt::format("{} can't be used after fork(), since the parent had loaded a GPU's driver", to_string(device)),
      {.hint = "start processes with multiprocessing's \"spawn\", or use only NumPy in them"});
}

double gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace

void note_loaded_driver() {
  pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });
}

Gpu& Gpu::of(Device device) {
  require_parent(device);
  const std::lock_guard lock(open_gpus().mutex);
  Gpu*& gpu = open_gpus().by_id[device.id];
  if (gpu == nullptr) {
    gpu = new Gpu(device);
    std::atexit(wait_at_exit);
  }
  return *gpu;
}

Gpu::Gpu(Device device)
    : device_(device),
      properties_(found_device(device).properties),
      driver_(found_device(device).open()),
      caches_(environment_flag("LISSE_GPU_MEMORY_CACHE", true)),
      mutex_(fork_safe_mutex()) {}

Driver& Gpu::driver() const {
  require_parent(device_);
  return *driver_;
}

// Eight sizes to each doubling, so that arrays of nearly one size share blocks.
size_t Gpu::block_bytes(size_t bytes) const {
  constexpr size_t kLeastStep = 512;
  const size_t step = caches_ ? std::max(kLeastStep, std::bit_floor(bytes) / 8) : 1;
  return (std::max<size_t>(bytes, 1) + step - 1) / step * step;
}

std::byte* Gpu::allocate(size_t bytes) {
  const size_t size = block_bytes(bytes);
  std::byte* memory = nullptr;
  std::unique_lock lock(mutex_);
  if (const auto kept = cache_.find(size); kept != cache_.end() && !kept->second.empty()) {
    memory = kept->second.back();
    kept->second.pop_back();
    cached_bytes_ -= static_cast<int64_t>(size);
  } else {
    const bool is_overfull = cached_bytes_ > stats_.peak_bytes_in_use + kSpareCacheBytes;
    lock.unlock();
    if (!is_overfull) memory = driver().allocate(size);
    if (memory == nullptr) {
      empty_cache();
      memory = driver().allocate(size);
    }
    if (memory == nullptr) {
      throw MemoryError(
          fmt::format("cannot allocate {} bytes ({:.1f} GiB) on {}", bytes, gibibytes(static_cast<int64_t>(bytes)),
                      to_string(device_)),
          {.detail = fmt::format("{} has {:.1f} GiB, of which this process's arrays take {:.1f}", properties_.name,
                                 gibibytes(properties_.memory_bytes), gibibytes(stats().bytes_in_use))});
    }
    lock.lock();
  }
  stats_.bytes_in_use += static_cast<int64_t>(size);
  stats_.peak_bytes_in_use = std::max(stats_.peak_bytes_in_use, stats_.bytes_in_use);
  return memory;
}

void Gpu::deallocate(std::byte* memory, size_t bytes) noexcept {
  const size_t size = block_bytes(bytes);
  const std::lock_guard lock(mutex_);
  stats_.bytes_in_use -= static_cast<int64_t>(size);
  cached_bytes_ += static_cast<int64_t>(size);
  // Under a size that no request has, a block only waits to be given back.
  cache_[caches_ ? size : 0].push_back(memory);
}

void Gpu::empty_cache() {
  std::map<size_t, std::vector<std::byte*>> blocks;
  {
    const std::lock_guard lock(mutex_);
    blocks.swap(cache_);
    cached_bytes_ = 0;
  }
  wait();
  for (const auto& [size, each] : blocks) {
    for (std::byte* memory : each) driver_->release(memory);
  }
}

void Gpu::upload(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kBytesWorthUnlocking = 1 << 16;
  const BlockingScope unlocked(bytes >= kBytesWorthUnlocking);
  if (bytes > 0) driver().upload(to, from, bytes);
  count(&DeviceStats::bytes_uploaded, static_cast<int64_t>(bytes));
}

void Gpu::download(std::byte* to, const std::byte* from, size_t bytes) {
  const BlockingScope unlocked;
  if (bytes > 0) driver().download(to, from, bytes);
  count(&DeviceStats::bytes_downloaded, static_cast<int64_t>(bytes));
}

void Gpu::copy(std::byte* to, const std::byte* from, size_t bytes) const {
  if (to != from && bytes > 0) driver().copy(to, from, bytes);
}

void Gpu::wait() const {
  const BlockingScope unlocked;
  driver().wait();
}

DeviceStats Gpu::stats() {
  const auto read = [&](int64_t DeviceStats::* field) { return std::atomic_ref(stats_.*field).load(); };
  const std::lock_guard lock(mutex_);
  return {read(&DeviceStats::kernels_launched),
          read(&DeviceStats::library_calls),
          read(&DeviceStats::graphs_launched),
          read(&DeviceStats::host_steps),
          read(&DeviceStats::bytes_uploaded),
          read(&DeviceStats::bytes_downloaded),
          stats_.bytes_in_use,
          stats_.peak_bytes_in_use};
}

}  // namespace gpu

DeviceStats device_stats(Device device) {
  if (!gpu::is_gpu(device))
    throw ValueError(fmt::format("{} keeps no counts of its own", to_string(device)),
                     {.hint = "stats() has the process's"});
  return gpu::Gpu::of(device).stats();
}

}  // namespace lisse
