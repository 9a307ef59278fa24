// The optimizers of lisse.optim.
#include "lisse/optim/optimizers.h"
#include "optim/casters.h"

namespace lisse::python {
namespace {

using Number = ArrayLike;
using optim::Mask;
using optim::Schedule;

ArrayLike noise_key(const ArrayOrNone& key, const ArrayOrNone& seed) {
  if (!key.is_null() && !seed.is_null()) throw ValueError("noise takes a key or a seed, but not both");
  return !key.is_null() ? key.value : !seed.is_null() ? seed.value : ArrayLike(0);
}

bool is_nonnegative(nb::handle variant) { return choice_among(variant, "variant", {"sps", "sps+"}) == 1; }

void bind_adam_family(Scope& m) {
  m.def("adam",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, *, nesterov: bool = False) -> Optimizer",
        "Momentum, divided by the root mean square of recent gradients.",
        from_fields<optim::adam, Schedule, Number, Number, Number, Number, OptionalDType, bool>);
  m.def("nadam",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, *, nesterov: bool = True) -> Optimizer",
        "Adam with Nesterov's momentum.",
        from_fields<optim::adam, Schedule, Number, Number, Number, Number, OptionalDType, bool>);
  m.def("adamw",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, weight_decay: ScalarOrSchedule = 1e-4, mask: "
        "MaskOrFn = None, *, nesterov: bool = False) -> Optimizer",
        "Adam, and a decay of the weights that `mask` picks, which is multiplied by the learning rate.",
        from_fields<optim::adamw, Schedule, Number, Number, Number, Number, OptionalDType, Schedule, Mask, bool>);
  m.def("nadamw",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, weight_decay: ScalarOrSchedule = 1e-4, mask: "
        "MaskOrFn = None, *, nesterov: bool = True) -> Optimizer",
        "AdamW with Nesterov's momentum.",
        from_fields<optim::adamw, Schedule, Number, Number, Number, Number, OptionalDType, Schedule, Mask, bool>);
  m.def("adamax",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8) -> "
        "Optimizer",
        "Adam with a decaying maximum in place of the root mean square.",
        from_fields<optim::adamax, Schedule, Number, Number, Number>);
  m.def("adamaxw",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "weight_decay: ScalarOrSchedule = 1e-4, mask: MaskOrFn = None) -> Optimizer",
        "Adamax with weight decay.", from_fields<optim::adamaxw, Schedule, Number, Number, Number, Schedule, Mask>);
  m.def("amsgrad",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, bias_correction_mu: bool = True, "
        "bias_correction_nu: bool = True) -> Optimizer",
        "Adam with the largest second moment so far.",
        from_fields<optim::amsgrad, Schedule, Number, Number, Number, Number, OptionalDType, bool, bool>);
  m.def("adabelief",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-16, "
        "eps_root: ArrayLike = 1e-16, *, nesterov: bool = False) -> Optimizer",
        "Adam with the variance of gradients about their momentum.",
        from_fields<optim::adabelief, Schedule, Number, Number, Number, Number, bool>);
  m.def("radam",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-8, "
        "eps_root: ArrayLike = 0.0, threshold: ArrayLike = 5.0, *, nesterov: bool = False) -> Optimizer",
        "Adam that shortens its steps while the second moment is still noisy.",
        from_fields<optim::radam, Schedule, Number, Number, Number, Number, Number, bool>);
  m.def("yogi",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-3) -> "
        "Optimizer",
        "Adam with a second moment that changes by addition.",
        from_fields<optim::yogi, Schedule, Number, Number, Number>);
  m.def("adan",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.98, b2: ArrayLike = 0.92, b3: ArrayLike = 0.99, eps: "
        "ArrayLike = 1e-8, eps_root: ArrayLike = 1e-8, weight_decay: ScalarOrSchedule = 0.0, mask: MaskOrFn = None) -> "
        "Optimizer",
        "Adam that also follows the changes in the gradient.",
        from_fields<optim::adan, Schedule, Number, Number, Number, Number, Number, Schedule, Mask>);
  m.def("novograd",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.25, eps: ArrayLike = 1e-6, eps_root: "
        "ArrayLike = 0.0, weight_decay: ArrayLike = 0.0) -> Optimizer",
        "Momentum of gradients that are normalised layer by layer.",
        from_fields<optim::novograd, Schedule, Number, Number, Number, Number, Number>);
  m.def("lamb",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, eps: ArrayLike = 1e-6, "
        "eps_root: ArrayLike = 0.0, weight_decay: ScalarOrSchedule = 0.0, mask: MaskOrFn = None) -> Optimizer",
        "AdamW with each update scaled to the norm of its parameter.",
        from_fields<optim::lamb, Schedule, Number, Number, Number, Number, Schedule, Mask>);
  m.def("lion",
        "(learning_rate: ScalarOrSchedule, b1: ArrayLike = 0.9, b2: ArrayLike = 0.99, mu_dtype: DTypeLike | None = "
        "None, weight_decay: ScalarOrSchedule = 1e-3, mask: MaskOrFn = None) -> Optimizer",
        "Steps by the sign of the momentum.",
        from_fields<optim::lion, Schedule, Number, Number, OptionalDType, Schedule, Mask>);
}

void bind_others(Scope& m) {
  m.def("sgd",
        "(learning_rate: ScalarOrSchedule, momentum: ArrayLike | None = None, nesterov: bool = False, "
        "accumulator_dtype: DTypeLike | None = None) -> Optimizer",
        "Gradient descent, perhaps with momentum.",
        from_fields<optim::sgd, Schedule, ArrayOrNone, bool, OptionalDType>);
  m.def("lars",
        "(learning_rate: ScalarOrSchedule, weight_decay: ScalarOrSchedule = 0.0, weight_decay_mask: MaskOrFn = True, "
        "trust_coefficient: ArrayLike = 1e-3, eps: ArrayLike = 0.0, trust_ratio_mask: MaskOrFn = True, momentum: "
        "ArrayLike = 0.9, nesterov: bool = False) -> Optimizer",
        "Momentum, with each gradient scaled to the norm of its parameter.",
        from_fields<optim::lars, Schedule, Schedule, Mask, Number, Number, Mask, Number, bool>);
  m.def("adagrad",
        "(learning_rate: ScalarOrSchedule, initial_accumulator_value: ArrayLike = 0.1, eps: ArrayLike = 1e-7) -> "
        "Optimizer",
        "Divides by the root of the sum of all squared gradients.",
        from_fields<optim::adagrad, Schedule, Number, Number>);
  m.def("rmsprop",
        "(learning_rate: ScalarOrSchedule, decay: ArrayLike = 0.9, eps: ArrayLike = 1e-8, initial_scale: ArrayLike = "
        "0.0, eps_in_sqrt: bool = True, centered: bool = False, momentum: ArrayLike | None = None, nesterov: bool = "
        "False, bias_correction: bool = False) -> Optimizer",
        "Divides by the root mean square of recent gradients, or by their deviation if `centered`.",
        from_fields<optim::rmsprop, Schedule, Number, Number, Number, bool, bool, ArrayOrNone, bool, bool>);
  m.def("adadelta",
        "(learning_rate: ScalarOrSchedule | None = None, rho: ArrayLike = 0.9, eps: ArrayLike = 1e-6, weight_decay: "
        "ScalarOrSchedule = 0.0, weight_decay_mask: MaskOrFn = None) -> Optimizer",
        "Scales by the size of recent updates over that of recent gradients. With no learning rate, the sign is not "
        "flipped.",
        from_fields<optim::adadelta, Schedule, Number, Number, Schedule, Mask>);
  m.def("adafactor",
        "(learning_rate: ScalarOrSchedule | None = None, min_dim_size_to_factor: int = 128, decay_rate: ArrayLike = "
        "0.8, decay_offset: ArrayLike = 0, multiply_by_parameter_scale: bool = True, clipping_threshold: ArrayLike | "
        "None = 1.0, momentum: ArrayLike | None = None, dtype_momentum: DTypeLike | None = None, weight_decay_rate: "
        "ScalarOrSchedule | None = None, eps: ArrayLike = 1e-30, factored: bool = True, weight_decay_mask: MaskOrFn = "
        "None) -> Optimizer",
        "RMSProp that keeps only the row and column means of a large second moment.",
        from_fields<optim::adafactor, Schedule, int64_t, Number, Number, bool, ArrayOrNone, ArrayOrNone, OptionalDType,
                    Schedule, Number, bool, Mask>);
  m.def("signum",
        "(learning_rate: ScalarOrSchedule, beta: ArrayLike = 0.9, accumulator_dtype: DTypeLike | None = None) -> "
        "Optimizer",
        "Steps by the sign of the average gradient.", from_fields<optim::signum, Schedule, Number, OptionalDType>);
  m.def("sign_sgd", "(learning_rate: ScalarOrSchedule) -> Optimizer", "Steps by the sign of the gradient.",
        optim::sign_sgd);
  m.def("sm3", "(learning_rate: ScalarOrSchedule, momentum: ArrayLike = 0.9) -> Optimizer",
        "Adagrad with a vector of state for each axis.", optim::sm3);
  m.def("fromage", "(learning_rate: ScalarOrSchedule, min_norm: ArrayLike = 1e-6) -> Optimizer",
        "Changes each parameter by a fixed share of its norm.", optim::fromage);
  m.def("rprop",
        "(learning_rate: ArrayLike, eta_minus: ArrayLike = 0.5, eta_plus: ArrayLike = 1.2, min_step_size: ArrayLike = "
        "1e-6, max_step_size: ArrayLike = 50.0) -> Optimizer",
        "Steps by the gradient's sign, with sizes that grow while it stays the same.",
        from_fields<optim::rprop, Number, Number, Number, Number, Number>);
  m.def("optimistic_gradient_descent",
        "(learning_rate: ScalarOrSchedule, alpha: ArrayLike = 1.0, beta: ArrayLike = 1.0) -> Optimizer",
        "Gradient descent that anticipates the next gradient, for games.",
        from_fields<optim::optimistic_gradient_descent, Schedule, Number, Number>);
  m.def("optimistic_adam_v2",
        "(learning_rate: ScalarOrSchedule, *, alpha: ArrayLike = 1.0, beta: ArrayLike = 1.0, b1: ArrayLike = 0.9, b2: "
        "ArrayLike = 0.999, eps: ArrayLike = 1e-8, eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, "
        "nesterov: bool = True) -> Optimizer",
        "`alpha` times Adam's step, plus `beta` times its change since the last one. It damps cycles in min-max games.",
        from_fields<optim::optimistic_adam_v2, Schedule, Number, Number, Number, Number, Number, Number, OptionalDType,
                    bool>);
  m.def(
      "optimistic_adam",
      "(learning_rate: ArrayLike, optimism: ArrayLike | None = None, b1: ArrayLike = 0.9, b2: ArrayLike = 0.999, "
      "eps: ArrayLike = 1e-8, eps_root: ArrayLike = 0.0, mu_dtype: DTypeLike | None = None, *, nesterov: bool = "
      "True) -> Optimizer",
      "`optimistic_adam_v2`, with a rate for the step and another, by default the same, for its change.",
      [](nb::handle rate, const ArrayOrNone& optimism, const Number& b1, const Number& b2, const Number& eps,
         const Number& eps_root, OptionalDType mu_dtype, bool nesterov) {
        if (PyCallable_Check(rate.ptr()) != 0) {
          throw ValueError("optimistic_adam takes no schedule", {.hint = "optimistic_adam_v2 does"});
        }
        return optim::optimistic_adam({to_array_like(rate), optimism.value, b1, b2, eps, eps_root, mu_dtype, nesterov});
      });
}

// Each of these shares the way it reads an argument with the part that it is made from.
void bind_noise_and_polyak(Scope& m) {
  m.def("noisy_sgd",
        "(learning_rate: ScalarOrSchedule, eta: ArrayLike = 0.01, gamma: ArrayLike = 0.55, key: ArrayLike | None = "
        "None, *, seed: ArrayLike | None = None) -> Optimizer",
        "Gradient descent with fading Gaussian noise.",
        [](const Schedule& rate, const Number& eta, const Number& gamma, const ArrayOrNone& key,
           const ArrayOrNone& seed) { return optim::noisy_sgd({rate, eta, gamma, noise_key(key, seed)}); });
  m.def(
      "add_noise",
      "(eta: ArrayLike, gamma: ArrayLike, key: ArrayLike | None = None, *, seed: ArrayLike | None = None) -> Optimizer",
      "Adds Gaussian noise of variance eta / step**gamma.",
      [](const Number& eta, const Number& gamma, const ArrayOrNone& key, const ArrayOrNone& seed) {
        return optim::add_noise(eta, gamma, noise_key(key, seed));
      });
  m.def("polyak_sgd",
        "(max_learning_rate: ArrayLike = 1.0, scaling: ScalarOrSchedule = 1.0, f_min: ArrayLike = 0.0, eps: ArrayLike "
        "= 0.0, variant: str = 'sps') -> Optimizer",
        "Steps to where a linear loss would reach `f_min`. Its update needs `value=`.",
        [](const Number& most, const Schedule& scaling, const Number& f_min, const Number& eps, nb::handle variant) {
          return optim::polyak_sgd({f_min, most, eps, is_nonnegative(variant)}, scaling);
        });
  m.def("scale_by_polyak",
        "(f_min: ArrayLike = 0.0, max_learning_rate: ArrayLike = 1.0, eps: ArrayLike = 0.0, variant: str = 'sps') -> "
        "Optimizer",
        "Scales by (value - f_min) over the squared norm of the updates.",
        [](const Number& f_min, const Number& most, const Number& eps, nb::handle variant) {
          return optim::scale_by_polyak({f_min, most, eps, is_nonnegative(variant)});
        });
}

const Registration optimizers_names("optim", [](Scope& m) {
  bind_adam_family(m);
  bind_others(m);
  bind_noise_and_polyak(m);
});

}  // namespace
}  // namespace lisse::python
