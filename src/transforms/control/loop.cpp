// What the rules of while and scan share.

#include "transforms/control/loop.h"

#include "primitives/rules.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

// Every loop rule marks some of the carry: as nonzero, unknown, mapped or needed. One step spreads the marks, so the
// rule must hold for the least mask that has those of `carry` and that `step` adds nothing to.
Mask fixpoint(Mask carry, const std::function<Mask(const Mask&)>& step) {
  while (true) {
    Mask next = either(carry, step(carry));
    if (next == carry) return carry;
    carry = std::move(next);
  }
}

Mask overwritten(Mask mask, size_t start, const Mask& part) {
  for (size_t i = 0; i < part.size(); ++i) mask[start + i] = part[i];
  return mask;
}

// From values followed by all their nonzero tangents, to each value followed by its own.
Positions each_with_its_tangent(const Mask& nonzero) {
  Positions order;
  for (size_t i = 0, tangent = nonzero.size(); i < nonzero.size(); ++i) {
    order.push_back(i);
    if (nonzero[i]) order.push_back(tangent++);
  }
  return order;
}

}  // namespace

void Loop::require_steady_carry() const {
  const std::vector<ArrayType> in = body_->types(body_->inputs()), out = body_->types(body_->outputs());
  bool fits = consts_ <= in.size() && carries_ <= in.size() - consts_ && carries_ <= out.size();
  for (size_t i = 0; fits && i < carries_; ++i) {
    fits = in[consts_ + i].dtype == out[i].dtype && in[consts_ + i].shape == out[i].shape;
  }
  if (fits) return;
  throw ShapeError(fmt::format("{} has a body that doesn't keep the types of its carry: it takes {} and returns {}",
                               name(), describe(in), describe(out)));
}

size_t Loop::consts_in(const Mask& operands) const { return count_set(part_of(operands, 0, consts_)); }
size_t Loop::carries_in(const Mask& operands) const { return count_set(carry_part(operands)); }
Mask Loop::carry_part(const Mask& operands) const { return part_of(operands, consts_, carries_); }

Mask Loop::settled(const Mask& operands, const std::function<Mask(const Mask&)>& reached) const {
  const auto step = [&](const Mask& carry) {
    return part_of(reached(overwritten(operands, consts_, carry)), 0, carries_);
  };
  return overwritten(operands, consts_, fixpoint(carry_part(operands), step));
}

ControlFlow::Needs Loop::body_needs(const Mask& wanted, const Mask& also) const {
  const auto inputs = [&](const Mask& carry) {
    return either(needed_inputs(*body_, overwritten(wanted, 0, carry)), also);
  };
  const Mask carry = fixpoint(part_of(wanted, 0, carries_), [&](const Mask& some) { return carry_part(inputs(some)); });
  return {overwritten(inputs(carry), consts_, carry), overwritten(wanted, 0, carry)};
}

Duals Loop::loop_jvp(Inputs primals, Inputs tangents, const MakeJvp& make) const {
  const Mask nonzero =
      settled(non_null(tangents), [&](const Mask& inputs) { return jvp_graph(*body_, inputs)->nonzero_outputs; });
  const auto derived = jvp_graph(*body_, nonzero, carry_part(nonzero));
  Arrays operands;
  for (size_t i = 0; i < primals.size(); ++i) {
    operands.push_back(primals[i]);
    if (nonzero[i]) operands.push_back(or_zeros(tangents[i], primals[i].type()));
  }
  const GraphPtr body =
      rewired(*derived->graph, each_with_its_tangent(nonzero), each_with_its_tangent(derived->nonzero_outputs));
  const Arrays results =
      make(body, nonzero, consts_ + consts_in(nonzero), carries_ + carries_in(nonzero))->bind(operands);
  Duals duals;
  auto next = results.begin();
  for (const bool has_tangent : derived->nonzero_outputs) {
    duals.primals.push_back(*next++);
    duals.tangents.push_back(has_tangent ? *next++ : Array());
  }
  return duals;
}

BackwardStep::BackwardStep(const Graph& body, size_t consts, size_t carries, const Mask& known, const Mask& nonzero) {
  const auto transposed = [&](const Mask& carry) {
    return transpose_graph(body, known, overwritten(nonzero, 0, carry), overwritten(Mask(known.size()), consts, carry));
  };
  nonzero_carry_ = fixpoint(part_of(nonzero, 0, carries), [&](const Mask& carry) {
    return part_of(transposed(carry)->nonzero_inputs, consts, carries);
  });
  transposed_ = transposed(nonzero_carry_);
  sums_ = selected(body.types(body.inputs()), part_of(nonzero_inputs(), 0, consts));
  carry_ = body.types(Span(body.outputs()).first(carries));
}

Arrays BackwardStep::start(Inputs cotangents) const {
  Arrays state;
  for (const ArrayType& type : sums_) state.push_back(zeros_of(type));
  for (const size_t i : positions_of(nonzero_carry_)) state.push_back(or_zeros(cotangents[i], carry_[i]));
  return state;
}

Arrays BackwardStep::operator()(Inputs known, Inputs state, Inputs stacked) const {
  Arrays results =
      evaluate(*transposed_->graph, concatenated(concatenated(known.to_vector(), state.from(sums_.size())), stacked));
  for (size_t i = 0; i < sums_.size(); ++i) results[i] = lax::add(state[i], results[i]);
  return results;
}

}  // namespace lisse
