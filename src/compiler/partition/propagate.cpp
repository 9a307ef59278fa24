// Where two operands want one mesh axis for different factors, as a batch and a fully sharded weight do, the data
// should stay where it is and the weight should move. Two rules see to that. A training step's state, which is those
// arguments that have a result of their own type, has no say until all else has settled. And of two operands, that
// which more computation has gone into comes first.
#include "compiler/partition/propagate.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

#include "base/axes.h"
#include "compiler/control_flow.h"
#include "compiler/simplify/passes.h"
#include "primitives/placement.h"
#include "primitives/views.h"
#include "transforms/control/primitives.h"

namespace lisse::partitioner {
namespace {

using VariableId = size_t;
using Variables = std::vector<VariableId>;

// The layout of a value, or of several that must agree, such as a loop's carry and its result.
struct Variable {
  Shape shape;
  Layout layout;
  Mask is_open;  // for each axis: whether it may gain splits
  int depth = 0;
  bool is_state = false;
  Layout offered{};  // by split_again, whether or not it divides: the halves of a roll don't, but their join does
};

struct Scope {
  GraphPtr graph;
  Variables values;
  std::map<size_t, std::vector<Scope>> bodies;

  Variables at(Span<ValueId> ids) const {
    Variables found;
    for (const ValueId id : ids) found.push_back(values[id]);
    return found;
  }
};

// The axes that an operation needs whole but hands on to its first result, as a concatenation or attention does, paired
// in order. Such a result is split again, or each device would repeat all the work that follows from it.
std::vector<Factor> whole_axes_of(const Factoring& factoring) {
  const size_t result = factoring.operands;
  if (factoring.shapes.size() == result) return {};
  std::vector<Axes> factored(factoring.shapes.size());
  for (const Factor& factor : factoring.factors) {
    for (const Factor::Use& use : factor.uses) factored[use.tensor].append(use.axes);
  }
  const int64_t ndim = std::ssize(factoring.shapes[result]);
  std::vector<Factor> whole(ndim - factored[result].size());
  for (size_t tensor = 0; tensor <= result && !whole.empty(); ++tensor) {
    if (std::ssize(factoring.shapes[tensor]) != ndim || factored[tensor].size() != factored[result].size()) continue;
    const Axes axes = other_axes(factored[tensor], ndim);
    for (size_t i = 0; i < whole.size(); ++i) whole[i].uses.push_back({tensor, {axes[i]}});
  }
  return whole;
}

class Propagator {
 public:
  explicit Propagator(Mesh mesh) : mesh_(mesh) {}

  Annotated run(const GraphPtr& graph, const std::vector<Layout>& arguments) {
    const Scope scope = enter(graph, add_arguments(*graph, arguments));
    for (const bool with_state : {false, true}) {
      settle(with_state, /*past_fallbacks=*/false);
      settle(with_state, /*past_fallbacks=*/true);
    }
    return annotated(scope);
  }

  std::vector<Link> links(const GraphPtr& graph) && {
    Variables inputs;
    for (const ValueId input : graph->inputs()) inputs.push_back(add(graph->type(input).shape, 0));
    enter(graph, inputs);
    return std::move(links_);
  }

 private:
  VariableId add(const Shape& shape, int depth) {
    variables_.push_back({shape, Layout(shape.size()), Mask(shape.size(), true), depth});
    return variables_.size() - 1;
  }

  void close(VariableId id) { variables_[id].is_open.assign(variables_[id].shape.size(), false); }

  Variables add_arguments(const Graph& graph, const std::vector<Layout>& layouts) {
    const auto key = [&](ValueId value) { return ArrayType{graph.type(value).dtype, graph.type(value).shape}.hash(); };
    std::unordered_multiset<size_t> results;
    for (const ValueId output : graph.outputs()) {
      if (graph.type(output).ndim() > 0) results.insert(key(output));
    }
    Variables ids;
    for (const ValueId input : graph.inputs()) {
      const bool is_state = results.size() > 1 && results.contains(key(input));
      const VariableId id = add(graph.type(input).shape, is_state ? 0 : is_inexact(graph.type(input).dtype) ? 1 : 2);
      variables_[id].layout = layouts[ids.size()];
      variables_[id].is_state = is_state;
      close(id);
      ids.push_back(id);
    }
    return ids;
  }

  void link(Factoring factoring, Variables tensors) {
    if (std::ranges::all_of(factoring.shapes, &Shape::empty)) return;
    std::vector<size_t> order(tensors.size());
    std::iota(order.begin(), order.end(), 0);
    const auto strength = [&](size_t tensor) {
      const Variable& variable = variables_[tensors[tensor]];
      return std::pair(variable.depth, element_count(variable.shape).value());
    };
    std::stable_sort(order.begin(), order.begin() + static_cast<int64_t>(factoring.operands),
                     [&](size_t a, size_t b) { return strength(a) > strength(b); });
    whole_axes_.push_back(whole_axes_of(factoring));
    links_.push_back({std::move(factoring), std::move(tensors), runs_, std::move(order)});
  }

  // `longer` may have one more leading axis.
  void link_copy(VariableId longer, VariableId other) {
    const Shape& shape = variables_[other].shape;
    link(copy_factoring(shape, variables_[longer].shape.size() - shape.size()), {longer, other});
  }

  // A variable inside a body for one outside it.
  VariableId add_copy(VariableId source, const Shape& shape) {
    const VariableId copy = add(shape, variables_[source].depth);
    link_copy(source, copy);
    return copy;
  }

  Scope enter(const GraphPtr& graph, const Variables& inputs) {
    Scope scope{graph, Variables(graph->value_count()), {}};
    for (size_t i = 0; i < inputs.size(); ++i) scope.values[graph->inputs()[i]] = inputs[i];
    for (size_t place = 0; place < graph->nodes().size(); ++place) {
      const Node& node = graph->nodes()[place];
      const Variables in = scope.at(node.inputs);
      int depth = 0, arrays = 0;
      for (const VariableId id : in) {
        depth = std::max(depth, variables_[id].depth);
        arrays += variables_[id].shape.empty() ? 0 : 1;
      }
      for (const ValueId id : node.outputs) scope.values[id] = add(graph->type(id).shape, depth + (arrays > 1 ? 1 : 0));
      const Variables out = scope.at(node.outputs);
      if (const auto* cond = node.op->as<Cond>()) {
        scope.bodies[place] = enter_branches(*cond, in, out);
      } else if (const auto* loop = node.op->as<Loop>()) {
        scope.bodies[place] = enter_loop(*loop, in, out);
        link_microbatches(scope, node, scope.bodies[place][0]);
      } else {
        if (const auto* constraint = node.op->as<Constraint>()) constrain(constraint->sharding(), in[0], out[0]);
        link(factoring_of(*graph, node), scope.at(joined(node.inputs, node.outputs)));
      }
    }
    return scope;
  }

  void constrain(const Sharding& sharding, VariableId operand, VariableId result) {
    Variable& variable = variables_[result];
    variable.layout = layout_on(mesh_, sharding, variable.shape);
    variable.is_state = variables_[operand].is_state;
    close(result);
    for (size_t axis = 0; axis < sharding.spec().size(); ++axis) variable.is_open[axis] = sharding.spec()[axis].is_open;
  }

  std::vector<Scope> enter_branches(const Cond& cond, const Variables& in, const Variables& out) {
    std::vector<Scope> scopes;
    for (const GraphPtr& branch : cond.branches()) {
      const Scope& scope = scopes.emplace_back(enter(flattened(branch), {in.begin() + 1, in.end()}));
      for (size_t i = 0; i < out.size(); ++i) link_copy(scope.values[scope.graph->outputs()[i]], out[i]);
    }
    return scopes;
  }

  std::vector<Scope> enter_loop(const Loop& loop, const Variables& in, const Variables& out) {
    const GraphPtr body = flattened(loop.body());
    Variables inputs(in.begin(), in.begin() + static_cast<int64_t>(loop.consts()));
    for (size_t i = 0; i < loop.carries(); ++i) {
      link_copy(in[loop.consts() + i], out[i]);
      inputs.push_back(out[i]);
    }
    while (inputs.size() < in.size()) {
      inputs.push_back(add_copy(in[inputs.size()], body->type(body->inputs()[inputs.size()]).shape));
    }
    std::vector<Scope> scopes;
    const double outer_runs = runs_;
    if (const auto* scan = loop.as<Scan>()) runs_ *= static_cast<double>(scan->length().value());
    scopes.push_back(enter(body, inputs));
    runs_ = outer_runs;
    for (size_t i = 0; i < out.size(); ++i) link_copy(out[i], scopes[0].values[body->outputs()[i]]);
    if (const auto* with_test = loop.as<While>()) scopes.push_back(enter(flattened(with_test->test()), inputs));
    return scopes;
  }

  // A batch that is reshaped to [trips, examples, ...] and scanned is split as before within each trip. The reshape
  // alone would split the trips, and every device would then run every example.
  void link_microbatches(const Scope& outer, const Node& node, const Scope& body) {
    const auto& loop = static_cast<const Loop&>(*node.op);
    for (size_t i = loop.consts() + loop.carries(); i < node.inputs.size(); ++i) {
      const Node* cut = outer.graph->producer(node.inputs[i]);
      if (cut == nullptr || cut->op->as<Reshape>() == nullptr) continue;
      const VariableId batch = outer.values[cut->inputs[0]], part = body.values[body.graph->inputs()[i]];
      const Shape &whole = variables_[batch].shape, &own = variables_[part].shape;
      if (own.empty() || own.size() != whole.size() || !std::equal(own.begin() + 1, own.end(), whole.begin() + 1)) {
        continue;
      }
      Factoring factoring = copy_factoring(own, 0);
      factoring.shapes[0] = whole;
      link(std::move(factoring), {batch, part});
    }
  }

  void settle(bool with_state, bool past_fallbacks) {
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t i = 0; i < links_.size(); ++i) {
        changed = spread(links_[i], with_state) || changed;
        if (past_fallbacks) changed = split_again(links_[i], whole_axes_[i], with_state) || changed;
      }
      for (size_t i = links_.size(); i-- > 0;) changed = spread(links_[i], with_state) || changed;
    }
  }

  // Offers the result the splits that its operands lose on the way in.
  bool split_again(const Link& link, const std::vector<Factor>& whole_axes, bool with_state) {
    bool changed = false;
    for (const Factor& factor : whole_axes) {
      const Assignment assignment(mesh_, link.factoring);
      for (const Factor::Use& use : Span(factor.uses).first(factor.uses.size() - 1)) {
        const Variable& operand = variables_[link.tensors[use.tensor]];
        if (operand.is_state && !with_state) continue;
        Axes axes = operand.layout[use.axes[0]];
        if (axes.empty() && !operand.offered.empty()) axes = operand.offered[use.axes[0]];
        if (axes.empty()) continue;
        Variable& result = variables_[link.tensors[link.factoring.operands]];
        result.offered.resize(result.shape.size());
        result.offered[factor.uses.back().axes[0]] = axes;
        changed = offer(assignment, factor.uses.back(), axes, result) || changed;
      }
    }
    return changed;
  }

  bool spread(const Link& link, bool with_state) {
    Assignment assignment(mesh_, link.factoring);
    for (const size_t tensor : link.order) {
      const Variable& variable = variables_[link.tensors[tensor]];
      if (with_state || !variable.is_state) assignment.follow(tensor, variable.layout);
    }
    bool changed = false;
    for (size_t factor = 0; factor < link.factoring.factors.size(); ++factor) {
      if (assignment.axes(factor).empty()) continue;
      for (const Factor::Use& use : link.factoring.factors[factor].uses) {
        changed = offer(assignment, use, assignment.axes(factor), variables_[link.tensors[use.tensor]]) || changed;
      }
    }
    return changed;
  }

  // Gives the variable those of `axes` that go on from its own, and that it doesn't use elsewhere.
  static bool offer(const Assignment& assignment, const Factor::Use& use, const Axes& axes, Variable& variable) {
    Axes own = assignment.in_layout(use, variable.layout);
    const size_t before = own.size();
    size_t splits = 0;
    for (const int64_t axis : use.axes) {
      if (!variable.is_open[axis]) return false;
      splits += variable.layout[axis].size();
    }
    if (splits != before || !starts_with(axes, own)) return false;
    while (own.size() < axes.size() && !uses_axis(variable.layout, axes[own.size()])) own.push_back(axes[own.size()]);
    return assignment.write(use, own, variable.layout) > before;
  }

  Annotated annotated(const Scope& scope) const {
    Annotated result{scope.graph, {}, {}};
    for (const VariableId id : scope.values) result.layouts.push_back(variables_[id].layout);
    for (const auto& [place, bodies] : scope.bodies) {
      for (const Scope& body : bodies) result.bodies[place].push_back(annotated(body));
    }
    return result;
  }

  Mesh mesh_;
  std::vector<Variable> variables_;
  std::vector<Link> links_;                      // in the order of the program
  std::vector<std::vector<Factor>> whole_axes_;  // of each link
  double runs_ = 1;
};

}  // namespace

Annotated propagate(const GraphPtr& graph, Mesh mesh, const std::vector<Layout>& arguments) {
  return Propagator(mesh).run(flattened(graph), arguments);
}

std::vector<Link> links_of(const GraphPtr& graph, Mesh mesh) { return Propagator(mesh).links(flattened(graph)); }

GraphPtr flattened(const GraphPtr& graph) { return prune_control_flow(remove_dead_code(inline_calls(graph))); }

}  // namespace lisse::partitioner
