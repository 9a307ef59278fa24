// A kernel's text is the same for CUDA C and OpenCL C. The few differences are macros, in a prelude that precedes it.
#pragma once

#include <string>

#include "runtime/gpu/driver.h"

namespace lisse::gpu {

// The types, macros and functions that kernels are written with.
std::string prelude_for(const Properties& device);

}  // namespace lisse::gpu
