#include "compiler/partition/rewrite.h"

#include <algorithm>

#include "base/context.h"
#include "compiler/partition/combine.h"
#include "compiler/partition/local.h"
#include "compiler/simplify/passes.h"
#include "ir/stage.h"
#include "primitives/elementwise.h"
#include "primitives/placement.h"
#include "primitives/rules.h"
#include "primitives/views.h"
#include "transforms/control/primitives.h"

namespace lisse::partitioner {
namespace {

// A value in another layout is made again, rather than kept, for a use this many operations after the last one. So a
// fully sharded weight is gathered once on the way forward and once on the way back.
constexpr size_t kLongestWait = 48;

// Such a value costs less to make again in any layout than to send.
bool is_made_on_demand(const Node& node) { return node.op->as<Broadcast>() != nullptr || node.op->name() == "iota"; }

// Whether the operation, applied to terms of its operands, gives terms of its result, and no more of them to sum.
bool passes_terms_on(const Graph& graph, const Node& node) {
  const std::optional<ScalarOp> op = scalar_op_of(*node.op);
  const Lowering lowering = node.op->lowering();
  const bool is_linear = op ? op == ScalarOp::kAdd || op == ScalarOp::kSub || op == ScalarOp::kNeg
                            : (lowering == Lowering::kView || lowering == Lowering::kReduction) && node.op->is_linear();
  return is_linear && !is_made_on_demand(node) &&
         std::all_of(node.inputs.begin(), node.inputs.end(),
                     [&](ValueId input) { return graph.type(input).nbytes() >= graph.type(node.outputs[0]).nbytes(); });
}

Layout with_whole_axis(Layout layout) {
  layout.insert(layout.begin(), Axes());
  return layout;
}

class Writer {
 public:
  Writer(const Annotated& annotated, Resharder& resharder)
      : annotated_(annotated), graph_(*annotated.graph), resharder_(resharder), values_(graph_.value_count()) {
    for (const Node& node : graph_.nodes()) {
      for (const ValueId input : node.inputs) {
        ++values_[input].uses;
        values_[input].user = &node;
      }
    }
    for (const ValueId output : graph_.outputs()) ++values_[output].uses;
  }

  Arrays run(const Arrays& arguments, const std::vector<Layout>& layouts) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      values_[graph_.inputs()[i]].held = {arguments[i], planned(graph_.inputs()[i])};
    }
    for (; now_ < graph_.nodes().size(); ++now_) write(graph_.nodes()[now_]);
    Arrays outputs;
    for (size_t i = 0; i < layouts.size(); ++i) {
      const Node* producer = graph_.producer(graph_.outputs()[i]);
      const LocationScope line(producer != nullptr ? producer->where : Location());
      outputs.push_back(in_layout(graph_.outputs()[i], layouts[i]));
    }
    return outputs;
  }

 private:
  struct Copy {
    Array array;
    Layout layout;
    size_t last_use;
  };
  struct Value {
    Held held;
    std::vector<Copy> copies;
    int uses = 0;
    const Node* user = nullptr;  // the last
  };

  const Layout& planned(ValueId id) const { return annotated_.layouts[id]; }
  Array as_typed(const Array& array, ValueId id) const { return cast(array, graph_.type(id).element()); }

  void finish_sum(ValueId id, const Layout& layout) {
    const LocationScope line(graph_.producer(id)->where);
    Held& held = values_[id].held;
    held = {as_typed(resharder_.reshard(held, layout), id), layout};
  }

  Array in_layout(ValueId id, const Layout& layout, bool is_fallback = false) {
    Value& value = values_[id];
    if (!value.held.unsummed.empty()) finish_sum(id, value.uses == 1 ? layout : planned(id));
    if (value.held.array.is_null()) return as_typed(compute(*graph_.producer(id), {layout})[0].array, id);
    if (value.held.layout == layout) return as_typed(value.held.array, id);
    std::erase_if(value.copies, [&](const Copy& copy) { return copy.last_use + kLongestWait < now_; });
    for (Copy& copy : value.copies) {
      if (copy.layout != layout) continue;
      copy.last_use = now_;
      return copy.array;
    }
    value.copies.push_back({as_typed(resharder_.reshard(value.held, layout, is_fallback), id), layout, now_});
    return value.copies.back().array;
  }

  void write(const Node& node) {
    const LocationScope line(node.where);
    std::vector<Layout> wanted;
    for (const ValueId output : node.outputs) wanted.push_back(planned(output));
    std::vector<Held> results;
    if (is_made_on_demand(node)) {
      results = {{Array(), wanted[0]}};
    } else if (node.op->as<Constraint>() != nullptr) {
      results = {{in_layout(node.inputs[0], wanted[0]), wanted[0]}};
    } else if (const auto bodies = annotated_.bodies.find(now_); bodies != annotated_.bodies.end()) {
      results = node.op->as<Cond>() != nullptr ? write_branches(node, bodies->second, wanted)
                                               : write_loop(node, bodies->second, wanted);
    } else if (std::optional<Held> terms = on_terms(node)) {
      results = {std::move(*terms)};
    } else {
      results = compute(node, wanted);
    }
    for (size_t i = 0; i < results.size(); ++i) define(node.outputs[i], std::move(results[i]));
  }

  // A large sum starts at once, so that later work hides it, unless its user can do better. A small one waits until it
  // is needed, when others may go with it.
  void define(ValueId id, Held held) {
    Value& value = values_[id];
    value.held = std::move(held);
    if (value.held.unsummed.empty() || value.held.array.type().nbytes() <= kSmallExchangeBytes) return;
    const bool may_wait = value.uses == 1 && value.user != nullptr &&
                          (passes_terms_on(graph_, *value.user) || value.user->op->as<Constraint>() != nullptr);
    if (!may_wait) finish_sum(id, planned(id));
  }

  // A linear operation on unsummed operands, so that one sum serves them all.
  std::optional<Held> on_terms(const Node& node) {
    if (node.inputs.empty()) return std::nullopt;
    if (node.inputs.size() == 2 && graph_.type(node.inputs[0]).ndim() + graph_.type(node.inputs[1]).ndim() == 0) {
      return on_scalar_terms(node);
    }
    const Axes unsummed = values_[node.inputs[0]].held.unsummed;
    if (unsummed.empty() || !passes_terms_on(graph_, node)) return std::nullopt;
    const Factoring factoring = factoring_of(graph_, node);
    Assignment assignment(resharder_.mesh(), factoring, unsummed);
    assignment.follow(0, values_[node.inputs[0]].held.layout);
    Arrays in;
    for (const ValueId input : node.inputs) {
      const Value& value = values_[input];
      if (value.uses != 1 || value.held.unsummed != unsummed || value.held.layout != assignment.layout(in.size())) {
        return std::nullopt;
      }
      in.push_back(value.held.array);
    }
    Held result = apply_locally(graph_, node, factoring, assignment, in, resharder_)[0];
    result.unsummed = sorted(joined(result.unsummed, unsummed));
    return result;
  }

  // A global norm adds up many scalars, of which only some are unsummed. The first device takes the others as terms.
  std::optional<Held> on_scalar_terms(const Node& node) {
    Axes all;
    for (const ValueId input : node.inputs) {
      for (const int64_t axis : values_[input].held.unsummed) {
        if (values_[input].uses != 1) return std::nullopt;
        if (!all.contains(axis)) all.push_back(axis);
      }
    }
    if (all.empty() || scalar_op_of(*node.op) != ScalarOp::kAdd) return std::nullopt;
    Arrays terms;
    for (const ValueId input : node.inputs) {
      const Held& held = values_[input].held;
      Array term = held.unsummed.empty() ? in_layout(input, {}) : held.array;
      term = cast(term, {summing_dtype(term.dtype())});
      for (const int64_t axis : all) {
        if (!held.unsummed.contains(axis)) term = term_if(device_rank(resharder_.mesh(), {axis}) == 0, term);
      }
      terms.push_back(term);
    }
    return Held{node.op->bind_one(terms), {}, sorted(all)};
  }

  const Layout& present_layout(ValueId id) const {
    const Value& value = values_[id];
    return value.held.unsummed.empty() ? value.held.layout : planned(id);
  }

  // First a reduction that every operand has split alike, since that moves no operand. Then what the results are meant
  // to have. Last, whatever else the operands have.
  Assignment assign(const Node& node, const Factoring& factoring, const std::vector<Layout>& wanted) const {
    Assignment assignment(resharder_.mesh(), factoring);
    for (size_t factor = 0; factor < factoring.factors.size(); ++factor) {
      const auto& [uses, is_reduced, is_indexed] = factoring.factors[factor];
      if (!is_reduced || is_indexed) continue;
      Axes shared = assignment.in_layout(uses[0], present_layout(node.inputs[uses[0].tensor]));
      for (const Factor::Use& use : uses) {
        const Axes own = assignment.in_layout(use, present_layout(node.inputs[use.tensor]));
        while (!starts_with(own, shared)) shared.pop_back();
      }
      assignment.extend(factor, shared);
    }
    for (size_t i = 0; i < wanted.size(); ++i) assignment.follow(factoring.operands + i, wanted[i]);
    if (is_made_on_demand(node)) return assignment;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!values_[node.inputs[i]].held.array.is_null()) assignment.follow(i, present_layout(node.inputs[i]));
    }
    return assignment;
  }

  // Whether the operand is split along an axis that the operation can't be.
  bool needs_whole(const Factoring& factoring, size_t operand, const Layout& layout) const {
    Assignment best(resharder_.mesh(), factoring);
    best.follow(operand, layout);
    return best.layout(operand) != layout;
  }

  std::vector<Held> compute(const Node& node, const std::vector<Layout>& wanted) {
    Factoring factoring = factoring_of(graph_, node);
    // A shuffle is an exchange only if each device has one slice.
    if (const auto* shuffle = node.op->as<Shuffle>()) {
      const int64_t axis = shuffle->axis();
      const Axes axes = assign(node, factoring, wanted).layout(0)[axis];
      if (span_of(resharder_.mesh(), axes) != std::ssize(shuffle->sources())) {
        std::erase_if(factoring.factors, [&](const Factor& factor) { return factor.uses[0].axes[0] == axis; });
      }
    }
    const Assignment assignment = assign(node, factoring, wanted);
    Arrays in;
    for (const ValueId input : node.inputs) {
      const size_t i = in.size();
      in.push_back(in_layout(input, assignment.layout(i), needs_whole(factoring, i, present_layout(input))));
    }
    return apply_locally(graph_, node, factoring, assignment, std::move(in), resharder_);
  }

  // Every device has the whole predicate, so all take the same way, and meet in the same exchanges.
  std::vector<Held> write_branches(const Node& node, const std::vector<Annotated>& branches,
                                   const std::vector<Layout>& layouts) {
    Arrays in;
    for (const ValueId input : node.inputs) in.push_back(in_layout(input, planned(input)));
    std::vector<GraphPtr> graphs;
    for (const Annotated& branch : branches) graphs.push_back(device_program(branch, layouts, resharder_));
    return held(make_op<Cond>(std::move(graphs))->bind(in), layouts);
  }

  std::vector<Held> write_loop(const Node& node, const std::vector<Annotated>& bodies, std::vector<Layout> layouts) {
    const auto& loop = static_cast<const Loop&>(*node.op);
    const Annotated& body = bodies[0];
    Arrays in;
    for (const ValueId input : node.inputs) {
      const Layout& inside = body.layouts[body.graph->inputs()[in.size()]];
      const bool is_sliced = in.size() >= loop.consts() + loop.carries();
      in.push_back(is_sliced ? in_layout(input, with_whole_axis(inside), !present_layout(input)[0].empty())
                             : in_layout(input, inside));
    }
    std::vector<Layout> steps = layouts;
    for (size_t i = loop.carries(); i < layouts.size(); ++i) {
      steps[i].erase(steps[i].begin());
      layouts[i] = with_whole_axis(steps[i]);
    }
    const GraphPtr step = device_program(body, steps, resharder_);
    const auto* scan = loop.as<Scan>();
    const Op op = scan != nullptr ? make_op<Scan>(step, loop.consts(), loop.carries(), scan->length(), scan->reverse())
                                  : make_op<While>(device_program(bodies[1], {Layout()}, resharder_), step);
    return held(op->bind(in), layouts);
  }

  static std::vector<Held> held(const Arrays& arrays, const std::vector<Layout>& layouts) {
    std::vector<Held> all;
    for (size_t i = 0; i < arrays.size(); ++i) all.push_back({arrays[i], layouts[i]});
    return all;
  }

  const Annotated& annotated_;
  const Graph& graph_;
  Resharder& resharder_;
  std::vector<Value> values_;
  size_t now_ = 0;  // the place of the node being written
};

}  // namespace

GraphPtr device_program(const Annotated& annotated, const std::vector<Layout>& outputs, Resharder& resharder) {
  const Graph& graph = *annotated.graph;
  std::vector<ArrayType> types = graph.types(graph.inputs());
  for (size_t i = 0; i < types.size(); ++i) {
    types[i].shape = local_shape(resharder.mesh(), annotated.layouts[graph.inputs()[i]], types[i].shape);
  }
  const auto write = [&](const Arrays& arguments) { return Writer(annotated, resharder).run(arguments, outputs); };
  return combine_exchanges(remove_dead_code(stage_closed(write, types)), resharder);
}

}  // namespace lisse::partitioner
