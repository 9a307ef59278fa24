#include "compiler/cpu/tuning.h"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "base/context.h"
#include "base/format.h"
#include "base/stats.h"
#include "compiler/cpu/code_cache.h"
#include "compiler/cpu/disk_cache.h"
#include "lisse/performance.h"
#include "runtime/float_mode.h"
#include "runtime/packed_copies.h"
#include "runtime/thread_pool.h"

namespace lisse {
namespace {

thread_local bool tunes = false;

// The variants take turns and the least time of each counts, since noise comes in bursts and only adds time.
size_t time_variants(const cpu::Trial& trial) {
  using Clock = std::chrono::steady_clock;
  constexpr int kLeastRounds = 3, kMostRounds = 30;
  constexpr std::chrono::milliseconds kUsualTime{100};
  constexpr double kLeastGain = 1.03;

  std::vector<Buffer> buffers;
  std::vector<std::byte*> arrays;
  for (const size_t bytes : trial.array_bytes) {
    arrays.push_back(buffers.emplace_back(bytes).data());
    std::memset(arrays.back(), 0, bytes);
  }
  std::vector<std::unique_ptr<Step>> steps;
  for (size_t variant = 0; variant < trial.variants; ++variant) steps.push_back(trial.make(variant));

  const BlockingScope unlocked;
  const FlushSubnormals flushing;
  const StableMemory stable(trial.stable_array ? Span(&arrays[*trial.stable_array], 1) : Span<std::byte*>());
  std::vector<Clock::duration> least(steps.size(), Clock::duration::max());
  const auto start = Clock::now();
  for (int round = 0; round < kLeastRounds || (round < kMostRounds && Clock::now() - start < kUsualTime); ++round) {
    for (size_t variant = 0; variant < steps.size(); ++variant) {
      const auto before = Clock::now();
      steps[variant]->run(arrays.data());
      least[variant] = std::min(least[variant], Clock::now() - before);
      poll_interrupt();
    }
  }
  const auto best = std::min_element(least.begin(), least.end());
  return *best * kLeastGain < least[0] ? best - least.begin() : 0;
}

}  // namespace

Tuning::Tuning(bool enabled) : was_enabled_(std::exchange(tunes, enabled || tunes)) {}
Tuning::~Tuning() { tunes = was_enabled_; }

bool cpu::is_tuning() { return tunes; }

size_t cpu::fastest_variant(const Trial& trial) {
  const std::string key =
      disk_key(fmt::format("variant of {} on {} threads\n{}", trial.variants, thread_count(), trial.key));
  if (const auto known = load_cached_object(key); known && known->size() == 1) {
    if (const auto variant = static_cast<unsigned char>(known->front()); variant < trial.variants) return variant;
  }
  count(&Stats::kernels_tuned);
  const size_t variant = time_variants(trial);
  store_cached_object(key, std::string(1, static_cast<char>(variant)));
  return variant;
}

}  // namespace lisse
