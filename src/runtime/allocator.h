// Memory for arrays and temporaries.
#pragma once

#include <cstddef>

namespace lisse {

inline constexpr size_t kAlignment = 64;

// At least `bytes` of uninitialised memory, aligned to kAlignment. Throws MemoryError if the machine can't give it.
void* allocate(size_t bytes);
// `bytes` must be what was asked for. Any thread may call this.
void deallocate(void* memory, size_t bytes) noexcept;

}  // namespace lisse
