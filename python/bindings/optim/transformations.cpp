// The parts that the optimizers of lisse.optim are chained from.
#include "lisse/optim/transformations.h"
#include "optim/casters.h"

namespace lisse::python {
namespace {

using Number = ArrayLike;
using optim::Mask;
using optim::Schedule;

Optimizer scale_by_lion(const Number& b1, const Number& b2, OptionalDType mu_dtype, nb::handle mode,
                        const Number& beta) {
  const auto chosen = static_cast<optim::LionMode>(choice_among(mode, "mode", {"hard", "smooth", "refined"}));
  return optim::scale_by_lion({b1, b2, mu_dtype, chosen, beta});
}

Optimizer scale_by_factored_rms(bool factored, const Number& decay_rate, const Number& step_offset, int64_t least,
                                const Number& epsilon, nb::handle decay_rate_fn) {
  optim::ScaleByFactoredRmsOptions options{factored, decay_rate, step_offset, least, epsilon};
  if (!decay_rate_fn.is_none()) {
    options.decay_rate_fn = [f = nb::borrow(decay_rate_fn)](const Array& step, const Array& rate) {
      return to_array(f(wrap(step), wrap(rate)));
    };
  }
  return optim::scale_by_factored_rms(options);
}

void bind_scaling(Scope& m) {
  m.def("identity", "() -> Optimizer", "Leaves the updates as they are.", optim::identity);
  m.def("set_to_zero", "() -> Optimizer", "Zeroes the updates.", optim::set_to_zero);
  m.def("scale", "(step_size: ArrayLike) -> Optimizer", "Multiplies by a number.", optim::scale);
  m.def("scale_by_schedule", "(step_size_fn: ScalarOrSchedule) -> Optimizer", "Multiplies by a function of the step.",
        optim::scale_by_schedule);
  m.def("scale_by_learning_rate",
        "(learning_rate: ScalarOrSchedule | None = None, *, flip_sign: bool = True) -> Optimizer",
        "Multiplies by minus the rate. None changes nothing.", optim::scale_by_learning_rate);
  m.def("scale_by_sign", "() -> Optimizer", "Keeps only the signs.", optim::scale_by_sign);
  m.def("scale_by_param_block_norm", "(min_scale: ArrayLike = 1e-3) -> Optimizer",
        "Multiplies each update by the norm of its parameter.", optim::scale_by_param_block_norm);
  m.def("scale_by_param_block_rms", "(min_scale: ArrayLike = 1e-3) -> Optimizer",
        "Multiplies each update by the root mean square of its parameter.", optim::scale_by_param_block_rms);
  m.def("scale_by_trust_ratio",
        "(min_norm: ArrayLike = 0.0, trust_coefficient: ArrayLike = 1.0, eps: ArrayLike = 0.0) -> Optimizer",
        "Gives each update the norm of its parameter.",
        from_fields<optim::scale_by_trust_ratio, Number, Number, Number>);
  m.def("normalize_by_update_norm", "(scale_factor: ArrayLike = 1.0, eps: ArrayLike = 1e-6) -> Optimizer",
        "Scales all the updates together to a norm of `scale_factor`.", optim::normalize_by_update_norm);
  m.def("clip", "(max_delta: ArrayLike) -> Optimizer", "Clips each element to [-max_delta, max_delta].", optim::clip);
  m.def("clip_by_block_rms", "(threshold: ArrayLike) -> Optimizer",
        "Scales each update down to a root mean square of at most `threshold`.", optim::clip_by_block_rms);
  m.def("clip_by_global_norm", "(max_norm: ArrayLike) -> Optimizer",
        "Scales all the updates together down to a norm of at most `max_norm`.", optim::clip_by_global_norm);
  m.def("adaptive_grad_clip", "(clipping: ArrayLike, eps: ArrayLike = 1e-3, axis: Axis = None) -> Optimizer",
        "Holds each unit's update to `clipping` times the norm of its weights.", optim::adaptive_grad_clip);
  m.def("centralize", "() -> Optimizer", "Subtracts the mean over all axes but the first.", optim::centralize);
  m.def("keep_params_nonnegative", "() -> Optimizer", "Shortens any update that would make its parameter negative.",
        optim::keep_params_nonnegative);
  m.def("zero_nans", "() -> Optimizer", "Replaces NaN by 0, and notes in the state where it did.", optim::zero_nans);
  m.def("add_decayed_weights", "(weight_decay: ScalarOrSchedule = 0.0, mask: MaskOrFn = None) -> Optimizer",
        "Adds a multiple of the parameters that `mask` picks.", optim::add_decayed_weights);
  m.def("trace", "(decay: ArrayLike, nesterov: bool = False, accumulator_dtype: DTypeLike | None = None) -> Optimizer",
        "Momentum: trace = update + decay * trace.", optim::trace);
  m.def("ema", "(decay: ArrayLike, debias: bool = True, accumulator_dtype: DTypeLike | None = None) -> Optimizer",
        "An exponential moving average of the updates.", optim::ema);
  m.def("apply_every", "(k: int = 1) -> Optimizer", "Zeros, but on every k-th step the sum of the last k updates.",
        optim::apply_every);
  m.def("scale_by_optimistic_gradient", "(alpha: ArrayLike = 1.0, beta: ArrayLike = 1.0) -> Optimizer",
        "alpha times the update, plus beta times its change since the last one.", optim::scale_by_optimistic_gradient);
}

void bind_adaptive(Scope& m) {
  m.def("scale_by_adam",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, eps_root: ArrayLike = 0.0, mu_dtype: "
        "DTypeLike | None = None, *, nesterov: bool = False) -> Optimizer",
        "The direction of Adam.",
        from_fields<optim::scale_by_adam, Number, Number, Number, Number, OptionalDType, bool>);
  m.def("scale_by_amsgrad",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, eps_root: ArrayLike = 0.0, mu_dtype: "
        "DTypeLike | None = None, bias_correction_mu: bool = True, bias_correction_nu: bool = True) -> Optimizer",
        "The direction of AMSGrad.",
        from_fields<optim::scale_by_amsgrad, Number, Number, Number, Number, OptionalDType, bool, bool>);
  m.def("scale_by_adamax", "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8) -> Optimizer",
        "The direction of Adamax.", from_fields<optim::scale_by_adamax, Number, Number, Number>);
  m.def("scale_by_belief",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-16, eps_root: ArrayLike = 1e-16, *, "
        "nesterov: bool = False) -> Optimizer",
        "The direction of AdaBelief.", from_fields<optim::scale_by_belief, Number, Number, Number, Number, bool>);
  m.def("scale_by_yogi",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-3, eps_root: ArrayLike = 0.0, "
        "initial_accumulator_value: ArrayLike = 1e-6) -> Optimizer",
        "The direction of Yogi.", from_fields<optim::scale_by_yogi, Number, Number, Number, Number, Number>);
  m.def("scale_by_radam",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, eps_root: ArrayLike = 0.0, threshold: "
        "ArrayLike = 5.0, *, nesterov: bool = False) -> Optimizer",
        "The direction of RAdam.", from_fields<optim::scale_by_radam, Number, Number, Number, Number, Number, bool>);
  m.def("scale_by_adan",
        "(b1: ArrayLike = 0.98, b2: ArrayLike = 0.92, b3: ArrayLike = 0.99, eps: ArrayLike = 1e-8, eps_root: ArrayLike "
        "= 0.0) -> Optimizer",
        "The direction of Adan.", from_fields<optim::scale_by_adan, Number, Number, Number, Number, Number>);
  m.def("scale_by_novograd",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.25, eps: ArrayLike = 1e-8, eps_root: ArrayLike = 0.0, weight_decay: "
        "ArrayLike = 0.0, mu_dtype: DTypeLike | None = None) -> Optimizer",
        "The direction of NovoGrad.",
        from_fields<optim::scale_by_novograd, Number, Number, Number, Number, Number, OptionalDType>);
  m.def("scale_by_lion",
        "(b1: ArrayLike = 0.9, b2: ArrayLike = 0.99, mu_dtype: DTypeLike | None = None, *, mode: str = 'hard', "
        "smooth_beta: ArrayLike = 1.0) -> Optimizer",
        "The direction of Lion: a sign, or tanh if `mode` is 'smooth', or clipping if it is 'refined'.", scale_by_lion);
  m.def("scale_by_rss", "(initial_accumulator_value: ArrayLike = 0.1, eps: ArrayLike = 1e-7) -> Optimizer",
        "The direction of Adagrad.", optim::scale_by_rss);
  m.def("scale_by_rms",
        "(decay: ArrayLike = 0.9, eps: ArrayLike = 1e-8, initial_scale: ArrayLike = 0.0, eps_in_sqrt: bool = True, "
        "bias_correction: bool = False) -> Optimizer",
        "The direction of RMSProp.", from_fields<optim::scale_by_rms, Number, Number, Number, bool, bool>);
  m.def("scale_by_stddev",
        "(decay: ArrayLike = 0.9, eps: ArrayLike = 1e-8, initial_scale: ArrayLike = 0.0, eps_in_sqrt: bool = True, "
        "bias_correction: bool = False) -> Optimizer",
        "The direction of centred RMSProp.", from_fields<optim::scale_by_stddev, Number, Number, Number, bool, bool>);
  m.def("scale_by_adadelta", "(rho: ArrayLike = 0.9, eps: ArrayLike = 1e-6) -> Optimizer", "The direction of Adadelta.",
        optim::scale_by_adadelta);
  m.def("scale_by_factored_rms",
        "(factored: bool = True, decay_rate: ArrayLike = 0.8, step_offset: ArrayLike = 0, min_dim_size_to_factor: int "
        "= 128, epsilon: ArrayLike = 1e-30, decay_rate_fn: Any = None) -> Optimizer",
        "The direction of Adafactor.", scale_by_factored_rms);
  m.def("scale_by_sm3", "(b1: ArrayLike = 0.9, b2: ArrayLike = 1.0, eps: ArrayLike = 1e-8) -> Optimizer",
        "The direction of SM3.", optim::scale_by_sm3);
  m.def("scale_by_rprop",
        "(learning_rate: ArrayLike, eta_minus: ArrayLike = 0.5, eta_plus: ArrayLike = 1.2, min_step_size: ArrayLike = "
        "1e-6, max_step_size: ArrayLike = 50.0) -> Optimizer",
        "The steps of Rprop, uphill.", from_fields<optim::scale_by_rprop, Number, Number, Number, Number, Number>);
}

const Registration transformations_names("optim", [](Scope& m) {
  bind_scaling(m);
  bind_adaptive(m);
});

const Registration contrib("optim_contrib", [](Scope& m) {
  m.def("reduce_on_plateau",
        "(factor: ArrayLike = 0.1, patience: ArrayLike = 10, rtol: ArrayLike = 1e-4, atol: ArrayLike = 0.0, cooldown: "
        "ArrayLike = 0, accumulation_size: ArrayLike = 1, min_scale: ArrayLike = 0.0) -> Optimizer",
        "Shrinks the updates whenever the loss has stopped falling. Its update needs `value=`.",
        from_fields<optim::reduce_on_plateau, Number, Number, Number, Number, Number, Number, Number>);
});

}  // namespace
}  // namespace lisse::python
