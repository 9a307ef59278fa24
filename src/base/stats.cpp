#include "base/stats.h"

#include <atomic>
#include <initializer_list>

namespace lisse {
namespace {

Stats totals;

}  // namespace

void count(int64_t Stats::* counter, int64_t amount) {
  std::atomic_ref(totals.*counter).fetch_add(amount, std::memory_order_relaxed);
}

Stats stats() {
  Stats reading;
  for (const auto counter :
       {&Stats::traces, &Stats::jit_cache_hits, &Stats::kernels_compiled, &Stats::kernel_cache_hits,
        &Stats::disk_cache_hits, &Stats::kernels_launched, &Stats::kernels_tuned}) {
    reading.*counter = std::atomic_ref(totals.*counter).load(std::memory_order_relaxed);
  }
  return reading;
}

}  // namespace lisse
