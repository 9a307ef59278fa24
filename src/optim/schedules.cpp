#include "lisse/optim/schedules.h"

#include <cmath>
#include <numbers>

#include "optim/rule.h"

namespace lisse::optim {
namespace {

// `formula` gets the step as a float.
Schedule from_formula(std::function<Array(const Array&)> formula) {
  return {[formula = std::move(formula)](const Array& count) {
            return fuse(count, [&](const Array& step) {
              return formula(cast(step, {step.dtype() == float64 ? float64 : default_float()}));
            });
          },
          true};
}

// Falls from 1 to 0 as the share goes from 0 to 1.
Array half_cosine(const Array& share) { return 0.5 * (1 + cos(std::numbers::pi * share)); }

Array raised(const Array& x, const ArrayLike& exponent) { return is_number(exponent, 1) ? x : power(x, exponent); }

// `from` where `left` is 1, and `to` where it is 0.
Array between(const ArrayLike& from, const ArrayLike& to, const Array& left) { return from * left + to * (1 - left); }

void require_steps(double steps, const char* schedule, const char* argument) {
  if (steps > 0) return;
  throw ValueError(fmt::format("{} needs a positive {}, but got {}", schedule, argument, steps));
}

void require_scales(const BoundariesAndScales& scales) {
  for (const auto& [step, factor] : scales) {
    if (factor >= 0) continue;
    throw ValueError(
        fmt::format("a piecewise schedule needs scales of 0 or more, but got {} at step {}", factor, step));
  }
}

Schedule one_cycle(Interpolation type, const ArrayLike& peak_value, double div_factor,
                   const std::vector<std::pair<double, double>>& turns) {
  BoundariesAndScales scales;
  // A short cycle has several turns at one step.
  for (const auto& [step, factor] : turns) scales.try_emplace(std::floor(step), 1).first->second *= factor;
  return piecewise_interpolate_schedule(type, peak_value / div_factor, scales);
}

}  // namespace

Array Schedule::operator()(const ArrayLike& count) const {
  if (is_null()) throw ValueError("a schedule or a number is needed, but none was given");
  return varies() ? function_(count) : Array(fixed_);
}

Schedule constant_schedule(const ArrayLike& value) {
  return {[value](const Array& /*count*/) -> Array { return value; }, true};
}

Schedule join_schedules(const std::vector<Schedule>& schedules, const std::vector<double>& boundaries, Caller) {
  if (schedules.empty() || boundaries.size() + 1 < schedules.size()) {
    throw ValueError(fmt::format("join_schedules needs a boundary between each two schedules, but got {} for {}",
                                 boundaries.size(), schedules.size()));
  }
  bool traceable = true;
  for (const Schedule& schedule : schedules) traceable = traceable && schedule.is_traceable();
  const auto joined = [schedules, boundaries](const Array& count) {
    Array value = schedules[0](count);
    for (size_t i = 1; i < schedules.size(); ++i) {
      const double start = boundaries[i - 1];
      // A user's schedule may index with the step, so it stays an integer.
      const bool is_whole = start == std::floor(start) && std::abs(start) <= INT32_MAX;
      const Array since = is_whole ? count - static_cast<int64_t>(start) : count - start;
      value = where(since < 0, value, schedules[i](since));
    }
    return value;
  };
  if (!traceable) return joined;
  return {[joined](const Array& count) { return fuse(count, joined); }, true};
}

Schedule polynomial_schedule(const ArrayLike& init_value, const ArrayLike& end_value, const ArrayLike& power,
                             double transition_steps, double transition_begin) {
  if (transition_steps <= 0) return constant_schedule(init_value);
  return from_formula([=](const Array& step) {
    const Array done = numpy::clip(step - std::max(transition_begin, 0.0), 0, transition_steps) / transition_steps;
    if (is_number(power, 1)) return between(end_value, init_value, done);
    return between(init_value, end_value, raised(1 - done, power));
  });
}

Schedule linear_schedule(const ArrayLike& init_value, const ArrayLike& end_value, double transition_steps,
                         double transition_begin) {
  return polynomial_schedule(init_value, end_value, 1, transition_steps, transition_begin);
}

Schedule warmup_constant_schedule(const ArrayLike& init_value, const ArrayLike& peak_value, double warmup_steps) {
  return linear_schedule(init_value, peak_value, warmup_steps);
}

Schedule cosine_decay_schedule(const ArrayLike& init_value, double decay_steps, const ArrayLike& alpha,
                               const ArrayLike& exponent) {
  require_steps(decay_steps, "cosine_decay_schedule", "decay_steps");
  return from_formula([=](const Array& step) {
    return init_value * between(1, alpha, raised(half_cosine(minimum(step, decay_steps) / decay_steps), exponent));
  });
}

Schedule warmup_cosine_decay_schedule(const ArrayLike& init_value, const ArrayLike& peak_value, double warmup_steps,
                                      double decay_steps, const ArrayLike& end_value, const ArrayLike& exponent) {
  const double length = decay_steps - warmup_steps;
  require_steps(length, "warmup_cosine_decay_schedule", "decay_steps - warmup_steps");
  const Schedule decay = from_formula([=](const Array& step) {
    return between(peak_value, end_value, raised(half_cosine(numpy::clip(step, 0, length) / length), exponent));
  });
  return join_schedules({linear_schedule(init_value, peak_value, warmup_steps), decay}, {warmup_steps});
}

Schedule exponential_decay(const ArrayLike& init_value, double transition_steps, const ArrayLike& decay_rate,
                           const ExponentialDecayOptions& options) {
  if (transition_steps <= 0 || is_number(decay_rate, 0)) return constant_schedule(init_value);
  return from_formula([=](const Array& step) {
    const Array periods = maximum(step - std::max(options.transition_begin, 0.0), 0) / transition_steps;
    const Array value = init_value * power(decay_rate, options.staircase ? floor(periods) : periods);
    if (options.end_value.is_null()) return value;
    return where(decay_rate < 1, maximum(value, options.end_value), minimum(value, options.end_value));
  });
}

Schedule warmup_exponential_decay_schedule(const ArrayLike& init_value, const ArrayLike& peak_value,
                                           double warmup_steps, double transition_steps, const ArrayLike& decay_rate,
                                           const ExponentialDecayOptions& options) {
  return join_schedules({linear_schedule(init_value, peak_value, warmup_steps),
                         exponential_decay(peak_value, transition_steps, decay_rate, options)},
                        {warmup_steps});
}

Schedule piecewise_constant_schedule(const ArrayLike& init_value, const BoundariesAndScales& scales) {
  require_scales(scales);
  return from_formula([=](const Array& step) {
    Array share = ones_like(step);
    double product = 1;
    for (const auto& [start, factor] : scales) share = where(step < start, share, product *= factor);
    return init_value * share;
  });
}

Schedule piecewise_interpolate_schedule(Interpolation interpolate_type, const ArrayLike& init_value,
                                        const BoundariesAndScales& scales) {
  require_scales(scales);
  return from_formula([=](const Array& step) {
    Array share = ones_like(step);
    double start = 0, product = 1;
    for (const auto& [end, factor] : scales) {
      const Array done = end > start ? minimum((step - start) / (end - start), 1) : ones_like(step);
      const Array left = interpolate_type == Interpolation::kLinear ? 1 - done : half_cosine(done);
      share = where(step < start, share, between(product, product * factor, left));
      start = end;
      product *= factor;
    }
    return init_value * share;
  });
}

Schedule linear_onecycle_schedule(double transition_steps, const ArrayLike& peak_value,
                                  const OneCycleOptions& options) {
  require_steps(transition_steps, "linear_onecycle_schedule", "transition_steps");
  return one_cycle(Interpolation::kLinear, peak_value, options.div_factor,
                   {{options.pct_start * transition_steps, options.div_factor},
                    {options.pct_final * transition_steps, 1 / options.div_factor},
                    {transition_steps, 1 / options.final_div_factor}});
}

Schedule cosine_onecycle_schedule(double transition_steps, const ArrayLike& peak_value,
                                  const OneCycleOptions& options) {
  require_steps(transition_steps, "cosine_onecycle_schedule", "transition_steps");
  return one_cycle(Interpolation::kCosine, peak_value, options.div_factor,
                   {{options.pct_start * transition_steps, options.div_factor},
                    {transition_steps, 1 / (options.div_factor * options.final_div_factor)}});
}

}  // namespace lisse::optim
