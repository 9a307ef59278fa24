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
  return lax::select(x == 0, FloatFormat(x.dtype()).tiny(), next);
}

// The length of a vector of three normal numbers.
Array draw_maxwell(const Draw& draw) {
  const Array vectors = draw.with(joined(draw.shape, {3})).normal();
  return lax::sqrt(lax::reduce_sum(lax::square(vectors), {vectors.ndim() - 1}));
}

bool is_number(const ArrayLike& x, double value) {
  return x.number() && x.number()->real() == value && x.number()->imag() == 0;
}

// The normal density over the mass beyond it, for x of 2 or more, by Laplace's continued fraction.
Array hazard(const Array& x) {
  Array fraction = x;
  for (int k = 8; k > 0; --k) fraction = x + k / fraction;
  return fraction;
}

// How far beyond `start` lies the point with `share` of the normal mass in [start, start + width] before it.
Array tail_excess(const Array& start, const Array& width, const Array& share) {
  const auto log_drop = [&](const Array& excess) {
    return excess * (start + excess / 2) + lax::log(hazard(start + excess) / hazard(start));
  };
  const Array wanted = -lax::log1p(share * lax::expm1(-log_drop(lax::min(width, 40))));
  Array excess = wanted / hazard(start);
  for (int step = 0; step < 4; ++step) excess = excess - (log_drop(excess) - wanted) / hazard(start + excess);
  return excess;
}

Array central_normal(const Draw& draw, const Array& lower, const Array& upper) {
  using std::numbers::sqrt2;
  return sqrt2 * lax::erf_inv(draw.between(lax::erf(lower / sqrt2), lax::erf(upper / sqrt2)));
}

// Beyond this, erf is too close to 1 to tell the numbers of an interval apart.
double tail_start(DType dtype) { return dtype == float64 ? 6 : dtype == float32 ? 3.5 : 2; }

Array normal_between(const Draw& draw, const Array& lower, const Array& upper) {
  const ElementType wide{is_half(draw.dtype) ? float32 : draw.dtype};
  const double limit = tail_start(draw.dtype);
  const Array is_below = upper < -limit, is_tail = is_below | (lower > limit);
  const Array start = cast(lax::select(is_tail, lax::select(is_below, -upper, lower), limit), wide);
  const Array u = draw.unit(), share = lax::select(is_below, (1 - FloatFormat(draw.dtype).epsilon()) - u, u);
  const Array size = start + tail_excess(start, cast(lax::select(is_tail, upper - lower, 1), wide), cast(share, wide));
  return lax::select(is_tail, cast(lax::select(is_below, -size, size), {draw.dtype}),
                     central_normal(draw, lax::select(is_tail, -1, lower), lax::select(is_tail, 1, upper)));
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
    const Array u = draw.between(FloatFormat(draw.dtype).epsilon() / 2 - 1, 1);
    return lax::sign(u) * lax::log1p(-lax::abs(u));
  });
}

Array logistic(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("logistic", key, shape, dtype, {}, [](const Draw& draw, Parameters) {
    const Array u = draw.unit() + FloatFormat(draw.dtype).tiny();
    return lax::log(u) - lax::log1p(-u);
  });
}

Array cauchy(const ArrayLike& key, const Shape& shape, OptionalDType dtype) {
  return sample_floats("cauchy", key, shape, dtype, {}, [](const Draw& draw, Parameters) {
    return lax::tan(std::numbers::pi * (draw.between(FloatFormat(draw.dtype).epsilon(), 1) - 0.5));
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
  const bool is_central =
      lower.number() && upper.number() && lower.number()->real() <= 2 && upper.number()->real() >= -2;
  return sample_floats("truncated_normal", key, shape, dtype, {lower, upper}, [&](const Draw& draw, Parameters in) {
    const Array x = is_central ? central_normal(draw, in[0], in[1]) : normal_between(draw, in[0], in[1]);
    // Rounding can land on a bound, or past it.
    const Array least = next_up(lax::stop_gradient(in[0])), greatest = -next_up(-lax::stop_gradient(in[1]));
    return lax::clamp(least, x, greatest);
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
