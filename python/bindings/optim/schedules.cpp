// lisse.optim.schedules
#include "optim/casters.h"

namespace lisse::python {
namespace {

using Number = ArrayLike;

optim::BoundariesAndScales to_scales(const std::optional<nb::dict>& given) {
  optim::BoundariesAndScales scales;
  if (!given) return scales;
  for (const auto& [step, factor] : *given) scales[to_double(step)] = to_double(factor);
  return scales;
}

const Registration schedules_names("optim_schedules", [](Scope& m) {
  m.def("constant_schedule", "(value: ArrayLike) -> Schedule", "The same value at every step.",
        optim::constant_schedule);
  m.def("join_schedules", "(schedules: Any, boundaries: Any) -> Schedule",
        "Each schedule after the first starts at its boundary, and counts its steps from there.",
        optim::join_schedules);
  m.def(
      "linear_schedule",
      "(init_value: ArrayLike, end_value: ArrayLike, transition_steps: float, transition_begin: float = 0) -> Schedule",
      "A straight line from one value to another.", optim::linear_schedule);
  m.def("polynomial_schedule",
        "(init_value: ArrayLike, end_value: ArrayLike, power: ArrayLike, transition_steps: float, transition_begin: "
        "float = 0) -> Schedule",
        "From one value to another, by a power of the share of steps left.", optim::polynomial_schedule);
  m.def("warmup_constant_schedule", "(init_value: ArrayLike, peak_value: ArrayLike, warmup_steps: float) -> Schedule",
        "Rises in a line, and stays.", optim::warmup_constant_schedule);
  m.def("cosine_decay_schedule",
        "(init_value: ArrayLike, decay_steps: float, alpha: ArrayLike = 0.0, exponent: ArrayLike = 1.0) -> Schedule",
        "Half a cosine, down to alpha * init_value.", optim::cosine_decay_schedule);
  m.def("warmup_cosine_decay_schedule",
        "(init_value: ArrayLike, peak_value: ArrayLike, warmup_steps: float, decay_steps: float, end_value: ArrayLike "
        "= 0.0, exponent: ArrayLike = 1.0) -> Schedule",
        "Rises in a line, then falls by half a cosine. `decay_steps` includes the warm-up.",
        optim::warmup_cosine_decay_schedule);
  m.def("exponential_decay",
        "(init_value: ArrayLike, transition_steps: float, decay_rate: ArrayLike, transition_begin: float = 0, "
        "staircase: bool = False, end_value: ArrayLike | None = None) -> Schedule",
        "Multiplies by `decay_rate` in every `transition_steps`, until it reaches `end_value`.",
        [](const Number& first, double steps, const Number& rate, double begin, bool staircase,
           const ArrayOrNone& end) { return optim::exponential_decay(first, steps, rate, {begin, staircase, end}); });
  m.def("warmup_exponential_decay_schedule",
        "(init_value: ArrayLike, peak_value: ArrayLike, warmup_steps: float, transition_steps: float, decay_rate: "
        "ArrayLike, transition_begin: float = 0, staircase: bool = False, end_value: ArrayLike | None = None) -> "
        "Schedule",
        "Rises in a line, then decays exponentially.",
        [](const Number& first, const Number& peak, double warmup, double steps, const Number& rate, double begin,
           bool staircase, const ArrayOrNone& end) {
          return optim::warmup_exponential_decay_schedule(first, peak, warmup, steps, rate, {begin, staircase, end});
        });
  m.def("piecewise_constant_schedule", "(init_value: ArrayLike, boundaries_and_scales: Any = None) -> Schedule",
        "Multiplies by a factor at each step that the dict names.",
        [](const Number& first, const std::optional<nb::dict>& scales) {
          return optim::piecewise_constant_schedule(first, to_scales(scales));
        });
  m.def("piecewise_interpolate_schedule",
        "(interpolate_type: str, init_value: ArrayLike, boundaries_and_scales: Any = None) -> Schedule",
        "Reaches each multiple gradually, along a 'linear' or a 'cosine' curve.",
        [](nb::handle type, const Number& first, const std::optional<nb::dict>& scales) {
          const size_t curve = choice_among(type, "interpolate_type", {"linear", "cosine"});
          return optim::piecewise_interpolate_schedule(static_cast<optim::Interpolation>(curve), first,
                                                       to_scales(scales));
        });
  m.def("linear_onecycle_schedule",
        "(transition_steps: float, peak_value: ArrayLike, pct_start: float = 0.3, pct_final: float = 0.85, div_factor: "
        "float = 25.0, final_div_factor: float = 1e4) -> Schedule",
        "Up to the peak, back, and then far below, in three lines.",
        [](double steps, const Number& peak, double start, double back, double first, double last) {
          return optim::linear_onecycle_schedule(steps, peak, {start, back, first, last});
        });
  m.def("cosine_onecycle_schedule",
        "(transition_steps: float, peak_value: ArrayLike, pct_start: float = 0.3, div_factor: float = 25.0, "
        "final_div_factor: float = 1e4) -> Schedule",
        "Up to the peak and then far below the start, in two half cosines.",
        [](double steps, const Number& peak, double start, double first, double last) {
          return optim::cosine_onecycle_schedule(steps, peak,
                                                 {.pct_start = start, .div_factor = first, .final_div_factor = last});
        });
});

}  // namespace
}  // namespace lisse::python
