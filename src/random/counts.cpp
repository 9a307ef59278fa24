// The Poisson, binomial and multinomial distributions. They work in float64, since float32 can't tell large counts
// apart.
#include <bit>
#include <numbers>

#include "lisse/control_flow.h"
#include "lisse/numpy.h"
#include "random/draw.h"
#include "scipy/formulas.h"

namespace lisse::random {
namespace {

using Parameters = Span<Array>;
using scipy::kInfinity;
using scipy::kNan;
using scipy::log_gamma;

// Below this mean a count is found by adding up probabilities, and from it up by rejection.
constexpr double kSmallMean = 10;
// Past this variance the logarithms of factorials have too few digits, and the normal density is closer.
constexpr double kHugeVariance = 1e10;

// The first count at which the probabilities add up to more than a uniform number.
// `ratio` gives the probability of k + 1 over that of k.
Array counted_up(const Draw& draw, const Array& chance_of_zero, const std::function<Array(const Array& k)>& ratio) {
  constexpr double kUnreachable = 64;
  const Array first = broadcast_to(chance_of_zero, draw.shape);
  const auto goes_on = [&](const Arrays& state) { return (state[2] >= 0) & (state[0] < kUnreachable); };
  const auto step = [&](const Arrays& state) -> Arrays {
    const Array chance = state[1] * ratio(state[0]);
    return {state[0] + cast(goes_on(state), {float64}), chance, state[2] - chance};
  };
  const Arrays start{lax::full_like(first, 0), first, draw.unit() - first};
  return flat::while_loop([&](const Arrays& state) { return any(goes_on(state)); }, step, start)[0];
}

// The hat function of Hörmann's transformed rejection (1993), whose constants follow from the distribution's.
struct Hat {
  Array a, b, centre, height;
  Array squeeze;  // candidates from the middle are accepted at once with this probability
};

Array transformed_rejection(const Draw& draw, const Hat& hat, const ArrayLike& greatest,
                            const std::function<Array(const Array& k)>& log_chance) {
  return first_accepted(draw, [&](const Draw& round) -> Attempt {
    const Array u = round.child(0).unit() - 0.5, v = round.child(1).unit(), margin = 0.5 - lax::abs(u);
    const Array k = lax::floor((2 * hat.a / margin + hat.b) * u + hat.centre);
    const Array under_curve = lax::log(v * hat.height / (hat.a / lax::square(margin) + hat.b)) <= log_chance(k);
    return {k, (k >= 0) & (k <= greatest) & (((margin >= 0.07) & (v <= hat.squeeze)) | under_curve)};
  });
}

Array draw_poisson(const Draw& draw, const Array& mean) {
  const Array small = (mean >= 0) & (mean < kSmallMean), large = (mean >= kSmallMean) & (mean < kInfinity);
  const Array low = lax::select(small, mean, 0), high = lax::select(large, mean, 1e6);
  const Array few = counted_up(draw.child(0), lax::exp(-low), [&](const Array& k) { return low / (k + 1); });
  const Array b = 0.931 + 2.53 * lax::sqrt(high);
  const Hat hat{0.02483 * b - 0.059, b, high + 0.43, 1.1239 + 1.1328 / (b - 3.4), 0.9277 - 3.6224 / (b - 2)};
  const Array many = transformed_rejection(draw.child(1), hat, kInfinity, [&](const Array& k) {
    const Array normal = -0.5 * (lax::square(k - high) / high + lax::log(2 * std::numbers::pi * high));
    return lax::select(high > kHugeVariance, normal, k * lax::log(high) - high - log_gamma(k + 1));
  });
  return lax::select(small, few, lax::select(large, many, lax::select(mean > 0, mean, -1)));  // -1 for no count
}

Array draw_binomial(const Draw& draw, const Array& count, const Array& chance) {
  const Array trials = lax::floor(count), valid = (count >= 0) & (chance >= 0) & (chance <= 1);
  const Array regular = valid & (count < kInfinity);
  // It is the rarer outcome that is counted.
  const Array flipped = chance > 0.5, rare = lax::select(flipped, 1 - chance, chance);
  const Array small = regular & (trials * rare < kSmallMean), large = regular & ~small;

  const Array few_n = lax::select(small, trials, 0), few_p = lax::select(small, rare, 0);
  const Array few = counted_up(draw.child(0), lax::exp(few_n * lax::log1p(-few_p)),
                               [&](const Array& k) { return (few_n - k) / (k + 1) * (few_p / (1 - few_p)); });

  const Array n = lax::select(large, trials, 1e6), p = lax::select(large, rare, 0.5);
  const Array deviation = lax::sqrt(n * p * (1 - p)), b = 1.15 + 2.53 * deviation, mode = lax::floor((n + 1) * p);
  const Hat hat{0.0248 * b + 0.01 * p - 0.0873, b, n * p + 0.5, (2.83 + 5.1 / b) * deviation, 0.92 - 4.2 / b};
  const auto log_arrangements = [&](const Array& k) { return -scipy::special::betaln(k + 1, n - k + 1); };
  const Array at_mode = log_arrangements(mode), log_odds = lax::log(p / (1 - p));
  const Array many = transformed_rejection(draw.child(1), hat, n, [&](const Array& k) {
    return lax::select(lax::square(deviation) > kHugeVariance, -0.5 * lax::square((k - n * p) / deviation),
                       log_arrangements(k) - at_mode + (k - mode) * log_odds);
  });

  const Array rarer = lax::select(small, lax::min(few, trials), many);
  const Array unbounded = lax::select(chance == 0, 0, count);
  return lax::select(regular, lax::select(flipped, trials - rarer, rarer), lax::select(valid, unbounded, kNan));
}

// Shares the trials out between the two halves of the categories, then between the halves of those, and so on.
Array draw_multinomial(const Draw& draw, const Array& trials, const Array& chances) {
  const int64_t last = static_cast<int64_t>(draw.shape.size()) - 1, size = draw.shape.back().value();
  const auto padded_size = static_cast<int64_t>(std::bit_ceil<uint64_t>(size));
  const Shape batch(draw.shape.begin(), draw.shape.end() - 1);
  const Array padded = lax::concatenate(
      {broadcast_to(chances, draw.shape), lax::full(joined(batch, {padded_size - size}), 0, float64)}, last);
  Array counts = lax::expand_dims(broadcast_to(trials, batch), {last});
  for (int64_t groups = 1; groups < padded_size; groups *= 2) {
    const Array halves = sum(lax::reshape(padded, joined(batch, {groups, 2, padded_size / groups / 2})), -1);
    const Array both = sum(halves, -1), share = halves[{ellipsis, 0}] / lax::select(both == 0, 1, both);
    const Array first = draw_binomial(draw.child(groups).with(counts.shape()), counts, share);
    counts = lax::reshape(stack({first, counts - first}, -1), joined(batch, {2 * groups}));
  }
  return lax::slice_in_dim(counts, 0, size, 1, last);
}

}  // namespace

Array poisson(const ArrayLike& key, const ArrayLike& lam, const SampleShape& shape, OptionalDType dtype) {
  return sample_floats("poisson", key, shape, float64, {lam}, [&](const Draw& draw, Parameters in) {
    return cast(draw_poisson(draw, lax::stop_gradient(in[0])), {dtype.value_or(default_int())});
  });
}

Array binomial(const ArrayLike& key, const ArrayLike& n, const ArrayLike& p, const SampleShape& shape,
               OptionalDType dtype) {
  const DType result = float_dtype("binomial", dtype);
  return sample_floats("binomial", key, shape, float64, {n, p}, [&](const Draw& draw, Parameters in) {
    return cast(draw_binomial(draw, lax::stop_gradient(in[0]), lax::stop_gradient(in[1])), {result});
  });
}

Array multinomial(const ArrayLike& key, const ArrayLike& n, const ArrayLike& p, const SampleShape& shape,
                  OptionalDType dtype) {
  require_min_ndim(p, 1, "random.multinomial");
  const Shape result = sample_shape("multinomial", shape, {joined(n.shape(), {1}), p.shape()});
  return sample("multinomial", key, result, float64, {cast(n, {float64}), p}, [&](const Draw& draw, Parameters in) {
    const Array chances = cast(lax::stop_gradient(in[1]), {float64});
    return cast(draw_multinomial(draw, lax::stop_gradient(in[0]), chances), {dtype.value_or(default_float())});
  });
}

}  // namespace lisse::random
