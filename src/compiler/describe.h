// Saying what each launch does in the user's terms, for profiles and reports.
#pragma once

#include "compiler/fuse/groups.h"
#include "compiler/plan/memory.h"

namespace lisse {

// Describes the launches from number `first` on, which are those that the group became. This works from the group's
// nodes, so a new kind of launch needs nothing here. A kind or a count that lowering has already set is kept.
void describe_launches(const Graph& graph, const Roots& roots, const Group& group, Program& program, size_t first);

// The launch's description, now that the memory plan shows which copies are free.
StepDescriptionPtr describe_step(const Launch& launch, const MemoryPlan& memory);

// Whether plain loops compute the node.
bool is_loop_work(const Node* node);
// "tanh", "reduce_add"
std::string label_of(const Node& node);

// Floating-point operations. A multiply-add is two, and any other function of an element is one. A `while` counts
// one trip, and a `cond` its dearest branch.
double flops_of(const Graph& graph, const Node& node);

}  // namespace lisse
