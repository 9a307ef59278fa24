#include "base/config.h"

#include <atomic>

#include "base/mesh_context.h"
#include "base/watch.h"

namespace lisse::config {
namespace {

std::atomic<bool> x64{false};
std::atomic<IndexMode> indexing{IndexMode::kError};

}  // namespace

bool enable_x64() { return x64.load(std::memory_order_relaxed); }
void set_enable_x64(bool enabled) { x64 = enabled; }

IndexMode index_mode() { return indexing.load(std::memory_order_relaxed); }
void set_index_mode(IndexMode mode) { indexing = mode; }

uint32_t fingerprint() {
  return mesh_context_number() << 8 | (watched() & kWatchKeys) | static_cast<uint32_t>(index_mode()) << 1 |
         static_cast<uint32_t>(enable_x64());
}

}  // namespace lisse::config
