// Visiting the states of a loop in reverse, by Griewank's binomial checkpointing.
//
// With s slots, and no step recomputed more than r times, C(s + r, s) steps can be reversed: go forward C(s + r - 1, s)
// of them, save that state, reverse what follows it with a slot fewer, and then what precedes it with a repeat fewer.
// With 16 slots, a thousand trips take r = 4 and a million r = 9.

#include "lisse/control_flow.h"
#include "primitives/indexing.h"
#include "primitives/rules.h"
#include "transforms/control/loop.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

constexpr int64_t kSlots = 16;
constexpr int64_t kRepeats = 48;  // enough for 3e14 trips

// Row d is for when d slots hold earlier states, and has C(s + r, s) for each r.
Array reversible_steps() {
  std::vector<int64_t> table(kSlots * kRepeats);
  for (int64_t depth = 0; depth < kSlots; ++depth) {
    int64_t steps = 1;
    for (int64_t r = 0; r < kRepeats; ++r) {
      table[depth * kRepeats + r] = steps;
      steps = steps * (kSlots - depth + r + 1) / (r + 1);
    }
  }
  return Array::from_vector(table, Shape{kSlots, kRepeats}, {nullptr});
}

Array row_of(const Array& stack, const Array& row) { return lax::squeeze(gather(stack, {row}, {{0}, {1}}), {0}); }

// Writes nothing if there is no such row.
Array with_row(const Array& stack, const Array& row, const Array& value) {
  return scatter(stack, {row}, lax::expand_dims(value, {0}), {{0}, {1}});
}

Arrays repeated(const Array& times, const flat::Function& step, const Arrays& state) {
  const auto body = [&](const Arrays& carry) {
    return concatenated(Arrays{carry[0] - 1}, step(Inputs(carry).from(1).to_vector()));
  };
  const Arrays last =
      flat::while_loop([](const Arrays& carry) { return carry[0] > 0; }, body, concatenated(Arrays{times}, state));
  return Inputs(last).from(1).to_vector();
}

}  // namespace

Arrays replay_backwards(const Array& trips, const Arrays& first, const flat::Function& advance, const Retreat& retreat,
                        const Arrays& total) {
  // The carry is the number of states still to visit, the top slot, the slots' times and states, and the total.
  constexpr size_t kStacks = 3;
  const Array zero = Array::scalar(0, {int64}, {nullptr}), table = reversible_steps();
  Arrays start{trips, zero, lax::broadcast(zero, {kSlots})};
  for (const Array& leaf : first) start.push_back(lax::broadcast(leaf, {kSlots}));

  const auto body = [&](const Arrays& carry) {
    const Array &left = carry[0], &top = carry[1], &times = carry[2];
    const Inputs stacks = Inputs(carry).from(kStacks).first(first.size());
    const Array time = row_of(times, top), steps = left - time, reach = row_of(table, top);
    const Array stride = lax::reduce_max(lax::select(reach < steps, reach, zero), {0});
    Arrays state;
    for (const Array& stack : stacks) state.push_back(row_of(stack, top));
    state = repeated(stride, advance, state);

    // The last state left is visited at once, which frees its slot if it had one. Any other takes the next slot.
    const Array is_last = stride == steps - 1, above = top + 1;
    Arrays next{left - cast(is_last, {int64}), lax::select(is_last, top - cast(stride == 0, {int64}), above),
                with_row(times, above, time + stride)};
    for (size_t i = 0; i < stacks.size(); ++i) next.push_back(with_row(stacks[i], above, state[i]));
    const auto visit = [&](const Arrays& so_far) { return retreat(state, so_far); };
    const auto wait = [](const Arrays& so_far) { return so_far; };
    const Arrays so_far = Inputs(carry).from(next.size()).to_vector();
    return concatenated(std::move(next), flat::cond(is_last, visit, wait, so_far));
  };
  const Arrays last =
      flat::while_loop([](const Arrays& carry) { return carry[0] > 0; }, body, concatenated(start, total));
  return Inputs(last).from(start.size()).to_vector();
}

}  // namespace lisse
