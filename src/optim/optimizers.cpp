#include "lisse/optim/optimizers.h"

#include "lisse/optim/wrappers.h"
#include "optim/rule.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): `o` keeps each chain readable
namespace lisse::optim {
namespace {

Optimizer descend(const Schedule& learning_rate) {
  // Leaving it out would climb the loss.
  if (learning_rate.is_null()) throw ValueError("this optimizer needs a learning_rate");
  return scale_by_learning_rate(learning_rate);
}

Optimizer optional_momentum(const ArrayLike& decay, bool nesterov, OptionalDType dtype = {}) {
  return decay.is_null() ? identity() : trace(decay, nesterov, dtype);
}

Mask or_all(const Mask& mask) {
  if (!mask.is_null()) return mask;
  return Mask([](const Tree& tree) { return std::vector<bool>(tree.leaves().size(), true); });
}

Schedule mapped(const Schedule& schedule, Array (*f)(const Array&)) {
  if (!schedule.varies()) return f(schedule(0));
  return {[=](const Array& count) { return f(schedule(count)); }, schedule.is_traceable()};
}

}  // namespace

Optimizer sgd(const SgdOptions& o) {
  return chain({optional_momentum(o.momentum, o.nesterov, o.accumulator_dtype), descend(o.learning_rate)});
}

Optimizer adam(const AdamOptions& o) {
  return chain({scale_by_adam({o.b1, o.b2, o.eps, o.eps_root, o.mu_dtype, o.nesterov}), descend(o.learning_rate)});
}

Optimizer nadam(AdamOptions o) {
  o.nesterov = true;
  return adam(o);
}

Optimizer adamw(const AdamwOptions& o) {
  return chain({scale_by_adam({o.b1, o.b2, o.eps, o.eps_root, o.mu_dtype, o.nesterov}),
                add_decayed_weights(o.weight_decay, o.mask), descend(o.learning_rate)});
}

Optimizer nadamw(AdamwOptions o) {
  o.nesterov = true;
  return adamw(o);
}

Optimizer adamax(const AdamaxOptions& o) {
  return chain({scale_by_adamax({o.b1, o.b2, o.eps}), descend(o.learning_rate)});
}

Optimizer adamaxw(const AdamaxwOptions& o) {
  return chain(
      {scale_by_adamax({o.b1, o.b2, o.eps}), add_decayed_weights(o.weight_decay, o.mask), descend(o.learning_rate)});
}

Optimizer amsgrad(const AmsgradOptions& o) {
  return chain(
      {scale_by_amsgrad({o.b1, o.b2, o.eps, o.eps_root, o.mu_dtype, o.bias_correction_mu, o.bias_correction_nu}),
       descend(o.learning_rate)});
}

Optimizer adabelief(const AdabeliefOptions& o) {
  return chain({scale_by_belief({o.b1, o.b2, o.eps, o.eps_root, o.nesterov}), descend(o.learning_rate)});
}

Optimizer radam(const RadamOptions& o) {
  return chain({scale_by_radam({o.b1, o.b2, o.eps, o.eps_root, o.threshold, o.nesterov}), descend(o.learning_rate)});
}

Optimizer yogi(const YogiOptions& o) { return chain({scale_by_yogi({o.b1, o.b2, o.eps}), descend(o.learning_rate)}); }

Optimizer adan(const AdanOptions& o) {
  return chain({scale_by_adan({o.b1, o.b2, o.b3, o.eps, o.eps_root}), add_decayed_weights(o.weight_decay, o.mask),
                descend(o.learning_rate)});
}

Optimizer novograd(const NovogradOptions& o) {
  return chain({scale_by_novograd({o.b1, o.b2, o.eps, o.eps_root, o.weight_decay}), descend(o.learning_rate)});
}

Optimizer lamb(const LambOptions& o) {
  return chain({scale_by_adam({o.b1, o.b2, o.eps, o.eps_root}), add_decayed_weights(o.weight_decay, o.mask),
                scale_by_trust_ratio(), descend(o.learning_rate)});
}

Optimizer lars(const LarsOptions& o) {
  return chain(
      {add_decayed_weights(o.weight_decay, or_all(o.weight_decay_mask)),
       masked(scale_by_trust_ratio({.trust_coefficient = o.trust_coefficient, .eps = o.eps}), o.trust_ratio_mask),
       descend(o.learning_rate), trace(o.momentum, o.nesterov)});
}

Optimizer lion(const LionOptions& o) {
  return chain(
      {scale_by_lion({o.b1, o.b2, o.mu_dtype}), add_decayed_weights(o.weight_decay, o.mask), descend(o.learning_rate)});
}

Optimizer adagrad(const AdagradOptions& o) {
  return chain({scale_by_rss(o.initial_accumulator_value, o.eps), descend(o.learning_rate)});
}

Optimizer rmsprop(const RmspropOptions& o) {
  const ScaleByRmsOptions spread{o.decay, o.eps, o.initial_scale, o.eps_in_sqrt, o.bias_correction};
  return chain({o.centered ? scale_by_stddev(spread) : scale_by_rms(spread), descend(o.learning_rate),
                optional_momentum(o.momentum, o.nesterov)});
}

Optimizer adadelta(const AdadeltaOptions& o) {
  return chain({add_decayed_weights(o.weight_decay, o.weight_decay_mask), scale_by_adadelta(o.rho, o.eps),
                scale_by_learning_rate(o.learning_rate)});
}

Optimizer adafactor(const AdafactorOptions& o) {
  std::vector<Optimizer> parts{
      scale_by_factored_rms({o.factored, o.decay_rate, o.decay_offset, o.min_dim_size_to_factor, o.eps})};
  if (!o.clipping_threshold.is_null()) parts.push_back(clip_by_block_rms(o.clipping_threshold));
  if (!o.learning_rate.is_null()) parts.push_back(scale_by_learning_rate(o.learning_rate, false));
  if (o.multiply_by_parameter_scale) parts.push_back(scale_by_param_block_rms());
  if (!o.momentum.is_null()) parts.push_back(ema(o.momentum, false, o.dtype_momentum));
  if (!o.weight_decay_rate.is_null()) parts.push_back(add_decayed_weights(o.weight_decay_rate, o.weight_decay_mask));
  parts.push_back(scale(-1));
  return chain(parts);
}

Optimizer signum(const SignumOptions& o) {
  return chain({ema(o.beta, false, o.accumulator_dtype), scale_by_sign(), descend(o.learning_rate)});
}

Optimizer sign_sgd(const Schedule& learning_rate) { return chain({scale_by_sign(), descend(learning_rate)}); }

Optimizer sm3(const Schedule& learning_rate, const ArrayLike& momentum) {
  return chain({scale_by_sm3(momentum), descend(learning_rate)});
}

Optimizer fromage(const Schedule& learning_rate, const ArrayLike& min_norm) {
  // A step at right angles lengthens the weights by hypot(1, rate), so all is divided by that.
  return chain(
      {scale_by_trust_ratio({min_norm}),
       descend(mapped(learning_rate, [](const Array& rate) { return rate / hypot(1, rate); })),
       add_decayed_weights(mapped(learning_rate, [](const Array& rate) { return expm1(-0.5 * log1p(rate * rate)); }))});
}

Optimizer rprop(const RpropOptions& o) { return chain({scale_by_rprop(o), scale(-1)}); }

Optimizer polyak_sgd(const PolyakOptions& o, const Schedule& scaling) {
  return chain({sgd({scaling}), scale_by_polyak(o)});
}

Optimizer noisy_sgd(const NoisySgdOptions& o) {
  return chain({add_noise(o.eta, o.gamma, o.key), descend(o.learning_rate)});
}

Optimizer optimistic_gradient_descent(const OptimisticOptions& o) {
  return chain({scale_by_optimistic_gradient(o.alpha, o.beta), descend(o.learning_rate)});
}

Optimizer optimistic_adam_v2(const OptimisticAdamV2Options& o) {
  return chain({scale_by_adam({o.b1, o.b2, o.eps, o.eps_root, o.mu_dtype, o.nesterov}),
                scale_by_optimistic_gradient(o.alpha, o.beta), descend(o.learning_rate)});
}

Optimizer optimistic_adam(const OptimisticAdamOptions& o) {
  if (o.learning_rate.is_null()) throw ValueError("this optimizer needs a learning_rate");
  const ArrayLike& optimism = o.optimism.is_null() ? o.learning_rate : o.optimism;
  return optimistic_adam_v2({1.0, o.learning_rate, optimism, o.b1, o.b2, o.eps, o.eps_root, o.mu_dtype, o.nesterov});
}

}  // namespace lisse::optim
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
