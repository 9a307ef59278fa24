#include "planner/cost.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/layout.h"
#include "base/scopes.h"
#include "compiler/compile.h"
#include "compiler/partition/combine.h"
#include "debug/programs.h"
#include "transforms/control/primitives.h"

namespace lisse::planner {
namespace {

using partitioner::ExchangeOp;

// Plays a program's launches on two clocks: the device's, and that of its link, which carries one exchange at a time.
class Simulation {
 public:
  Simulation(Mesh mesh, const sharding::Hardware& hardware) : mesh_(mesh), hardware_(hardware) {}

  Cost run(const Graph& graph, const Program& program) && {
    for (const Launch& launch : program.launches) {
      const Node* node = std::holds_alternative<HostLaunch>(launch.work) ? launch.nodes.back() : nullptr;
      if (node != nullptr && node->op->as<ExchangeOp>() != nullptr) {
        exchange(graph, *node);
      } else if (node != nullptr && node->op->as<ControlFlow>() != nullptr) {
        run_bodies(*node->op);
      } else {
        const StepDescription& step = launch.description;
        cost_.seconds += std::max(step.flops / hardware_.flops, step.bytes / hardware_.memory_bandwidth);
      }
    }
    return std::move(cost_);
  }

 private:
  // An exchange has two launches: one starts it, and one waits for it.
  void exchange(const Graph& graph, const Node& node) {
    if (const auto started = arrivals_.extract(&node)) {
      const double wait = std::max(started.mapped() - cost_.seconds, 0.0);
      cost_.seconds += wait;
      cost_.waiting_seconds += wait;
      return;
    }
    const ExchangeOp::Options& options = node.op->as<ExchangeOp>()->options();
    const int64_t bytes = partitioner::exchanged_bytes(graph, node);
    link_free_ = std::max(link_free_, cost_.seconds) + seconds_to_send(options, static_cast<double>(bytes));
    arrivals_[&node] = link_free_;
    std::vector<std::string> names;
    for (const int64_t axis : options.axes) names.push_back(mesh_.axis_names()[axis]);
    cost_.collectives.push_back(
        {name_of(options.kind), std::move(names), bytes, 1, options.is_fallback, unpack(node.where).line});
  }

  // By recursive halving and doubling: log n messages, which carry all but the device's own n-th. An all-reduce is a
  // reduce-scatter and then an all-gather.
  double seconds_to_send(const ExchangeOp::Options& options, double bytes) const {
    const std::vector<double>& rates = hardware_.network_bandwidth;
    double rate = HUGE_VAL;
    for (const int64_t axis : options.axes) rate = std::min(rate, rates[rates.size() == 1 ? 0 : axis]);
    if (options.kind == ExchangeKind::kPermute) return hardware_.latency + bytes / rate;
    const auto members = static_cast<double>(span_of(mesh_, options.axes));
    const double once = hardware_.latency * std::ceil(std::log2(members)) + bytes * (members - 1) / members / rate;
    return options.kind == ExchangeKind::kAllReduce ? 2 * once : once;
  }

  // A `while` counts one trip, and a branch its slowest way.
  void run_bodies(const Primitive& op) {
    std::vector<Cost> bodies;
    for (const GraphPtr& body : graphs_of(op)) {
      Dump dump("plan");
      const GraphPtr simplified = simplify(body, dump);
      bodies.push_back(Simulation(mesh_, hardware_).run(*simplified, lower(*simplified)));
    }
    if (op.as<Cond>() != nullptr) bodies = {std::ranges::max(bodies, {}, &Cost::seconds)};
    const int64_t trips = op.as<Scan>() != nullptr ? op.as<Scan>()->length().value() : 1;
    for (Cost& body : bodies) {
      cost_.seconds += body.seconds * static_cast<double>(trips);
      cost_.waiting_seconds += body.waiting_seconds * static_cast<double>(trips);
      for (Report::Collective& collective : body.collectives) {
        collective.runs *= trips;
        cost_.collectives.push_back(std::move(collective));
      }
    }
  }

  Mesh mesh_;
  const sharding::Hardware& hardware_;
  Cost cost_;
  double link_free_ = 0;
  std::map<const Node*, double> arrivals_;  // of the exchanges under way
};

}  // namespace

Cost cost_of(const GraphPtr& graph, const Mask& donated, Mesh mesh, const sharding::Hardware& hardware) {
  Dump dump("plan");
  Lowered lowered{{}, simplify(graph, dump), {}, {}};
  lowered.program = lower(*lowered.graph);
  lowered.memory = plan_memory(lowered.program, donated);
  Cost cost = Simulation(mesh, hardware).run(*lowered.graph, lowered.program);
  cost.memory_bytes = measure_memory(lowered, {}).allocated_bytes;
  return cost;
}

}  // namespace lisse::planner
