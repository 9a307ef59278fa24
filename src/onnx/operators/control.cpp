// If, Loop and Scan. Each becomes a primitive that holds its body, where the body keeps its shapes. ONNX doesn't ask
// that, so otherwise the branch that is taken is traced alone, or the loop is unrolled, at the cost of a graph break.
#include <algorithm>

#include "base/context.h"
#include "base/symbolic.h"
#include "ir/concrete.h"
#include "lisse/control_flow.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

// Thrown by a body that no primitive can hold.
struct IrregularBody {};

Values values_of(Span<Array> arrays) { return {arrays.begin(), arrays.end()}; }

Arrays tensors_in(Span<Value> values) {
  if (!std::ranges::all_of(values, &Value::is_tensor)) throw IrregularBody();
  return arrays_of(values);
}

void require_same_types(Span<Array> expected, Span<Array> found) {
  const auto same = [](const Array& a, const Array& b) { return a.dtype() == b.dtype() && a.shape() == b.shape(); };
  if (!std::ranges::equal(expected, found, same)) throw IrregularBody();
}

bool truth_of(const Use& use, const Value& condition) {
  const Array value = concrete_value(
      condition.array(), use.name().data(),
      "the model's shapes follow from this condition; call it outside vmap and export, or with fixed sizes");
  use.require(value.size() == 1, "needs one truth value as a condition, but got {}", value.type());
  return value.item().is_nonzero();
}

bool is_known_to_hold(const Use& use, const Value& condition) {
  return condition.is_known() && !condition.is_symbolic() && truth_of(use, condition);
}

Results branch(const Use& use) {
  const Block &if_true = use.body("then_branch"), &if_false = use.body("else_branch");
  const auto take_one = [&] { return use.frame().run(truth_of(use, use.value(0)) ? if_true : if_false, {}); };
  if (use.value(0).is_known() && !use.value(0).is_symbolic()) return take_one();
  std::optional<Arrays> other;
  const auto traced = [&](const Block& block) {
    return [&](const Arrays& /*none*/) {
      Arrays results = tensors_in(use.frame().run(block, {}));
      if (other) require_same_types(*other, results);
      other = results;
      return results;
    };
  };
  try {
    return flat::cond(use.scalar(0), traced(if_true), traced(if_false), {});
  } catch (const IrregularBody&) {
    return take_one();
  } catch (const Error&) {
    // The branch at fault may be one that is never taken with these shapes.
    if (concrete_value_or_null(use[0], "If").is_null()) throw;
    return take_one();
  }
}

// Makes random operators draw other numbers on each trip of a loop.
class TripKey {
 public:
  TripKey(Frame& frame, const Array& trip) : frame_(frame) { frame.trips.push_back(trip); }
  TripKey(const TripKey&) = delete;
  TripKey& operator=(const TripKey&) = delete;
  ~TripKey() { frame_.trips.pop_back(); }

 private:
  Frame& frame_;
};

// The body takes the trip's number, the condition and the carry. It gives the condition, the carry and what is stacked.
class Loop {
 public:
  explicit Loop(const Use& use) : use_(use), body_(use.body("body")) {
    use.require(use.inputs().size() >= 2 && body_.inputs.size() == use.inputs().size() &&
                    body_.outputs.size() + 1 >= body_.inputs.size(),
                "has a body whose inputs and outputs don't suit its own");
    use.require(use.has(0) || use.has(1), "has neither a trip count nor a condition, and would never end");
    initial_ = Span(use.inputs()).from(2);
  }

  Values run() const {
    try {
      if (has_known_count()) return as_scan();
      if (stacked_count() == 0) return as_while();
    } catch (const IrregularBody&) {        // NOLINT(bugprone-empty-catch): it is unrolled instead
    } catch (const ConcretizationError&) {  // NOLINT(bugprone-empty-catch): the trip's number may decide a shape
    }
    return unrolled();
  }

 private:
  size_t stacked_count() const { return body_.outputs.size() - 1 - initial_.size(); }

  bool has_known_count() const {
    if (!use_.has(0) || !use_.value(0).sizes()) return false;
    const Slot condition = body_.outputs[0];
    return !use_.has(1) || (is_known_to_hold(use_, use_.value(1)) &&
                            (condition == body_.inputs[1] || is_known_to_hold(use_, use_.frame().values[condition])));
  }

  Values trip(const Array& number, Span<Value> carry) const {
    const TripKey key(use_.frame(), number);
    Values inputs{number, Array::scalar(true, {bool_})};
    inputs.insert(inputs.end(), carry.begin(), carry.end());
    return use_.frame().run(body_, inputs);
  }

  Arrays traced_trip(const Array& number, Span<Array> carry) const {
    Arrays outputs = tensors_in(trip(number, values_of(carry)));
    require_same_types(carry, Span(outputs).from(1).first(carry.size()));
    return outputs;
  }

  Values as_scan() const {
    const auto step = [&](const Arrays& in) {
      const Arrays outputs = traced_trip(in.back(), Span(in).first(initial_.size()));
      return Span(outputs).from(1).to_vector();
    };
    return values_of(flat::scan(step, tensors_in(initial_), {lax::iota(int64, max_size(use_.size(0), 0))}));
  }

  // What is carried starts with the trip's number and the condition.
  Values as_while() const {
    const Array yes = Array::scalar(true, {bool_});
    const auto goes_on = [&](const Arrays& in) { return use_.has(0) ? in[1] & (in[0] < use_.scalar(0)) : in[1]; };
    const auto step = [&](const Arrays& in) {
      Arrays next = traced_trip(in[0], Span(in).from(2));
      next[0] = use_.has(1) ? reshape(next[0], {}) : yes;
      next.insert(next.begin(), in[0] + 1);
      return next;
    };
    Arrays initial = tensors_in(initial_);
    initial.insert(initial.begin(), {Array::scalar(0, {int64}), use_.has(1) ? use_.scalar(1) : yes});
    const Arrays last = flat::while_loop(goes_on, step, initial);
    return values_of(Span(last).from(2));
  }

  Values unrolled() const {
    const int64_t count = use_.has(0) ? use_.size(0).value() : INT64_MAX;
    Values carry = initial_.to_vector();
    std::vector<Arrays> stacks(stacked_count());
    bool goes_on = !use_.has(1) || truth_of(use_, use_.value(1));
    for (int64_t number = 0; number < count && goes_on; ++number) {
      poll_interrupt();
      const Values outputs = trip(Array::scalar(number, {int64}), carry);
      carry = Span(outputs).from(1).first(carry.size()).to_vector();
      for (size_t i = 0; i < stacks.size(); ++i) stacks[i].push_back(outputs[1 + carry.size() + i].array());
      goes_on = !use_.has(1) || truth_of(use_, outputs[0]);
    }
    for (size_t i = 0; i < stacks.size(); ++i)
      carry.emplace_back(stacks[i].empty() ? empty_stack(i) : stack(stacks[i]));
    return carry;
  }

  // With no trip made, the body is traced only for the type of what it would stack.
  Array empty_stack(size_t which) const {
    const auto first_trip = [&](const Arrays& /*none*/) {
      return Arrays{trip(Array::scalar(0, {int64}), initial_)[1 + initial_.size() + which].array()};
    };
    const ArrayType type = flat::eval_shape(first_trip, {})[0];
    return zeros(joined({0}, type.shape), type.dtype);
  }

  const Use& use_;
  const Block& body_;
  Span<Value> initial_;
};

// The operands are the carry, and then what is sliced.
Arrays scanned(const Use& use, Span<Array> operands) {
  const Block& body = use.body("body");
  const int64_t sliced_count = use.integer("num_scan_inputs");
  use.require(
      sliced_count > 0 && sliced_count <= std::ssize(operands) && body.outputs.size() >= operands.size() - sliced_count,
      "has a body whose inputs and outputs don't suit its own");
  const size_t carried = operands.size() - sliced_count, stacked_count = body.outputs.size() - carried;
  const auto listed = [&](std::string_view attribute, size_t count) {
    const Ints values = use.integers(attribute, Ints(count, 0));
    use.require(values.size() == count, "needs {} numbers as its {}, but got {}", count, attribute, values);
    return values;
  };
  const Ints input_axes = listed("scan_input_axes", sliced_count),
             output_axes = listed("scan_output_axes", stacked_count);
  const Ints input_ways = listed(use.opset() < 9 ? "directions" : "scan_input_directions", sliced_count);
  const Ints output_ways = listed("scan_output_directions", stacked_count);
  const auto turned = [](const Array& x, int64_t way) { return way != 0 ? flip(x, 0) : x; };

  Arrays sliced;
  for (int64_t i = 0; i < sliced_count; ++i)
    sliced.push_back(turned(moveaxis(operands[carried + i], input_axes[i], 0), input_ways[i]));
  sliced.push_back(positions(sliced[0].dim(0)));
  const auto step = [&](const Arrays& in) {
    const TripKey key(use.frame(), in.back());
    return arrays_of(use.frame().run(body, values_of(Span(in).first(operands.size()))));
  };
  Arrays results = flat::scan(step, operands.first(carried).to_vector(), sliced);
  for (size_t i = 0; i < stacked_count; ++i)
    results[carried + i] = moveaxis(turned(results[carried + i], output_ways[i]), 0, output_axes[i]);
  return results;
}

Results scan(const Use& use) {
  if (use.opset() >= 9) return scanned(use, arrays_of(use.inputs()));
  // The first Scan had the lengths of its sequences as an operand, and a batch axis in all the others.
  use.require(!use.inputs().empty() && !use.has(0), "of opset 8 is supported only without sequence_lens");
  return flat::map([&](const Arrays& example) { return scanned(use, example); }, arrays_of(Span(use.inputs()).from(1)));
}

constexpr Operator kControlOperators[] = {
    {"If", branch, {.read = {0}}},
    {"Loop", [](const Use& use) -> Results { return Loop(use).run(); }, {.read = {0, 1}}},
    {"Scan", scan},
};

}  // namespace

Span<Operator> control_operators() { return {kControlOperators, std::size(kControlOperators)}; }

}  // namespace lisse::onnx
