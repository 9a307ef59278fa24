// Resampling, one axis at a time, as a product with a matrix of weights.
#include <limits>

#include "base/axes.h"

#include "base/format.h"
#include "jit/fused.h"
#include "lisse/image.h"
#include "lisse/lax.h"
#include "lisse/numpy.h"
#include "numpy/formula.h"

namespace lisse::image {
namespace {

using enum ResizeMethod;

// Cubic convolution, whose slope at a distance of 1 is `slope`.
Array cubic(const Array& d, double slope) {
  const Array near = ((slope + 2) * d - (slope + 3)) * d * d + 1, far = slope * (d - 1) * square(d - 2);
  return where(d < 1, near, where(d < 2, far, 0));
}

Array lanczos(const Array& d, int radius) { return where(d > radius, 0, sinc(d) * sinc(d / radius)); }

// The weight of an input pixel at `distance` from the centre of an output pixel that is `step` input pixels wide.
Array weight_at(const Array& distance, const Array& step, ResizeMethod method, bool antialias) {
  if (method == kArea) return clip(0.5 * (step + 1) - distance, 0, minimum(step, 1));
  const Array d = antialias ? distance / maximum(step, 1) : distance;
  if (method == kLinear) return maximum(1 - d, 0);
  if (method == kLanczos3 || method == kLanczos5) return lanczos(d, method == kLanczos3 ? 3 : 5);
  return cubic(d, method == kCubicPytorch && !antialias ? -0.75 : -0.5);
}

Array pixels_at(const Array& image, const Array& positions, int64_t axis) {
  return take(image, positions, axis, {.mode = OutOfBounds::kClip, .wrap_negative_indices = false});
}

// `step` is the width of an output pixel, in input pixels, and `shift` is in output pixels.
Array resample(Array image, int64_t axis, Dim size, const Array& step, const Array& shift, ResizeMethod method,
               bool antialias) {
  const DType dtype = step.dtype();
  const int64_t extent = image.dim(axis).value();
  const int64_t margin = method == kCubicPytorch && !antialias ? 2 : 0;
  if (margin > 0) image = pixels_at(image, lax::iota(int32, extent + 2 * margin) - margin, axis);

  const Array centres = (lax::iota(dtype, size) + 0.5 - shift) * step;
  const Array sources = lax::broadcasted_iota(dtype, {image.dim(axis), 1}, 0) + (0.5 - static_cast<double>(margin));
  const Array weights = weight_at(abs(centres - sources), step, method, antialias), total = sum(weights, 0);
  Array covered = abs(total) > 1000 * std::numeric_limits<float>::epsilon();
  if (margin == 0) covered = covered & (centres >= 0) & (centres <= extent);
  const Array matrix = where(covered, weights / where(covered, total, 1), 0);
  return moveaxis(lax::dot_general(image, cast(matrix, {image.dtype()}), {{axis}, {0}}), -1, axis);
}

void require_shape(const char* function, const Array& image, const Shape& shape) {
  bool fits = shape.size() == image.shape().size();
  for (size_t i = 0; fits && i < shape.size(); ++i) {
    fits = shape[i] == image.shape()[i] || (shape[i].value() >= 0 && image.shape()[i] != 0);
  }
  if (fits) return;
  throw ShapeError(fmt::format("{} cannot give {} the shape {}", function, image.type(), shape),
                   {.detail = "the shape needs a size for every axis, those of a batch and of channels too; none may "
                              "be negative, and an empty axis can't grow"});
}

// The axes whose sizes change. Those that shrink most come first, which leaves the least work for the rest.
Axes changing_axes(const Shape& from, const Shape& to) {
  const auto growth = [&](int64_t axis) {
    return static_cast<double>(to[axis].value()) / static_cast<double>(from[axis].value());
  };
  Axes axes;
  for (int64_t axis = 0; axis < static_cast<int64_t>(to.size()); ++axis) {
    if (from[axis] == to[axis]) continue;
    const int64_t* place = axes.begin();
    while (place != axes.end() && growth(*place) <= growth(axis)) ++place;
    axes.insert(place, axis);
  }
  return axes;
}

Array resize_nearest(Array image, const Shape& shape) {
  for (const int64_t axis : changing_axes(image.shape(), shape)) {
    // In integers, so that a centre on the edge between two pixels always falls the same way.
    const Array twice_centres = (2 * lax::iota(int64, shape[axis]) + 1) * image.dim(axis).value();
    image = pixels_at(image, lax::div(twice_centres, 2 * shape[axis].value()), axis);
  }
  return image;
}

}  // namespace

Array resize(const ArrayLike& image, const Shape& shape, ResizeMethod method, bool antialias) {
  require_shape("resize", image, shape);
  if (method == kNearest) return fused({image}, [&](const Arrays& in) { return resize_nearest(in[0], shape); });
  return fused_inexact("resize", {image}, [&](const Arrays& in) {
    Array result = in[0];
    const ElementType real{real_dtype(result.dtype())};
    for (const int64_t axis : changing_axes(result.shape(), shape)) {
      const double step = static_cast<double>(result.dim(axis).value()) / static_cast<double>(shape[axis].value());
      result =
          resample(result, axis, shape[axis], Array::scalar(step, real), Array::scalar(0, real), method, antialias);
    }
    return result;
  });
}

Array scale_and_translate(const ArrayLike& image, const Shape& shape, const Axes& spatial_dims, const ArrayLike& scale,
                          const ArrayLike& translation, ResizeMethod method, bool antialias) {
  constexpr const char* kName = "scale_and_translate";
  require_shape(kName, image, shape);
  if (method == kNearest) throw ValueError("scale_and_translate has every method but nearest");
  Axes axes;
  for (const int64_t axis : spatial_dims) axes.push_back(normalize_axis(axis, image.type(), kName));
  require_axes(axes, image.ndim(), kName);
  const Shape one_each{static_cast<int64_t>(axes.size())};
  if (scale.shape() != one_each || translation.shape() != one_each) {
    throw ShapeError(fmt::format("{} needs a scale and a translation for each of {} axes, but got {} and {}", kName,
                                 axes.size(), scale.type(), translation.type()));
  }
  for (const int64_t axis : other_axes(axes, image.ndim())) {
    if (shape[axis] == image.dim(axis)) continue;
    throw ShapeError(
        fmt::format("{} cannot give {} the shape {}: axis {} isn't spatial", kName, image.type(), shape, axis));
  }
  const ElementType element = inexact_element(kName, {image});
  return fused({image, scale, translation}, [&](const Arrays& in) {
    Array result = cast(in[0], {working_dtype(element.dtype)});
    const ElementType real{real_dtype(result.dtype())};
    for (int64_t i = 0; i < static_cast<int64_t>(axes.size()); ++i) {
      result =
          resample(result, axes[i], shape[axes[i]], 1 / cast(in[1][i], real), cast(in[2][i], real), method, antialias);
    }
    return cast(result, element);
  });
}

}  // namespace lisse::image
