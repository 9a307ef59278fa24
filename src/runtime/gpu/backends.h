// Which GPUs there are, and whether programs run on one by default.
#pragma once

#include "lisse/gpus.h"

namespace lisse::gpu {

struct FoundDevice;

// The ids of CUDA's devices start here, and those of OpenCL's at twice this.
inline constexpr int64_t kFirstId = 1'000'000;

// "GPU" is short for any device of CUDA or OpenCL, even one that is the CPU.
inline bool is_gpu(Device device) { return device.id >= kFirstId; }
// A mesh has the devices of one back end.
inline bool is_gpu(Mesh mesh) { return !mesh.is_abstract() && is_gpu(mesh.devices()[0]); }

// The GPUs that devices() lists, which are none if the CPU is the default. It never changes.
const std::vector<Device>& default_devices();
inline bool is_default() { return !default_devices().empty(); }

// Throws ValueError if there is no such device.
const FoundDevice& found_device(Device device);
// Throws ValueError unless all the devices are there and of one back end.
void require_one_backend(Mesh mesh);

}  // namespace lisse::gpu

namespace lisse {

// Whichever back end is the default. It is defined with the other lists, in runtime/devices.cpp.
std::vector<Device> local_cpu_devices();

}  // namespace lisse
