// A driver can't be called at every moment of a process's life: not after a fork, and only with care during exit().
#pragma once

#include <memory>

#include "lisse/devices.h"

namespace lisse::gpu {

class Driver;

// From now on, a forked child is refused every GPU.
void note_loaded_driver();
// Throws ValueError in such a child, where the driver would hang.
void require_parent(Device device);

// Its threads must not be at work when its own destructors run. It must last as long as the process.
void wait_at_exit(Driver& driver);

// An object of a driver or a library. If a static of the user's still holds it at exit, it is never destroyed, since
// the library may be gone by then.
using Handle = std::shared_ptr<void>;
Handle own(void* object, int (*destroy)(void*));

}  // namespace lisse::gpu
