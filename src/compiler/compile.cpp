#include "compiler/compile.h"

#include <atomic>

#include "base/watch.h"
#include "compiler/control_flow.h"
#include "compiler/cpu/ahead_of_time.h"
#include "compiler/cpu/matmul.h"
#include "compiler/cpu/steps.h"
#include "compiler/describe.h"
#include "compiler/fuse/lower.h"
#include "compiler/plan/memory.h"
#include "compiler/plan/overlap.h"
#include "compiler/simplify/passes.h"
#include "compiler/stages.h"
#include "ir/text.h"

namespace lisse {
namespace {

constexpr Pass kFormAttention{"form_attention", form_attention};
constexpr Pass kPasses[] = {
    {"inline_calls", inline_calls},
    {"remove_dead_code", remove_dead_code},
    {"prune_control_flow", prune_control_flow},
    kFormAttention,
    {"hoist_from_loops", hoist_from_loops},
    {"recompute_cheap_slices", recompute_cheap_slices},
    {"expand_windows", expand_windows},
    {"expand_complex", expand_complex},
    {"widen_arithmetic", widen_arithmetic},
    {"simplify_algebra", simplify_algebra},
    {"merge_common_nodes", merge_common_nodes},
    {"fuse_picks_with_rows", fuse_picks_with_rows},
    {"remove_dead_code", remove_dead_code},
    {"recompute_cheap_values", recompute_cheap_values},
};

std::atomic<bool> verifies_passes{false};

// Later stages multiply sizes freely, so each must be a known integer whose bytes can be counted.
void require_countable(const Graph& graph) {
  for (size_t value = 0; value < graph.value_count(); ++value) graph.type(static_cast<ValueId>(value)).nbytes();
}

}  // namespace

GraphPtr simplify(GraphPtr graph, Dump& dump) { return simplify(std::move(graph), dump, kFormAttention); }

GraphPtr simplify(GraphPtr graph, Dump& dump, const Pass& own) {
  const auto text = [&] { return to_string(*graph, {.locations = true}); };
  const NumbersUnwatched unwatched;  // a constant that is folded to a NaN may never be used
  dump.write("traced.graph", text);
  for (const Pass& usual : kPasses) {
    const Pass& pass = usual.run == form_attention ? own : usual;
    graph = pass.run(graph);
    if (verifies_passes) verify(*graph);
    if (dump.is_on()) dump.write(std::string(pass.name) + ".graph", text);
  }
  require_countable(*graph);
  return graph;
}

Program lower(const Graph& simplified) {
  return overlap_exchanges(lower_to_kernels(simplified, {cpu::choose_blocking, compile_control_flow}));
}

Executable compile(const GraphPtr& graph, const Mask& donated, std::string_view name) {
  const cpu::AheadOfTime::Pause for_this_process;
  return compile_part(graph, donated, name);
}

Executable compile_part(const GraphPtr& graph, const Mask& donated, std::string_view name) {
  const TimedStep timed(is_profiling() ? std::make_shared<StepDescription>(StepDescription{"compile"}) : nullptr);
  Dump dump(name);
  const GraphPtr simplified = simplify(graph, dump);
  const Program program = lower(*simplified);
  return lay_out(*graph, program, donated, dump, [&](Executable& made) { cpu::add_steps(program, made, dump); });
}

Executable lay_out(const Graph& graph, const Program& program, const Mask& donated, Dump& dump,
                   const std::function<void(Executable&)>& add_steps) {
  dump.write("kernels.txt", [&] { return to_string(program); });
  MemoryPlan memory = plan_memory(program, donated);
  dump.write("memory.txt", [&] { return to_string(memory); });

  Executable executable;
  executable.arguments = program.arguments;
  add_steps(executable);
  for (size_t i = 0; i < program.launches.size(); ++i) {
    for (const TensorId tensor : program.launches[i].arrays)
      executable.instructions[i].arrays.push_back(memory.addresses[tensor]);
    executable.instructions[i].description = describe_step(program.launches[i], memory);
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    executable.outputs.push_back({graph.type(graph.outputs()[i]), memory.addresses[program.outputs[i]].buffer});
  }
  executable.constants = std::move(memory.constants);
  executable.results = std::move(memory.results);
  executable.arena_bytes = memory.arena_bytes;
  return executable;
}

void set_verify_passes(bool enabled) { verifies_passes = enabled; }

}  // namespace lisse
