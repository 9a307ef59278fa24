#include "lisse/optim/derivatives.h"

#include "lisse/custom_derivatives.h"
#include "lisse/numpy/shapes.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

Array with_scaled_tangent(const Array& x, const Array& scale) {
  const auto rule = [](const Arrays& primals, const Arrays& tangents) {
    return flat::Duals{{with_scaled_tangent(primals[0], primals[1])},
                       {cast_like(tangents[0] * primals[1], tangents[0])}};
  };
  return flat::custom_jvp([](const Arrays& in) { return Arrays{in[0]}; }, rule, {x, scale},
                          {.name = "scale_gradient", .rules_may_capture = false})[0];
}

}  // namespace

Tree scale_gradient(const Tree& inputs, const ArrayLike& scale) {
  return map_leaves(inputs, [&](const Array& x) {
    return is_inexact(x.dtype()) ? with_scaled_tangent(x, cast(scale, common_element(x, scale))) : x;
  });
}

Array safe_norm(const ArrayLike& x, const ArrayLike& least, const AxisSet& axis, const linalg::NormOptions& options) {
  linalg::NormOptions keeping_axes = options;
  keeping_axes.keepdims = true;
  const Array is_small = linalg::norm(x, axis, keeping_axes) <= least;
  const Array norm = where(is_small, least, linalg::norm(where(is_small, 1, x), axis, keeping_axes));
  return options.keepdims ? norm : squeeze(norm, axis);
}

}  // namespace lisse::optim
