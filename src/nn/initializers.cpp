#include <cmath>
#include <numbers>

#include "base/axes.h"
#include "base/format.h"
#include "jit/fused.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "lisse/random.h"

namespace lisse::nn::initializers {
namespace {

// `factor` times the numbers of `draw`, as one program.
Array scaled(const Array& key, const ArrayLike& factor, DType dtype, const std::function<Array(const Array&)>& draw) {
  return fused({key, cast(factor, {dtype})}, [&](const Arrays& in) { return draw(in[0]) * in[1]; });
}

double fan_of(const Shape& shape, DType dtype, const FanAxes& axes, FanMode mode) {
  if (shape.size() < 2 && axes.in_axis == FanAxes{}.in_axis) {
    throw ShapeError(fmt::format("variance_scaling needs an input and an output axis, but got the shape {}", shape),
                     {.hint = "start a bias with zeros, or name the axes with in_axis and out_axis"});
  }
  const auto size_of = [&](const Axes& some) {
    double size = 1;
    for (const int64_t axis : some) {
      size *= static_cast<double>(shape[normalize_axis(axis, {dtype, shape}, "variance_scaling")].value());
    }
    return size;
  };
  const double per_batch = static_cast<double>(element_count(shape).value()) / size_of(axes.batch_axis);
  const double fan_in = per_batch / size_of(axes.out_axis), fan_out = per_batch / size_of(axes.in_axis);
  switch (mode) {
    case FanMode::kFanIn: return fan_in;
    case FanMode::kFanOut: return fan_out;
    case FanMode::kFanAvg: return (fan_in + fan_out) / 2;
    case FanMode::kFanGeoAvg: break;
  }
  return std::sqrt(fan_in * fan_out);
}

// Truncation is at this many standard deviations.
constexpr double kCutoff = 2;

// The variance of what `unscaled` draws.
double variance_of(Distribution distribution, DType dtype) {
  if (distribution == Distribution::kNormal) return 1;
  if (distribution == Distribution::kUniform) return is_complex(dtype) ? 1 : 1.0 / 3;
  // The divisor that gives JAX's weights. It is 2% below the true variance.
  if (is_complex(dtype)) return std::pow(0.9531116438049121, 2);
  const double density = std::exp(-kCutoff * kCutoff / 2) / std::sqrt(2 * std::numbers::pi);
  return 1 - 2 * kCutoff * density / std::erf(kCutoff / std::numbers::sqrt2);
}

Array unscaled(const Array& key, const Shape& shape, DType dtype, Distribution distribution) {
  if (distribution == Distribution::kNormal) return random::normal(key, shape, dtype);
  const bool is_uniform = distribution == Distribution::kUniform;
  if (!is_complex(dtype)) {
    return is_uniform ? random::uniform(key, shape, dtype, -1, 1)
                      : random::truncated_normal(key, -kCutoff, kCutoff, shape, dtype);
  }
  // A complex number gets a uniform angle, and a squared modulus that is uniform or a truncated exponential.
  const auto [modulus_key, angle_key] = random::split<2>(key);
  const Array u = random::uniform(modulus_key, shape, real_dtype(dtype));
  const Array modulus = lax::sqrt(is_uniform ? 2 * u : -lax::log1p(std::expm1(-kCutoff * kCutoff) * u));
  const Array angle = 2 * std::numbers::pi * random::uniform(angle_key, shape, real_dtype(dtype));
  return lax::complex(modulus * lax::cos(angle), modulus * lax::sin(angle));
}

}  // namespace

Array Initializer::operator()(const ArrayLike& key, const Shape& shape, OptionalDType dtype) const {
  return function_(key, shape, dtype.value_or(dtype_.value_or(default_float())));
}

Array zeros(const ArrayLike& key, const Shape& shape, OptionalDType dtype) { return constant(0)(key, shape, dtype); }

Array ones(const ArrayLike& key, const Shape& shape, OptionalDType dtype) { return constant(1)(key, shape, dtype); }

Initializer constant(const ArrayLike& value, OptionalDType dtype) {
  return Initializer(
      [value](const Array&, const Shape& shape, DType result) { return broadcast_to(cast(value, {result}), shape); },
      dtype);
}

Initializer uniform(const ArrayLike& scale, OptionalDType dtype) {
  return Initializer(
      [scale](const Array& key, const Shape& shape, DType result) {
        return scaled(key, scale, result, [&](const Array& k) { return random::uniform(k, shape, result); });
      },
      dtype);
}

Initializer normal(const ArrayLike& stddev, OptionalDType dtype) {
  return Initializer(
      [stddev](const Array& key, const Shape& shape, DType result) {
        return scaled(key, stddev, result, [&](const Array& k) { return random::normal(k, shape, result); });
      },
      dtype);
}

Initializer truncated_normal(const ArrayLike& stddev, OptionalDType dtype, const ArrayLike& lower,
                             const ArrayLike& upper) {
  return Initializer(
      [stddev, lower, upper](const Array& key, const Shape& shape, DType result) {
        return random::truncated_normal(key, lower, upper, shape, result) * cast(stddev, {result});
      },
      dtype);
}

Initializer orthogonal(const ArrayLike& scale, int64_t column_axis, OptionalDType dtype) {
  return Initializer(
      [scale, column_axis](const Array& key, const Shape& shape, DType result) {
        if (shape.size() < 2)
          throw ShapeError(fmt::format("orthogonal needs at least two axes, but got the shape {}", shape));
        const int64_t axis = normalize_axis(column_axis, {result, shape}, "orthogonal");
        const Shape rows = pick(shape, other_axes({axis}, std::ssize(shape)));
        return scaled(key, scale, result, [&](const Array& k) {
          const Array matrix = random::orthogonal(k, element_count(rows).value(), {}, result, shape[axis].value());
          return moveaxis(reshape(matrix, joined(rows, {shape[axis]})), -1, axis);
        });
      },
      dtype);
}

Initializer delta_orthogonal(const ArrayLike& scale, int64_t column_axis, OptionalDType dtype) {
  return Initializer(
      [centre = orthogonal(scale, column_axis)](const Array& key, const Shape& shape, DType result) {
        const int64_t window_axes = std::ssize(shape) - 2;
        if (window_axes < 1 || shape[window_axes].value() > shape.back().value()) {
          throw ShapeError(
              fmt::format("delta_orthogonal needs a shape [window..., in, out] with in <= out, but got {}", shape));
        }
        std::vector<lax::Padding> padding(shape.size());
        for (int64_t axis = 0; axis < window_axes; ++axis) {
          const int64_t rest = shape[axis].value() - 1;
          padding[axis] = {rest / 2, rest - rest / 2};
        }
        const Array matrix = centre(key, {shape[window_axes], shape.back()}, result);
        return lax::pad(lax::broadcast(matrix, Shape(window_axes, 1)), Array::scalar(0, {result}), padding);
      },
      dtype);
}

Initializer variance_scaling(const ArrayLike& scale, FanMode mode, Distribution distribution, const FanAxes& axes,
                             OptionalDType dtype) {
  return Initializer(
      [=](const Array& key, const Shape& shape, DType result) {
        const double divisor = fan_of(shape, result, axes, mode) * variance_of(distribution, result);
        const ArrayLike stddev = scale.number() ? ArrayLike(std::sqrt(scale.number()->real() / divisor))
                                                : ArrayLike(lax::sqrt(scale / divisor));
        return scaled(key, stddev, result, [&](const Array& k) { return unscaled(k, shape, result, distribution); });
      },
      dtype);
}

Initializer lecun_normal(const FanAxes& axes, OptionalDType dtype) {
  return variance_scaling(1, FanMode::kFanIn, Distribution::kTruncatedNormal, axes, dtype);
}

Initializer lecun_uniform(const FanAxes& axes, OptionalDType dtype) {
  return variance_scaling(1, FanMode::kFanIn, Distribution::kUniform, axes, dtype);
}

Initializer he_normal(const FanAxes& axes, OptionalDType dtype) {
  return variance_scaling(2, FanMode::kFanIn, Distribution::kTruncatedNormal, axes, dtype);
}

Initializer he_uniform(const FanAxes& axes, OptionalDType dtype) {
  return variance_scaling(2, FanMode::kFanIn, Distribution::kUniform, axes, dtype);
}

Initializer glorot_normal(const FanAxes& axes, OptionalDType dtype) {
  return variance_scaling(1, FanMode::kFanAvg, Distribution::kTruncatedNormal, axes, dtype);
}

Initializer glorot_uniform(const FanAxes& axes, OptionalDType dtype) {
  return variance_scaling(1, FanMode::kFanAvg, Distribution::kUniform, axes, dtype);
}

}  // namespace lisse::nn::initializers
