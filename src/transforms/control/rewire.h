// Copies of a graph that leave out, or reorder, some of it.
#pragma once

#include "ir/graph.h"
#include "lisse/flat.h"

namespace lisse {

// Places in a list of inputs or outputs.
using Positions = std::vector<size_t>;

Positions positions_below(size_t count);
Positions positions_of(const Mask& mask);
// The elementwise `or`. The second may be the shorter.
Mask either(Mask first, const Mask& second);
Mask part_of(const Mask& mask, size_t start, size_t count);

// Which input an output is, if it is passed through unchanged.
std::optional<size_t> forwarded_input(const Graph& graph, size_t output);

// The inputs that the `wanted` outputs, or any effects, depend on.
Mask needed_inputs(const Graph& graph, const Mask& wanted);

// The graph with these of its inputs and outputs, in this order. What they don't need is dropped, down to the operands
// and results of nested control flow.
GraphPtr rewired(const Graph& graph, const Positions& inputs, const Positions& outputs);
// The same, keeping all the inputs.
GraphPtr with_outputs(const Graph& graph, const Positions& outputs);
GraphPtr without_unused(const Graph& graph);

// For running a graph a second time: drops the operations that are there only for their effect.
GraphPtr without_effects(const GraphPtr& graph);

// f(operands), for a rule that is written with branches and loops. These see the operands as tracers even when they
// are stored, so the code that is compiled for them doesn't depend on their values.
Arrays apply_traced(Inputs operands, const flat::Function& f);

}  // namespace lisse
