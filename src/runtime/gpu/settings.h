// The environment's variables for GPUs. Each throws ValueError unless its variable is 0, 1 or unset.
#pragma once

#include <string>

namespace lisse::gpu {

// LISSE_GPU_LIBRARIES, or else whether the work is worth a call of a vendor's library.
bool uses_library(bool is_worth_it);
// The choice of precision.h, or else LISSE_TF32.
bool allows_tf32();
// LISSE_GPU_MEMORY_CACHE.
bool caches_memory();

// Any variable's value, or nothing if it isn't set. It never throws.
std::string environment(const char* name);

}  // namespace lisse::gpu
