// Resampling of images, in any number of dimensions. A pixel's centre is half a pixel from its edge.
#pragma once

#include "lisse/array.h"

namespace lisse::image {

enum class ResizeMethod : uint8_t {
  kNearest,
  kLinear,
  kLanczos3,
  kLanczos5,
  kCubic,         // Keys's kernel
  kCubicPytorch,  // without antialiasing, PyTorch's sharper kernel, with the edge pixels repeated
  kArea,          // the mean of what a pixel covers
};

// The image with a new size along each axis. `antialias` widens the kernel where the image shrinks.
// Integers become floats, except with kNearest.
Array resize(const ArrayLike& image, const Shape& shape, ResizeMethod method, bool antialias = true);

// Moves the point at x along spatial_dims[i] to x * scale[i] + translation[i]. Pixels from outside the image are 0.
Array scale_and_translate(const ArrayLike& image, const Shape& shape, const Axes& spatial_dims, const ArrayLike& scale,
                          const ArrayLike& translation, ResizeMethod method, bool antialias = true);

}  // namespace lisse::image
