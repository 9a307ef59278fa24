#include "compiler/describe.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/context.h"
#include "base/format.h"
#include "base/scopes.h"
#include "compiler/fuse/attention.h"
#include "primitives/projection.h"
#include "transforms/call.h"
#include "transforms/control/primitives.h"

namespace lisse {
namespace {

constexpr size_t kMostShapesShown = 4;

double size_of(const ArrayType& type) {
  double size = 1;
  for (const Dim extent : type.shape) size *= static_cast<double>(extent.value());
  return size;
}

// The points of the space that all the operation's axes span.
double points_of(const Graph& graph, const Node& node) {
  const DimRule rule = node.op->dims(graph.types(node.inputs));
  double points = 1;
  Ints seen;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Shape& shape = graph.type(node.inputs[i]).shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (seen.contains(rule.operands()[i][axis])) continue;
      seen.push_back(rule.operands()[i][axis]);
      points *= static_cast<double>(shape[axis].value());
    }
  }
  return points;
}

double flops_of_bodies(const Primitive& op) {
  double all = 0, most = 0;
  for (const GraphPtr& body : graphs_of(op)) {
    double flops = 0;
    for (const Node& node : body->nodes()) flops += flops_of(*body, node);
    all += flops;
    most = std::max(most, flops);
  }
  if (const auto* scan = op.as<Scan>()) return all * static_cast<double>(scan->length().value());
  return op.as<Cond>() != nullptr ? most : all;
}

// The roots, and all that is inlined in them, in the graph's order.
std::vector<const Node*> nodes_of(const Graph& graph, const Roots& roots, const Group& group) {
  std::vector<const Node*> nodes = group.roots;
  std::unordered_set<ValueId> seen;
  for (size_t next = 0; next < nodes.size(); ++next) {
    const Node& node = *nodes[next];
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const ValueId input = node.inputs[i];
      if (!needs_in_memory(node, i) && roots.is_inlined(input) && seen.insert(input).second)
        nodes.push_back(graph.producer(input));
    }
  }
  std::sort(nodes.begin(), nodes.end());
  return nodes;
}

// Each name once. Views are left out unless there is nothing else.
std::string operations_of(const std::vector<const Node*>& nodes, const Node* left_out) {
  const auto is_view = [](const Node* node) { return node->op->lowering() == Lowering::kView; };
  const bool has_only_views = std::all_of(nodes.begin(), nodes.end(), is_view);
  std::vector<std::string> names;
  for (const Node* node : nodes) {
    if (node == left_out || (is_view(node) && !has_only_views)) continue;
    std::string name = label_of(*node);
    if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(std::move(name));
  }
  return join(names, ", ", [](const std::string& name) { return name; });
}

bool is_same(Location a, Location b) { return a.file == b.file && a.line == b.line; }

std::vector<Location> lines_of(const std::vector<const Node*>& nodes) {
  std::vector<Location> lines;
  Location last;
  for (const Node* node : nodes) {
    if (node->where.file == nullptr || is_same(std::exchange(last, node->where), node->where)) continue;
    const Location line = unpack(node->where).line;
    if (std::none_of(lines.begin(), lines.end(), [&](Location seen) { return is_same(seen, line); }))
      lines.push_back(line);
  }
  return lines;
}

std::string types_text(const Graph& graph, const ValueIds& values) {
  const std::string text = join(Span(values).first(std::min(values.size(), kMostShapesShown)), ", ",
                                [&](ValueId value) { return to_string(graph.type(value)); });
  return values.size() > kMostShapesShown ? text + ", ..." : text;
}

// A loop may visit only a part of an array, as when it looks up a few rows of a table.
double bytes_of(const Launch& launch, const Program& program) {
  const auto* loops = std::get_if<LoopLaunch>(&launch.work);
  double bytes = 0;
  for (size_t i = 0; i < launch.arrays.size(); ++i) {
    const ArrayType& type = program.tensors[launch.arrays[i]].type;
    double elements = size_of(type);
    if (loops != nullptr) {
      const Kernel& kernel = loops->kernel;
      const auto buffer = static_cast<int32_t>(i);
      const auto loads = [&](const ExprNode& expr) { return expr.kind == ExprKind::kLoad && expr.slot == buffer; };
      const auto stores = [&](const Store& store) { return store.buffer == buffer; };
      const auto accesses = std::count_if(kernel.exprs.begin(), kernel.exprs.end(), loads) +
                            std::count_if(kernel.stores.begin(), kernel.stores.end(), stores);
      elements = std::min(elements, static_cast<double>(accesses) * static_cast<double>(kernel.rows()) *
                                        static_cast<double>(kernel.row_length()));
    }
    bytes += elements * static_cast<double>(itemsize(type.dtype));
  }
  return bytes;
}

// The launch that does the group's work. Those before it lay out its operands, and those after finish its sums.
size_t main_launch(const Program& program, size_t first) {
  size_t main = program.launches.size();
  for (size_t i = program.launches.size(); i-- > first;) {
    const auto& work = program.launches[i].work;
    if (std::holds_alternative<CopyLaunch>(work)) continue;
    main = i;
    if (!std::holds_alternative<LoopLaunch>(work)) break;
  }
  return main;
}

}  // namespace

bool is_loop_work(const Node* node) {
  const Lowering lowering = node->op->lowering();
  return lowering == Lowering::kView || lowering == Lowering::kPointwise || lowering == Lowering::kReduction;
}

std::string label_of(const Node& node) {
  if (node.op->lowering() != Lowering::kReduction) return std::string(node.op->name());
  return fmt::format("{}_{}", node.op->name(), node.op->attributes().text("op"));
}

double flops_of(const Graph& graph, const Node& node) {
  const Lowering lowering = node.op->lowering();
  if (lowering == Lowering::kView || lowering == Lowering::kConstant || node.inputs.empty()) return 0;
  if (node.op->as<GraphPrimitive>() != nullptr) return flops_of_bodies(*node.op);
  if (!is_inexact(graph.type(node.inputs[0]).dtype)) return 0;
  if (lowering == Lowering::kContraction) return 2 * points_of(graph, node);
  if (const auto attention = place_attention(graph, node))
    return (attention->shape.is_backward() ? 5 : 2) * attention->shape.work();
  if (const auto* projection = node.op->as<Projection>())
    return 2 * projection->shape(graph.types(node.inputs)).multiplications();
  if (lowering == Lowering::kReduction) return size_of(graph.type(node.inputs[0]));
  if (lowering != Lowering::kPointwise) return 0;
  static const std::unordered_set<std::string_view> kMoves{"concatenate", "convert", "gather", "pad", "stop_gradient"};
  return kMoves.contains(node.op->name()) ? 0 : size_of(graph.type(node.outputs[0]));
}

void describe_launches(const Graph& graph, const Roots& roots, const Group& group, Program& program, size_t first) {
  const std::vector<const Node*> nodes = nodes_of(graph, roots, group);
  const auto special = std::find_if(nodes.begin(), nodes.end(),
                                    [&](const Node* node) { return !is_loop_work(node) && roots.is_root(*node); });
  const auto operand_size = [&](const Node* node) {
    const bool walks_operand = node->op->lowering() == Lowering::kReduction;
    return size_of(graph.type(walks_operand ? node->inputs[0] : node->outputs[0]));
  };
  const Node* centre = special != nodes.end() ? *special : nullptr;
  const Node& shown =
      centre != nullptr ? *centre
                        : **std::max_element(group.roots.begin(), group.roots.end(), [&](const Node* a, const Node* b) {
                            return operand_size(a) < operand_size(b);
                          });
  std::string shapes = types_text(graph, shown.outputs);
  if (centre != nullptr || shown.op->lowering() == Lowering::kReduction)
    shapes = types_text(graph, shown.inputs) + (shapes.empty() ? "" : " -> ") + shapes;

  const size_t main = main_launch(program, first);
  for (size_t i = first; i < program.launches.size(); ++i) {
    Launch& launch = program.launches[i];
    StepDescription& description = launch.description;
    launch.nodes = nodes;
    description.lines = lines_of(nodes);
    description.scope = scope_text(shown.where);
    if (description.shapes.empty()) description.shapes = shapes;
    if (description.bytes == 0) description.bytes = bytes_of(launch, program);
    if (i != main) {
      if (description.kind.empty()) description.kind = i < main ? "copy" : "finish";
      description.operations = "for " + label_of(shown);
      continue;
    }
    if (description.kind.empty()) description.kind = centre != nullptr ? label_of(*centre) : "loops";
    description.operations = operations_of(nodes, centre);
    if (description.flops != 0) continue;
    // Of an inlined operation, loops compute only the elements that they visit.
    const double most = centre == nullptr ? operand_size(&shown) : HUGE_VAL;
    for (const Node* node : nodes) description.flops += std::min(flops_of(graph, *node), most);
  }
}

StepDescriptionPtr describe_step(const Launch& launch, const MemoryPlan& memory) {
  auto description = std::make_shared<StepDescription>(launch.description);
  if (std::holds_alternative<CopyLaunch>(launch.work)) {
    const Address to = memory.addresses[launch.arrays[0]], from = memory.addresses[launch.arrays[1]];
    const auto is_donor = [&](const Executable::Result& result) { return result.donor == launch.arrays[1]; };
    if ((to.buffer == from.buffer && to.offset == from.offset) ||
        std::any_of(memory.results.begin(), memory.results.end(), is_donor))
      description->bytes = 0;
  }
  // Code that was traced on the line that runs it is an eager operation, and will serve other lines too.
  std::vector<Location>& lines = description->lines;
  if (lines.size() == 1 && is_same(lines[0], unpack(current_location()).line)) lines.clear();
  return description;
}

}  // namespace lisse
