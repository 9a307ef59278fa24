// The devices that arrays can live on.
#pragma once

#include "lisse/mesh.h"

namespace lisse {

// Those of every process of the job.
std::vector<Device> devices();
// Those of this process. An array that has no sharding is on the first.
std::vector<Device> local_devices();
// The lengths of those two lists.
int64_t device_count();
int64_t local_device_count();

// A mesh of the first devices.
Mesh make_mesh(const Ints& sizes, const std::vector<std::string>& axis_names);

namespace config {

// How many devices share this process's CPUs; 1 at first. The number can only grow.
int64_t num_cpu_devices();
void set_num_cpu_devices(int64_t count);

}  // namespace config
}  // namespace lisse
