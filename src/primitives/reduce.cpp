#include "primitives/reduce.h"

#include <algorithm>

#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse {
namespace {

using enum ScalarOp;

// The dtypes are those that the combining operation takes.
ElementType combined_element(ScalarOp op, const ArrayType& x, Span<ScalarOp> allowed) {
  if (std::find(allowed.begin(), allowed.end(), op) == allowed.end()) {
    throw ValueError(fmt::format("cannot reduce by {}", name_of(op)));
  }
  return Elementwise::of(op).element({x, x});
}

// x moved `distance` places along `axis`, toward the end if that is positive.
Array shifted_along(const Array& x, int64_t axis, int64_t distance, const Scalar& fill) {
  std::vector<lax::Padding> padding(x.ndim());
  padding[axis] = {distance, -distance};
  return lax::pad(x, fill, padding);
}

// For each element, the product of the others along `axes`. There is no division, so zeros are no special case.
Array products_of_others(const Array& x, const Axes& axes) {
  const Axes kept = other_axes(axes, x.ndim()), order = joined(kept, axes);
  const Array rows =
      lax::reshape(lax::transpose(x, order), joined(pick(x.shape(), kept), {element_count(pick(x.shape(), axes))}));
  const int64_t last = rows.ndim() - 1;
  const Array others =
      lax::cumprod(shifted_along(rows, last, 1, 1), last) * lax::cumprod(shifted_along(rows, last, -1, 1), last, true);
  return lax::transpose(lax::reshape(others, pick(x.shape(), order)), inverse_permutation(order));
}

Array arg_extreme(ScalarOp op, const Array& operand, int64_t axis, DType index_dtype) {
  const char* name = op == kMax ? "argmax" : "argmin";
  axis = normalize_axis(axis, operand.type(), name);
  const Dim length = operand.shape()[axis];
  if (length == 0)
    throw ShapeError(fmt::format("{} has no answer along the empty axis {} of {}", name, axis, operand.type()));
  const Array x = lax::stop_gradient(operand);
  Array is_extreme = x == lax::expand_dims(reduce_by(op, x, {axis}), {axis});
  if (is_inexact(x.dtype())) is_extreme = is_extreme | (x != x);
  const Array positions = lax::broadcasted_iota(index_dtype, x.shape(), axis);
  return lax::reduce_min(lax::select(is_extreme, positions, size_operand(length - 1)), {axis});
}

Array cumulative(ScalarOp op, const Array& x, int64_t axis, bool reverse) {
  return make_op<Cumulative>(op, normalize_axis(axis, x.type(), "a cumulative operation"), reverse)->bind_one({x});
}

const RegisterPrimitives kReducePrimitives({
    {"reduce",
     [](const Attributes& a) { return make_op<Reduce>(scalar_op_named(a.text("op")), sorted(a.ints("axes"))); }, 1,
     R"(reduce{op="mul", axes=[0,2]} f32[2,4,3])"},
    {"cumulative",
     [](const Attributes& a) {
       return make_op<Cumulative>(scalar_op_named(a.text("op")), a.integer("axis"), a.integer("reverse") != 0);
     },
     1, R"(cumulative{op="mul", axis=1, reverse=1} f32[2,5])"},
});

}  // namespace

DimRule Reduce::dims(Types in) const {
  require_axes(axes_, in[0].ndim(), name());
  if ((op_ == kMax || op_ == kMin) && pick(in[0].shape, axes_).contains(0)) {
    throw ShapeError(
        fmt::format("{} has no answer along the axes {} of {}, which hold no element", name_of(op_), axes_, in[0]));
  }
  DimRule rule;
  const Ints operand = rule.factors(in[0].ndim());
  return rule.operand(operand).result(pick(operand, other_axes(axes_, in[0].ndim())));
}

ElementType Reduce::element(Types in) const {
  return combined_element(op_, in[0], {kAdd, kMul, kMax, kMin, kAnd, kOr, kXor});
}

Array Reduce::tangent(Inputs primals, Inputs tangents, const Array& result) const {
  const Array& x = primals[0];
  if (x.size() == 0) return {};
  if (op_ == kMul) return lax::reduce_sum(tangents[0] * products_of_others(x, axes_), axes_);
  // Equal extremes share the derivative.
  const Array chosen = x == lax::expand_dims(result, axes_);
  const ElementType wide{is_half(x.dtype()) ? float32 : x.dtype(), x.weak()};
  const Array total = lax::reduce_sum(lax::select(chosen, cast(tangents[0], wide), 0), axes_);
  return cast(total / lax::reduce_sum(cast(chosen, wide), axes_), x.type().element());
}

Arrays Reduce::transpose(Inputs cotangents, Inputs known, Types in) const {
  if (!is_linear()) return Primitive::transpose(cotangents, known, in);
  return {lax::broadcast_in_dim(cotangents[0], in[0].shape, other_axes(axes_, in[0].ndim()))};
}

Op Reduce::batched(Dim /*size*/) const { return make_op<Reduce>(op_, shifted(axes_, 1)); }

Attributes Cumulative::attributes() const {
  return {{"op", std::string(name_of(op_))}, {"axis", axis_}, {"reverse", int64_t{reverse_}}};
}

DimRule Cumulative::dims(Types in) const {
  require_axes({axis_}, in[0].ndim(), name());
  DimRule rule;
  Ints factors = rule.factors(in[0].ndim());
  rule.operand(factors);
  factors[axis_] = rule.factor(in[0].shape[axis_]);
  return rule.result(factors);
}

ElementType Cumulative::element(Types in) const { return combined_element(op_, in[0], {kAdd, kMul, kMax, kMin}); }

// After the step of distance d, each element has combined the 2d elements that end at it. The first d have no partner,
// and are left as they are: beside an infinity, the identity would tie with it, or make a NaN.
Duals Cumulative::doubling(Array x, Array tangent) const {
  const Primitive& combine = Elementwise::of(op_);
  const int64_t length = x.shape()[axis_].value();
  for (int64_t distance = 1; distance < length; distance *= 2) {
    const int64_t rest = length - distance, first = reverse_ ? 0 : distance;
    const auto pair_of = [&](const Array& all) {
      return Arrays{lax::slice_in_dim(all, first, first + rest, 1, axis_),
                    lax::slice_in_dim(all, distance - first, length - first, 1, axis_)};
    };
    const auto completed = [&](const Array& combined, const Array& all) {
      return reverse_ ? lax::concatenate({combined, lax::slice_in_dim(all, rest, length, 1, axis_)}, axis_, {nullptr})
                      : lax::concatenate({lax::slice_in_dim(all, 0, distance, 1, axis_), combined}, axis_, {nullptr});
    };
    const Arrays pair = pair_of(x);
    const Array combined = combine.bind_one(pair);
    if (!tangent.is_null()) tangent = completed(combine.tangent(pair, pair_of(tangent), combined), tangent);
    x = completed(combined, x);
  }
  return {{x}, {tangent}};
}

Array Cumulative::by_doubling(const Array& x) const { return doubling(x, {}).primals[0]; }

Array Cumulative::tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const {
  return doubling(primals[0], tangents[0]).tangents[0];
}

Arrays Cumulative::transpose(Inputs cotangents, Inputs known, Types in) const {
  if (!is_linear()) return Primitive::transpose(cotangents, known, in);
  return {lax::cumsum(cotangents[0], axis_, !reverse_)};
}

UpdateDomain Cumulative::update_domain(Types in) const {
  Ints extents = static_sizes(in[0].shape);
  extents[axis_] = std::max<int64_t>(extents[axis_] - 1, 0);
  return {extents, axis_ + 1};
}

Update Cumulative::lower_update(LoopBuilder& loops, Operands in, const Index& at) const {
  Index before = at, here = at;
  if (reverse_) before[axis_] = at[axis_] * -1 + (in[0].extents()[axis_] - 1);
  here[axis_] = before[axis_] + (reverse_ ? -1 : 1);
  return {here, loops.apply(op_, {in[0].load(before), in[0].load(here)}), {}};
}

Array reduce_by(ScalarOp op, const Array& x, const Axes& axes) {
  return axes.empty() ? x : make_op<Reduce>(op, sorted(axes))->bind_one({x});
}

namespace lax {

Array reduce_sum(const ArrayLike& x, const Axes& axes) { return reduce_by(kAdd, x, axes); }
Array reduce_prod(const ArrayLike& x, const Axes& axes) { return reduce_by(kMul, x, axes); }
Array reduce_max(const ArrayLike& x, const Axes& axes) { return reduce_by(kMax, x, axes); }
Array reduce_min(const ArrayLike& x, const Axes& axes) { return reduce_by(kMin, x, axes); }
Array reduce_and(const ArrayLike& x, const Axes& axes) { return reduce_by(kAnd, x, axes); }
Array reduce_or(const ArrayLike& x, const Axes& axes) { return reduce_by(kOr, x, axes); }
Array reduce_xor(const ArrayLike& x, const Axes& axes) { return reduce_by(kXor, x, axes); }

Array argmax(const ArrayLike& x, int64_t axis, DType index_dtype) { return arg_extreme(kMax, x, axis, index_dtype); }
Array argmin(const ArrayLike& x, int64_t axis, DType index_dtype) { return arg_extreme(kMin, x, axis, index_dtype); }

Array cumsum(const ArrayLike& x, int64_t axis, bool reverse) { return cumulative(kAdd, x, axis, reverse); }
Array cumprod(const ArrayLike& x, int64_t axis, bool reverse) { return cumulative(kMul, x, axis, reverse); }
Array cummax(const ArrayLike& x, int64_t axis, bool reverse) { return cumulative(kMax, x, axis, reverse); }
Array cummin(const ArrayLike& x, int64_t axis, bool reverse) { return cumulative(kMin, x, axis, reverse); }

}  // namespace lax
}  // namespace lisse
