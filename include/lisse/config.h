// Settings for the whole process.
#pragma once

#include <cstdint>

namespace lisse::config {

// Whether the default dtypes are 64 bits wide. A dtype asked for by name is honoured either way.
bool enable_x64();
void set_enable_x64(bool enabled);

// What an index out of range does when no `mode` is given.
enum class IndexMode : uint8_t {
  kError,  // throws IndexError
  kJax,    // as in JAX: reads clamp or fill, and writes are dropped
};
// kError, until it is set.
IndexMode index_mode();
void set_index_mode(IndexMode mode);

}  // namespace lisse::config
