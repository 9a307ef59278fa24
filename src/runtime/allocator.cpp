// Small blocks come from malloc through a cache for each thread, and large ones from the kernel through a shared pool.
// Both round sizes up to classes, so that a freed block suits the next request of about its size.
#include "runtime/allocator.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <utility>
#include <vector>

#include "base/fork.h"
#include "base/format.h"
#include "runtime/machine.h"

namespace lisse {
namespace {

constexpr size_t kKiB = 1024, kMiB = 1024 * kKiB;

// AddressSanitizer must see each block's exact bounds and lifetime.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kSanitizing = true;
#else
constexpr bool kSanitizing = false;
#endif

constexpr size_t round_up(size_t bytes, size_t power_of_two) {
  return (bytes + power_of_two - 1) & ~(power_of_two - 1);
}
size_t address_of(void* memory) { return reinterpret_cast<uintptr_t>(memory); }

std::string spell_bytes(size_t bytes) {
  constexpr std::array kUnits = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  const size_t unit = (std::bit_width(bytes | 1) - 1) / 10;
  return fmt::format("{:.4g} {}", static_cast<double>(bytes) / static_cast<double>(size_t{1} << 10 * unit),
                     kUnits[unit]);
}

[[noreturn]] void throw_exhausted(size_t bytes, const std::string& reason = "the operating system refused") {
  throw MemoryError(fmt::format("cannot allocate {}", spell_bytes(bytes)), {.detail = reason});
}

// ---- Small blocks

constexpr size_t kLargestSmallBlock = 128 * kKiB;
constexpr size_t kThreadCacheBytes = 4 * kMiB;

struct SizeClass {
  size_t number, bytes;
};

// Multiples of 64 bytes up to 512, then four classes for each doubling.
constexpr SizeClass small_class(size_t bytes) {
  const size_t last = std::max<size_t>(bytes, 1) - 1;
  const size_t shift = std::bit_width(last | 256) - 3;
  return {4 * (shift - 6) + (last >> shift), ((last >> shift) + 1) << shift};
}

// aligned_alloc is several times slower than malloc. So this asks malloc for more, and notes the true start just
// before the aligned one.
void* new_small_block(size_t bytes) {
  auto* start = static_cast<std::byte*>(std::malloc(bytes + kAlignment));
  if (start == nullptr) return nullptr;
  void* block = start + kAlignment - address_of(start) % kAlignment;
  static_cast<void**>(block)[-1] = start;
  return block;
}

void delete_small_block(void* block) { std::free(static_cast<void**>(block)[-1]); }

// Has no destructor, so that using it needs no check that it is alive, and static arrays can be freed at exit.
class ThreadCache {
 public:
  void* take(SizeClass size) {
    void* block = free_lists_[size.number];
    if (block != nullptr) {
      free_lists_[size.number] = next_of(block);
      room_ += size.bytes;
    }
    return block;
  }

  void give(void* block, SizeClass size) {
    if (size.bytes > room_ && !make_room()) return delete_small_block(block);
    next_of(block) = free_lists_[size.number];
    free_lists_[size.number] = block;
    room_ -= size.bytes;
  }

 private:
  struct Closer {
    ThreadCache& cache;
    ~Closer() {
      cache.empty();
      cache.room_ = 0;
      cache.closed_ = true;
    }
  };

  static void*& next_of(void* block) { return *static_cast<void**>(block); }

  // A full cache starts afresh, so sizes that are no longer used don't crowd out those that are.
  [[gnu::noinline]] bool make_room() {
    if (closed_) return false;
    thread_local const Closer at_thread_exit{*this};
    empty();
    room_ = kThreadCacheBytes;
    return true;
  }

  void empty() {
    for (void*& list : free_lists_) {
      while (list != nullptr) delete_small_block(std::exchange(list, next_of(list)));
    }
  }

  std::array<void*, small_class(kLargestSmallBlock).number + 1> free_lists_{};
  size_t room_ = 0;
  bool closed_ = false;
};

constinit thread_local ThreadCache thread_cache;

// ---- Large blocks

constexpr size_t kHugePage = 2 * kMiB;
// Blocks start at different offsets below this. Otherwise element i of every large array would fall in one cache set.
constexpr size_t kStaggerSpan = 4 * kKiB;
constexpr size_t kStaggerStep = 13 * kAlignment;

size_t page_bytes() { return static_cast<size_t>(getpagesize()); }

// The length of the mapping for a block: eight classes for each doubling. Pages that aren't touched cost nothing.
size_t mapped_bytes(size_t bytes) {
  return round_up(bytes + kStaggerSpan, std::max(std::bit_floor(bytes) / 8, page_bytes()));
}

void* map_block(size_t bytes) {
  const size_t length = mapped_bytes(bytes);
  const size_t alignment = bytes >= kHugePage ? kHugePage : page_bytes(), spare = alignment - page_bytes();
  void* mapping = mmap(nullptr, length + spare, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const size_t before = round_up(address_of(mapping), alignment) - address_of(mapping);
  std::byte* start = static_cast<std::byte*>(mapping) + before;
  if (before > 0) munmap(mapping, before);
  if (before < spare) munmap(start + length, spare - before);
  // The tail keeps small pages, so that a few bytes over a boundary don't cost a whole huge one.
  if (bytes >= kHugePage) madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  static std::atomic<size_t> blocks_mapped{0};
  return start + blocks_mapped.fetch_add(1, std::memory_order_relaxed) * kStaggerStep % kStaggerSpan;
}

void unmap_block(void* block, size_t length) {
  munmap(static_cast<std::byte*>(block) - address_of(block) % kStaggerSpan, length);
}

// Keeps freed blocks, since faulting in fresh pages takes longer than most kernels do.
class LargePool {
 public:
  LargePool() { idle_.reserve(kMostIdleBlocks + 1); }

  void* take(size_t bytes) {
    if (void* block = reuse_or_reserve(bytes)) return block;
    trim(limit_);
    void* block = map_block(bytes);
    if (block == nullptr) {
      trim(0);
      block = map_block(bytes);
    }
    if (block != nullptr) return block;
    {
      const std::lock_guard lock(mutex_);
      live_bytes_ -= bytes;
    }
    throw_exhausted(bytes);
  }

  void give(void* block, size_t bytes) noexcept {
    const Idle freed{block, mapped_bytes(bytes), Clock::now()};
    bool kept = false;
    {
      const std::lock_guard lock(mutex_);
      peak_bytes_ = std::max(peak_bytes_, live_bytes_);
      live_bytes_ -= bytes;
      kept = freed.length <= limit_ / kIdleShare && idle_.size() < idle_.capacity();
      if (kept) {
        idle_.push_back(freed);
        idle_bytes_ += freed.length;
      }
    }
    if (!kept) unmap_block(block, freed.length);
    trim(limit_);
  }

  // Unmaps idle blocks, oldest first, until the pool is within its bounds and holds at most `most_bytes`.
  void trim(size_t most_bytes) {
    while (const auto oldest = evict(most_bytes)) unmap_block(oldest->block, oldest->length);
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Idle {
    void* block;
    size_t length;
    Clock::time_point since;
  };

  static constexpr size_t kMostIdleBlocks = 2048;
  static constexpr size_t kIdleShare = 4;  // idle blocks take at most this fraction of the memory
  static constexpr size_t kPeakSlack = 32 * kMiB;
  static constexpr std::chrono::seconds kLongestIdle{5};

  // Counts `bytes` as live, and returns an idle block for them if there is one.
  void* reuse_or_reserve(size_t bytes) {
    std::unique_lock lock(mutex_);
    if (bytes > limit_ - live_bytes_) {
      const size_t live = live_bytes_;
      lock.unlock();
      throw_exhausted(bytes, fmt::format("this process may use {} of memory, and its arrays hold {}",
                                         spell_bytes(limit_), spell_bytes(live)));
    }
    live_bytes_ += bytes;
    const size_t length = mapped_bytes(bytes);
    // The block freed last is the likeliest to be in the cache.
    const auto found = std::find_if(idle_.rbegin(), idle_.rend(), [&](const Idle& b) { return b.length == length; });
    if (found == idle_.rend()) return nullptr;
    void* block = found->block;
    idle_.erase(std::next(found).base());
    idle_bytes_ -= length;
    return block;
  }

  std::optional<Idle> evict(size_t most_bytes) {
    const auto now = Clock::now();
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return std::nullopt;
    // Keeping blocks may raise the process's peak only a little above what its arrays needed at one time.
    const size_t peak = std::max(peak_bytes_, live_bytes_);
    const size_t ceiling = std::min(limit_, peak + peak / 4 + kPeakSlack);
    const Idle oldest = idle_.front();
    if (idle_bytes_ <= std::min({most_bytes, ceiling - live_bytes_, limit_ / kIdleShare}) &&
        idle_.size() <= kMostIdleBlocks && now - oldest.since < kLongestIdle) {
      return std::nullopt;
    }
    idle_.erase(idle_.begin());
    idle_bytes_ -= oldest.length;
    return oldest;
  }

  std::mutex& mutex_ = fork_safe_mutex();
  const size_t limit_ = static_cast<size_t>(usable_memory_bytes());
  std::vector<Idle> idle_;  // in the order they were freed
  size_t idle_bytes_ = 0, live_bytes_ = 0, peak_bytes_ = 0;
};

LargePool& large_pool() {
  static LargePool& instance = *new LargePool;
  return instance;
}

// Made while the library loads, so that no fork can catch another thread halfway through making it.
[[maybe_unused]] const LargePool& eager_pool = large_pool();

[[gnu::noinline]] void* allocate_uncached(size_t bytes) {
  if (bytes > kLargestSmallBlock) return large_pool().take(bytes);
  const size_t rounded = small_class(bytes).bytes;
  if (void* block = new_small_block(rounded)) return block;
  large_pool().trim(0);
  if (void* block = new_small_block(rounded)) return block;
  throw_exhausted(bytes);
}

void* allocate_exactly(size_t bytes) {
  static const auto limit = static_cast<size_t>(usable_memory_bytes());
  void* block = nullptr;
  if (bytes > limit || posix_memalign(&block, kAlignment, bytes) != 0) throw_exhausted(bytes);
  return block;
}

}  // namespace

void* allocate(size_t bytes) {
  if (kSanitizing) return allocate_exactly(bytes);
  void* block = bytes <= kLargestSmallBlock ? thread_cache.take(small_class(bytes)) : nullptr;
  return block != nullptr ? block : allocate_uncached(bytes);
}

void deallocate(void* memory, size_t bytes) noexcept {
  if (kSanitizing) return std::free(memory);
  if (bytes <= kLargestSmallBlock) return thread_cache.give(memory, small_class(bytes));
  large_pool().give(memory, bytes);
}

}  // namespace lisse
