#include "compiler/control_flow.h"

#include <algorithm>

#include "compiler/compile.h"
#include "compiler/cpu/make.h"
#include "compiler/cpu/native_loop.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

// Donating an input only offers it: the step decides whether a result really takes its memory.
ExecutablePtr compile_body(const GraphPtr& graph, size_t first_donated, size_t donated, std::string_view name) {
  Mask mask(first_donated);
  mask.resize(first_donated + donated, true);
  const auto body = [&] { return compile_part(graph, mask, name); };
  if (cpu::AheadOfTime::current() != nullptr) return std::make_shared<Executable>(body());
  return graph->derived<Executable>("body" + to_string(mask), body);
}

GraphPtr simplified_body(const GraphPtr& graph) {
  const GraphPtr changed = *graph->derived<GraphPtr>("simplified", [&] {
    Dump dump("loop_body");
    const GraphPtr simplified = simplify(graph, dump);
    return simplified == graph ? nullptr : simplified;  // a graph that held itself would never be freed
  });
  return changed != nullptr ? changed : graph;
}

}  // namespace

GraphPtr prune_control_flow(const GraphPtr& graph) {
  const auto is_control_flow = [](const Node& node) { return node.op->as<ControlFlow>() != nullptr; };
  return std::any_of(graph->nodes().begin(), graph->nodes().end(), is_control_flow) ? without_unused(*graph) : graph;
}

ScanLayout layout_of(const Scan& scan) {
  const Graph& body = *scan.body();
  ScanLayout layout{scan.consts(), scan.carries(), {}, scan.length().value(), scan.reverse()};
  for (const ValueId slice : Span(body.inputs()).from(layout.consts + layout.carries)) {
    layout.slice_bytes.push_back(body.type(slice).nbytes());
  }
  return layout;
}

std::optional<ControlStep> compile_control_flow(const Primitive& op, Types in) {
  if (const auto* cond = op.as<Cond>()) {
    std::vector<ExecutablePtr> branches;
    for (const GraphPtr& branch : cond->branches())
      branches.push_back(compile_body(branch, 0, in.size() - 1, "branch"));
    return cpu::make<cond_step>(branches, in[0].dtype);
  }
  if (const auto* loop = op.as<Loop>()) {
    if (std::optional<ControlStep> step = cpu::native_loop_step(*loop, in, simplified_body)) return step;
  }
  if (const auto* loop = op.as<While>()) {
    return cpu::make<while_step>(compile_body(loop->test(), 0, 0, "while_test"),
                                 compile_body(loop->body(), loop->consts(), loop->carries(), "while_body"));
  }
  const auto* scan = op.as<Scan>();
  if (scan == nullptr) return std::nullopt;
  const ScanLayout layout = layout_of(*scan);
  return cpu::make<scan_step>(compile_body(scan->body(), layout.consts, layout.carries, "scan_body"), layout);
}

}  // namespace lisse
