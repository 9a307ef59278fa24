// Exchanges between devices of several processes.
#pragma once

#include "runtime/communicator.h"
#include "runtime/purpose.h"

namespace lisse::job {

// For one run of a program. If that fails, messages may still be under way, so its memory must never be freed.
std::unique_ptr<Network> network(Mesh mesh, const Purpose& purpose);

}  // namespace lisse::job
