#include "transforms/attention/attention.h"

#include <algorithm>

#include "primitives/rules.h"
#include "transforms/jvp.h"
#include "transforms/masks.h"
#include "transforms/split.h"
#include "transforms/transpose.h"

namespace lisse {
namespace {

using enum AttentionRole;
using Pass = AttentionPrimitive::Pass;

constexpr std::string_view kNames[] = {"attention", "attention_tangent", "attention_backward"};
constexpr std::pair<AttentionRole, AttentionRole> kSlopes[] = {
    {kQuery, kQuerySlope}, {kKey, kKeySlope}, {kValue, kValueSlope}, {kBias, kBiasSlope}};

// The role whose shape this one has.
AttentionRole primal_of(AttentionRole role) {
  for (const auto& [primal, slope] : kSlopes) {
    if (role == slope) return primal;
  }
  return role;
}

AttentionRoles roles_of(const AttentionArrays& arrays) {
  AttentionRoles roles;
  for (size_t i = 0; i < arrays.items.size(); ++i) {
    if (!arrays.items[i].is_null()) roles.push_back(static_cast<AttentionRole>(i));
  }
  return roles;
}

Arrays listed(const AttentionArrays& arrays, const AttentionRoles& roles) {
  Arrays list;
  for (const AttentionRole role : roles) list.push_back(arrays[role]);
  return list;
}

Arrays bind_pass(Pass pass, const AttentionArrays& in, const AttentionSettings& settings, AttentionRoles results) {
  const AttentionRoles operands = roles_of(in);
  return make_op<AttentionPrimitive>(pass, settings, operands, std::move(results))->bind(listed(in, operands));
}

Ints numbers_of(const AttentionRoles& roles) {
  Ints numbers;
  for (const AttentionRole role : roles) numbers.push_back(static_cast<int64_t>(role));
  return numbers;
}

AttentionRoles parse_roles(const Ints& numbers) {
  AttentionRoles roles;
  for (const int64_t number : numbers) {
    if (number < 0 || number >= static_cast<int64_t>(kCount))
      throw ValueError(fmt::format("attention has no role {}", number));
    roles.push_back(static_cast<AttentionRole>(number));
  }
  return roles;
}

PrimitiveEntry entry(Pass pass, std::string_view roles, std::string_view more_operands) {
  const std::string name(kNames[static_cast<size_t>(pass)]);
  const auto make = [pass](const Attributes& a) {
    const AttentionSettings settings{{a.integer("behind"), a.integer("ahead"), a.integer("blind_is_nan") != 0},
                                     a.integer("row_axis")};
    return make_op<AttentionPrimitive>(pass, settings, parse_roles(a.ints("operands")), parse_roles(a.ints("results")));
  };
  return {name, make, PrimitiveEntry::kSomeOperands,
          fmt::format("{}{{behind=2, ahead=1, blind_is_nan=0, row_axis=0, {}}} f32[2,3,4] f32[1,5,4] f32[1,5,6] "
                      "f32[2,1,5] f32[1,1,1] {}",
                      name, roles, more_operands)};
}

const RegisterPrimitives kAttentionPrimitives({
    entry(Pass::kForward, "operands=[0,1,2,3,4,7], results=[8,9,10]", "i32[2,1,1]"),
    entry(Pass::kTangent, "operands=[0,1,2,3,4,8,9,10,14], results=[8]", "f32[3,2,6] f32[2,3,1] f32[2,3,1] f32[1,5,4]"),
    entry(Pass::kBackward, "operands=[0,1,2,3,4,9,10,11,12], results=[13,14,15,16]",
          "f32[2,3,1] f32[2,3,1] f32[2,3,6] f32[2,3,1]"),
});

}  // namespace

AttentionArrays attend(const AttentionArrays& in, const AttentionSettings& settings) {
  const Arrays results = bind_pass(Pass::kForward, in, settings, {kOutput, kPeak, kTotal});
  AttentionArrays out;
  out[kOutput] = move_axis(results[0], settings.row_axis, results[0].ndim() - 2);
  out[kPeak] = results[1];
  out[kTotal] = results[2];
  return out;
}

Arrays attend_backward(const AttentionArrays& in, const AttentionSettings& settings) {
  return bind_pass(Pass::kBackward, in, settings, {kQuerySlope, kKeySlope, kValueSlope});
}

AttentionArrays AttentionPrimitive::named(Inputs in) const {
  AttentionArrays arrays;
  for (size_t i = 0; i < in.size(); ++i) arrays[operands_[i]] = in[i];
  return arrays;
}

int64_t AttentionPrimitive::row_axis(AttentionRole result, int64_t ndim) const {
  return result == kPeak || result == kTotal || result == kBiasSlope ? ndim - 2 : settings_.row_axis;
}

Arrays AttentionPrimitive::rebind(const AttentionArrays& in, const AttentionSettings& settings) const {
  return bind_pass(pass_, in, settings, results_);
}

Arrays AttentionPrimitive::expand(Inputs in) const {
  const AttentionArrays arrays = named(in);
  AttentionArrays out;
  if (pass_ == Pass::kTangent) {
    AttentionArrays slopes;
    for (const auto& [primal, slope] : kSlopes) slopes[primal] = arrays[slope];
    const auto output = [&](const Arrays& x) { return Arrays{plain_forward(named(x), settings_.rules)[kOutput]}; };
    const Duals duals = run_jvp(output, in, listed(slopes, operands_));
    out[kOutput] = or_zeros(duals.tangents[0], duals.primals[0].type());
  } else {
    out = (pass_ == Pass::kForward ? plain_forward : plain_backward)(arrays, settings_.rules);
  }
  const int64_t ndim = in[0].ndim();
  for (const AttentionRole role : results_) out[role] = move_axis(out[role], ndim - 2, row_axis(role, ndim));
  return listed(out, results_);
}

std::string_view AttentionPrimitive::name() const { return kNames[static_cast<size_t>(pass_)]; }

Attributes AttentionPrimitive::attributes() const {
  return {{"behind", settings_.rules.behind},
          {"ahead", settings_.rules.ahead},
          {"blind_is_nan", int64_t{settings_.rules.blind_is_nan}},
          {"row_axis", settings_.row_axis},
          {"operands", numbers_of(operands_)},
          {"results", numbers_of(results_)}};
}

// Only batch axes share factors. Positions decide what is seen, and a softmax is no sum, so the rest can't be cut.
DimRule AttentionPrimitive::dims(Types in) const {
  const auto refuse = [&](const char* why) {
    throw ShapeError(fmt::format("{} cannot take {}", name(), describe(in)), {.detail = why});
  };
  if (in.size() != operands_.size()) refuse("each operand needs a role");
  const int64_t ndim = in[0].ndim(), rows = ndim - 2, columns = ndim - 1;
  if (settings_.row_axis < 0 || settings_.row_axis > rows) refuse("the axis of the rows is out of range");
  const auto shape_of = [&](AttentionRole role) -> const Shape& {
    if (!operands_.contains(role)) refuse("an operand is missing");
    const Shape& shape = in[operands_.index_of(role)].shape;
    if (static_cast<int64_t>(shape.size()) != ndim) refuse("the operands must have one rank");
    return shape;
  };
  shape_of(kScale);
  const Shape &query = shape_of(kQuery), &key = shape_of(kKey), &value = shape_of(kValue);

  DimRule rule;
  const Ints batch = rule.factors(rows);
  const auto factors_of = [&](AttentionRole role, bool is_result) {
    const AttentionRole primal = primal_of(role);
    Shape shape = query;
    if (primal == kKey || primal == kValue) shape = key;
    shape[columns] = primal == kQuery || primal == kKey                            ? query[columns]
                     : primal == kValue || role == kOutput || role == kOutputSlope ? value[columns]
                     : primal == kBias || role == kMask                            ? key[rows]
                                                                                   : 1;
    if (role == kScale || role == kQueryLengths || role == kKeyLengths) shape[rows] = 1;
    for (int64_t axis = 0; primal >= kBias && primal <= kKeyLengths && axis < ndim; ++axis) {
      if (shape_of(primal)[axis] == 1) shape[axis] = 1;
    }
    Ints factors;
    for (int64_t axis = 0; axis < ndim; ++axis) {
      const bool is_shared = axis < rows && (shape[axis] != 1 || query[axis] == 1);
      factors.push_back(is_shared ? batch[axis] : rule.factor(shape[axis]));
    }
    return is_result || role == kOutput ? pick(factors, moving_axis(rows, row_axis(role, ndim), ndim)) : factors;
  };
  for (const AttentionRole role : operands_) rule.operand(factors_of(role, false));
  for (const AttentionRole role : results_) rule.result(factors_of(role, true));
  return rule;
}

ElementType AttentionPrimitive::element(Types in) const {
  const DType dtype = in[0].dtype;
  bool fits = dtype == float32 || dtype == float64;
  for (size_t i = 0; i < in.size(); ++i) {
    const AttentionRole role = operands_[i];
    fits = fits && in[i].dtype == (role == kMask                                  ? bool_
                                   : role == kQueryLengths || role == kKeyLengths ? int32
                                                                                  : dtype);
  }
  if (!fits) throw DTypeError(fmt::format("{} cannot take {}", name(), describe(in)));
  return {dtype};
}

// Higher derivatives go through the plain form, which finds the weights from the queries and keys alone. So the peaks
// and totals need no tangents.
Duals AttentionPrimitive::jvp(Inputs primals, Inputs tangents) const {
  if (pass_ == Pass::kForward) return forward_jvp(primals, tangents);
  return run_jvp([this](const Arrays& in) { return expand(in); }, primals, tangents);
}

Duals AttentionPrimitive::forward_jvp(Inputs primals, Inputs tangents) const {
  const AttentionArrays slopes = named(tangents);
  if (!slopes[kScale].is_null()) {  // a scale that is learned goes into the query
    const auto with_scaled_query = [this](const Arrays& operands) {
      AttentionArrays in = named(operands);
      in[kQuery] = in[kQuery] * in[kScale];
      in[kScale] = lax::full(in[kScale].shape(), 1, in[kScale].dtype());
      return rebind(in, settings_);
    };
    return run_jvp(with_scaled_query, primals, tangents);
  }
  Duals duals{bind(primals), Arrays(results_.size())};
  AttentionArrays in = named(primals);
  for (size_t i = 0; i < results_.size(); ++i) in[results_[i]] = duals.primals[i];
  for (const auto& [primal, slope] : kSlopes) in[slope] = slopes[primal];
  duals.tangents[0] = bind_pass(Pass::kTangent, in, settings_, {kOutput})[0];
  return duals;
}

Arrays AttentionPrimitive::transpose(Inputs cotangents, Inputs known, Types in) const {
  if (pass_ == Pass::kForward) return Primitive::transpose(cotangents, known, in);
  if (pass_ == Pass::kBackward) {
    const Mask is_known = non_null(known), is_linear = negated(is_known);
    const Arrays constants = selected(known, is_known);
    const Staged linear = stage_linear([&](const Arrays& x) { return expand(interleaved(is_linear, x, constants)); },
                                       selected(in, is_linear));
    const Arrays operands = concatenated(Arrays(count_set(is_linear)), linear.captured);
    return interleaved(is_linear, run_transposed(*linear.graph, operands, cotangents));
  }
  const int64_t rows = in[0].ndim() - 2, columns = rows + 1;
  AttentionArrays arrays = named(known);
  const Array output = std::exchange(arrays[kOutput], {});
  const Array delta = lax::expand_dims(lax::reduce_sum(cotangents[0] * output, {columns}), {columns});
  arrays[kDelta] = move_axis(delta, settings_.row_axis, rows);
  arrays[kOutputSlope] = move_axis(cotangents[0], settings_.row_axis, rows);
  AttentionRoles wanted;
  for (const auto& [primal, slope] : kSlopes) {
    if (std::exchange(arrays[slope], {}).is_null() && operands_.contains(slope)) wanted.push_back(slope);
  }
  const Arrays slopes = bind_pass(Pass::kBackward, arrays, settings_, wanted);
  Arrays results(in.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    results[operands_.index_of(wanted[i])] = move_axis(slopes[i], row_axis(wanted[i], in[0].ndim()), rows);
  }
  return results;
}

Op AttentionPrimitive::batched(Dim /*size*/) const {
  return make_op<AttentionPrimitive>(pass_, AttentionSettings{settings_.rules, settings_.row_axis + 1}, operands_,
                                     results_);
}

// Operands that the examples share stay shared, and so their slopes are summed as they are found.
std::optional<Batched> AttentionPrimitive::batch(Inputs in, const Mask& mapped, Dim size) const {
  if (pass_ != Pass::kForward) return std::nullopt;
  const bool has_own_keys = mapped[operands_.index_of(kKey)] || mapped[operands_.index_of(kValue)];
  Arrays operands = in.to_vector();
  for (size_t i = 0; i < in.size(); ++i) {
    const AttentionRole role = operands_[i];
    const bool is_whole = role == kQuery || (has_own_keys && (role == kKey || role == kValue));
    if (!mapped[i]) operands[i] = lax::broadcast(in[i], {is_whole ? size : 1});
  }
  return Batched{batched(size)->bind(operands), Mask(results_.size(), true)};
}

}  // namespace lisse
