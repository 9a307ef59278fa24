// The usual optimizers: `optim::adamw({.learning_rate = 3e-4, .weight_decay = 0.1})`. Each is a chain of the parts in
// transformations.h, which explains their options. The learning rate is a number, an array or a schedule.
#pragma once

#include "lisse/optim/transformations.h"

namespace lisse::optim {

struct SgdOptions {
  Schedule learning_rate{};
  ArrayLike momentum = none;
  bool nesterov = false;
  OptionalDType accumulator_dtype{};
};
// Gradient descent, with momentum if that is given.
Optimizer sgd(const SgdOptions& options);

struct AdamOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  bool nesterov = false;
};
// Divides the running mean of the gradients by the root of that of their squares.
Optimizer adam(const AdamOptions& options);
Optimizer nadam(AdamOptions options);  // with `nesterov` set

struct AdamwOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  Schedule weight_decay = 1e-4;
  Mask mask{};  // the parameters that decay
  bool nesterov = false;
};
// Adam, with weight decay that bypasses the moments. nadamw sets `nesterov`.
Optimizer adamw(const AdamwOptions& options);
Optimizer nadamw(AdamwOptions options);

struct AdamaxOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr};
};
// Adam with a decaying maximum in place of the mean square.
Optimizer adamax(const AdamaxOptions& options);

struct AdamaxwOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr};
  Schedule weight_decay = 1e-4;
  Mask mask{};
};
// Adamax with weight decay.
Optimizer adamaxw(const AdamaxwOptions& options);

struct AmsgradOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  bool bias_correction_mu = true, bias_correction_nu = true;
};
// Adam with the greatest second moment so far.
Optimizer amsgrad(const AmsgradOptions& options);

struct AdabeliefOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-16, nullptr}, eps_root{1e-16, nullptr};
  bool nesterov = false;
};
// Adam with the gradients' variance about their running mean as its second moment.
Optimizer adabelief(const AdabeliefOptions& options);

struct RadamOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr}, threshold{5.0, nullptr};
  bool nesterov = false;
};
// Adam that takes plain momentum steps until its second moment can be trusted.
Optimizer radam(const RadamOptions& options);

struct YogiOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-3, nullptr};
};
// Adam whose second moment moves by bounded steps.
Optimizer yogi(const YogiOptions& options);

struct AdanOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.98, nullptr}, b2{0.92, nullptr}, b3{0.99, nullptr}, eps{1e-8, nullptr}, eps_root{1e-8, nullptr};
  Schedule weight_decay = 0.0;
  Mask mask{};
};
// Adam with a third moment, of the changes in the gradient.
Optimizer adan(const AdanOptions& options);

struct NovogradOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.25, nullptr}, eps{1e-6, nullptr}, eps_root{0.0, nullptr}, weight_decay{0.0, nullptr};
};
// Momentum of gradients that are normalised by one second moment for each array.
Optimizer novograd(const NovogradOptions& options);

struct LambOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-6, nullptr}, eps_root{0.0, nullptr};
  Schedule weight_decay = 0.0;
  Mask mask{};
};
// AdamW, with each array's update scaled to the norm of its weights.
Optimizer lamb(const LambOptions& options);

struct LarsOptions {
  Schedule learning_rate{};
  Schedule weight_decay = 0.0;
  Mask weight_decay_mask{};
  ArrayLike trust_coefficient{1e-3, nullptr}, eps{0.0, nullptr};
  Mask trust_ratio_mask{};
  ArrayLike momentum{0.9, nullptr};
  bool nesterov = false;
};
// Momentum, with each array's gradient scaled to the norm of its weights.
Optimizer lars(const LarsOptions& options);

struct LionOptions {
  Schedule learning_rate{};
  ArrayLike b1{0.9, nullptr}, b2{0.99, nullptr};
  OptionalDType mu_dtype{};
  Schedule weight_decay = 1e-3;
  Mask mask{};
};
// Steps by the sign of a blend of the gradient and the momentum.
Optimizer lion(const LionOptions& options);

struct AdagradOptions {
  Schedule learning_rate{};
  ArrayLike initial_accumulator_value{0.1, nullptr}, eps{1e-7, nullptr};
};
// Divides by the root of the sum of all the squared gradients so far.
Optimizer adagrad(const AdagradOptions& options);

struct RmspropOptions {
  Schedule learning_rate{};
  ArrayLike decay{0.9, nullptr}, eps{1e-8, nullptr}, initial_scale{0.0, nullptr};
  bool eps_in_sqrt = true, centered = false;
  ArrayLike momentum = none;
  bool nesterov = false, bias_correction = false;
};
// Divides by the root of a running mean of the squared gradients.
Optimizer rmsprop(const RmspropOptions& options);

struct AdadeltaOptions {
  Schedule learning_rate{};
  ArrayLike rho{0.9, nullptr}, eps{1e-6, nullptr};
  Schedule weight_decay = 0.0;
  Mask weight_decay_mask{};
};
// Multiplies by the ratio of the recent sizes of updates and gradients.
Optimizer adadelta(const AdadeltaOptions& options);

struct AdafactorOptions {
  Schedule learning_rate{};  // may be left out
  int64_t min_dim_size_to_factor = 128;
  ArrayLike decay_rate{0.8, nullptr}, decay_offset{0, nullptr};
  bool multiply_by_parameter_scale = true;
  ArrayLike clipping_threshold{1.0, nullptr};  // or none
  ArrayLike momentum = none;
  OptionalDType dtype_momentum{};
  Schedule weight_decay_rate{};
  ArrayLike eps{1e-30, nullptr};
  bool factored = true;
  Mask weight_decay_mask{};
};
// Saves memory by keeping a large matrix's second moment as a row and a column.
Optimizer adafactor(const AdafactorOptions& options = {});

struct SignumOptions {
  Schedule learning_rate{};
  ArrayLike beta{0.9, nullptr};
  OptionalDType accumulator_dtype{};
};
// Steps by the sign of the momentum.
Optimizer signum(const SignumOptions& options);
// Steps by the sign of the gradient.
Optimizer sign_sgd(const Schedule& learning_rate);

// Adagrad that keeps a vector for each axis, in place of a whole array.
Optimizer sm3(const Schedule& learning_rate, const ArrayLike& momentum = {0.9, nullptr});
// Scales each gradient to the norm of its weights, and shrinks the weights so that they don't grow.
Optimizer fromage(const Schedule& learning_rate, const ArrayLike& min_norm = {1e-6, nullptr});
// A step size for each element, which grows while its gradient keeps its sign.
Optimizer rprop(const RpropOptions& options);
// Gradient descent with a step size of (loss - f_min) / |gradient|^2.
Optimizer polyak_sgd(const PolyakOptions& options = {}, const Schedule& scaling = 1.0);

struct NoisySgdOptions {
  Schedule learning_rate{};
  ArrayLike eta{0.01, nullptr}, gamma{0.55, nullptr}, key{0, nullptr};
};
// Gradient descent with the noise of add_noise.
Optimizer noisy_sgd(const NoisySgdOptions& options);

struct OptimisticOptions {
  Schedule learning_rate{};
  ArrayLike alpha{1.0, nullptr}, beta{1.0, nullptr};
};
// Gradient descent that adds the change since the last gradient, for games.
Optimizer optimistic_gradient_descent(const OptimisticOptions& options);

struct OptimisticAdamV2Options {
  Schedule learning_rate{};
  ArrayLike alpha{1.0, nullptr}, beta{1.0, nullptr};
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  bool nesterov = true;
};
// `alpha` times Adam's step, plus `beta` times its change since the last one. It damps cycles in min-max games.
Optimizer optimistic_adam_v2(const OptimisticAdamV2Options& options);

struct OptimisticAdamOptions {
  ArrayLike learning_rate = none, optimism = none;
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  bool nesterov = true;
};
// The same, with a rate for the step and another, by default the same, for its change.
Optimizer optimistic_adam(const OptimisticAdamOptions& options);

}  // namespace lisse::optim
