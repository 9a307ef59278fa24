#include "primitives/sliding.h"

#include "base/symbolic.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "primitives/views.h"

namespace lisse {
namespace {

Attributes attributes_of(int64_t axis, const Sliding& windows) {
  return {{"axis", axis}, {"size", windows.size}, {"stride", windows.stride}, {"dilation", windows.dilation}};
}

Sliding parse_sliding(const Attributes& a) { return {a.integer("size"), a.integer("stride"), a.integer("dilation")}; }

// The rule in which `axis` becomes the axis of windows.
DimRule sliding_rule(const ArrayType& x, int64_t axis, const Sliding& windows, bool keeps_places) {
  require_axes({axis}, x.ndim(), "a sliding window");
  if (windows.size < 0 || windows.stride < 1 || windows.dilation < 1) {
    throw ValueError(fmt::format("cannot slide a window of size {} with stride {} and dilation {}", windows.size,
                                 windows.stride, windows.dilation));
  }
  DimRule rule;
  Ints factors = rule.factors(x.ndim());
  rule.operand(factors);
  factors[axis] = rule.factor(window_count(x.shape[axis], windows.span(), windows.stride));
  if (keeps_places) factors.insert(factors.begin() + axis, rule.factor(windows.size));
  return rule.result(factors);
}

// The greatest or least of each window. It differs from a reduction of a slide only in its derivative.
class WindowExtreme final : public WindowPrimitive {
 public:
  WindowExtreme(bool is_max, int64_t axis, const Sliding& windows) : is_max_(is_max), axis_(axis), windows_(windows) {}

  std::string_view name() const override { return is_max_ ? "window_max" : "window_min"; }
  Attributes attributes() const override { return attributes_of(axis_, windows_); }
  DimRule dims(Types in) const override { return sliding_rule(in[0], axis_, windows_, false); }
  ElementType element(Types in) const override { return Reduce(op(), {axis_}).element(in); }

  Array tangent(Inputs primals, Inputs tangents, const Array& /*result*/) const override {
    const Array windows = slide(primals[0], axis_, windows_);
    const Array first = lax::expand_dims((is_max_ ? lax::argmax : lax::argmin)(windows, axis_, int32), {axis_});
    const Array is_first = lax::broadcasted_iota(int32, windows.shape(), axis_) == first;
    return lax::reduce_sum(lax::select(is_first, slide(tangents[0], axis_, windows_), 0), {axis_});
  }

  Op batched(Dim /*size*/) const override { return make_op<WindowExtreme>(is_max_, axis_ + 1, windows_); }
  Array expand(Inputs in) const override { return reduce_by(op(), slide(in[0], axis_, windows_), {axis_}); }

 private:
  ScalarOp op() const { return is_max_ ? ScalarOp::kMax : ScalarOp::kMin; }

  bool is_max_;
  int64_t axis_;
  Sliding windows_;
};

const RegisterPrimitives kSlidingPrimitives({
    {"slide", [](const Attributes& a) { return make_op<Slide>(a.integer("axis"), parse_sliding(a)); }, 1,
     "slide{axis=1, size=3, stride=2, dilation=2} f32[2,10,3]"},
    {"window_max",
     [](const Attributes& a) { return make_op<WindowExtreme>(true, a.integer("axis"), parse_sliding(a)); }, 1,
     "window_max{axis=1, size=3, stride=2, dilation=1} f32[2,10]"},
    {"window_min",
     [](const Attributes& a) { return make_op<WindowExtreme>(false, a.integer("axis"), parse_sliding(a)); }, 1,
     "window_min{axis=0, size=2, stride=1, dilation=2} f32[7,2]"},
});

}  // namespace

Dim window_span(Dim size, int64_t dilation) { return size == 0 ? 0 : (size - 1) * dilation + 1; }

Dim window_count(Dim length, Dim span, int64_t stride) {
  const Dim room = length - span;
  return room.is_static() && room.value() < 0 ? 0 : floor_div(room, stride) + 1;
}

int64_t size_for_padding(Dim size, int64_t stride) {
  if (size.is_static()) return size.value();
  const Dim remainder = floor_mod(size, stride);
  if (remainder.is_static()) return stride + remainder.value();
  throw ShapeError(
      fmt::format("the padding of an axis of size {} depends on its remainder by the stride {}", size, stride),
      {.hint = fmt::format("give the padding as numbers, or export with a size such as {}*n", stride)});
}

Attributes Slide::attributes() const { return attributes_of(axis_, windows_); }

DimRule Slide::dims(Types in) const { return sliding_rule(in[0], axis_, windows_, true); }

// Each element gets the sum over the windows that hold it.
Arrays Slide::transpose(Inputs cotangents, Inputs /*known*/, Types in) const {
  constexpr int64_t kMostSummedPlaces = 8;
  const Array& cotangent = cotangents[0];
  const Shape& shape = cotangent.shape();
  if (shape.contains(0)) return {Array()};
  const Dim length = in[0].shape[axis_], count = shape[axis_ + 1];
  const auto placed = [&](const Array& x, int64_t start, int64_t step) {
    return pad_along(x, 0, axis_, start, length - start - window_span(x.dim(axis_), step), step - 1);
  };
  if (windows_.stride == windows_.size && windows_.dilation == 1) {
    Shape tiled = in[0].shape;
    tiled[axis_] = count * windows_.size;
    return {placed(lax::reshape(move_axis(cotangent, axis_, axis_ + 1), tiled), 0, 1)};
  }
  if (windows_.size <= kMostSummedPlaces) {
    Array total;
    int64_t place = 0;
    for (const Array& part : slices_along(cotangent, {axis_}))
      total = add_tangents(total, placed(part, place++ * windows_.dilation, windows_.stride));
    return {total};
  }
  // The axes before `axis_` are a batch.
  const Shape places(shape.begin(), shape.begin() + axis_ + 2);
  const Array starts = lax::broadcasted_iota(int64, places, axis_) * windows_.dilation +
                       lax::broadcasted_iota(int64, places, axis_ + 1) * windows_.stride;
  return {scatter(zeros_of(in[0]), {starts}, lax::expand_dims(cotangent, {axis_ + 2}), {{axis_}, {1}, axis_},
                  ScalarOp::kAdd)};
}

Expr Slide::lower(LoopBuilder& /*loops*/, Operands in, const Index& at, int /*result*/) const {
  Index source = at;
  source[axis_ + 1] = at[axis_] * windows_.dilation + at[axis_ + 1] * windows_.stride;
  source.erase(source.begin() + axis_);
  return in[0].load(source);
}

Array every(const Array& x, int64_t axis, int64_t start, int64_t count, int64_t step) {
  Shape starts(x.ndim(), 0), limits = x.shape();
  Ints strides(x.ndim(), 1);
  starts[axis] = start;
  limits[axis] = start + (count - 1) * step + 1;
  strides[axis] = step;
  return lax::slice(x, starts, limits, strides);
}

Arrays slices_along(const Array& x, const Axes& axes) {
  Arrays slices{x};
  for (const int64_t axis : axes) {
    Arrays finer;
    for (const Array& slice : slices) {
      for (int64_t i = 0; i < slice.dim(axis).value(); ++i) finer.push_back(every(slice, axis, i, 1));
    }
    slices = std::move(finer);
  }
  for (Array& slice : slices) slice = lax::squeeze(slice, axes);
  return slices;
}

Array slide(const Array& x, int64_t axis, const Sliding& windows) {
  return make_op<Slide>(axis, windows)->bind_one({x});
}

Array reduce_windows(ScalarOp op, const Array& x, int64_t axis, const Sliding& windows) {
  if (op != ScalarOp::kMax && op != ScalarOp::kMin) return reduce_by(op, slide(x, axis, windows), {axis});
  return make_op<WindowExtreme>(op == ScalarOp::kMax, axis, windows)->bind_one({x});
}

}  // namespace lisse
