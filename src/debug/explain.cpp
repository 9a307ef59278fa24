// Gathering a Report.

#include <algorithm>

#include "base/format.h"
#include "base/scopes.h"
#include "compiler/compile.h"
#include "compiler/describe.h"
#include "compiler/gpu/compile.h"
#include "debug/programs.h"
#include "ir/stage.h"
#include "jit/sharded_run.h"
#include "jit/traced_segments.h"
#include "primitives/placement.h"
#include "runtime/gpu/backends.h"
#include "transforms/control/primitives.h"

namespace lisse {
namespace {

class Reporter {
 public:
  explicit Reporter(const flat::ExplainOptions& options) : options_(options) { report_.name = options.name; }

  Report run(const std::vector<TracedSegment>& segments) {
    for (const TracedSegment& segment : segments) {
      for (const Break& made : segment.breaks) report_.breaks.push_back({made.cause, unpack(made.where).line});
      const bool is_whole = segments.size() == 1 && segment.breaks.empty();
      add_segment(segment, is_whole);
      ++segment_;
    }
    std::stable_sort(report_.unfused.begin(), report_.unfused.end(),
                     [](const Report::Unfused& a, const Report::Unfused& b) { return a.bytes > b.bytes; });
    report_.programs = std::move(programs_);
    return std::move(report_);
  }

 private:
  struct Added {
    const Lowered& lowered;
    std::vector<int64_t> numbers{};  // of each launch, among the report's kernels
    double flops = 0, bytes = 0;
  };

  // The segment as one device runs it.
  GraphPtr device_graph(const TracedSegment& segment) {
    const auto is_given = [](const std::optional<Sharding>& sharding) { return sharding.has_value(); };
    gpu_.reset();
    if (!gpu::is_default() && meshes_in(*segment.graph).empty() && std::ranges::none_of(segment.shardings, is_given))
      return segment.graph;
    const ShardedGraph sharded = shard_graph(segment.graph, segment.shardings);
    if (gpu::is_gpu(sharded.mesh)) gpu_ = sharded.mesh.devices()[0];
    for (const auto& [kind, axes, bytes, times, is_fallback, where] : transfers_of(*sharded.graph)) {
      std::vector<std::string> names;
      for (const int64_t axis : axes) names.push_back(sharded.mesh.axis_names()[axis]);
      report_.collectives.push_back({name_of(kind), std::move(names), bytes, times, is_fallback, unpack(where).line});
    }
    for (size_t i = 0; i < segment.shardings.size(); ++i) {
      if (segment.shardings[i])
        note_undivided(segment.graph->type(segment.graph->inputs()[i]), *segment.shardings[i], {});
    }
    note_undivided(*segment.graph);
    return sharded.graph;
  }

  void note_undivided(const Graph& graph) {
    for (const Node& node : graph.nodes()) {
      if (const auto* constraint = node.op->as<Constraint>()) {
        note_undivided(graph.type(node.outputs[0]), constraint->sharding(), unpack(node.where).line);
      } else if (node.op->as<GraphPrimitive>() != nullptr) {
        for (const GraphPtr& body : graphs_of(*node.op)) note_undivided(*body);
      }
    }
  }

  void note_undivided(const ArrayType& type, const Sharding& sharding, Location where) {
    const Mesh mesh = sharding.mesh();
    int64_t asked = 1;
    for (const Split& split : sharding.spec()) {
      for (const std::string& name : split.axes) asked *= mesh.sizes()[mesh.axis(name)];
    }
    const Layout layout = layout_of(sharding, type.shape);
    if (type.nbytes() == 0 || span_of(mesh, axes_of(layout)) == asked) return;
    report_.undivided.push_back({fmt::format("{} is split as {}, not as {}", type,
                                             to_string(sharding_of(mesh, layout).spec()), to_string(sharding.spec())),
                                 type.nbytes() / span_of(mesh, axes_of(layout)), where});
  }

  void add_segment(const TracedSegment& segment, bool is_whole) {
    const size_t first = report_.kernels.size();
    const Added added = add_graph(device_graph(segment), segment.donated,
                                  is_whole ? options_.name : fmt::format("segment {}", segment_), -1, 1);
    report_.flops += added.flops;
    report_.bytes += added.bytes;

    MemoryUse use = measure_memory(added.lowered, is_whole ? options_.argument_names : std::vector<std::string>());
    auto live = use.live_bytes.begin();
    for (size_t i = first; i < report_.kernels.size(); ++i) {
      Report::Kernel& kernel = report_.kernels[i];
      kernel.live_bytes = kernel.parent < 0 ? *live++ : report_.kernels[kernel.parent].live_bytes;
    }
    report_.allocated_bytes = std::max(report_.allocated_bytes, use.allocated_bytes);
    if (segment_ > 0 && use.peak_bytes <= report_.peak_bytes) return;
    report_.peak_bytes = use.peak_bytes;
    report_.peak_kernel = use.peak_launch < 0 ? -1 : added.numbers[use.peak_launch];
    report_.buffers = std::move(use.buffers);
  }

  gpu::Outline outline_of(const GraphPtr& graph) const {
    if (gpu_) return gpu::outline(graph, *gpu_);
    Dump dump("explain");
    const GraphPtr simplified = simplify(graph, dump);
    return {simplified, lower(*simplified), {}};
  }

  Added add_graph(const GraphPtr& graph, const Mask& donated, std::string title, int64_t parent, int64_t runs) {
    auto [simplified, program, sources] = outline_of(graph);
    MemoryPlan memory = plan_memory(program, donated);
    Added added{*programs_->all.emplace_back(std::make_unique<Lowered>(
        Lowered{std::move(title), simplified, std::move(program), std::move(memory), std::move(sources)}))};

    for (const Launch& launch : added.lowered.program.launches) {
      const int64_t number = std::ssize(report_.kernels);
      const StepDescription& step = launch.description;
      programs_->gpu_sources.push_back(gpu_ ? &added.lowered.gpu_sources[added.numbers.size()] : nullptr);
      added.numbers.push_back(number);
      programs_->launches.push_back(&launch);
      report_.kernels.push_back({step.kind, step.operations, step.shapes, step.scope, step.lines, step.flops,
                                 describe_step(launch, added.lowered.memory)->bytes, runs, parent, segment_});
      if (runs_bodies(launch)) add_bodies(launch, number, runs);
      added.flops += report_.kernels[number].flops;
      added.bytes += report_.kernels[number].bytes;
    }
    for (Report::Unfused& unfused : find_unfused(added.lowered)) {
      unfused.producer = added.numbers[unfused.producer];
      unfused.consumer = added.numbers[unfused.consumer];
      report_.unfused.push_back(std::move(unfused));
    }
    return added;
  }

  static bool runs_bodies(const Launch& launch) {
    return std::holds_alternative<HostLaunch>(launch.work) && launch.nodes.back()->op->as<ControlFlow>() != nullptr;
  }

  void add_bodies(const Launch& launch, int64_t number, int64_t runs) {
    const Primitive& op = *launch.nodes.back()->op;
    const bool is_native = std::get<HostLaunch>(launch.work).name != op.name();
    const std::string title = fmt::format("inside kernel {}, a {}{}", number, op.name(),
                                          is_native ? " that runs all these as one native loop" : "");
    const auto* loop = op.as<Loop>();
    const int64_t trips = op.as<Scan>() != nullptr ? op.as<Scan>()->length().value() : 1;
    int64_t all_runs = 0;
    if (__builtin_mul_overflow(runs, trips, &all_runs)) all_runs = INT64_MAX;
    double flops = 0, bytes = 0;
    for (const GraphPtr& body : graphs_of(op)) {
      Mask donated(loop != nullptr ? loop->consts() : 0);
      if (loop == nullptr || body == loop->body())
        donated.resize(loop != nullptr ? loop->consts() + loop->carries() : body->inputs().size(), true);
      const Added added = add_graph(body, donated, title, number, all_runs);
      flops = loop != nullptr ? flops + added.flops : std::max(flops, added.flops);
      bytes = loop != nullptr ? bytes + added.bytes : std::max(bytes, added.bytes);
    }
    report_.kernels[number].flops = flops * static_cast<double>(trips);
    report_.kernels[number].bytes = bytes * static_cast<double>(trips);
  }

  const flat::ExplainOptions& options_;
  Report report_;
  std::shared_ptr<Report::Programs> programs_ = std::make_shared<Report::Programs>();
  int64_t segment_ = 0;
  std::optional<Device> gpu_;  // that the segment runs on
};

}  // namespace

Report flat::explain(const Function& f, const Arrays& arguments, const ExplainOptions& options) {
  for (const Array& argument : arguments) require_usable(argument);
  if (&current_trace() != &eager_trace()) return explain_types(f, types_of(arguments), options);
  return Reporter(options).run(trace_segments(f, arguments, options.donated));
}

Report flat::explain_types(const Function& f, const std::vector<ArrayType>& arguments, const ExplainOptions& options) {
  const GraphPtr graph = stage(f, arguments, "explain").graph;
  std::vector<std::optional<Sharding>> shardings = options.shardings;
  shardings.resize(graph->inputs().size());
  return Reporter(options).run({{graph, options.donated, {}, shardings}});
}

}  // namespace lisse
