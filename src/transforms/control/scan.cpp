#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/control/loop.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"
#include "transforms/split.h"

namespace lisse {
namespace {

Op parse_scan(const Attributes& a) {
  const Shape& length = a.shape("length");
  if (length.size() != 1 || (length[0].is_static() && length[0].value() < 0)) {
    throw ValueError(fmt::format("scan needs one length, but got {}", length));
  }
  return make_op<Scan>(a.graph("body"), a.integer("consts"), a.integer("carries"), length[0],
                       a.integer("reverse") != 0);
}

const RegisterPrimitives kScanPrimitives({
    {"scan", parse_scan, PrimitiveEntry::kAnyOperands,
     "scan{consts=1, carries=1, length=[4], reverse=0, body=graph(%0: f32[3], %1: f32[3], %2: f32[3]) {\n"
     "%3: f32[3] = mul %0 %1\n%4: f32[3] = add %3 %2\n%5: f32[3] = sin %4\nreturn %5 %3\n}} f32[3] f32[3] f32[4,3]"},
});

// Swaps the first two axes of the marked arrays from `start` on.
Arrays with_axes_swapped(Arrays arrays, const Mask& marked, size_t start) {
  for (size_t i = start; i < arrays.size(); ++i) {
    if (marked[i]) arrays[i] = move_axis(arrays[i], 0, 1);
  }
  return arrays;
}

// The outputs of a loop's body that are the same at every step, computed once. The others are null.
Arrays invariant_outputs(const GraphPtr& body, Inputs consts, size_t first_wanted) {
  Mask varying(consts.size());
  varying.resize(body->inputs().size(), true);
  const auto parts = split_graph(*without_effects(body), varying);
  Mask wanted = negated(parts->unknown_outputs);
  Positions outputs;
  size_t next = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!wanted[i]) continue;
    wanted[i] = i >= first_wanted;
    if (wanted[i]) outputs.push_back(next);
    ++next;
  }
  return interleaved(wanted, evaluate(*with_outputs(*parts->known, outputs), consts));
}

}  // namespace

Attributes Scan::attributes() const {
  return {{"consts", static_cast<int64_t>(consts_)},
          {"carries", static_cast<int64_t>(carries_)},
          {"length", Shape{length_}},
          {"reverse", int64_t{reverse_}},
          {"body", body_}};
}

std::vector<ArrayType> Scan::infer(Types in) const {
  require_steady_carry();
  std::vector<ArrayType> slices = in.to_vector(), results = body_->types(body_->outputs());
  for (size_t i = consts_ + carries_; i < in.size(); ++i) {
    if (in[i].ndim() == 0 || in[i].shape[0] != length_) {
      throw ShapeError(fmt::format("scan cannot take {} slices of {}", length_, in[i]));
    }
    slices[i].shape.erase(slices[i].shape.begin());
  }
  require_inputs(*body_, slices);
  for (size_t i = carries_; i < results.size(); ++i) results[i].shape = with_leading(length_, results[i].shape);
  return results;
}

Op Scan::with_body(GraphPtr body, size_t consts, size_t carries) const {
  return make_op<Scan>(std::move(body), consts, carries, length_, reverse_);
}

Duals Scan::jvp(Inputs primals, Inputs tangents) const {
  return loop_jvp(primals, tangents, [&](GraphPtr body, const Mask& /*nonzero*/, size_t consts, size_t carries) {
    return with_body(std::move(body), consts, carries);
  });
}

// After split() the whole carry is linear, though it may start from zeros, which are known.
Arrays Scan::transpose(Inputs cotangents, Inputs known, Types /*in*/) const {
  Mask is_known = non_null(known);
  for (size_t i = 0; i < carries_; ++i) is_known[consts_ + i] = false;
  const BackwardStep backward(*body_, consts_, carries_, is_known, non_null(cotangents));
  const Arrays residuals = selected(known, is_known), start = backward.start(cotangents);
  const Inputs stacked = cotangents.from(carries_);
  const size_t consts = consts_in(is_known), slices = residuals.size() - consts;

  Arrays operands = concatenated(residuals, selected(stacked, non_null(stacked)));
  operands.insert(operands.begin() + static_cast<int64_t>(consts), start.begin(), start.end());
  std::vector<ArrayType> types = types_of(operands);
  for (size_t i = consts + start.size(); i < types.size(); ++i) types[i].shape.erase(types[i].shape.begin());
  const auto step = [&](const Arrays& all) {
    const Inputs in(all), sliced = in.from(consts + start.size());
    return backward(concatenated(in.first(consts).to_vector(), sliced.first(slices)),
                    in.from(consts).first(start.size()), sliced.from(slices));
  };
  const Op op = make_op<Scan>(stage_closed(step, types), consts, start.size(), length_, !reverse_);
  return interleaved(backward.nonzero_inputs(), op->bind(operands));
}

// A residual is stacked only if it varies from step to step, and isn't in a stack already.
std::optional<Arrays> Scan::split(SplitTrace& trace, Inputs in) const {
  const Mask unknown =
      settled(trace.unknown(in), [&](const Mask& inputs) { return split_graph(*body_, inputs)->unknown_outputs; });
  const Mask known = negated(unknown);
  const auto parts = split_graph(*body_, unknown, carry_part(unknown));
  const Graph& first = *parts->known;
  const Arrays operands = selected(in, known);
  const size_t consts = consts_in(known), carries = carries_in(known), total = first.outputs().size();
  const size_t results = count_set(negated(parts->unknown_outputs));

  Arrays residuals = invariant_outputs(parts->known, Inputs(operands).first(consts), results);
  const Mask is_invariant = non_null(residuals);
  Positions outputs = positions_below(results), places(total);
  for (size_t i = results; i < total; ++i) {
    if (is_invariant[i]) continue;
    if (const std::optional<size_t> input = forwarded_input(first, i); input && *input >= consts + carries) {
      residuals[i] = operands[*input];
      continue;
    }
    size_t& place = places[i] = carries;
    while (place < results && first.outputs()[place] != first.outputs()[i]) ++place;
    if (place < results) continue;
    place = outputs.size();
    outputs.push_back(i);
  }
  const Arrays early = with_body(with_outputs(first, outputs), consts, carries)->bind(operands);

  // The second loop takes the invariant residuals before its own operands, and the others after them.
  const Arrays own = selected(in, unknown);
  Positions order = positions_below(own.size());
  Arrays all = own;
  for (size_t i = results; i < total; ++i) {
    order.insert(is_invariant[i] ? order.begin() : order.end(), all.size());
    all.push_back(residuals[i].is_null() ? early[places[i]] : residuals[i]);
  }
  Arrays ordered;
  for (const size_t position : order) ordered.push_back(all[position]);
  const GraphPtr second = rewired(*parts->unknown, order, positions_below(parts->unknown->outputs().size()));
  const Op rest = with_body(second, count_set(is_invariant) + consts_in(unknown), carries_in(unknown));
  return interleaved(parts->unknown_outputs, trace.record(*rest, ordered), early);
}

std::optional<Batched> Scan::batch(Inputs in, const Mask& mapped, Dim size) const {
  const Mask all =
      settled(mapped, [&](const Mask& inputs) { return batch_graph(*body_, inputs, size)->mapped_outputs; });
  const auto derived = batch_graph(*body_, all, size, carry_part(all));
  const Arrays operands =
      with_axes_swapped(map_also({in.to_vector(), mapped}, all, size).values, all, consts_ + carries_);
  const Arrays results = with_body(derived->graph, consts_, carries_)->bind(operands);
  return Batched{with_axes_swapped(results, derived->mapped_outputs, carries_), derived->mapped_outputs};
}

Op Scan::pruned(const Needs& needs) const {
  return with_body(rewired(*body_, positions_of(needs.operands), positions_of(needs.results)),
                   consts_in(needs.operands), carries_in(needs.operands));
}

}  // namespace lisse
