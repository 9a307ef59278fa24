// Running one program on each of this process's devices.
#pragma once

#include <functional>

#include "lisse/devices.h"
#include "runtime/communicator.h"
#include "runtime/purpose.h"

namespace lisse {

// Whether this process holds the device's memory.
bool is_addressable(Device device);
// The positions in the mesh of this process's devices. Throws ValueError for an abstract mesh or an unknown device.
Ints addressable_positions(Mesh mesh);
// Whether its devices belong to more than one process.
bool spans_processes(Mesh mesh);
// Whether the mesh is just the device of arrays that have no sharding.
bool is_default_device(Mesh mesh);

// Calls task(position) for each addressable position, all at once: the first on this thread, and each other on a thread
// of its own. If one throws, the others are stopped, and the exception of the first that failed by itself is rethrown.
// Tasks that communicate on a mesh that spans processes need a purpose. If they then fail, the job can't go on, and
// their memory must never be freed.
void run_on_devices(Mesh mesh, const std::function<void(int64_t position)>& task, const Purpose* purpose = nullptr);

// Inside such a task, its device's end of the network.
Communicator& this_device();

}  // namespace lisse
