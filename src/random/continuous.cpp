// Samplers of floats that are a formula of uniform numbers.
#include <numbers>

#include "base/axes.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "random/draw.h"

namespace lisse::random {
namespace {

using Parameters = Span<Array>;

// The least normal float above x.
Array next_up(const Array& x) {
  const Array bits = lax::bitcast_convert_type(x, signed_dtype(itemsize(x.dtype())));
  const Array next = lax::bitcast_convert_type(lax::select(x < 0, bits - 1, bits + 1), x.dtype());
  return lax::select(x == 0, format_of(x.dtype()).tiny, next);
}

// The length of a vector of three normal numbers.
Array draw_maxwell(const Draw& draw) {
  const Array vectors = draw.with(joined(draw.shape, {3})).normal();
  return lax::sqrt(lax::reduce_sum(lax::square(vectors), {vectors.ndim() - 1}));
}

bool is_number(const ArrayLike& x, double value) {
  return x.number() && x.number()->real() == value && x.number()->imag() == 0;
}

}  // namespace

Array uniform(const ArrayLike& key, const Shape& shape, OptionalDType dtype, const ArrayLike& minval,
              const ArrayLike& maxval) {
  if (is_number(minval, 0) && is_number(maxval, 1)) {
    return sample_floats("uniform", key, shape, dtype, {}, [](const Draw& draw, Parameters) { return draw.unit(); });
  }
  return sample_floats("uniform", key, shape, dtype, {minval, maxval},
                       [](const Draw& draw, Parameters in) { return draw.between(in[0], in[1]); });
}

Array normal(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  const DType result = dtype && is_complex(*dtype) ? *dtype : float_dtype("normal", dtype);
  return sample("normal", key, shape, result, {}, [](const Draw& draw, Parameters) { return draw.normal(); });
}

Array exponential(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("exponential", key, shape, dtype, {},
                       [](const Draw& draw, Parameters) { return draw.exponential(); });
}

Array laplace(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("laplace", key, shape, dtype, {}, [](const Draw& draw, Parameters) {
    const Array u = draw.between(format_of(draw.dtype).epsilon / 2 - 1, 1);
    return lax::sign(u) * lax::log1p(-lax::abs(u));
  });
}

Array logistic(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("logistic", key, shape, dtype, {}, [](const Draw& draw, Parameters) {
    const Array u = draw.unit() + format_of(draw.dtype).tiny;
    return lax::log(u) - lax::log1p(-u);
  });
}

Array cauchy(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("cauchy", key, shape, dtype, {}, [](const Draw& draw, Parameters) {
    return lax::tan(std::numbers::pi * (draw.between(format_of(draw.dtype).epsilon, 1) - 0.5));
  });
}

Array maxwell(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("maxwell", key, shape, dtype, {},
                       [](const Draw& draw, Parameters) { return draw_maxwell(draw); });
}

Array gumbel(const ArrayLike& key, const Shape& shape, OptionalDType dtype, Mode mode) {
  return sample_floats("gumbel", key, shape, dtype, {},
                       [&](const Draw& draw, Parameters) { return draw.gumbel(mode); });
}

Array truncated_normal(const ArrayLike& key, const ArrayLike& lower, const ArrayLike& upper, const SampleShape& shape,
                       OptionalDType dtype) {
  return sample_floats("truncated_normal", key, shape, dtype, {lower, upper}, [](const Draw& draw, Parameters in) {
    const Array u = draw.between(lax::erf(in[0] / std::numbers::sqrt2), lax::erf(in[1] / std::numbers::sqrt2));
    // Rounding can land on a bound, or past it.
    const Array least = next_up(lax::stop_gradient(in[0])), greatest = -next_up(-lax::stop_gradient(in[1]));
    return lax::clamp(least, std::numbers::sqrt2 * lax::erf_inv(u), greatest);
  });
}

Array lognormal(const ArrayLike& key, const ArrayLike& sigma, const SampleShape& shape, OptionalDType dtype) {
  return sample_floats("lognormal", key, shape, dtype, {sigma},
                       [](const Draw& draw, Parameters in) { return lax::exp(draw.normal() * in[0]); });
}

Array pareto(const ArrayLike& key, const ArrayLike& b, const SampleShape& shape, OptionalDType dtype) {
  return sample_floats("pareto", key, shape, dtype, {b},
                       [](const Draw& draw, Parameters in) { return lax::exp(draw.exponential() / in[0]); });
}

Array rayleigh(const ArrayLike& key, const ArrayLike& scale, const SampleShape& shape, OptionalDType dtype) {
  return sample_floats("rayleigh", key, shape, dtype, {scale}, [](const Draw& draw, Parameters in) {
    return in[0] * lax::sqrt(-2 * lax::log(draw.positive_unit()));
  });
}

// The method of Michael, Schucany and Haas: a quadratic has the roots mean / ratio and mean * ratio, and one is picked.
Array wald(const ArrayLike& key, const ArrayLike& mean, const SampleShape& shape, OptionalDType dtype) {
  return sample_floats("wald", key, shape, dtype, {mean}, [](const Draw& draw, Parameters in) {
    const Array t = in[0] * lax::square(draw.child(0).normal()) / 2;
    const Array ratio = 1 + t + lax::sqrt(t * (t + 2));
    return in[0] * lax::select(draw.child(1).unit() <= ratio / (ratio + 1), 1 / ratio, ratio);
  });
}

Array triangular(const ArrayLike& key, const ArrayLike& left, const ArrayLike& mode, const ArrayLike& right,
                 const SampleShape& shape, OptionalDType dtype) {
  return sample_floats("triangular", key, shape, dtype, {left, mode, right}, [](const Draw& draw, Parameters in) {
    const Array u = draw.unit(), width = in[2] - in[0], rise = in[1] - in[0], fall = in[2] - in[1];
    const Array rising = u * width < rise;
    const Array from_end = lax::sqrt(width * lax::select(rising, u * rise, (1 - u) * fall));
    return lax::select(rising, in[0] + from_end, in[2] - from_end);
  });
}

Array weibull_min(const ArrayLike& key, const ArrayLike& scale, const ArrayLike& concentration, const Shape& shape,
                  OptionalDType dtype) {
  const DType result = float_dtype("weibull_min", dtype);
  sample_shape("weibull_min", {}, {shape, scale.shape(), concentration.shape()});
  return sample("weibull_min", key, shape, result, {cast(scale, {result}), cast(concentration, {result})},
                [](const Draw& draw, Parameters in) { return in[0] * lax::pow(draw.exponential(), 1 / in[1]); });
}

Array double_sided_maxwell(const ArrayLike& key, const ArrayLike& loc, const ArrayLike& scale, const Shape& shape,
                           OptionalDType dtype) {
  const Shape whole = joined(shape, sample_shape("double_sided_maxwell", {}, {loc.shape(), scale.shape()}));
  return sample_floats("double_sided_maxwell", key, whole, dtype, {loc, scale}, [](const Draw& draw, Parameters in) {
    return in[0] + in[1] * (draw.child(1).sign() * draw_maxwell(draw.child(0)));
  });
}

}  // namespace lisse::random
