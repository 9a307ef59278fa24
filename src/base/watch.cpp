#include "base/watch.h"

#include <atomic>

namespace lisse {
namespace {

std::atomic<uint32_t> everywhere{0};
// Every operation asks, so a program that never watches is spared the look at its thread's own choice.
std::atomic<bool> was_ever_on{false};
thread_local uint32_t overridden = 0, here = 0;

}  // namespace

uint32_t watched() {
  if (!was_ever_on.load(std::memory_order_relaxed)) return 0;
  return (everywhere.load(std::memory_order_relaxed) & ~overridden) | here;
}

void set_watched(uint32_t bit, bool enabled) {
  if (enabled) was_ever_on = true;
  enabled ? everywhere |= bit : everywhere &= ~bit;
}

std::optional<bool> override_watched(uint32_t bit, std::optional<bool> enabled) {
  const std::optional<bool> before = (overridden & bit) != 0 ? std::optional((here & bit) != 0) : std::nullopt;
  if (enabled == true) was_ever_on = true;
  overridden = enabled ? overridden | bit : overridden & ~bit;
  here = enabled == true ? here | bit : here & ~bit;
  return before;
}

}  // namespace lisse
