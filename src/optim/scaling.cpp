// The transformations that scale, clip, add and accumulate.
#include <limits>

#include "lisse/optim/transformations.h"
#include "lisse/optim/wrappers.h"
#include "lisse/random.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

using Step = Optimizer::Step;

Array scaled_by_shared(Leaf& x) { return cast_like(x.shared, x.gradient) * x.gradient; }

// What takes `size` down to `limit`, or 1 if it is below. A NaN size gives NaN.
Array shrinking(const Array& size, const ArrayLike& limit) {
  const Array is_within = size <= limit;
  return where(is_within, 1, limit / where(is_within, 1, size));
}

Array unit_norms(const Array& x, const AxisSet& axis) {
  int64_t long_axes = 0;
  for (const Dim size : x.shape()) long_axes += size == 1 ? 0 : 1;
  AxisSet axes = axis;
  if (!axis.listed() && long_axes > 1) axes = x.ndim() <= 3 ? Axes{0} : axis_range(0, x.ndim() - 1);
  return sqrt(sum(abs_sq(x), axes, {.keepdims = true}));
}

}  // namespace

Optimizer identity() {
  return {[](const Tree& /*params*/) { return empty_state(); },
          [](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& /*extra*/) {
            fields_of(state, 0, "identity");
            return Step(updates, state);
          },
          true};
}

Optimizer set_to_zero() {
  return leafwise({"set_to_zero"}, [](Leaf& x) { return zeros_like(x.gradient); });
}

Optimizer scale(const ArrayLike& step_size) {
  return leafwise({"scale"}, [=](Leaf& x) { return step_size * x.gradient; });
}

Optimizer scale_by_schedule(const Schedule& step_size_fn) {
  return leafwise({.name = "scale_by_schedule",
                   .state = "ScaleByScheduleState",
                   .fields = {{"count"}},
                   .shared = [=](const Tree& /*updates*/, const Array& count) { return step_size_fn(count); },
                   .traceable = step_size_fn.is_traceable()},
                  scaled_by_shared);
}

Optimizer scale_by_learning_rate(const Schedule& learning_rate, bool flip_sign) {
  if (learning_rate.is_null()) return identity();
  if (!learning_rate.varies()) return scale(flip_sign ? negated(learning_rate.fixed()) : learning_rate.fixed());
  if (!flip_sign) return scale_by_schedule(learning_rate);
  return scale_by_schedule({[=](const Array& count) { return -learning_rate(count); }, learning_rate.is_traceable()});
}

Optimizer scale_by_sign() {
  return leafwise({"scale_by_sign"}, [](Leaf& x) { return sign(x.gradient); });
}

Optimizer scale_by_param_block_norm(const ArrayLike& min_scale) {
  return leafwise({.name = "scale_by_param_block_norm", .needs_params = true},
                  [=](Leaf& x) { return x.gradient * safe_norm(x.param, min_scale); });
}

Optimizer scale_by_param_block_rms(const ArrayLike& min_scale) {
  return leafwise({.name = "scale_by_param_block_rms", .needs_params = true},
                  [=](Leaf& x) { return x.gradient * safe_root_mean_squares(x.param, min_scale); });
}

Optimizer scale_by_trust_ratio(const TrustRatioOptions& options) {
  return leafwise({.name = "scale_by_trust_ratio", .needs_params = true}, [o = options](Leaf& x) {
    const Array wanted = safe_norm(x.param, o.min_norm), given = safe_norm(x.gradient, o.min_norm);
    const Array is_zero = (wanted == 0) | (given == 0);
    return x.gradient * where(is_zero, 1, o.trust_coefficient * wanted / where(is_zero, 1, given + o.eps));
  });
}

Optimizer normalize_by_update_norm(const ArrayLike& scale_factor, const ArrayLike& eps) {
  const auto factor = [=](const Tree& updates, const Array& /*count*/) {
    return scale_factor / (tree_norm(updates) + eps);
  };
  return leafwise({.name = "normalize_by_update_norm", .shared = factor}, scaled_by_shared);
}

Optimizer clip(const ArrayLike& max_delta) {
  return leafwise({"clip"}, [=](Leaf& x) { return numpy::clip(x.gradient, negated(max_delta), max_delta); });
}

Optimizer clip_by_block_rms(const ArrayLike& threshold) {
  return leafwise({"clip_by_block_rms"},
                  [=](Leaf& x) { return x.gradient * shrinking(safe_root_mean_squares(x.gradient, 0), threshold); });
}

Optimizer clip_by_global_norm(const ArrayLike& max_norm) {
  const auto factor = [=](const Tree& updates, const Array& /*count*/) {
    const Array squared = tree_norm(updates, {.squared = true});
    // The root has no derivative at 0.
    return where(squared == 0, 1, shrinking(sqrt(where(squared == 0, 1, squared)), max_norm));
  };
  return leafwise({.name = "clip_by_global_norm", .shared = factor}, scaled_by_shared);
}

Optimizer adaptive_grad_clip(const ArrayLike& clipping, const ArrayLike& eps, const AxisSet& axis) {
  return leafwise({.name = "adaptive_grad_clip", .needs_params = true}, [=](Leaf& x) {
    const Array limit = clipping * maximum(unit_norms(x.param, axis), eps), size = unit_norms(x.gradient, axis);
    return x.gradient * where(size < limit, 1, limit / maximum(size, 1e-6));
  });
}

Optimizer centralize() {
  return leafwise({"centralize"}, [](Leaf& x) {
    const Array& g = x.gradient;
    return g.ndim() < 2 ? g : g - mean(g, axis_range(1, g.ndim()), {.keepdims = true});
  });
}

Optimizer keep_params_nonnegative() {
  return leafwise({.name = "keep_params_nonnegative", .needs_params = true},
                  [](Leaf& x) { return maximum(x.gradient, -x.param); });
}

Optimizer zero_nans() {
  const Field found{"found_nan", [](const Array& /*param*/) { return zeros({}, bool_); }};
  return leafwise({"zero_nans", "ZeroNansState", {found}}, [](Leaf& x) {
    const Array is_nan = isnan(x.gradient);
    x.moments[0] = any(is_nan);
    return where(is_nan, 0, x.gradient);
  });
}

Optimizer add_decayed_weights(const Schedule& weight_decay, const Mask& mask) {
  if (weight_decay.is_null()) throw ValueError("add_decayed_weights needs a weight decay, but got none");
  Leafwise spec{.name = "add_decayed_weights", .needs_params = true, .traceable = weight_decay.is_traceable()};
  if (weight_decay.varies()) {
    spec.state = "WeightDecaySchedule";
    spec.fields = {{"count"}};
    spec.shared = [=](const Tree& /*updates*/, const Array& count) { return weight_decay(count); };
  }
  const Optimizer decay = leafwise(spec, [rate = weight_decay.fixed()](Leaf& x) {
    if (is_number(rate, 0)) return x.gradient;
    return x.gradient + (rate.is_null() ? ArrayLike(x.shared) : rate) * x.param;
  });
  return mask.is_null() ? decay : masked(decay, mask);
}

Optimizer add_noise(const ArrayLike& eta, const ArrayLike& gamma, const ArrayLike& key) {
  const auto init = [=](const Tree& /*params*/) {
    const bool is_seed = is_integer(key.dtype()) && key.ndim() == 0;
    return Tree::record("AddNoiseState",
                        {{"count", new_count()}, {"rng_key", is_seed ? random::key(key) : Array(key)}});
  };
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& /*extra*/) {
    const std::vector<Tree> fields = fields_of(state, 2, "add_noise");
    const Array count = safe_increment(fields[0].array());
    const Array deviation = sqrt(eta / power(cast(count, {default_float(), true}), gamma));
    const auto [next_key, step_key] = random::split<2>(fields[1].array());
    int64_t position = 0;
    const Tree noisy = map_leaves(updates, [&, base = step_key](const Array& g) {
      return g + deviation * random::normal(random::fold_in(base, position++), g.shape(), g.dtype());
    });
    return Step(noisy, state.with_children({count, next_key}));
  };
  return {init, update, true};
}

Optimizer trace(const ArrayLike& decay, bool nesterov, OptionalDType accumulator_dtype) {
  return leafwise({"trace", "TraceState", {moment("trace", accumulator_dtype)}}, [=](Leaf& x) {
    const Array& velocity = x.moments[0] = x.gradient + decay * x.moments[0];
    return nesterov ? x.gradient + decay * velocity : velocity;
  });
}

Optimizer ema(const ArrayLike& decay, bool debias, OptionalDType accumulator_dtype) {
  return leafwise({"ema", "EmaState", {{"count"}, moment("ema", accumulator_dtype)}}, [=](Leaf& x) {
    const Array& average = x.moments[0] = decayed(x.moments[0], x.gradient, decay);
    return debias ? debiased(average, decay, x.count) : average;
  });
}

Optimizer apply_every(int64_t k, Caller) {
  require_positive(k, "apply_every", "k");
  const Optimizer summing = leafwise({"apply_every", "ApplyEvery", {{"count"}, moment("grad_acc")}}, [=](Leaf& x) {
    x.moments[0] = where(x.count == 1, 0, x.moments[0]) + x.gradient;
    return where(x.count == k, x.moments[0], 0);
  });
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& /*extra*/) {
    const auto [sums, next] = summing.update(updates, state, Tree());
    const std::vector<Tree> fields = next.children();
    return Step(sums, next.with_children({fields[0].array() % k, fields[1]}));
  };
  return {[=](const Tree& params) { return summing.init(params); }, update, true};
}

Optimizer scale_by_optimistic_gradient(const ArrayLike& alpha, const ArrayLike& beta) {
  constexpr const char* kName = "scale_by_optimistic_gradient";
  const auto init = [](const Tree& params) {
    return Tree::record("ScaleByOptimisticGradientState", {{"is_initial_step", ones({}, bool_)},
                                                           {"previous_gradient", map_leaves(params, moment("").init)}});
  };
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& /*extra*/) {
    const std::vector<Tree> fields = fields_of(state, 2, kName);
    const Tree before = part_like(updates, fields[1], kName, kUpdatesAndState);
    size_t position = 0;
    const Tree results = map_leaves(updates, [&](const Array& g) {
      return alpha * g + beta * where(fields[0].array(), 0, g - before.leaves()[position++]);
    });
    return Step(results, state.with_children({zeros({}, bool_), merged(fields[1], updates, kName, kUpdatesAndState)}));
  };
  return {init, update, true};
}

Optimizer scale_by_polyak(const PolyakOptions& options) {
  return {[](const Tree& /*params*/) { return empty_state(); },
          [o = options](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& extra) {
            require_value(extra, "scale_by_polyak");
            const Array size =
                fuse(tree_norm(updates, {.squared = true}), extra.value, [&](const Array& squared, const Array& value) {
                  const Array gap = o.nonnegative ? maximum(value - o.f_min, 0) : value - o.f_min;
                  const Array is_flat = squared + o.eps <= std::numeric_limits<double>::epsilon();
                  return where(is_flat, 0, minimum(gap / where(is_flat, 1, squared + o.eps), o.max_learning_rate));
                });
            return Step(scaled(updates, size), state);
          }};
}

Optimizer reduce_on_plateau(const PlateauOptions& options) {
  if (const auto& factor = options.factor.number(); factor && !(factor->real() > 0 && factor->real() < 1)) {
    throw ValueError(fmt::format("reduce_on_plateau needs a factor between 0 and 1, but got {}", *factor));
  }
  const auto init = [](const Tree& params) {
    const DType dtype = widest_real_dtype(params);
    return Tree::record("ReduceLROnPlateauState", {{"scale", ones({}, dtype)},
                                                   {"best_value", full({}, kInfinity, dtype)},
                                                   {"plateau_count", new_count()},
                                                   {"cooldown_count", new_count()},
                                                   {"count", new_count()},
                                                   {"avg_value", zeros({}, dtype)}});
  };
  const auto update = [o = options](const Tree& updates, const Tree& state, const Tree& /*params*/,
                                    const ExtraArgs& extra) {
    constexpr const char* kName = "reduce_on_plateau";
    require_value(extra, kName);
    const std::vector<Tree> s = fields_of(state, 6, kName);
    const Array &size = s[0].array(), &best = s[1].array(), &failures = s[2].array(), &resting = s[3].array();
    const Array count = safe_increment(s[4].array());
    const Array average = (s[4].array() * s[5].array() + extra.value) / count;

    const Array is_due = count == o.accumulation_size;
    const Array has_improved = is_due & (average < one_minus(o.rtol) * best - o.atol);
    const Array failed = where(has_improved, 0, safe_increment(failures));
    const Array is_judged = is_due & (resting <= 0), shrinks = is_judged & (failed == o.patience);
    const Array next_size = where(is_judged, maximum(where(shrinks, size * o.factor, size), o.min_scale), size);
    const Tree next = state.with_children({next_size, where(has_improved, average, best),
                                           where(is_due, where(is_judged & ~shrinks, failed, 0), failures),
                                           where(shrinks, o.cooldown, where(is_due & ~is_judged, resting - 1, resting)),
                                           where(is_due, 0, count), where(is_due, 0, average)});
    return Step(scaled(updates, next_size), merged(state, next, kName, kUpdatesAndState));
  };
  return {init, update};
}

}  // namespace lisse::optim
