#include "transforms/control/lanes.h"

#include "lisse/control_flow.h"
#include "primitives/indexing.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

Array select_in(const Array& live, const Array& updated, const Array& old) {
  return lax::select(lax::expand_dims(live, axis_range(1, updated.ndim())), updated, old);
}

bool joins_lanes(const Primitive& op) { return !axis_of_rule().empty() && uses_axis(op, axis_of_rule()); }

}  // namespace

Arrays with_stand_ins(const Primitive& op, const Array& live, Inputs values, const Mask& mapped) {
  if (joins_lanes(op)) return values.to_vector();
  const Array first = lax::argmax(cast(live, {int32}), 0, int64);
  Arrays results = values.to_vector();
  for (const size_t i : positions_of(mapped)) {
    results[i] = select_in(live, values[i], lax::stop_gradient(gather(values[i], {first}, {{0}, {1}})));
  }
  return results;
}

Arrays select_lanes(const Array& live, Inputs updated, Inputs old) {
  Arrays results;
  for (size_t i = 0; i < updated.size(); ++i) results.push_back(select_in(live, updated[i], old[i]));
  return results;
}

std::optional<Batched> batch_without_stand_ins(const Primitive& op, Inputs in, const Mask& mapped, Dim size) {
  if (joins_lanes(op) || (size != 0 && can_repeat(op))) return std::nullopt;
  const Arrays results = apply_traced(in, [&](const Arrays& all) {
    const Arrays shared = selected(all, negated(mapped));
    const auto one_lane = [&](const Arrays& own) { return op.bind(interleaved(mapped, own, shared)); };
    return flat::map(one_lane, selected(all, mapped));
  });
  return Batched{results, Mask(results.size(), true)};
}

}  // namespace lisse
