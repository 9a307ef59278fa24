// Exchanges between the GPUs of one process. The addresses that its communicators take are on their devices.
#pragma once

#include "runtime/communicator.h"

namespace lisse::gpu {

// By NCCL between CUDA's devices, if it is installed, and otherwise through host memory.
std::unique_ptr<Network> network(Mesh mesh);

}  // namespace lisse::gpu
