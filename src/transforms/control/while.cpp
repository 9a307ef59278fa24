#include "lisse/control_flow.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/control/lanes.h"
#include "transforms/control/loop.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"
#include "transforms/split.h"

namespace lisse {
namespace {

const RegisterPrimitives kWhilePrimitives({
    {"while", [](const Attributes& a) { return make_op<While>(a.graph("test"), a.graph("body")); },
     PrimitiveEntry::kAnyOperands,
     "while{test=graph(%0: i32[], %1: i32[], %2: f32[3]) {\n%3: bool[] = ne %0 %1\nreturn %3\n}, "
     "body=graph(%0: i32[], %1: i32[], %2: f32[3]) {\n%3: f32[3] = sin %2\nreturn %0 %3\n}} i32[] i32[] f32[3]"},
});

Inputs all_but_last(const Arrays& arrays) { return Inputs(arrays).first(arrays.size() - 1); }

// Runs the known part of a loop. Gives its last carry, and then the number of trips.
Arrays run_counting(const Graph& test, const SplitGraph& body, const Mask& known, Inputs operands) {
  const GraphPtr known_test = rewired(test, positions_of(known), {0});
  const GraphPtr known_body = with_outputs(*body.known, positions_below(count_set(negated(body.unknown_outputs))));
  const Arrays start = concatenated(selected(operands, known), {Array::scalar(0, {int64}, {nullptr})});
  const auto go_on = [&](const Arrays& in) { return evaluate(*known_test, all_but_last(in)); };
  const auto step = [&](const Arrays& in) {
    return concatenated(evaluate(*known_body, all_but_last(in)), {in.back() + 1});
  };
  return make_op<While>(stage_closed(go_on, types_of(start)), stage_closed(step, types_of(start)))->bind(start);
}

}  // namespace

std::vector<ArrayType> While::infer(Types in) const {
  require_inputs(*test_, in);
  require_inputs(*body_, in);
  require_steady_carry();
  const std::vector<ArrayType> verdict = test_->types(test_->outputs());
  if (verdict.size() != 1 || verdict[0].dtype != bool_ || verdict[0].ndim() != 0) {
    throw DTypeError(fmt::format("while needs a test that returns one bool, but it returns {}", describe(verdict)));
  }
  return body_->types(body_->outputs());
}

Duals While::jvp(Inputs primals, Inputs tangents) const {
  return loop_jvp(primals, tangents, [&](const GraphPtr& body, const Mask& nonzero, size_t, size_t) {
    Mask is_primal;
    for (const bool has_tangent : nonzero) {
      is_primal.push_back(true);
      if (has_tangent) is_primal.push_back(false);
    }
    const auto go_on = [&](const Arrays& in) { return evaluate(*test_, selected(in, is_primal)); };
    return make_op<While>(stage_closed(go_on, body->types(body->inputs())), body);
  });
}

std::optional<Mask> While::unknown_operands(const Mask& unknown) const {
  Mask all = settled(unknown, [&](const Mask& inputs) { return split_graph(*body_, inputs)->unknown_outputs; });
  if (count_set(selected(needed_inputs(*test_, {true}), all)) > 0) return std::nullopt;
  return all;
}

// No shape could hold the residuals of every trip, so the part that waits computes the known carry again. It makes as
// many trips as were counted here, lest it round otherwise and stop at another place.
std::optional<Arrays> While::split(SplitTrace& trace, Inputs in) const {
  const std::optional<Mask> unknown = unknown_operands(trace.unknown(in));
  if (!unknown) return std::nullopt;
  const Mask known = negated(*unknown), unknown_carry = carry_part(*unknown);
  const auto parts = split_graph(*body_, *unknown, unknown_carry);
  const Arrays early = run_counting(*test_, *parts, known, in);

  const Arrays operands = concatenated(in.to_vector(), {early.back()});
  const auto go_on = [](const Arrays& all) { return Arrays{all.back() > 0}; };
  const auto step = [&](const Arrays& all) {
    const Arrays first = evaluate(*without_effects(parts->known), selected(all, known));
    const Inputs residuals = Inputs(first).from(carries_in(known));
    const Arrays second = evaluate(*parts->unknown, concatenated(selected(all, *unknown), residuals));
    return concatenated(interleaved(unknown_carry, second, first), {all.back() - 1});
  };
  const std::vector<ArrayType> types = types_of(operands);
  const Arrays late = trace.record(*make_op<While>(stage_closed(go_on, types), stage_closed(step, types)), operands);
  return interleaved(unknown_carry, selected(late, unknown_carry), early);
}

Arrays While::transpose(Inputs cotangents, Inputs known, Types in) const {
  const std::optional<Mask> linear = unknown_operands(negated(non_null(known)));
  if (!linear) return Primitive::transpose(cotangents, known, in);
  const Mask is_known = negated(*linear), linear_carry = carry_part(*linear);
  const GraphPtr body = without_effects(body_);
  const auto parts = split_graph(*body, *linear, linear_carry);
  const Arrays incoming = selected(cotangents, linear_carry);
  Mask is_residual(count_set(*linear));
  is_residual.resize(parts->unknown->inputs().size(), true);
  const BackwardStep backward(*parts->unknown, consts_in(*linear), incoming.size(), is_residual, non_null(incoming));

  const size_t consts = consts_in(is_known), carries = carries_in(is_known);
  const auto sweep = [&](const Arrays& all) {
    const Inputs fixed = Inputs(all).first(consts), first = Inputs(all).from(consts).first(carries);
    const auto forward = [&](const Arrays& carry) {
      return evaluate(*parts->known, concatenated(fixed.to_vector(), carry));
    };
    const auto advance = [&](const Arrays& carry) { return Inputs(forward(carry)).first(carries).to_vector(); };
    const auto retreat = [&](const Arrays& carry, const Arrays& state) {
      return backward(Inputs(forward(carry)).from(carries), state, {});
    };
    const Arrays operands = interleaved(is_known, all);
    const Array trips = run_counting(*without_effects(test_), *parts, is_known, operands).back();
    return replay_backwards(trips, first.to_vector(), advance, retreat, Inputs(all).from(consts + carries).to_vector());
  };
  const Arrays sums = apply_traced(concatenated(selected(known, is_known), backward.start(incoming)), sweep);
  return interleaved(*linear, interleaved(backward.nonzero_inputs(), sums));
}

std::optional<Batched> While::batch(Inputs in, const Mask& mapped, Dim size) const {
  const Mask all =
      settled(mapped, [&](const Mask& inputs) { return batch_graph(*body_, inputs, size)->mapped_outputs; });
  if (const auto test = batch_graph(*test_, all, size); !test->mapped_outputs[0]) {
    const Op op = make_op<While>(test->graph, batch_graph(*body_, all, size, carry_part(all))->graph);
    return Batched{op->bind(map_also({in.to_vector(), mapped}, all, size).values), carry_part(all)};
  }
  if (std::optional<Batched> results = batch_without_stand_ins(*this, in, mapped, size)) return results;
  Mask whole_carry(consts_);
  whole_carry.resize(in.size(), true);
  const Batched operands = map_also({in.to_vector(), mapped}, whole_carry, size);
  const auto run = [&](const Arrays& values) { return run_live_lanes(values, operands.mapped, size); };
  return Batched{apply_traced(operands.values, run), Mask(carries_, true)};
}

// The batch goes on until its last lane is done. The lanes that are still live are carried last.
Arrays While::run_live_lanes(Inputs in, const Mask& mapped, Dim size) const {
  const GraphPtr test = batch_graph(*test_, mapped, size, {true})->graph;
  const GraphPtr body = batch_graph(*body_, mapped, size, Mask(carries_, true))->graph;
  const Arrays consts = in.first(consts_).to_vector();
  const auto step = [&](const Arrays& carry) {
    const Array& live = carry.back();
    const Inputs old = all_but_last(carry);
    const Arrays updated = evaluate(*body, with_stand_ins(*this, live, concatenated(consts, old), mapped));
    const Arrays next = select_lanes(live, updated, old);
    return concatenated(next, {live & evaluate(*test, concatenated(consts, next))[0]});
  };
  const auto any_is_live = [](const Arrays& carry) { return lax::reduce_or(carry.back(), {0}); };
  const Arrays start = concatenated(in.from(consts_).to_vector(), evaluate(*test, in));
  return all_but_last(flat::while_loop(any_is_live, step, start)).to_vector();
}

ControlFlow::Needs While::needs(const Mask& wanted) const { return body_needs(wanted, needed_inputs(*test_, {true})); }

Op While::pruned(const Needs& needs) const {
  const Positions inputs = positions_of(needs.operands);
  return make_op<While>(rewired(*test_, inputs, {0}), rewired(*body_, inputs, positions_of(needs.results)));
}

}  // namespace lisse
