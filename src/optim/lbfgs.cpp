// L-BFGS: algorithms 7.4 and 7.5 of Nocedal and Wright, Numerical Optimization.
#include "lisse/optim/lbfgs.h"

#include "lisse/control_flow.h"
#include "lisse/optim/transformations.h"
#include "lisse/optim/wrappers.h"
#include "lisse/shorthand.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

constexpr const char* kLbfgs = "scale_by_lbfgs";

Array inner(const Tree& x, const Tree& y) { return real(tree_vdot(x, y)); }

// The changes in parameters and gradients over the last steps, stacked in a ring, and 1 over their inner products.
struct History {
  Tree moves, changes;
  Array weights;
};

Array entry(const Array& ring, const Array& slot) { return lax::dynamic_index_in_dim(ring, slot, 0, false); }
Tree entries(const Tree& rings, const Array& slot) {
  return map_leaves(rings, [&](const Array& ring) { return entry(ring, slot); });
}

Array stored(const Array& ring, const Array& slot, const Array& value) {
  return lax::dynamic_update_index_in_dim(ring, cast_like(value, ring), slot, 0);
}
Tree stored(const Tree& rings, const Array& slot, const Tree& values) {
  size_t position = 0;
  return map_leaves(rings, [&](const Array& ring) { return stored(ring, slot, values.leaves()[position++]); });
}

// The two-loop recursion. `slots` goes from the oldest entry to the newest; an empty one has a weight of 0.
Tree times_inverse_hessian(const Tree& gradient, const History& history, const Array& slots, const Array& scale) {
  const auto backwards = [&](const Tree& q, const Array& slot) {
    const Array alpha = entry(history.weights, slot) * inner(entries(history.moves, slot), q);
    return std::pair(add_scaled(q, -alpha, entries(history.changes, slot)), alpha);
  };
  const auto forwards = [&](const Tree& r, const std::pair<Array, Array>& step) {
    const auto& [slot, alpha] = step;
    const Array beta = entry(history.weights, slot) * inner(entries(history.changes, slot), r);
    return std::pair(add_scaled(r, alpha - beta, entries(history.moves, slot)), std::tuple());
  };
  const auto [q, alphas] = lax::scan(backwards, gradient, slots, {.reverse = true});
  return lax::scan(forwards, scaled(q, scale), std::pair(slots, alphas)).first;
}

}  // namespace

Optimizer scale_by_lbfgs(int64_t memory_size, bool scale_init_precond, Caller) {
  require_positive(memory_size, kLbfgs, "memory_size");
  const auto init = [=](const Tree& params) {
    const auto ring = [&](const Array& param) {
      Shape shape{memory_size};
      shape.append(param.shape());
      return zeros(shape, moment_dtype(param));
    };
    return Tree::record("ScaleByLBFGSState", {{"count", new_count()},
                                              {"params", map_leaves(params, moment("").init)},
                                              {"updates", map_leaves(params, moment("").init)},
                                              {"diff_params_memory", map_leaves(params, ring)},
                                              {"diff_updates_memory", map_leaves(params, ring)},
                                              {"weights_memory", zeros({memory_size}, widest_real_dtype(params))}});
  };
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& /*extra*/) {
    require_params(params, kLbfgs);
    const std::vector<Tree> fields = fields_of(state, 6, kLbfgs);
    const auto own = [&](size_t field) { return part_like(updates, fields[field], kLbfgs, kUpdatesAndState); };
    const auto with = [&](size_t field, const Tree& part) {
      return merged(fields[field], part, kLbfgs, kUpdatesAndState);
    };
    const Array &count = fields[0].array(), has_past = count > 0;
    const auto since = [&](const Tree& now, size_t field) {
      return map_leaves(add_scaled(now, ArrayLike(-1), own(field)),
                        [&](const Array& x) { return where(has_past, x, 0); });
    };
    const Tree position = part_like(updates, params, kLbfgs, kUpdatesAndParams);
    const Tree move = since(position, 1), change = since(updates, 2);
    const Array curvature = inner(change, move), newest = (count - 1) % memory_size;
    const Array weight = where(curvature == 0, 0, 1 / where(curvature == 0, 1, curvature));
    const History history{stored(own(3), newest, move), stored(own(4), newest, change),
                          stored(fields[5].array(), newest, weight)};

    Array scale = ones_like(curvature);
    if (scale_init_precond) {
      const Array squared = inner(change, change), is_known = squared > 0;
      const Array cautious = minimum(1, 1 / lax::stop_gradient(tree_norm(updates)));
      scale = where(has_past, where(is_known, curvature / where(is_known, squared, 1), 1), cautious);
    }
    const Array slots = (count % memory_size + arange(memory_size, int32)) % memory_size;
    return Optimizer::Step(times_inverse_hessian(updates, history, slots, scale),
                           state.with_children({safe_increment(count), with(1, position), with(2, updates),
                                                with(3, history.moves), with(4, history.changes), history.weights}));
  };
  return {init, update, true};
}

Optimizer lbfgs(const LbfgsOptions& options) {
  return chain({scale_by_lbfgs(options.memory_size, options.scale_init_precond),
                scale_by_learning_rate(options.learning_rate.is_null() ? Schedule(1) : options.learning_rate),
                options.linesearch.value_or(identity())});
}

}  // namespace lisse::optim
