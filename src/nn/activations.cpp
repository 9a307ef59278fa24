// The elementwise functions of nn. Where one has two branches, the branch not taken is given a harmless input, so that
// an infinity in it can't turn the gradient into NaN.
#include <numbers>

#include "base/axes.h"
#include "base/format.h"
#include "jit/fused.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/operators.h"
#include "numpy/formula.h"

namespace lisse::nn {
namespace {

// x where it is positive, else height * (exp(x / width) - 1).
Array exponential_unit(const Array& x, const ArrayLike& height, const ArrayLike& width = none) {
  const Array positive = x > 0, negative_part = lax::select(positive, 0, x);
  return lax::select(positive, x, height * lax::expm1(width.is_null() ? negative_part : negative_part / width));
}

// For the functions that keep integers as they are.
Array fused_numeric(const ArrayLike& x, Array (*formula)(const Array&)) {
  return fused({x}, [&](const Arrays& in) { return formula(in[0].dtype() == bool_ ? in[0] + 0 : in[0]); });
}

}  // namespace

Array identity(const ArrayLike& x) { return x; }

Array relu(const ArrayLike& x) {
  return fused_numeric(x, [](const Array& v) { return lax::select(v <= 0, 0, v); });
}

Array relu6(const ArrayLike& x) {
  return fused_numeric(x, [](const Array& v) { return lax::select(v >= 6, 6, relu(v)); });
}

Array hard_tanh(const ArrayLike& x) {
  return fused_numeric(
      x, [](const Array& v) { return lax::select(v > 1, 1, is_unsigned(v.dtype()) ? v : lax::select(v < -1, -1, v)); });
}

Array leaky_relu(const ArrayLike& x, const ArrayLike& negative_slope) {
  return fused_inexact("leaky_relu", {x, negative_slope},
                       [](const Arrays& in) { return lax::select(in[0] >= 0, in[0], in[1] * in[0]); });
}

Array elu(const ArrayLike& x, const ArrayLike& alpha) {
  return fused_inexact("elu", {x, alpha}, [](const Arrays& in) { return exponential_unit(in[0], in[1]); });
}

Array celu(const ArrayLike& x, const ArrayLike& alpha) {
  return fused_inexact("celu", {x, alpha}, [](const Arrays& in) { return exponential_unit(in[0], in[1], in[1]); });
}

Array selu(const ArrayLike& x) {
  // From Klambauer et al., "Self-Normalizing Neural Networks".
  constexpr double kAlpha = 1.6732632423543772, kScale = 1.0507009873554805;
  return fused_inexact("selu", {x}, [&](const Arrays& in) { return kScale * exponential_unit(in[0], kAlpha); });
}

Array gelu(const ArrayLike& x, bool approximate) {
  return fused_inexact("gelu", {x}, [&](const Arrays& in) {
    const Array& v = in[0];
    if (!approximate) return 0.5 * v * lax::erfc(v * (-std::numbers::sqrt2 / 2));
    // (1 + tanh(u)) / 2 is sigmoid(2 * u), which doesn't cancel in the lower tail.
    constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kCubic = 0.044715 * kLinear;
    return v * lax::logistic(v * (kLinear + kCubic * lax::square(v)));
  });
}

Array sigmoid(const ArrayLike& x) {
  if (is_inexact(x.dtype())) return lax::logistic(x);
  return lax::logistic(cast(x, inexact_element("sigmoid", {x})));
}

Array log_sigmoid(const ArrayLike& x) {
  return fused_inexact("log_sigmoid", {x}, [](const Arrays& in) { return -lax::logaddexp(-in[0], 0); });
}

Array silu(const ArrayLike& x) {
  return fused_inexact("silu", {x}, [](const Arrays& in) { return in[0] * lax::logistic(in[0]); });
}

Array softplus(const ArrayLike& x) {
  return fused_inexact("softplus", {x}, [](const Arrays& in) { return lax::logaddexp(in[0], 0); });
}

Array mish(const ArrayLike& x) {
  return fused_inexact("mish", {x}, [](const Arrays& in) { return in[0] * lax::tanh(lax::logaddexp(in[0], 0)); });
}

Array squareplus(const ArrayLike& x, const ArrayLike& b) {
  return fused_inexact("squareplus", {x, b}, [](const Arrays& in) {
    // For a negative x the sum would cancel, but (root + x) * (root - x) is b.
    const Array negative = in[0] < 0;
    const Array size = lax::select(negative, -in[0], in[0]), is_huge = size > 1e18;  // its square might overflow
    const Array sum = lax::select(is_huge, size, lax::sqrt(lax::square(lax::select(is_huge, 1, size)) + in[1])) + size;
    return 0.5 * lax::select(negative, in[1] / sum, sum);
  });
}

Array soft_sign(const ArrayLike& x) {
  return fused_inexact("soft_sign", {x}, [](const Arrays& in) { return in[0] / (1 + lax::abs(in[0])); });
}

Array sparse_plus(const ArrayLike& x) {
  return fused_inexact("sparse_plus", {x}, [](const Arrays& in) {
    return lax::select(in[0] > 1, in[0], lax::square(sparse_sigmoid(in[0])));
  });
}

Array sparse_sigmoid(const ArrayLike& x) {
  return fused_inexact("sparse_sigmoid", {x}, [](const Arrays& in) { return 0.5 * (hard_tanh(in[0]) + 1); });
}

Array hard_sigmoid(const ArrayLike& x) {
  return fused_inexact("hard_sigmoid", {x}, [](const Arrays& in) { return relu6(in[0] + 3) / 6; });
}

Array hard_silu(const ArrayLike& x) {
  return fused_inexact("hard_silu", {x}, [](const Arrays& in) { return in[0] * hard_sigmoid(in[0]); });
}

Array log1mexp(const ArrayLike& x) {
  return fused_inexact("log1mexp", {x}, [](const Arrays& in) {
    const Array small = in[0] < std::numbers::ln2;
    return lax::select(small, lax::log(-lax::expm1(-in[0])), lax::log1p(-lax::exp(-lax::select(small, 1, in[0]))));
  });
}

Array glu(const ArrayLike& x, int64_t axis) {
  axis = normalize_axis(axis, x.type(), "glu");
  const Dim size = x.dim(axis), half = size / 2;
  if (half * 2 != size) {
    throw ShapeError(fmt::format("glu cannot halve axis {} of {}, whose size is odd", axis, x.type()));
  }
  return fused_inexact("glu", {x}, [&](const Arrays& in) {
    return lax::slice_in_dim(in[0], 0, half, 1, axis) * lax::logistic(lax::slice_in_dim(in[0], half, size, 1, axis));
  });
}

}  // namespace lisse::nn
