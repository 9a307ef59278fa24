// Values that change with the step, which counts from 0.
#pragma once

#include <functional>
#include <map>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/numpy/arguments.h"

namespace lisse::optim {

// A function of the step, or a fixed number or array. A default-constructed one is null, and stands for none.
class Schedule {
 public:
  Schedule() = default;
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_base_of_v<Array, T>
  Schedule(const T& value) {
    if constexpr (std::is_same_v<T, ArrayLike>) {
      fixed_ = value;
    } else {
      fixed_ = ArrayLike(value, nullptr);
    }
  }
  // `traceable` is as for an Optimizer.
  template <class F>
    requires(!std::is_same_v<F, Schedule> && std::is_invocable_r_v<Array, F, const Array&>)
  Schedule(F f, bool traceable = false) : function_(std::move(f)), traceable_(traceable) {}

  // The value at a step.
  Array operator()(const ArrayLike& count) const;

  bool is_null() const { return !varies() && fixed_.is_null(); }
  bool varies() const { return static_cast<bool>(function_); }
  bool is_traceable() const { return traceable_; }
  // Null if it varies.
  const ArrayLike& fixed() const { return fixed_; }

 private:
  ArrayLike fixed_{Array(), nullptr};
  std::function<Array(const Array&)> function_;
  bool traceable_ = true;
};

// The same value at every step.
Schedule constant_schedule(const ArrayLike& value);
// Each schedule after the first starts at its boundary, and counts its steps from there.
Schedule join_schedules(const std::vector<Schedule>& schedules, const std::vector<double>& boundaries, Caller = {});

// From one value to another in `transition_steps`, after waiting for `transition_begin`.
Schedule linear_schedule(const ArrayLike& init_value, const ArrayLike& end_value, double transition_steps,
                         double transition_begin = 0);
Schedule polynomial_schedule(const ArrayLike& init_value, const ArrayLike& end_value, const ArrayLike& power,
                             double transition_steps, double transition_begin = 0);
// Rises in a line to the peak, and stays there.
Schedule warmup_constant_schedule(const ArrayLike& init_value, const ArrayLike& peak_value, double warmup_steps);

// Half a cosine, down to alpha * init_value.
Schedule cosine_decay_schedule(const ArrayLike& init_value, double decay_steps, const ArrayLike& alpha = {0.0, nullptr},
                               const ArrayLike& exponent = {1.0, nullptr});
// `decay_steps` includes the warm-up.
Schedule warmup_cosine_decay_schedule(const ArrayLike& init_value, const ArrayLike& peak_value, double warmup_steps,
                                      double decay_steps, const ArrayLike& end_value = {0.0, nullptr},
                                      const ArrayLike& exponent = {1.0, nullptr});

struct ExponentialDecayOptions {
  double transition_begin = 0;
  bool staircase = false;
  ArrayLike end_value = none;  // where the decay, or the growth, stops
};
// Multiplies by `decay_rate` in every `transition_steps`.
Schedule exponential_decay(const ArrayLike& init_value, double transition_steps, const ArrayLike& decay_rate,
                           const ExponentialDecayOptions& options = {});
// The same, after rising in a line to the peak.
Schedule warmup_exponential_decay_schedule(const ArrayLike& init_value, const ArrayLike& peak_value,
                                           double warmup_steps, double transition_steps, const ArrayLike& decay_rate,
                                           const ExponentialDecayOptions& options = {});

// By each of these steps the value has been multiplied by its factor: at once, or gradually since the step before.
using BoundariesAndScales = std::map<double, double>;
enum class Interpolation : uint8_t { kLinear, kCosine };
Schedule piecewise_constant_schedule(const ArrayLike& init_value, const BoundariesAndScales& scales = {});
Schedule piecewise_interpolate_schedule(Interpolation interpolate_type, const ArrayLike& init_value,
                                        const BoundariesAndScales& scales = {});

struct OneCycleOptions {
  double pct_start = 0.3;         // the share of the steps spent rising
  double pct_final = 0.85;        // the share after which a linear cycle is back where it began
  double div_factor = 25;         // the peak over the first value
  double final_div_factor = 1e4;  // the first value over the last
};
// Up to the peak and down again: in straight lines, or along halves of a cosine.
Schedule linear_onecycle_schedule(double transition_steps, const ArrayLike& peak_value,
                                  const OneCycleOptions& options = {});
Schedule cosine_onecycle_schedule(double transition_steps, const ArrayLike& peak_value,
                                  const OneCycleOptions& options = {});

}  // namespace lisse::optim
