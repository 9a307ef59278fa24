// Operations on windows that slide along an axis: pooling and convolution.
#pragma once

#include "ir/primitive.h"
#include "loops/scalar_op.h"

namespace lisse {

// Windows of `size` elements that are `dilation` apart, one every `stride` elements.
struct Sliding {
  int64_t size = 1, stride = 1, dilation = 1;

  int64_t span() const { return size == 0 ? 0 : ((Dim(size) - 1) * dilation + 1).value(); }
  // How many fit in `length`.
  int64_t count(int64_t length) const { return length < span() ? 0 : (length - span()) / stride + 1; }
};

// A view in which `axis` becomes two: the place in a window, and then which window.
Array slide(const Array& x, int64_t axis, const Sliding& windows);

// Combines the elements of each window along `axis`. Of equal extremes, the first has the whole derivative.
Array reduce_windows(ScalarOp op, const Array& x, int64_t axis, const Sliding& windows);

// An operation that the compiler writes in terms of `slide`, once the transforms are done with it.
class WindowPrimitive : public Primitive {
 public:
  Lowering lowering() const final { return Lowering::kInlined; }
  virtual Array expand(Inputs in) const = 0;
};

// For each spatial axis. The input is spread out by `input_dilation` and then padded.
struct ConvGeometry {
  Ints strides, low, high, input_dilation, kernel_dilation;
};

// (n, g, c, space...), (g, o, c, kernel...) -> (n, g, o, space...): a correlation for each group g.
Array grouped_conv(const Array& input, const Array& kernel, const ConvGeometry& geometry);

}  // namespace lisse
