// One open GPU: its driver, its memory and its counts.
#pragma once

#include <atomic>
#include <map>
#include <mutex>

#include "lisse/gpus.h"
#include "runtime/gpu/driver.h"

namespace lisse::gpu {

class Gpu {
 public:
  // Opens it on first use, for as long as the process lives.
  static Gpu& of(Device device);

  Device device() const { return device_; }
  const Properties& properties() const { return properties_; }
  // Throws ValueError in the child of a fork, where a driver would hang.
  Driver& driver() const;

  // Freed blocks are kept for reuse. All work is in one queue, so what is queued later may have one at once.
  // Throws MemoryError.
  std::byte* allocate(size_t bytes);
  void deallocate(std::byte* memory, size_t bytes) noexcept;

  // As the driver's, but counted, and with the host language's lock released while they wait.
  void upload(std::byte* to, const std::byte* from, size_t bytes);
  void download(std::byte* to, const std::byte* from, size_t bytes);
  void copy(std::byte* to, const std::byte* from, size_t bytes) const;
  void wait() const;

  void count(int64_t DeviceStats::* field, int64_t amount = 1) {
    std::atomic_ref(stats_.*field).fetch_add(amount, std::memory_order_relaxed);
  }
  DeviceStats stats();

 private:
  explicit Gpu(Device device);
  size_t block_bytes(size_t bytes) const;
  void empty_cache();

  Device device_;
  Properties properties_;
  std::unique_ptr<Driver> driver_;
  bool caches_;
  DeviceStats stats_;

  std::mutex& mutex_;
  std::map<size_t, std::vector<std::byte*>> cache_;  // by size
  int64_t cached_bytes_ = 0;
};

}  // namespace lisse::gpu
