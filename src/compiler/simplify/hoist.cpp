// Moving work out of loops.

#include <algorithm>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "ir/constant.h"
#include "ir/graph_copier.h"
#include "primitives/dot.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "primitives/views.h"
#include "transforms/batch.h"
#include "transforms/control/primitives.h"
#include "transforms/control/rewire.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

using Values = std::vector<ValueId>;

// What moves out of a loop may take as much memory as the loop's operands and results do, or this much if that is more.
constexpr double kLeastAllowance = 16 << 20;
// With more rows than this, the product of one step already makes good use of each weight that it reads.
constexpr int64_t kMostRowsInStep = 128;
// A smaller matrix is multiplied in registers.
constexpr int64_t kLeastWeights = 512;
// A cheaper operation is as quick to repeat as its result is to read.
constexpr int kCostWorthStoring = 8;
constexpr int kDeepestSum = 32;

// When a value of the body can be known.
enum class Known : uint8_t {
  kOnce,       // before the loop, and it is the same at every step
  kForAll,     // before the loop, for all the steps together
  kInItsStep,  // only by running the loop
};

// Values of a body, each with what the loop is given for it.
struct Bindings {
  Values values;
  Arrays arrays;

  void add(ValueId value, const Array& array) {
    values.push_back(value);
    arrays.push_back(array);
  }
  void add(const Bindings& more) {
    values = concatenated(std::move(values), more.values);
    arrays = concatenated(std::move(arrays), more.arrays);
  }
};

class Hoister {
 public:
  Hoister(const Loop& loop, Inputs in)
      : loop_(loop),
        scan_(loop.as<Scan>()),
        in_(in),
        length_(scan_ != nullptr ? scan_->length().value() : 0),
        graph_(merge_common_nodes(remove_dead_code(inline_calls(loop.body())))),
        body_(*graph_),
        uses_(body_.value_count()),
        known_(body_.value_count(), Known::kInItsStep),
        is_moved_(body_.value_count()),
        is_carried_(loop.carries(), true),
        stacked_(body_.outputs().begin() + static_cast<int64_t>(loop.carries()), body_.outputs().end()) {
    for (const ValueId output : body_.outputs()) ++uses_[output];
    for (const Node& node : body_.nodes()) {
      for (const ValueId input : node.inputs) ++uses_[input];
    }
    for (const ArrayType& type : concatenated(types_of(in), loop.infer(types_of(in))))
      allowance_ += static_cast<double>(type.nbytes());
    allowance_ = std::max(allowance_, kLeastAllowance);
  }

  Arrays run(Rewriter& outer) {
    sort_inputs();
    find_known();
    for (size_t i = 0; length_ > 1 && i < loop_.carries(); ++i) try_to_defer(i);
    Values outputs = concatenated(selected(body_.outputs(), is_carried_), stacked_);
    hoist(outputs);

    Bindings all = constants_;
    const size_t carries = count_set(is_carried_);
    for (const size_t i : positions_of(is_carried_)) all.add(carry_input(i), in_[loop_.consts() + i]);
    all.add(slices_);
    const GraphPtr body = extracted(body_, all.values, outputs, /*with_effects=*/true);
    const Op op = scan_ != nullptr ? make_op<Scan>(body, constants_.values.size(), carries, length_, scan_->reverse())
                                   : make_op<While>(test_on(all.values), body);
    const Arrays results = outer.record(*op, all.arrays);

    stacks_ = Inputs(results).from(carries).to_vector();
    Arrays last = interleaved(is_carried_, results, selected(in_.from(loop_.consts()), negated(is_carried_)));
    for (const auto& [carry, term] : deferred_) last[carry] = lax::add(last[carry], total_of(term));
    return concatenated(last, Inputs(stacks_).first(body_.outputs().size() - loop_.carries()));
  }

 private:
  ValueId carry_input(size_t carry) const { return body_.inputs()[loop_.consts() + carry]; }
  int64_t size_of(ValueId value) const { return element_count(body_.type(value).shape).value(); }
  double bytes_of(ValueId value) const { return static_cast<double>(body_.type(value).nbytes()); }

  bool try_to_spend(double bytes) {
    if (bytes > allowance_) return false;
    allowance_ -= bytes;
    return true;
  }

  // What is added to the carry at each step, if that is all that happens to it.
  std::optional<ValueId> increment_of(size_t carry) const {
    const Node* sum = body_.producer(body_.outputs()[carry]);
    if (sum == nullptr || scalar_op_of(*sum->op) != ScalarOp::kAdd || !sum->inputs.contains(carry_input(carry)))
      return std::nullopt;
    return sum->inputs[sum->inputs[0] == carry_input(carry) ? 1 : 0];
  }

  // ---- Before the loop

  // A carry that never changes is a constant, and a counter's values are known beforehand.
  void sort_inputs() {
    for (size_t i = 0; i < in_.size(); ++i) {
      const ValueId input = body_.inputs()[i];
      const size_t carry = i - loop_.consts();
      if (i < loop_.consts() || (carry < loop_.carries() && body_.outputs()[carry] == input)) {
        if (i >= loop_.consts()) is_carried_[carry] = false;
        known_[input] = Known::kOnce;
        constants_.add(input, in_[i]);
      } else if (carry >= loop_.carries()) {
        known_[input] = Known::kForAll;
        slices_.add(input, in_[i]);
      } else if (const Array* step = counter_step(carry)) {
        known_[input] = Known::kForAll;
        counters_.emplace_back(carry, *step);
      }
    }
  }

  const Array* counter_step(size_t carry) const {
    const ArrayType& type = body_.type(carry_input(carry));
    if (length_ <= 1 || length_ > INT32_MAX || type.ndim() != 0 || (type.dtype != int32 && type.dtype != int64))
      return nullptr;
    const std::optional<ValueId> step = increment_of(carry);
    return step ? constant_of(body_, *step) : nullptr;
  }

  // Marks the values that are better computed before the loop.
  void find_known() {
    // How many of a value's elements aren't repeats, and the bytes for one step that computing it beforehand takes.
    std::vector<int64_t> distinct(body_.value_count());
    std::vector<double> bytes(body_.value_count());
    for (const ValueId input : body_.inputs()) distinct[input] = size_of(input);
    for (const Node& node : body_.nodes()) {
      const Lowering lowering = node.op->lowering();
      const bool is_view = lowering == Lowering::kView, is_local = is_view || lowering == Lowering::kPointwise;
      // A host routine might fail, or a nested loop never end, where a loop that makes no trip wouldn't run it.
      const bool must_stay = node.op->has_effect() || (lowering == Lowering::kHost && length_ == 0);
      Known known = must_stay ? Known::kInItsStep : Known::kOnce;
      int64_t read = 0;
      double needed = 0;
      for (const ValueId input : node.inputs) {
        known = std::max(known, known_[input]);
        read += distinct[input];
        needed += bytes[input];
      }
      if (known == Known::kForAll && !is_local && lowering != Lowering::kReduction &&
          node.op->as<DotGeneral>() == nullptr)
        known = Known::kInItsStep;
      for (const ValueId value : node.outputs) {
        known_[value] = known;
        const bool is_cheap = is_local && node.op->cost() < kCostWorthStoring;
        distinct[value] = is_cheap ? std::min(read, size_of(value)) : size_of(value);
        if (known == Known::kOnce) {
          is_moved_[value] = !is_view && !node.inputs.empty() && distinct[value] == size_of(value);
        } else if (known == Known::kForAll) {
          bytes[value] = needed + (is_view ? 0 : bytes_of(value));
          is_moved_[value] = is_worth_batching(node) && try_to_spend(bytes[value] * static_cast<double>(length_));
          if (is_moved_[value]) bytes[value] = 0;
        }
      }
    }
  }

  // Whether the node multiplies a few rows by the same weights at every step.
  bool is_worth_batching(const Node& node) const {
    const auto* dot = node.op->as<DotGeneral>();
    if (dot == nullptr || length_ <= 1) return false;
    const int rows = known_[node.inputs[0]] == Known::kOnce ? 1 : 0;
    const ValueId weights = node.inputs[1 - rows];
    const ArrayType& type = body_.type(node.inputs[rows]);
    return known_[weights] == Known::kOnce && size_of(weights) >= kLeastWeights &&
           element_count(pick(type.shape, dot->side(rows, type.ndim()).free)).value() <= kMostRowsInStep;
  }

  // Computes those of the marked values that the rest of the body reads, and gives them to the loop.
  void hoist(const Values& outputs) {
    Mask needed(body_.value_count());
    for (const ValueId output : outputs) needed[output] = true;
    Values once, for_all;
    for (auto node = body_.nodes().rbegin(); node != body_.nodes().rend(); ++node) {
      bool stays = node->op->has_effect();
      for (const ValueId value : node->outputs) {
        if (!needed[value]) continue;
        const bool is_once = known_[value] == Known::kOnce;
        const bool moves = is_moved_[value] && (!is_once || try_to_spend(bytes_of(value)));
        if (moves) (is_once ? once : for_all).push_back(value);
        stays = stays || !moves;
      }
      for (const ValueId input : node->inputs) needed[input] = needed[input] || stays;
    }
    constants_.add({once, evaluate(*extracted(body_, constants_.values, once), constants_.arrays)});
    if (for_all.empty()) return;

    Bindings sources = constants_;
    sources.add(slices_);
    for (const auto& [carry, step] : counters_) {
      const Array trips = lax::iota(step.dtype(), length_);
      sources.add(carry_input(carry),
                  in_[loop_.consts() + carry] + (scan_->reverse() ? length_ - 1 - trips : trips) * step);
    }
    Mask mapped(constants_.values.size());
    mapped.resize(sources.values.size(), true);
    slices_.add({for_all, for_all_steps(sources, mapped, for_all)});
  }

  Arrays for_all_steps(const Bindings& sources, const Mask& mapped, const Values& wanted) const {
    const GraphPtr step = extracted(body_, sources.values, wanted);
    return evaluate(*batch_graph(*step, mapped, length_, Mask(wanted.size(), true))->graph, sources.arrays);
  }

  GraphPtr test_on(const Values& inputs) const {
    const auto test = [&](const Arrays& all) {
      Arrays own;
      for (const ValueId input : body_.inputs())
        own.push_back(all[std::find(inputs.begin(), inputs.end(), input) - inputs.begin()]);
      return evaluate(*loop_.as<While>()->test(), own);
    };
    return stage_closed(test, body_.types(inputs));
  }

  // ---- After the loop

  // A carry that only adds up products, as a weight's gradient does, is one product of their stacked operands.
  void try_to_defer(size_t carry) {
    const std::optional<ValueId> term = increment_of(carry);
    Values factors;
    if (!term || uses_[carry_input(carry)] != 1 || uses_[body_.outputs()[carry]] != 1 ||
        !is_sum_of_products(*term, factors))
      return;
    Values stacked = stacked_;
    double bytes = 0;
    for (const ValueId factor : factors) {
      const ValueId source = source_of(factor);
      if (std::count(stacked.begin(), stacked.end(), source) +
              std::count(slices_.values.begin(), slices_.values.end(), source) >
          0)
        continue;
      stacked.push_back(source);
      bytes += bytes_of(source) * static_cast<double>(length_);
    }
    if (!try_to_spend(bytes)) return;
    stacked_ = std::move(stacked);
    is_carried_[carry] = false;
    deferred_.emplace_back(carry, *term);
  }

  bool is_sum_of_products(ValueId value, Values& factors, int depth = 0) const {
    const Node* node = body_.producer(value);
    if (node == nullptr || uses_[value] != 1 || depth > kDeepestSum) return false;
    if (const auto* dot = node->op->as<DotGeneral>()) {
      factors = concatenated(std::move(factors), node->inputs);
      const Shape summed = pick(body_.type(node->inputs[0]).shape, dot->dimensions().lhs_contracting);
      return known_[node->inputs[0]] != Known::kOnce && known_[node->inputs[1]] != Known::kOnce &&
             element_count(summed).value() <= kMostRowsInStep && size_of(value) >= kLeastWeights;
    }
    return (rearranges(*node) || scalar_op_of(*node->op) == ScalarOp::kAdd) &&
           std::all_of(node->inputs.begin(), node->inputs.end(),
                       [&](ValueId term) { return is_sum_of_products(term, factors, depth + 1); });
  }

  static bool rearranges(const Node& node) {
    return node.op->as<Reshape>() != nullptr || node.op->as<Transpose>() != nullptr;
  }

  ValueId source_of(ValueId value) const {
    while (body_.producer(value) != nullptr && rearranges(*body_.producer(value)))
      value = body_.producer(value)->inputs[0];
    return value;
  }

  // The value at every step.
  Array stack_of(ValueId value) const {
    Bindings stacks = slices_;
    stacks.add({stacked_, stacks_});
    const ValueId source = source_of(value);
    const Array& stack =
        stacks.arrays[std::find(stacks.values.begin(), stacks.values.end(), source) - stacks.values.begin()];
    return for_all_steps({{source}, {stack}}, {true}, {value})[0];
  }

  // The sum of the value over the steps.
  Array total_of(ValueId value) const {
    const Node& node = *body_.producer(value);
    const auto* dot = node.op->as<DotGeneral>();
    Arrays operands;
    for (const ValueId input : node.inputs) operands.push_back(dot != nullptr ? stack_of(input) : total_of(input));
    if (dot == nullptr) return evaluate(node, operands)[0];
    const LocationScope scope(node.where);
    const lax::DotDimensions& d = dot->dimensions();
    return lax::dot_general(
        operands[0], operands[1],
        {joined(Axes{0}, shifted(d.lhs_contracting, 1)), joined(Axes{0}, shifted(d.rhs_contracting, 1)),
         shifted(d.lhs_batch, 1), shifted(d.rhs_batch, 1)});
  }

  const Loop& loop_;
  const Scan* scan_;
  Inputs in_;
  int64_t length_;  // 0 if it isn't known
  GraphPtr graph_;
  const Graph& body_;
  double allowance_ = 0;

  std::vector<int> uses_;  // these three are for each value
  std::vector<Known> known_;
  Mask is_moved_;

  Bindings constants_, slices_;
  Mask is_carried_;                                   // for each carry: whether the new loop has it
  std::vector<std::pair<size_t, Array>> counters_;    // a carry, and its step
  std::vector<std::pair<size_t, ValueId>> deferred_;  // a carry, and what each step adds to it
  Values stacked_;
  Arrays stacks_;
};

std::optional<Arrays> hoist_from_loop(Rewriter& graph, const Primitive& op, Inputs in) {
  const auto* loop = op.as<Loop>();
  return loop == nullptr ? std::nullopt : std::optional(Hoister(*loop, in).run(graph));
}

}  // namespace

GraphPtr hoist_from_loops(const GraphPtr& graph) {
  const auto is_loop = [](const Node& node) { return node.op->as<Loop>() != nullptr; };
  if (std::none_of(graph->nodes().begin(), graph->nodes().end(), is_loop)) return graph;
  return without_unused(*rewrite(*graph, {hoist_from_loop}));
}

}  // namespace lisse
