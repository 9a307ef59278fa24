#include "runtime/gpu/gpu.h"

#include <bit>

#include "base/context.h"
#include "base/fork.h"
#include "base/format.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/lifetime.h"
#include "runtime/gpu/settings.h"

namespace lisse {
namespace gpu {
namespace {

// The cache may hold as much as was ever in use at once, and this much more.
constexpr int64_t kSpareCacheBytes = int64_t{256} << 20;

double gibibytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 30); }

}  // namespace

Gpu& Gpu::of(Device device) {
  static std::mutex mutex;
  static auto& by_id = *new std::map<int64_t, Gpu*>;
  require_parent(device);
  const std::lock_guard lock(mutex);
  Gpu*& gpu = by_id[device.id];
  if (gpu == nullptr) {
    gpu = new Gpu(device);
    wait_at_exit(*gpu->driver_);
  }
  return *gpu;
}

Gpu::Gpu(Device device)
    : device_(device),
      properties_(found_device(device).properties),
      driver_(found_device(device).open()),
      caches_(caches_memory()),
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
