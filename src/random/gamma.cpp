// The gamma distribution, and those that are made from it. They work with logarithms, since a gamma number of small
// shape underflows.
#include "base/axes.h"
#include "lisse/custom_derivatives.h"
#include "lisse/numpy/reductions.h"
#include "random/draw.h"
#include "scipy/formulas.h"

namespace lisse::random {
namespace {

using Parameters = Span<Array>;
using scipy::kInfinity;
using scipy::kNan;
using scipy::log_gamma;

// The logarithm of a gamma number, by the method of Marsaglia and Tsang (2000).
Array log_gamma_number(const Draw& draw, const Array& shape) {
  // The method needs a shape of 1 or more. gamma(a) is gamma(a + 1) * uniform^(1 / a).
  const Array regular = (shape > 0) & (shape < kInfinity), small = shape < 1;
  const Array d = lax::select(regular, lax::select(small, shape + 1, shape), 1) - 1.0 / 3, c = lax::rsqrt(9 * d);
  const Array log_cube = first_accepted(draw.child(0), [&](const Draw& round) -> Attempt {
    const Array x = round.child(0).normal(), w = c * x, logarithm = 3 * lax::log1p(w);
    // 1 - (1 + w)^3 + logarithm, with the terms that cancel x^2 / 2 taken out. It is NaN for w < -1, which rejects.
    const Array series = lax::square(lax::square(w)) * polynomial(w, {-0.75, 0.6, -0.5, 3.0 / 7, -0.375});
    const Array remainder = lax::select(lax::abs(w) < 0.02, series, logarithm - w * (3 - w * (1.5 - w)));
    return {logarithm, -round.child(1).exponential() < d * remainder};
  });
  const Array value = lax::log(d) + log_cube - lax::select(small, draw.child(1).exponential() / shape, 0);
  return lax::select(regular, value, lax::log(lax::select(shape < 0, kNan, shape)));
}

// How y, the logarithm of a gamma number, moves with the shape a while gammainc(a, exp(y)) stays as it is.
Array log_gamma_slope(const Array& a, const Array& y) {
  // Far down, exp(y) underflows, but gammainc is then exp(a * y) / gamma(a + 1).
  const Array far = y < -36, x = lax::exp(lax::select(far, 0, y));
  const auto distribution = [&](const Arrays& in) { return Arrays{scipy::special::gammainc(in[0], x)}; };
  const Array by_shape = flat::jvp(distribution, {a}, {lax::full_like(a, 1)}).tangents[0];
  const Array density = scipy::fused_wide(
      "gamma", {a, x}, [](const Arrays& in) { return lax::exp(in[0] * lax::log(in[1]) - in[1] - log_gamma(in[0])); });
  return lax::select(far, (log_gamma(a + 1, 1) - y) / a, -by_shape / lax::select(far, 1, density));
}

// Rejection has no derivative, so a number is taken to keep its quantile as the shape changes (Figurnov et al., 2018).
Array draw_log_gamma(const Draw& draw, const Array& shape) {
  const auto value = [result = draw.shape](const Arrays& in) {
    return Arrays{log_gamma_number({{in[0], in[1]}, result, in[2].dtype()}, in[2])};
  };
  const auto derivative = [result = draw.shape](const Arrays& in, const Arrays& tangents) -> flat::Duals {
    const Array y = draw_log_gamma({{in[0], in[1]}, result, in[2].dtype()}, in[2]);
    return {{y}, {tangents[2] * log_gamma_slope(in[2], y)}};
  };
  return flat::custom_jvp(value, derivative, {draw.key.first, draw.key.second, shape},
                          {.name = "random.gamma", .rules_may_capture = false})[0];
}

Array draw_dirichlet(const Draw& draw, const Array& alpha) {
  const Array logarithms = draw_log_gamma(draw, alpha);
  const Array terms = lax::exp(logarithms - max(lax::stop_gradient(logarithms), -1, {.keepdims = true}));
  return terms / sum(terms, -1, {.keepdims = true});
}

Array draw_generalized_normal(const Draw& draw, const Array& p) {
  return draw.child(1).sign() * lax::exp(draw_log_gamma(draw.child(0), 1 / p) / p);
}

// sample_floats, in float32 at least.
Array sample_precisely(std::string_view name, const Array& key, const SampleShape& shape, OptionalDType dtype,
                       Span<ArrayLike> parameters, const Sampler& sampler) {
  const DType result = float_dtype(name, dtype);
  return sample_floats(name, key, shape, working_dtype(result), parameters,
                       [&](const Draw& draw, Parameters in) { return cast(sampler(draw, in), {result}); });
}

// The logarithm of a chi-squared number over its degrees of freedom.
Array draw_log_mean_square(const Draw& draw, const Array& df) {
  return draw_log_gamma(draw, 0.5 * df) - lax::log(0.5 * df);
}

}  // namespace

Array loggamma(const ArrayLike& key, const ArrayLike& a, const SampleShape& shape, OptionalDType dtype) {
  return sample_precisely("loggamma", key, shape, dtype, {a},
                          [](const Draw& draw, Parameters in) { return draw_log_gamma(draw, in[0]); });
}

Array gamma(const ArrayLike& key, const ArrayLike& a, const SampleShape& shape, OptionalDType dtype) {
  return sample_precisely("gamma", key, shape, dtype, {a},
                          [](const Draw& draw, Parameters in) { return lax::exp(draw_log_gamma(draw, in[0])); });
}

Array chisquare(const ArrayLike& key, const ArrayLike& df, const SampleShape& shape, OptionalDType dtype) {
  return sample_precisely("chisquare", key, shape, dtype, {df}, [](const Draw& draw, Parameters in) {
    return 2 * lax::exp(draw_log_gamma(draw, 0.5 * in[0]));
  });
}

Array t(const ArrayLike& key, const ArrayLike& df, const SampleShape& shape, OptionalDType dtype) {
  return sample_precisely("t", key, shape, dtype, {df}, [](const Draw& draw, Parameters in) {
    return draw.child(0).normal() * lax::exp(-0.5 * draw_log_mean_square(draw.child(1), in[0]));
  });
}

Array f(const ArrayLike& key, const ArrayLike& dfnum, const ArrayLike& dfden, const SampleShape& shape,
        OptionalDType dtype) {
  return sample_precisely("f", key, shape, dtype, {dfnum, dfden}, [](const Draw& draw, Parameters in) {
    return lax::exp(draw_log_mean_square(draw.child(0), in[0]) - draw_log_mean_square(draw.child(1), in[1]));
  });
}

Array beta(const ArrayLike& key, const ArrayLike& a, const ArrayLike& b, const SampleShape& shape,
           OptionalDType dtype) {
  return sample_precisely("beta", key, shape, dtype, {a, b}, [](const Draw& draw, Parameters in) {
    return lax::logistic(draw_log_gamma(draw.child(0), in[0]) - draw_log_gamma(draw.child(1), in[1]));
  });
}

Array dirichlet(const ArrayLike& key, const ArrayLike& alpha, const SampleShape& shape, OptionalDType dtype) {
  require_min_ndim(alpha, 1, "random.dirichlet");
  const Shape batch = sample_shape("dirichlet", shape, {Shape(alpha.shape().begin(), alpha.shape().end() - 1)});
  return sample_precisely("dirichlet", key, joined(batch, {alpha.dim(-1)}), dtype, {alpha},
                          [](const Draw& draw, Parameters in) { return draw_dirichlet(draw, in[0]); });
}

Array generalized_normal(const ArrayLike& key, const ArrayLike& p, const Shape& shape, OptionalDType dtype) {
  return sample_precisely("generalized_normal", key, shape, dtype, {p},
                          [](const Draw& draw, Parameters in) { return draw_generalized_normal(draw, in[0]); });
}

// The method of Barthe, Guédon, Mendelson and Naor (2005).
Array ball(const ArrayLike& key, Dim d, const ArrayLike& p, const Shape& shape, OptionalDType dtype) {
  require_ndim(p, 0, "random.ball");
  return sample_precisely("ball", key, joined(shape, {d}), dtype, {p}, [&](const Draw& draw, Parameters in) {
    const Array point = draw_generalized_normal(draw.child(0), in[0]);
    const Array total = sum(lax::pow(lax::abs(point), in[0]), -1, {.keepdims = true});
    return point * lax::pow(total + draw.child(1).with(total.shape()).exponential(), -1 / in[0]);
  });
}

}  // namespace lisse::random
