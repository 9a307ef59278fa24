#include <algorithm>

#include "lisse/control_flow.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/control/lanes.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/transpose.h"

namespace lisse {
namespace {

std::string branch_name(size_t number) { return fmt::format("branch{}", number); }

Op parse_cond(const Attributes& a) {
  std::vector<GraphPtr> branches{a.graph(branch_name(0))};
  while (branches.size() < a.items().size()) branches.push_back(a.graph(branch_name(branches.size())));
  return make_op<Cond>(std::move(branches));
}

const RegisterPrimitives kCondPrimitives({
    {"cond", parse_cond, PrimitiveEntry::kSomeOperands,
     "cond{branch0=graph(%0: f32[3]) {\n%1: f32[3] = sin %0\nreturn %1\n}, "
     "branch1=graph(%0: f32[3]) {\n%1: f32[3] = mul %0 %0\nreturn %1\n}} i32[] f32[3]"},
});

Mask without_index(const Mask& operands) { return part_of(operands, 1, operands.size() - 1); }

bool computes_nothing(const Graph& graph) {
  return std::all_of(graph.nodes().begin(), graph.nodes().end(),
                     [](const Node& node) { return node.op->lowering() == Lowering::kConstant; });
}

// The residuals of one branch, as positions among the arguments followed by the slots. Only one branch runs, so
// they all share the slots, to which this adds any that it lacks.
Positions place_residuals(const SplitGraph& parts, const Mask& unknown, std::vector<ArrayType>& slots) {
  const Graph& known = *parts.known;
  const Positions known_arguments = positions_of(negated(unknown));
  Positions places;
  Mask taken;
  for (size_t i = count_set(negated(parts.unknown_outputs)); i < known.outputs().size(); ++i) {
    if (const std::optional<size_t> input = forwarded_input(known, i)) {
      places.push_back(known_arguments[*input]);
      continue;
    }
    const ArrayType& type = known.type(known.outputs()[i]);
    size_t slot = 0;
    while (slot < slots.size() && (is_set(taken, slot) || slots[slot] != type)) ++slot;
    if (slot == slots.size()) slots.push_back(type);
    taken.resize(slots.size());
    taken[slot] = true;
    places.push_back(unknown.size() + slot);
  }
  return places;
}

}  // namespace

Attributes Cond::attributes() const {
  Attributes attributes;
  for (size_t i = 0; i < branches_.size(); ++i) attributes.add({branch_name(i), branches_[i]});
  return attributes;
}

bool Cond::has_effect() const {
  return std::any_of(branches_.begin(), branches_.end(), [](const GraphPtr& branch) { return branch->has_effect(); });
}

std::vector<ArrayType> Cond::infer(Types in) const {
  if (in[0].ndim() != 0 || (in[0].dtype != bool_ && in[0].dtype != int32)) {
    throw DTypeError(fmt::format("cond chooses by a bool or int32 scalar, but got {}", in[0]));
  }
  std::vector<ArrayType> results = branches_[0]->types(branches_[0]->outputs());
  for (const GraphPtr& branch : branches_) {
    require_inputs(*branch, in.from(1));
    const std::vector<ArrayType> own = branch->types(branch->outputs());
    const auto fits = [](const ArrayType& a, const ArrayType& b) { return a.dtype == b.dtype && a.shape == b.shape; };
    if (!std::equal(own.begin(), own.end(), results.begin(), results.end(), fits)) {
      throw ShapeError(fmt::format("cond has branches that return {} and {}", describe(results), describe(own)));
    }
    for (size_t i = 0; i < own.size(); ++i) results[i].weak = results[i].weak && own[i].weak;
  }
  return results;
}

Mask Cond::in_any_branch(const std::function<Mask(const Graph&)>& marks) const {
  Mask all;
  for (const GraphPtr& branch : branches_) all = either(marks(*branch), all);
  return all;
}

Op Cond::with_branches(const std::function<GraphPtr(const Graph&)>& derive) const {
  std::vector<GraphPtr> branches;
  for (const GraphPtr& branch : branches_) branches.push_back(derive(*branch));
  return make_op<Cond>(std::move(branches));
}

Duals Cond::jvp(Inputs primals, Inputs tangents) const {
  const Mask nonzero = non_null(tangents.from(1));
  const Mask outputs = in_any_branch([&](const Graph& branch) { return jvp_graph(branch, nonzero)->nonzero_outputs; });
  const Op op = with_branches([&](const Graph& branch) { return jvp_graph(branch, nonzero, outputs)->graph; });
  const Arrays results = op->bind(concatenated(primals.to_vector(), selected(tangents.from(1), nonzero)));
  return {Inputs(results).first(outputs.size()).to_vector(),
          interleaved(outputs, Inputs(results).from(outputs.size()))};
}

Arrays Cond::transpose(Inputs cotangents, Inputs known, Types /*in*/) const {
  const Mask is_known = non_null(known.from(1)), nonzero = non_null(cotangents);
  const Mask inputs =
      in_any_branch([&](const Graph& branch) { return transpose_graph(branch, is_known, nonzero)->nonzero_inputs; });
  const Op op =
      with_branches([&](const Graph& branch) { return transpose_graph(branch, is_known, nonzero, inputs)->graph; });
  const Arrays results = op->bind(concatenated(selected(known, non_null(known)), selected(cotangents, nonzero)));
  return concatenated(Arrays(1), interleaved(inputs, results));
}

std::optional<Arrays> Cond::split(SplitTrace& trace, Inputs in) const {
  if (trace.owns(in[0])) return std::nullopt;
  const Mask unknown = trace.unknown(in.from(1));
  const Mask outputs =
      in_any_branch([&](const Graph& branch) { return split_graph(branch, unknown)->unknown_outputs; });
  const size_t known_outputs = count_set(negated(outputs));
  std::vector<std::shared_ptr<const SplitGraph>> parts;
  std::vector<Positions> places;
  std::vector<ArrayType> slots;
  for (const GraphPtr& branch : branches_) {
    parts.push_back(split_graph(*branch, unknown, outputs));
    places.push_back(place_residuals(*parts.back(), unknown, slots));
  }

  const std::vector<ArrayType> types = branches_[0]->types(branches_[0]->inputs());
  std::vector<GraphPtr> early_branches, late_branches;
  for (size_t k = 0; k < parts.size(); ++k) {
    const auto early = [&](const Arrays& known) {
      const Arrays computed = evaluate(*parts[k]->known, known);
      Arrays results = Inputs(computed).first(known_outputs).to_vector();
      for (const ArrayType& slot : slots) results.push_back(zeros_of(slot));
      for (size_t i = 0; i < places[k].size(); ++i) {
        if (places[k][i] < types.size()) continue;
        results[known_outputs + places[k][i] - types.size()] = computed[known_outputs + i];
      }
      return results;
    };
    const auto late = [&](const Arrays& all) {
      Arrays arguments = selected(all, unknown);
      for (const size_t place : places[k]) arguments.push_back(all[place]);
      return evaluate(*parts[k]->unknown, arguments);
    };
    early_branches.push_back(stage_closed(early, selected(types, negated(unknown))));
    late_branches.push_back(stage_closed(late, concatenated(types, slots)));
  }
  const Arrays early = make_op<Cond>(std::move(early_branches))->bind(selected(in, negated(trace.unknown(in))));
  const Cond rest(std::move(late_branches));
  const Needs used = rest.needs(Mask(count_set(outputs), true));
  const Arrays operands = concatenated(in.to_vector(), Inputs(early).from(known_outputs));
  return interleaved(outputs, trace.record(*rest.pruned(used), selected(operands, used.operands)), early);
}

std::optional<Batched> Cond::batch(Inputs in, const Mask& mapped, Dim size) const {
  const Mask arguments = without_index(mapped);
  if (mapped[0]) {
    if (std::optional<Batched> results = batch_without_stand_ins(*this, in, mapped, size)) return results;
    const Arrays results = apply_traced(in, [&](const Arrays& all) { return choose_by_lane(all, arguments, size); });
    return Batched{results, Mask(results.size(), true)};
  }
  const Mask outputs =
      in_any_branch([&](const Graph& branch) { return batch_graph(branch, arguments, size)->mapped_outputs; });
  const Op op =
      with_branches([&](const Graph& branch) { return batch_graph(branch, arguments, size, outputs)->graph; });
  return Batched{op->bind(in), outputs};
}

// Each branch that some lane takes runs on the whole batch, and is kept in the lanes that took it.
Arrays Cond::choose_by_lane(Inputs in, const Mask& mapped, Dim size) const {
  const Array index = lax::clamp(0, cast(in[0], {int32}), static_cast<int64_t>(branches_.size()) - 1);
  const Inputs arguments = in.from(1);
  Arrays results;
  for (ArrayType type : branches_[0]->types(branches_[0]->outputs())) {
    type.shape = with_leading(size, type.shape);
    results.push_back(zeros_of(type));
  }
  for (size_t k = 0; k < branches_.size(); ++k) {
    const Array live = index == static_cast<int64_t>(k);
    const GraphPtr branch = batch_graph(*branches_[k], mapped, size, Mask(results.size(), true))->graph;
    if (computes_nothing(*branches_[k])) {
      results = select_lanes(live, evaluate(*branch, arguments), results);
      continue;
    }
    const auto take = [&](const Arrays& old) {
      return select_lanes(live, evaluate(*branch, with_stand_ins(*this, live, arguments, mapped)), old);
    };
    results = flat::cond(lax::reduce_or(live, {0}), take, [](const Arrays& old) { return old; }, results);
  }
  return results;
}

ControlFlow::Needs Cond::needs(const Mask& wanted) const {
  Mask operands = in_any_branch([&](const Graph& branch) { return needed_inputs(branch, wanted); });
  operands.insert(operands.begin(), true);
  return {operands, wanted};
}

Op Cond::pruned(const Needs& needs) const {
  const Positions inputs = positions_of(without_index(needs.operands)), outputs = positions_of(needs.results);
  return with_branches([&](const Graph& branch) { return rewired(branch, inputs, outputs); });
}

}  // namespace lisse
