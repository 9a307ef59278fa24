// The transformations that give each weight a step size of its own, from moments of its gradients.
#include <algorithm>

#include "lisse/numpy/shapes.h"
#include "lisse/optim/transformations.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

Array over_root(const Array& x, const Array& squared, const ArrayLike& eps, const ArrayLike& eps_root) {
  return x / (sqrt(is_number(eps_root, 0) ? squared : squared + eps_root) + eps);
}

Array over_positive_root(const Array& x, const Array& squared, const ArrayLike& eps) {
  return x * where(squared > 0, lax::rsqrt(squared + eps), 0);
}

Optimizer scale_by_spread(const ScaleByRmsOptions& o, bool centered) {
  Leafwise spec{centered ? "scale_by_stddev" : "scale_by_rms", centered ? "ScaleByRStdDevState" : "ScaleByRmsState"};
  if (o.bias_correction) {
    spec.state = centered ? "ScaleByRStdDevWithCountState" : "ScaleByRmsWithCountState";
    spec.fields.push_back({"count"});
  }
  if (centered) spec.fields.push_back(moment("mu"));
  spec.fields.push_back(magnitude("nu", o.initial_scale));
  return leafwise(spec, [=](Leaf& x) {
    const auto estimate = [&](Array& average, const Array& sample) {
      average = decayed(average, sample, o.decay);
      return o.bias_correction ? debiased(average, o.decay, x.count) : average;
    };
    Array spread = estimate(x.moments.back(), abs_sq(x.gradient));
    if (centered) spread -= abs_sq(estimate(x.moments[0], x.gradient));
    return o.eps_in_sqrt ? x.gradient * lax::rsqrt(spread + o.eps) : over_root(x.gradient, spread, o.eps, 0);
  });
}

// The two longest axes of a parameter whose second moment is factored.
struct Factoring {
  int64_t longest, second;
};

std::optional<Factoring> factoring_of(const Array& x, const ScaleByFactoredRmsOptions& options) {
  if (!options.factored || x.ndim() < 2) return std::nullopt;
  const Ints sizes = static_sizes(x.shape());
  Factoring axes{-1, -1};
  // Of two equal axes, the later counts as the longer.
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (axes.longest < 0 || sizes[axis] >= sizes[axes.longest]) {
      axes = {axis, axes.longest};
    } else if (axes.second < 0 || sizes[axis] >= sizes[axes.second]) {
      axes.second = axis;
    }
  }
  if (sizes[axes.second] < options.min_dim_size_to_factor) return std::nullopt;
  return axes;
}

Shape without(Shape shape, int64_t axis) {
  shape.erase(shape.begin() + axis);
  return shape;
}

// SM3's bound on each weight's second moment, from a vector for each axis. Those are replaced by the new bound's.
Array sm3_bound(const Array& gradient, Span<Array> vectors, const ArrayLike& b2, Arrays& next_vectors) {
  const int64_t ndim = gradient.ndim();
  const auto other_axes = [&](int64_t axis) {
    Axes axes = axis_range(0, ndim);
    axes.erase(axes.begin() + axis);
    return axes;
  };
  Array bound = ndim == 0 ? vectors[0] : expand_dims(vectors[0], other_axes(0));
  for (int64_t axis = 1; axis < ndim; ++axis) bound = minimum(bound, expand_dims(vectors[axis], other_axes(axis)));
  bound = where(b2 == 1, 1, one_minus(b2)) * abs_sq(gradient) + b2 * bound;
  if (ndim < 2) next_vectors.push_back(bound);
  for (int64_t axis = 0; ndim >= 2 && axis < ndim; ++axis) {
    next_vectors.push_back(max(bound, other_axes(axis), {.initial = 0}));
  }
  return bound;
}

}  // namespace

Optimizer scale_by_adam(const ScaleByAdamOptions& options) {
  return leafwise({"scale_by_adam", "ScaleByAdamState", {{"count"}, moment("mu", options.mu_dtype), magnitude("nu")}},
                  [o = options](Leaf& x) {
                    const Array& mu = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
                    const Array& nu = x.moments[1] = decayed(x.moments[1], abs_sq(x.gradient), o.b2);
                    return over_root(momentum_estimate(mu, x.gradient, o.b1, x.count, o.nesterov),
                                     debiased(nu, o.b2, x.count), o.eps, o.eps_root);
                  });
}

Optimizer scale_by_amsgrad(const ScaleByAmsgradOptions& options) {
  const std::vector<Field> fields{{"count"}, moment("mu", options.mu_dtype), magnitude("nu"), magnitude("nu_max")};
  return leafwise({"scale_by_amsgrad", "ScaleByAmsgradState", fields}, [o = options](Leaf& x) {
    const Array& mu = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
    const Array& nu = x.moments[1] = decayed(x.moments[1], abs_sq(x.gradient), o.b2);
    const Array& peak = x.moments[2] = maximum(x.moments[2], o.bias_correction_nu ? debiased(nu, o.b2, x.count) : nu);
    return over_root(o.bias_correction_mu ? debiased(mu, o.b1, x.count) : mu, peak, o.eps, o.eps_root);
  });
}

Optimizer scale_by_adamax(const ScaleByAdamaxOptions& options) {
  const std::vector<Field> fields{{"count"}, moment("mu"), magnitude("nu")};
  return leafwise({"scale_by_adamax", "ScaleByAdamState", fields}, [o = options](Leaf& x) {
    const Array& mu = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
    const Array& nu = x.moments[1] = maximum(abs(x.gradient) + o.eps, o.b2 * x.moments[1]);
    return debiased(mu, o.b1, x.count) / nu;
  });
}

Optimizer scale_by_belief(const ScaleByBeliefOptions& options) {
  const std::vector<Field> fields{{"count"}, moment("mu"), magnitude("nu")};
  return leafwise({"scale_by_belief", "ScaleByBeliefState", fields}, [o = options](Leaf& x) {
    const Array& mu = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
    const Array& nu = x.moments[1] = decayed(x.moments[1], abs_sq(x.gradient - mu), o.b2) + o.eps_root;
    return over_root(momentum_estimate(mu, x.gradient, o.b1, x.count, o.nesterov), debiased(nu, o.b2, x.count), o.eps,
                     0);
  });
}

Optimizer scale_by_yogi(const ScaleByYogiOptions& options) {
  const ArrayLike& initial = options.initial_accumulator_value;
  const Field first{"mu", [initial](const Array& param) { return full_like(param, initial, moment_dtype(param)); }};
  const std::vector<Field> fields{{"count"}, first, magnitude("nu", initial)};
  return leafwise({"scale_by_yogi", "ScaleByAdamState", fields}, [o = options](Leaf& x) {
    const Array squared = abs_sq(x.gradient);
    const Array& mu = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
    const Array& nu = x.moments[1] += one_minus(o.b2) * sign(squared - x.moments[1]) * squared;
    return over_root(debiased(mu, o.b1, x.count), debiased(nu, o.b2, x.count), o.eps, o.eps_root);
  });
}

Optimizer scale_by_radam(const ScaleByRadamOptions& options) {
  const std::vector<Field> fields{{"count"}, moment("mu"), magnitude("nu")};
  return leafwise({"scale_by_radam", "ScaleByAdamState", fields}, [o = options](Leaf& x) {
    const Array& mu = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
    const Array& nu = x.moments[1] = decayed(x.moments[1], abs_sq(x.gradient), o.b2);
    // The length of the plain average that is as noisy as nu, and its limit.
    const Array steps = cast_like(x.count, nu), weight = power(cast_like(o.b2, nu), steps);
    const Array limit = 2 / cast_like(one_minus(o.b2), nu) - 1, length = limit - 2 * steps * weight / (1 - weight);
    const Array is_reliable = length >= o.threshold;
    const Array variance_ratio = (length - 4) * (length - 2) * limit / ((limit - 4) * (limit - 2) * length);
    const Array direction = momentum_estimate(mu, x.gradient, o.b1, x.count, o.nesterov);
    const Array rectified = sqrt(where(is_reliable, variance_ratio, 1)) * direction;
    return where(is_reliable, over_root(rectified, debiased(nu, o.b2, x.count), o.eps, o.eps_root), direction);
  });
}

Optimizer scale_by_adan(const ScaleByAdanOptions& options) {
  const std::vector<Field> fields{moment("m"), moment("v"), magnitude("n"), moment("g"), {"t"}};
  return leafwise({"scale_by_adan", "ScaleByAdanState", fields}, [o = options](Leaf& x) {
    const Array change = where(x.count == 1, 0, x.gradient - std::exchange(x.moments[3], x.gradient));
    const Array& m = x.moments[0] = decayed(x.moments[0], x.gradient, o.b1);
    const Array& v = x.moments[1] = decayed(x.moments[1], change, o.b2);
    const Array& n = x.moments[2] = decayed(x.moments[2], abs_sq(x.gradient + one_minus(o.b2) * change), o.b3);
    return over_root(debiased(m, o.b1, x.count) + one_minus(o.b2) * debiased(v, o.b2, x.count),
                     debiased(n, o.b3, x.count), o.eps, o.eps_root);
  });
}

Optimizer scale_by_novograd(const ScaleByNovogradOptions& options) {
  const Field second{"nu", [](const Array& param) { return zeros({}, real_dtype(moment_dtype(param))); }};
  const std::vector<Field> fields{{"count"}, moment("mu", options.mu_dtype), second};
  return leafwise({"scale_by_novograd", "ScaleByNovogradState", fields, true}, [o = options](Leaf& x) {
    const Array squared = sum(abs_sq(x.gradient));
    const Array& nu = x.moments[1] = where(x.count == 1, squared, decayed(x.moments[1], squared, o.b2));
    return x.moments[0] = o.b1 * x.moments[0] + over_root(x.gradient, nu, o.eps, o.eps_root) + o.weight_decay * x.param;
  });
}

Optimizer scale_by_lion(const ScaleByLionOptions& options) {
  const std::vector<Field> fields{{"count"}, moment("mu", options.mu_dtype)};
  return leafwise({"scale_by_lion", "ScaleByLionState", fields}, [o = options](Leaf& x) {
    const Array direction = decayed(x.moments[0], x.gradient, o.b1);
    x.moments[0] = decayed(x.moments[0], x.gradient, o.b2);
    if (o.mode == LionMode::kSmooth) return tanh(o.smooth_beta * direction);
    return o.mode == LionMode::kHard ? sign(direction) : numpy::clip(direction, -1, 1);
  });
}

Optimizer scale_by_rss(const ArrayLike& initial_accumulator_value, const ArrayLike& eps) {
  return leafwise({"scale_by_rss", "ScaleByRssState", {magnitude("sum_of_squares", initial_accumulator_value)}},
                  [=](Leaf& x) { return over_positive_root(x.gradient, x.moments[0] += abs_sq(x.gradient), eps); });
}

Optimizer scale_by_rms(const ScaleByRmsOptions& options) { return scale_by_spread(options, false); }
Optimizer scale_by_stddev(const ScaleByRmsOptions& options) { return scale_by_spread(options, true); }

Optimizer scale_by_adadelta(const ArrayLike& rho, const ArrayLike& eps) {
  return leafwise({"scale_by_adadelta", "ScaleByAdaDeltaState", {magnitude("e_g"), magnitude("e_x")}}, [=](Leaf& x) {
    x.moments[0] = decayed(x.moments[0], abs_sq(x.gradient), rho);
    const Array update = sqrt((x.moments[1] + eps) / (x.moments[0] + eps)) * x.gradient;
    x.moments[1] = decayed(x.moments[1], abs_sq(update), rho);
    return update;
  });
}

Optimizer scale_by_factored_rms(const ScaleByFactoredRmsOptions& options) {
  // A moment that a parameter has no use for is one zero.
  const auto field = [&](const char* name, int64_t Factoring::* dropped) {
    return Field{name, [=](const Array& param) {
                   const std::optional<Factoring> axes = factoring_of(param, options);
                   Shape shape{1};
                   if (axes && dropped != nullptr) shape = without(param.shape(), (*axes).*dropped);
                   if (!axes && dropped == nullptr) shape = param.shape();
                   return zeros(shape, real_dtype(moment_dtype(param)));
                 }};
  };
  const auto decay = [o = options](const Tree& /*updates*/, const Array& count) {
    const Array step = count - o.step_offset;
    if (o.decay_rate_fn) return o.decay_rate_fn(step, o.decay_rate);
    return 1 - power(cast(step + 1, {float32}), negated(o.decay_rate));
  };
  const Leafwise spec{.name = "scale_by_factored_rms",
                      .state = "FactoredState",
                      .fields = {{"count"},
                                 field("v_row", &Factoring::longest),
                                 field("v_col", &Factoring::second),
                                 field("v", nullptr)},
                      .shared = decay,
                      .traceable = !options.decay_rate_fn};
  return leafwise(spec, [o = options](Leaf& x) {
    const Array squared = abs_sq(x.gradient) + o.epsilon;
    const std::optional<Factoring> axes = factoring_of(x.gradient, o);
    if (!axes) return x.gradient * lax::rsqrt(x.moments[2] = decayed(x.moments[2], squared, x.shared));
    const auto means = [&](Array& average, int64_t axis) {
      return expand_dims(average = decayed(average, mean(squared, axis), x.shared), axis);
    };
    const Array rows = means(x.moments[0], axes->longest), columns = means(x.moments[1], axes->second);
    return x.gradient * lax::rsqrt(rows / mean(rows, axes->second, {.keepdims = true})) * lax::rsqrt(columns);
  });
}

Optimizer scale_by_sm3(const ArrayLike& b1, const ArrayLike& b2, const ArrayLike& eps) {
  constexpr const char* kName = "scale_by_sm3";
  const auto vectors_for = [](const Array& param) {
    const DType dtype = real_dtype(moment_dtype(param));
    std::vector<Tree> vectors;
    for (const Dim size : param.shape()) vectors.emplace_back(zeros({size}, dtype));
    if (vectors.empty()) vectors.emplace_back(zeros({}, dtype));
    return Tree::tuple(vectors);
  };
  const auto init = [=](const Tree& params) {
    return Tree::record("ScaleBySM3State",
                        {{"mu", graft(params, [&](size_t i) { return vectors_for(params.leaves()[i]); })},
                         {"nu", map_leaves(params, moment("").init)}});
  };
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& /*params*/, const ExtraArgs& /*extra*/) {
    const std::vector<Tree> fields = fields_of(state, 2, kName);
    const Arrays &vectors = fields[0].leaves(), &averages = fields[1].leaves();
    const std::vector<size_t> positions = require_leaves(updates, fields[1], kName, kUpdatesAndState);
    Arrays next_vectors, results;
    for (size_t i = 0; i < averages.size(); ++i) {
      const size_t first = next_vectors.size(), count = std::max<int64_t>(averages[i].ndim(), 1);
      const bool has_gradient = results.size() < positions.size() && positions[results.size()] == i;
      if (first + count > vectors.size() ||
          (has_gradient && updates.leaves()[results.size()].shape() != averages[i].shape())) {
        throw ShapeError(
            fmt::format("{}: {} differ at '{}'", kName, kUpdatesAndState, fields[1].structure().path_to_leaf(i)));
      }
      const Span<Array> own(vectors.data() + first, count);
      if (has_gradient) {
        const Array& g = updates.leaves()[results.size()];
        results.push_back(decayed(averages[i], over_positive_root(g, sm3_bound(g, own, b2, next_vectors), eps), b1));
      } else {
        next_vectors.insert(next_vectors.end(), own.begin(), own.end());
      }
    }
    const Tree smoothed = updates.with_leaves(results);
    return Optimizer::Step(smoothed, state.with_children({fields[0].with_leaves(next_vectors),
                                                          merged(fields[1], smoothed, kName, kUpdatesAndState)}));
  };
  return {init, update, true};
}

Optimizer scale_by_rprop(const RpropOptions& options) {
  if (options.learning_rate.is_null()) throw ValueError("rprop needs a learning_rate");
  const std::vector<Field> fields{magnitude("step_sizes", options.learning_rate), moment("prev_updates")};
  return leafwise({"scale_by_rprop", "ScaleByRpropState", fields}, [o = options](Leaf& x) {
    Array &size = x.moments[0], &pending = x.moments[1];
    const Array agreement = x.gradient * pending, has_turned = agreement < 0;
    const Array adapted = where(has_turned, size * o.eta_minus, size * o.eta_plus);
    size = where(agreement == 0, size, numpy::clip(adapted, o.min_step_size, o.max_step_size));
    // As in Optax, a step is taken one call late, if the gradient hasn't turned by then.
    return where(has_turned, 0, std::exchange(pending, where(has_turned, 0, size * sign(x.gradient))));
  });
}

}  // namespace lisse::optim
