// lisse.image and lisse.scipy.ndimage
#include "lisse/image.h"

#include "lisse/scipy/ndimage.h"
#include "numpy_arguments.h"

namespace lisse::python {

template <>
struct Caster<image::ResizeMethod> {
  static image::ResizeMethod load(nb::handle object) {
    using enum image::ResizeMethod;
    constexpr const char* kNames[] = {"nearest",  "linear",   "bilinear", "trilinear",     "triangle",
                                      "cubic",    "bicubic",  "tricubic", "cubic-pytorch", "bicubic-pytorch",
                                      "lanczos3", "lanczos5", "area"};
    constexpr image::ResizeMethod kMethods[] = {kNearest,  kLinear,   kLinear, kLinear,       kLinear,
                                                kCubic,    kCubic,    kCubic,  kCubicPytorch, kCubicPytorch,
                                                kLanczos3, kLanczos5, kArea};
    return kMethods[choice_among(object, "method", {kNames, std::size(kNames)})];
  }
};

template <>
struct Caster<scipy::ndimage::Boundary> {
  static scipy::ndimage::Boundary load(nb::handle object) {
    constexpr const char* kNames[] = {"constant", "nearest", "wrap", "mirror", "reflect"};
    return static_cast<scipy::ndimage::Boundary>(choice_among(object, "mode", {kNames, std::size(kNames)}));
  }
};

namespace {

const Registration ndimage_registration("ndimage", [](Scope& m) {
  m.def("map_coordinates",
        "(input: ArrayLike, coordinates: Any, order: int, mode: str = 'constant', cval: ArrayLike = 0.0) -> Array",
        "The input at fractional positions, given as an array for each axis: the nearest element with order 0, and "
        "linear interpolation with order 1.",
        [](const ArrayLike& x, nb::handle coordinates, int64_t order, scipy::ndimage::Boundary mode,
           const ArrayLike& outside) {
          return scipy::ndimage::map_coordinates(x, to_arrays(nb::list(coordinates)), order, mode, outside);
        });
});

const Registration image_names("image", [](Scope& m) {
  m.def("resize",
        "(image: ArrayLike, shape: Shape, method: str, antialias: bool = True, precision: Any = None) -> Array",
        "The image with a new size along each axis. antialias widens the kernel where the image shrinks.",
        [](const ArrayLike& x, const Shape& shape, image::ResizeMethod method, bool antialias, Ignored) {
          return image::resize(x, shape, method, antialias);
        });
  m.def("scale_and_translate",
        "(image: ArrayLike, shape: Shape, spatial_dims: Sequence[int], scale: ArrayLike, translation: ArrayLike, "
        "method: str, antialias: bool = True, precision: Any = None) -> Array",
        "Moves the point at x along spatial_dims[i] to x * scale[i] + translation[i]. Pixels from outside are 0.",
        [](const ArrayLike& x, const Shape& shape, const Axes& axes, const ArrayLike& scale, const ArrayLike& shift,
           image::ResizeMethod method, bool antialias,
           Ignored) { return image::scale_and_translate(x, shape, axes, scale, shift, method, antialias); });
});

}  // namespace
}  // namespace lisse::python
