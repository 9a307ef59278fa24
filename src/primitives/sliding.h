// Operations on windows that slide along an axis: pooling and convolution.
#pragma once

#include "loops/scalar_op.h"
#include "primitives/views.h"

namespace lisse {

// Windows of `size` elements that are `dilation` apart, one every `stride` elements.
struct Sliding {
  int64_t size = 1, stride = 1, dilation = 1;

  int64_t span() const { return size == 0 ? 0 : ((Dim(size) - 1) * dilation + 1).value(); }
  // How many fit in `length`.
  int64_t count(int64_t length) const { return length < span() ? 0 : (length - span()) / stride + 1; }
};

// The same two, for sizes that may be symbolic. Such a length is taken to hold a window.
Dim window_span(Dim size, int64_t dilation);
Dim window_count(Dim length, Dim span, int64_t stride);
// An integer that pads as `size` does, for windows `stride` apart: a symbolic size must leave a known remainder.
int64_t size_for_padding(Dim size, int64_t stride);

// A view in which `axis` becomes two: the place in a window, and then which window.
Array slide(const Array& x, int64_t axis, const Sliding& windows);

class Slide final : public View {
 public:
  Slide(int64_t axis, const Sliding& windows) : axis_(axis), windows_(windows) {}
  int64_t axis() const { return axis_; }
  const Sliding& windows() const { return windows_; }

  std::string_view name() const override { return "slide"; }
  Attributes attributes() const override;
  DimRule dims(Types in) const override;
  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override;
  Op batched(Dim /*size*/) const override { return make_op<Slide>(axis_ + 1, windows_); }
  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int result) const override;

 private:
  int64_t axis_;
  Sliding windows_;
};

// `count` elements of one axis, `step` apart.
Array every(const Array& x, int64_t axis, int64_t start, int64_t count, int64_t step = 1);
// A slice for each position along these axes, in row-major order, and without them.
Arrays slices_along(const Array& x, const Axes& axes);

// Combines the elements of each window along `axis`. Of equal extremes, the first has the whole derivative.
Array reduce_windows(ScalarOp op, const Array& x, int64_t axis, const Sliding& windows);

// An operation that the compiler writes in terms of `slide`, once the transforms are done with it.
class WindowPrimitive : public Primitive {
 public:
  Lowering lowering() const final { return Lowering::kInlined; }
  virtual Array expand(Inputs in) const = 0;
  // Whether the transposes that expand() writes must stay where they are.
  virtual bool chooses_layout() const { return false; }
};

// For each spatial axis. The input is spread out by `input_dilation` and then padded.
struct ConvGeometry {
  Ints strides, low, high, input_dilation, kernel_dilation;
};

// (n, g, c, space...), (g, o, c, kernel...) -> (n, g, o, space...): a correlation for each group g.
Array grouped_conv(const Array& input, const Array& kernel, const ConvGeometry& geometry);

}  // namespace lisse
