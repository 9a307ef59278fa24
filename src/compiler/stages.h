// The stages of compile() that every back end shares.
#pragma once

#include "compiler/dump.h"
#include "compiler/program.h"
#include "ir/graph.h"
#include "runtime/executable.h"

namespace lisse {

struct Pass {
  const char* name;
  GraphPtr (*run)(const GraphPtr&);
};

// With the back end's own pass in place of form_attention.
GraphPtr simplify(GraphPtr graph, Dump& dump, const Pass& own);

// Plans the memory of `graph`, lowered to `program`. `add_steps` adds an instruction for each launch.
Executable lay_out(const Graph& graph, const Program& program, const Mask& donated, Dump& dump,
                   const std::function<void(Executable&)>& add_steps);

}  // namespace lisse
