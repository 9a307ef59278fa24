// Ordering a device's program so that it computes while it communicates.
#pragma once

#include "compiler/program.h"

namespace lisse {

// Gives each exchange a second launch that waits for it, as late as can be, and brings launches that don't need its
// result in between. Both name the same arrays, so the memory plan keeps these for as long as the exchange runs.
Program overlap_exchanges(Program program);

}  // namespace lisse
