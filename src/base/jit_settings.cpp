#include "base/jit_settings.h"

#include <atomic>
#include <cstdio>
#include <utility>

namespace lisse {
namespace {

std::atomic<bool> disabled_everywhere{false};
thread_local std::optional<bool> disabled_here;

std::atomic<bool> explains_misses{false};
std::atomic<void (*)(const std::string&)> miss_log{nullptr};

}  // namespace

DisableJit::DisableJit(bool disable) : outer_(std::exchange(disabled_here, disable)) {}
DisableJit::~DisableJit() { disabled_here = outer_; }

bool config::disable_jit() { return disabled_here.value_or(disabled_everywhere.load(std::memory_order_relaxed)); }
void config::set_disable_jit(bool disabled) { disabled_everywhere = disabled; }

bool config::explain_cache_misses() { return explains_misses.load(std::memory_order_relaxed); }
void config::set_explain_cache_misses(bool enabled) { explains_misses = enabled; }
void config::set_cache_miss_log(void (*write)(const std::string&)) { miss_log = write; }

void log_cache_miss(const std::string& message) {
  if (const auto write = miss_log.load()) return write(message);
  std::fputs((message + '\n').c_str(), stderr);
}

}  // namespace lisse
