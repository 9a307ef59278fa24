// GPUs, through CUDA or OpenCL. LISSE_DEVICE chooses where programs run, and device_put moves one array.
#pragma once

#include <string_view>

#include "lisse/devices.h"

namespace lisse {

class Array;

struct Backend {
  std::string name;             // "cpu", "cuda" or "opencl"
  std::vector<Device> devices;  // of this process
  std::string problem;          // why there are none
};
// Looks for the devices of each, which loads its driver.
std::vector<Backend> backends();
// The name of the one whose first device holds arrays that have no sharding.
std::string default_backend();
// This process's devices of one back end. "gpu" is CUDA if that has any, and otherwise OpenCL's that aren't CPUs.
// Throws ValueError, with the reason, if there are none.
std::vector<Device> local_devices_of(std::string_view backend);

struct DeviceInfo {
  std::string backend;
  int64_t number = 0;  // among the devices of its back end
  std::string kind;    // as the driver names it
  bool is_cpu = true;
  int64_t memory_bytes = 0;  // 0 for the back end "cpu"
};
// What a device is.
DeviceInfo device_info(Device device);
std::string to_string(Device device);  // "cuda:0"

// Totals for one device of CUDA or OpenCL, in this process.
struct DeviceStats {
  int64_t kernels_launched = 0;  // generated ones
  int64_t library_calls = 0;     // of cuBLASLt, CLBlast and the like
  int64_t graphs_launched = 0;   // recorded runs of a whole program; their kernels count above too
  int64_t host_steps = 0;        // operations whose arrays went to the host and back
  int64_t bytes_uploaded = 0, bytes_downloaded = 0;
  int64_t bytes_in_use = 0, peak_bytes_in_use = 0;
};
// Throws ValueError for the back end "cpu".
DeviceStats device_stats(Device device);

// A GPU works behind the caller. This waits for the array, and throws the error of an index check on the way to it.
void block_until_ready(const Array& x);

}  // namespace lisse
