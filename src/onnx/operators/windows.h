// Where the windows of a convolution or a pooling lie.
#pragma once

#include "lisse/convolution.h"
#include "onnx/operator.h"

namespace lisse::onnx {

// Each list has an entry for each spatial axis.
struct Geometry {
  // From the attributes strides, dilations, pads and auto_pad.
  Geometry(const Use& use, Shape sizes, Ints kernel);

  size_t rank() const { return sizes.size(); }
  // From a window's first element to just past its last.
  int64_t reach(size_t axis) const { return (kernel[axis] - 1) * dilations[axis] + 1; }
  Shape padded_sizes() const;
  // How many windows fit.
  Shape counts() const;
  // The place along one padded axis of each element of each window. It broadcasts to [kernel..., counts...].
  Array places(size_t axis) const;

  Shape sizes;
  Ints kernel, strides, dilations;
  lax::Pads pads;
};

// Those after the batch and the channels.
Shape spatial_sizes(const Array& x);
// `bias` has a number for each channel, or is null.
Array with_bias(const Array& y, const Array& bias);
// What Conv does, without its bias.
Array convolved(const Use& use, const Array& x, const Array& weights);

}  // namespace lisse::onnx
