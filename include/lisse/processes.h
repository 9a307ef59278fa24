// The processes of one job. A program that mpirun or srun starts is one of several; any other is alone.
#pragma once

#include <string_view>

#include "lisse/location.h"
#include "lisse/mesh.h"

namespace lisse {

// This process's number, from 0, and how many there are.
int64_t process_index();
int64_t process_count();
// Of the process that holds a device.
int64_t process_index(Device device);

// Returns once every process has called it with this name.
void sync_global_devices(std::string_view name, Caller = {});

}  // namespace lisse
