// The compiler: from a Graph to an Executable.
#pragma once

#include <string_view>

#include "compiler/dump.h"
#include "compiler/program.h"
#include "ir/graph.h"
#include "runtime/executable.h"

namespace lisse {

// `donated` marks the arguments that the program may overwrite, and may be empty. `name` labels the files of
// LISSE_DUMP.
Executable compile(const GraphPtr& graph, const Mask& donated, std::string_view name);
// The same, for the body of a loop or for a library: it goes on with any cpu::AheadOfTime, which compile() pauses.
Executable compile_part(const GraphPtr& graph, const Mask& donated, std::string_view name);

// The first stages alone.
GraphPtr simplify(GraphPtr graph, Dump& dump);
Program lower(const Graph& simplified);

// Makes the compiler verify the graph after every pass. The tests turn this on.
void set_verify_passes(bool enabled);

}  // namespace lisse
