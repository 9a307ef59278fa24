#include "primitives/views.h"

#include <algorithm>

#include "base/symbolic.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse {

DimRule Broadcast::dims(Types in) const {
  bool fits = axes_.size() == in[0].shape.size() && std::is_sorted(axes_.begin(), axes_.end());
  if (fits) require_axes(axes_, static_cast<int64_t>(shape_.size()), name());
  for (size_t i = 0; fits && i < axes_.size(); ++i) fits = in[0].shape[i] == 1 || in[0].shape[i] == shape_[axes_[i]];
  if (!fits) {
    throw ShapeError(fmt::format("cannot broadcast {} to the shape {}", in[0], shape_),
                     {.detail = fmt::format("its axes were to become the axes {} of the result", axes_)});
  }
  DimRule rule;
  const Ints result = rule.factors(shape_);
  Ints operand = pick(result, axes_);
  for (size_t i = 0; i < axes_.size(); ++i) {
    if (in[0].shape[i] != shape_[axes_[i]]) operand[i] = rule.factor(1);
  }
  return rule.operand(operand).result(result);
}

Arrays Broadcast::transpose(Inputs cotangents, Inputs /*known*/, Types in) const {
  Shape aligned(shape_.size(), 1);
  for (size_t i = 0; i < axes_.size(); ++i) aligned[axes_[i]] = in[0].shape[i];
  return {lax::reshape(sum_to_shape(cotangents[0], aligned), in[0].shape)};
}

Op Broadcast::batched(Dim size) const {
  return make_op<Broadcast>(with_leading(size, shape_), joined(Axes{0}, shifted(axes_, 1)));
}

Expr Broadcast::lower(LoopBuilder& /*loops*/, Operands in, const Index& at, int /*result*/) const {
  return in[0].load_broadcast(pick(at, axes_));
}

// Only the axes that are the same at each end share factors.
DimRule Reshape::dims(Types in) const {
  const Shape& from = in[0].shape;
  if (element_count(from) != element_count(shape_)) {
    throw ShapeError(fmt::format("cannot reshape {} to {}", in[0], shape_),
                     {.detail = fmt::format("it has {} elements, but the new shape has {}", element_count(from),
                                            element_count(shape_))});
  }
  DimRule rule;
  const Ints operand = rule.factors(from);
  Ints result = rule.factors(shape_);
  const size_t shared = std::min(from.size(), shape_.size());
  size_t front = 0;
  for (; front < shared && from[front] == shape_[front]; ++front) result[front] = operand[front];
  for (size_t back = 1; front + back <= shared && from[from.size() - back] == shape_[shape_.size() - back]; ++back) {
    result[shape_.size() - back] = operand[from.size() - back];
  }
  return rule.operand(operand).result(result);
}

Arrays Reshape::transpose(Inputs cotangents, Inputs /*known*/, Types in) const {
  return {lax::reshape(cotangents[0], in[0].shape)};
}

Op Reshape::batched(Dim size) const { return make_op<Reshape>(with_leading(size, shape_)); }

Expr Reshape::lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const {
  return in[0].load(loops.delinearize(loops.linearize(at, static_sizes(shape_)), in[0].extents()));
}

DimRule Transpose::dims(Types in) const {
  if (sorted(order_) != axis_range(0, in[0].ndim())) {
    throw ShapeError(fmt::format("transpose needs an order of all the axes of {}, but got {}", in[0], order_));
  }
  DimRule rule;
  const Ints operand = rule.factors(in[0].ndim());
  return rule.operand(operand).result(pick(operand, order_));
}

Arrays Transpose::transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const {
  return {lax::transpose(cotangents[0], inverse_permutation(order_))};
}

Op Transpose::batched(Dim /*size*/) const { return make_op<Transpose>(joined(Axes{0}, shifted(order_, 1))); }

bool Transpose::keeps_layout(Types in) const {
  Axes moved;
  for (const int64_t axis : order_) {
    if (in[0].shape[axis] != 1) moved.push_back(axis);
  }
  return std::is_sorted(moved.begin(), moved.end());
}

Expr Transpose::lower(LoopBuilder& /*loops*/, Operands in, const Index& at, int /*result*/) const {
  return in[0].load(pick(at, inverse_permutation(order_)));
}

DimRule Barrier::dims(Types in) const {
  DimRule rule;
  rule.operand(rule.factors(in[0].shape));
  return rule.result(rule.factors(in[0].shape));
}

Expr Barrier::lower(LoopBuilder& /*loops*/, Operands in, const Index& at, int /*result*/) const {
  return in[0].load(at);
}

namespace {

// Takes `sizes` elements along each axis, `strides` apart.
class Slice final : public View, public Permutable {
 public:
  Slice(Shape starts, Shape sizes, Ints strides)
      : starts_(std::move(starts)), sizes_(std::move(sizes)), strides_(std::move(strides)) {}

  std::string_view name() const override { return "slice"; }
  Attributes attributes() const override { return {{"starts", starts_}, {"sizes", sizes_}, {"strides", strides_}}; }

  DimRule dims(Types in) const override {
    const Shape& shape = in[0].shape;
    bool fits = starts_.size() == shape.size() && sizes_.size() == shape.size() && strides_.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) {
      const Dim room = shape[axis] - end(axis);
      fits = strides_[axis] > 0 && (!room.is_static() || room.value() >= 0) &&
             (!starts_[axis].is_static() || starts_[axis].value() >= 0);
    }
    if (!fits) {
      throw ShapeError(fmt::format("a slice of shape {} from {} in steps of {} doesn't lie inside {}", sizes_, starts_,
                                   strides_, in[0]));
    }
    DimRule rule;
    const Ints operand = rule.factors(shape);
    Ints result = operand;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (sizes_[axis] != shape[axis]) result[axis] = rule.factor(sizes_[axis]);
    }
    return rule.operand(operand).result(result);
  }

  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types in) const override {
    Shape after;
    for (size_t axis = 0; axis < starts_.size(); ++axis) after.push_back(in[0].shape[axis] - end(axis));
    return {pad_by(cotangents[0], 0, starts_, after, shifted(strides_, -1))};
  }

  Op batched(Dim size) const override {
    return make_op<Slice>(with_leading(0, starts_), with_leading(size, sizes_), joined(Ints{1}, strides_));
  }
  Op permuted(const Axes& order) const override {
    return make_op<Slice>(pick(starts_, order), pick(sizes_, order), pick(strides_, order));
  }

  Expr lower(LoopBuilder& /*loops*/, Operands in, const Index& at, int /*result*/) const override {
    Index source = at;
    for (size_t axis = 0; axis < at.size(); ++axis) source[axis] = at[axis] * strides_[axis] + starts_[axis].value();
    return in[0].load(source);
  }

 private:
  // Just past the last element taken.
  Dim end(size_t axis) const {
    return sizes_[axis] == 0 ? starts_[axis] : starts_[axis] + (sizes_[axis] - 1) * strides_[axis] + 1;
  }

  Shape starts_, sizes_;
  Ints strides_;
};

class Reverse final : public View, public Permutable {
 public:
  explicit Reverse(Axes axes) : axes_(std::move(axes)) {}

  std::string_view name() const override { return "reverse"; }
  Attributes attributes() const override { return {{"axes", axes_}}; }

  DimRule dims(Types in) const override {
    require_axes(axes_, in[0].ndim(), name());
    DimRule rule;
    const Ints operand = rule.factors(in[0].ndim());
    Ints result = operand;
    for (const int64_t axis : axes_) result[axis] = rule.factor(in[0].shape[axis]);
    return rule.operand(operand).result(result);
  }

  Arrays transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const override { return bind(cotangents); }
  Op batched(Dim /*size*/) const override { return make_op<Reverse>(shifted(axes_, 1)); }
  Op permuted(const Axes& order) const override {
    return make_op<Reverse>(sorted(pick(inverse_permutation(order), axes_)));
  }

  Expr lower(LoopBuilder& /*loops*/, Operands in, const Index& at, int /*result*/) const override {
    Index source = at;
    for (const int64_t axis : axes_) source[axis] = at[axis] * -1 + (in[0].extents()[axis] - 1);
    return in[0].load(source);
  }

 private:
  Axes axes_;
};

const RegisterPrimitives kViewsPrimitives({
    {"barrier", [](const Attributes&) { return make_op<Barrier>(); }, 1, "barrier f32[2,3]"},
    {"broadcast", [](const Attributes& a) { return make_op<Broadcast>(a.shape("shape"), a.ints("axes")); }, 1,
     "broadcast{shape=[2,4,3], axes=[0,2]} f32[2,1]"},
    {"reshape", [](const Attributes& a) { return make_op<Reshape>(a.shape("shape")); }, 1,
     "reshape{shape=[3,2]} f32[2,3]"},
    {"transpose", [](const Attributes& a) { return make_op<Transpose>(a.ints("order")); }, 1,
     "transpose{order=[1,2,0]} f32[2,3,4]"},
    {"slice",
     [](const Attributes& a) { return make_op<Slice>(a.shape("starts"), a.shape("sizes"), a.ints("strides")); }, 1,
     "slice{starts=[0,1], sizes=[2,3], strides=[1,2]} f32[2,7]"},
    {"reverse", [](const Attributes& a) { return make_op<Reverse>(a.ints("axes")); }, 1, "reverse{axes=[1]} f32[2,3]"},
});

}  // namespace

namespace lax {

Array broadcast_in_dim(const ArrayLike& x, const Shape& shape, const Axes& axes) {
  if (x.shape() == shape && axes == axis_range(0, x.ndim())) return x;
  return make_op<Broadcast>(shape, axes)->bind_one({x});
}

Array broadcast(const ArrayLike& x, const Shape& sizes) { return broadcast_to_shape(x, joined(sizes, x.shape())); }

Array full(const Shape& shape, const ArrayLike& value, DType dtype) {
  return broadcast_to_shape(cast(value, {dtype}), shape);
}

Array full_like(const ArrayLike& x, const ArrayLike& value) {
  return broadcast_to_shape(cast(value, x.type().element()), x.shape());
}

Array reshape(const ArrayLike& x, const Shape& shape) {
  return x.shape() == shape ? Array(x) : make_op<Reshape>(shape)->bind_one({x});
}

Array expand_dims(const ArrayLike& x, const Axes& axes) {
  require_axes(axes, x.ndim() + static_cast<int64_t>(axes.size()), "expand_dims");
  Shape shape = x.shape();
  for (const int64_t axis : sorted(axes)) shape.insert(shape.begin() + axis, 1);
  return reshape(x, shape);
}

Array squeeze(const ArrayLike& x, const Axes& axes) {
  require_axes(axes, x.ndim(), "squeeze");
  if (element_count(pick(x.shape(), axes)) != 1) {
    throw ShapeError(fmt::format("squeeze needs axes of size 1, but got the axes {} of {}", axes, x.type()));
  }
  return reshape(x, pick(x.shape(), other_axes(axes, x.ndim())));
}

Array transpose(const ArrayLike& x, const Axes& permutation) {
  return permutation == axis_range(0, x.ndim()) ? Array(x) : make_op<Transpose>(permutation)->bind_one({x});
}

Array slice(const ArrayLike& x, const Shape& starts, const Shape& limits, const Ints& strides) {
  const size_t ndim = x.shape().size();
  const Ints steps = strides.empty() ? Ints(ndim, 1) : strides;
  bool fits = starts.size() == ndim && limits.size() == ndim && steps.size() == ndim;
  Shape sizes;
  for (size_t axis = 0; fits && axis < ndim; ++axis) {
    const Dim length = limits[axis] - starts[axis], room = x.shape()[axis] - limits[axis];
    fits = steps[axis] > 0 && (!length.is_static() || length.value() >= 0) && (!room.is_static() || room.value() >= 0);
    if (fits) sizes.push_back(length == 0 ? 0 : floor_div(length - 1, steps[axis]) + 1);
  }
  if (!fits)
    throw ShapeError(fmt::format("cannot slice {} from {} to {} in steps of {}", x.type(), starts, limits, steps));
  if (sizes == x.shape() && starts == Shape(ndim, 0)) return x;
  Ints used = steps;
  for (size_t axis = 0; axis < ndim; ++axis) {
    if (sizes[axis] == 0 || sizes[axis] == 1) used[axis] = 1;
  }
  return make_op<Slice>(starts, sizes, used)->bind_one({x});
}

Array slice_in_dim(const ArrayLike& x, Dim start, Dim limit, int64_t stride, int64_t axis) {
  axis = normalize_axis(axis, x.type(), "slice_in_dim");
  Shape starts(x.ndim(), 0), limits = x.shape();
  Ints strides(x.ndim(), 1);
  starts[axis] = start;
  limits[axis] = limit;
  strides[axis] = stride;
  return slice(x, starts, limits, strides);
}

Array rev(const ArrayLike& x, const Axes& axes) {
  return axes.empty() ? Array(x) : make_op<Reverse>(sorted(axes))->bind_one({x});
}

}  // namespace lax
}  // namespace lisse
