// The parts that optimizers are chained from. Each changes the updates in one way; only scale_by_learning_rate turns
// them downhill. A hyperparameter may be a traced array. Moments are at least float32, unless a dtype is named.
#pragma once

#include "lisse/optim/optimizer.h"
#include "lisse/optim/schedules.h"

namespace lisse::optim {

// ---- Scaling

// The updates as they are, zeros, and multiples by a number or a schedule.
Optimizer identity();
Optimizer set_to_zero();
Optimizer scale(const ArrayLike& step_size);
Optimizer scale_by_schedule(const Schedule& step_size_fn);
// Multiplies by minus the rate. A null rate changes nothing.
Optimizer scale_by_learning_rate(const Schedule& learning_rate, bool flip_sign = true);
Optimizer scale_by_sign();  // -1, 0 or 1
// These multiply each update by the size of its parameter.
Optimizer scale_by_param_block_norm(const ArrayLike& min_scale = {1e-3, nullptr});
Optimizer scale_by_param_block_rms(const ArrayLike& min_scale = {1e-3, nullptr});
struct TrustRatioOptions {
  ArrayLike min_norm{0.0, nullptr}, trust_coefficient{1.0, nullptr}, eps{0.0, nullptr};
};
// Gives each update the norm of its parameter.
Optimizer scale_by_trust_ratio(const TrustRatioOptions& options = {});
// Divides by the norm of all the updates together.
Optimizer normalize_by_update_norm(const ArrayLike& scale_factor = {1.0, nullptr},
                                   const ArrayLike& eps = {1e-6, nullptr});

// ---- Clipping and constraints

// Holds each element within max_delta of 0.
Optimizer clip(const ArrayLike& max_delta);
// Shrinks each array whose root mean square is above the threshold.
Optimizer clip_by_block_rms(const ArrayLike& threshold);
// Shrinks all the updates alike, if their norm together is above max_norm.
Optimizer clip_by_global_norm(const ArrayLike& max_norm);
// Holds each unit's update to `clipping` times the norm of its weights. The norms are over `axis`: by default the
// whole of a vector, the first axis of an array with 2 or 3, and all but the last of any other.
Optimizer adaptive_grad_clip(const ArrayLike& clipping, const ArrayLike& eps = {1e-3, nullptr},
                             const AxisSet& axis = {});
// Subtracts the mean over all axes but the first.
Optimizer centralize();
// Cuts short an update that would take its parameter below 0.
Optimizer keep_params_nonnegative();
// Replaces NaNs by 0.
Optimizer zero_nans();

// ---- Adding and accumulating

// Adds weight_decay times each parameter that the mask picks.
Optimizer add_decayed_weights(const Schedule& weight_decay = 0.0, const Mask& mask = {});
// Gaussian noise of variance eta / step^gamma. `key` may be a seed.
Optimizer add_noise(const ArrayLike& eta, const ArrayLike& gamma, const ArrayLike& key);
// Momentum: trace = update + decay * trace.
Optimizer trace(const ArrayLike& decay, bool nesterov = false, OptionalDType accumulator_dtype = {});
// ema = (1 - decay) * update + decay * ema.
Optimizer ema(const ArrayLike& decay, bool debias = true, OptionalDType accumulator_dtype = {});
// Zeros, but on every k-th step the sum of the last k updates.
Optimizer apply_every(int64_t k = 1, Caller = {});
// Adds `beta` times the change since the last update.
Optimizer scale_by_optimistic_gradient(const ArrayLike& alpha = {1.0, nullptr}, const ArrayLike& beta = {1.0, nullptr});

// ---- Adam and its relatives. b1 and b2 are the decay rates of the first and second moments. `eps_root` is added under
// the square root of the second, and `eps` outside it.

struct ScaleByAdamOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  bool nesterov = false;
};
// Each of these is the rule of its namesake in optimizers.h, without a learning rate.
Optimizer scale_by_adam(const ScaleByAdamOptions& options = {});

struct ScaleByAmsgradOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
  OptionalDType mu_dtype{};
  bool bias_correction_mu = true, bias_correction_nu = true;
};
Optimizer scale_by_amsgrad(const ScaleByAmsgradOptions& options = {});

struct ScaleByAdamaxOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr};
};
Optimizer scale_by_adamax(const ScaleByAdamaxOptions& options = {});

struct ScaleByBeliefOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-16, nullptr}, eps_root{1e-16, nullptr};
  bool nesterov = false;
};
Optimizer scale_by_belief(const ScaleByBeliefOptions& options = {});

struct ScaleByYogiOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-3, nullptr}, eps_root{0.0, nullptr};
  ArrayLike initial_accumulator_value{1e-6, nullptr};
};
Optimizer scale_by_yogi(const ScaleByYogiOptions& options = {});

struct ScaleByRadamOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.999, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr}, threshold{5.0, nullptr};
  bool nesterov = false;
};
Optimizer scale_by_radam(const ScaleByRadamOptions& options = {});

struct ScaleByAdanOptions {
  ArrayLike b1{0.98, nullptr}, b2{0.92, nullptr}, b3{0.99, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr};
};
Optimizer scale_by_adan(const ScaleByAdanOptions& options = {});

struct ScaleByNovogradOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.25, nullptr}, eps{1e-8, nullptr}, eps_root{0.0, nullptr}, weight_decay{0.0, nullptr};
  OptionalDType mu_dtype{};
};
Optimizer scale_by_novograd(const ScaleByNovogradOptions& options = {});

// What stands for the sign: itself, tanh(smooth_beta * x), or x clipped to [-1, 1].
enum class LionMode : uint8_t { kHard, kSmooth, kRefined };
struct ScaleByLionOptions {
  ArrayLike b1{0.9, nullptr}, b2{0.99, nullptr};
  OptionalDType mu_dtype{};
  LionMode mode = LionMode::kHard;
  ArrayLike smooth_beta{1.0, nullptr};
};
Optimizer scale_by_lion(const ScaleByLionOptions& options = {});

// ---- Dividing by the size of past gradients

// By the root of the sum of their squares, as Adagrad does.
Optimizer scale_by_rss(const ArrayLike& initial_accumulator_value = {0.1, nullptr},
                       const ArrayLike& eps = {1e-7, nullptr});

struct ScaleByRmsOptions {
  ArrayLike decay{0.9, nullptr}, eps{1e-8, nullptr}, initial_scale{0.0, nullptr};
  bool eps_in_sqrt = true, bias_correction = false;
};
// By their running root mean square, and by their running standard deviation.
Optimizer scale_by_rms(const ScaleByRmsOptions& options = {});
Optimizer scale_by_stddev(const ScaleByRmsOptions& options = {});
// The rule of adadelta.
Optimizer scale_by_adadelta(const ArrayLike& rho = {0.9, nullptr}, const ArrayLike& eps = {1e-6, nullptr});

struct ScaleByFactoredRmsOptions {
  bool factored = true;
  ArrayLike decay_rate{0.8, nullptr}, step_offset{0, nullptr};
  int64_t min_dim_size_to_factor = 128;
  ArrayLike epsilon{1e-30, nullptr};
  // The decay at a step. By default 1 - (step + 1)^-decay_rate.
  std::function<Array(const Array& step, const Array& decay_rate)> decay_rate_fn{};
};
// Keeps the second moment of a large matrix as the means of its rows and columns.
Optimizer scale_by_factored_rms(const ScaleByFactoredRmsOptions& options = {});
// Keeps a bound on it, as a vector for each axis.
Optimizer scale_by_sm3(const ArrayLike& b1 = {0.9, nullptr}, const ArrayLike& b2 = {1.0, nullptr},
                       const ArrayLike& eps = {1e-8, nullptr});

struct RpropOptions {
  ArrayLike learning_rate = none;
  ArrayLike eta_minus{0.5, nullptr}, eta_plus{1.2, nullptr}, min_step_size{1e-6, nullptr}, max_step_size{50.0, nullptr};
};
// The rule of rprop.
Optimizer scale_by_rprop(const RpropOptions& options);

// ---- Scaling by the loss, which these take from ExtraArgs::value

struct PolyakOptions {
  ArrayLike f_min{0.0, nullptr}, max_learning_rate{1.0, nullptr}, eps{0.0, nullptr};
  bool nonnegative = false;  // take no step once the loss is below f_min: Python's variant="sps+"
};
// The rule of polyak_sgd.
Optimizer scale_by_polyak(const PolyakOptions& options = {});

struct PlateauOptions {
  ArrayLike factor{0.1, nullptr}, patience{10, nullptr}, rtol{1e-4, nullptr}, atol{0.0, nullptr};
  ArrayLike cooldown{0, nullptr}, accumulation_size{1, nullptr}, min_scale{0.0, nullptr};
};
// Shrinks the updates by `factor` whenever the loss, averaged over `accumulation_size` steps, has failed to improve
// `patience` times running.
Optimizer reduce_on_plateau(const PlateauOptions& options = {});

}  // namespace lisse::optim
