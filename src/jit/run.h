// Running compiled graphs on arrays.
#pragma once

#include <string_view>

#include "ir/graph.h"
#include "runtime/executable.h"

namespace lisse {

// The graph, compiled on first use. It lives as long as the graph does. `donated` may be empty.
const Executable& executable_of(const GraphPtr& graph, const Mask& donated, std::string_view name);

// The donated arguments are given up even if the run fails.
Arrays run(const Executable& executable, Inputs arguments, const Mask& donated = {});

// Compiles the graph if need be, and runs it: on a mesh, if it or its arguments have a sharding.
Arrays run(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name);

}  // namespace lisse
