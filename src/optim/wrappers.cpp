#include "lisse/optim/wrappers.h"

#include <algorithm>

#include "lisse/control_flow.h"
#include "lisse/numpy/shapes.h"
#include "lisse/optim/transformations.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

using Step = Optimizer::Step;

// `slots` says which child of the state each part has.
Optimizer chained(const std::vector<Optimizer>& parts, const std::vector<size_t>& slots, Optimizer::Init init) {
  const auto update = [=](const Tree& grads, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    std::vector<Tree> states = fields_of(state, parts.size(), "a chain");
    Tree updates = grads;
    for (size_t i = 0; i < parts.size(); ++i) {
      std::tie(updates, states[slots[i]]) = parts[i].update(updates, states[slots[i]], params, extra);
    }
    return Step(updates, state.with_children(states));
  };
  return {std::move(init), update, std::ranges::all_of(parts, &Optimizer::is_traceable)};
}

Tree only(const Tree& tree, const std::vector<bool>& kept) {
  const Tree gap = Tree::record("MaskedNode", {});
  return graft(tree, [&](size_t i) { return kept[i] ? Tree(tree.leaves()[i]) : gap; });
}

Tree masked_init(const Optimizer& inner, const Tree& params, const std::vector<bool>& kept) {
  return Tree::record("MaskedState", {{"inner_state", inner.init(only(params, kept))}});
}

Step masked_update(const Optimizer& inner, const Tree& updates, const Tree& state, const Tree& params,
                   const ExtraArgs& extra, const std::vector<bool>& kept) {
  constexpr const char* kName = "masked";
  const Tree chosen = only(updates, kept);
  std::vector<bool> kept_params;
  for (const size_t position : match_leaves(params, chosen, kName, kUpdatesAndParams)) {
    kept_params.push_back(position != kAbsent);
  }
  const auto [changed, next] = inner.update(chosen, fields_of(state, 1, kName)[0], only(params, kept_params), extra);
  const Tree results = part_like(chosen, changed, kName, "the updates before and after its inner optimizer");
  Arrays leaves = updates.leaves();
  for (size_t i = 0, taken = 0; i < leaves.size(); ++i) {
    if (kept[i]) leaves[i] = results.leaves()[taken++];
  }
  return {updates.with_leaves(std::move(leaves)), state.with_children({next})};
}

std::vector<bool> labelled(const std::vector<std::string>& labels, const std::string& label) {
  std::vector<bool> kept;
  kept.reserve(labels.size());
  for (const std::string& each : labels) kept.push_back(each == label);
  return kept;
}

// A step of `inner` if the condition holds. Otherwise the state stays, and the updates are `instead`, or zeros.
Step step_if(const Array& condition, const Optimizer& inner, const Tree& updates, const Tree& state, const Tree& params,
             const ExtraArgs& extra, const Tree& instead = {}) {
  Tree traced;
  const flat::Function take = [&](const Arrays& /*operands*/) {
    const auto [results, next] = inner.update(updates, state, params, extra);
    traced = Tree::tuple({results, merged(state, next, "a conditional step", "the new state and the old")});
    return traced.leaves();
  };
  const flat::Function skip = [&](const Arrays& operands) {
    if (traced.is_null()) take(operands);
    const Tree results = traced[0];
    const Tree blank =
        map_leaves(results, [](const Array& x) { return cast(zeros(x.shape(), x.dtype()), x.type().element()); });
    return Tree::tuple({instead.is_null() ? blank : merged(blank, instead, "a conditional step", "the updates"), state})
        .leaves();
  };
  const Arrays leaves = flat::switch_(cast(logical_not(condition), {int32}), {take, skip}, {});
  const std::vector<Tree> parts = traced.with_leaves(leaves).children();
  return {parts[0], parts[1]};
}

Array count_not_finite(const Tree& tree) {
  return fuse_list(tree.leaves(), [](const Arrays& leaves) {
    Array count = new_count();
    for (const Array& leaf : leaves) count += sum(~isfinite(leaf), {}, {.dtype = int32});
    return count;
  });
}

Tree as_vector(const Tree& tree) {
  if (tree.leaves().empty()) return tree;
  return concatenate(map_leaves(tree, [](const Array& x) { return numpy::ravel(x); }).leaves());
}

// Numbers take the parameters' dtype. An array that has a dtype of its own keeps it.
Array as_hyperparam(const ArrayLike& value, DType dtype) {
  return cast(value, {value.weak() && is_floating(value.dtype()) ? dtype : value.dtype()});
}

}  // namespace

Optimizer chain(const std::vector<Optimizer>& parts) {
  std::vector<size_t> slots;
  while (slots.size() < parts.size()) slots.push_back(slots.size());
  return chained(parts, slots, [parts](const Tree& params) {
    std::vector<Tree> states;
    states.reserve(parts.size());
    for (const Optimizer& part : parts) states.push_back(part.init(params));
    return Tree::tuple(states);
  });
}

Optimizer named_chain(const std::vector<std::pair<std::string, Optimizer>>& parts, Caller) {
  std::map<std::string, Optimizer> by_name;
  for (const auto& [name, part] : parts) {
    if (!by_name.emplace(name, part).second)
      throw ValueError(fmt::format("named_chain has two parts named '{}'", name));
  }
  std::vector<Optimizer> in_order;
  std::vector<size_t> slots;
  for (const auto& [name, part] : parts) {
    in_order.push_back(part);
    slots.push_back(std::distance(by_name.begin(), by_name.find(name)));
  }
  return chained(in_order, slots, [by_name](const Tree& params) {
    std::map<std::string, Tree> states;
    for (const auto& [name, part] : by_name) states[name] = part.init(params);
    return Tree::dict(states);
  });
}

Optimizer masked(const Optimizer& inner, const Mask& mask) {
  const auto kept = [mask](const Tree& tree) {
    return mask.is_null() ? std::vector<bool>(tree.leaves().size(), true) : mask.choose(tree);
  };
  return {[=](const Tree& params) { return masked_init(inner, params, kept(params)); },
          [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
            return masked_update(inner, updates, state, params, extra, kept(updates));
          },
          inner.is_traceable()};
}

Optimizer partition(const std::map<std::string, Optimizer>& transforms, const Labels& param_labels, Caller) {
  if (param_labels.is_null()) throw ValueError("partition needs a label for each parameter, but got none");
  const auto labels_of = [=](const Tree& tree) {
    std::vector<std::string> labels = param_labels.choose(tree);
    for (size_t i = 0; i < labels.size(); ++i) {
      if (transforms.contains(labels[i])) continue;
      throw ValueError(
          fmt::format("partition has no optimizer for the label '{}' of '{}'", labels[i],
                      tree.structure().path_to_leaf(i)),
          {.detail = "it has them for " + join(transforms, ", ", [](const auto& entry) { return entry.first; })});
    }
    return labels;
  };
  const auto init = [=](const Tree& params) {
    const std::vector<std::string> labels = labels_of(params);
    std::map<std::string, Tree> states;
    for (const auto& [label, inner] : transforms) states[label] = masked_init(inner, params, labelled(labels, label));
    return Tree::record("PartitionState", {{"inner_states", Tree::dict(states)}});
  };
  const auto update = [=](const Tree& grads, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    const std::vector<std::string> labels = labels_of(grads);
    const Tree by_label = fields_of(state, 1, "partition")[0];
    std::vector<Tree> states = fields_of(by_label, transforms.size(), "partition");
    Tree updates = grads;
    auto own = states.begin();
    for (const auto& [label, inner] : transforms) {
      std::tie(updates, *own) = masked_update(inner, updates, *own, params, extra, labelled(labels, label));
      ++own;
    }
    return Step(updates, state.with_children({by_label.with_children(states)}));
  };
  return {init, update, std::ranges::all_of(transforms, [](const auto& entry) { return entry.second.is_traceable(); })};
}

Optimizer freeze(const Mask& mask) { return masked(set_to_zero(), mask); }

Optimizer flatten(const Optimizer& inner) {
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    const Tree own_params = params.is_null() ? params : part_like(updates, params, "flatten", kUpdatesAndParams);
    const Step step = inner.update(as_vector(updates), state, as_vector(own_params), extra);
    Dim end = 0;
    const Tree results = map_leaves(updates, [&](const Array& like) {
      const Dim start = std::exchange(end, end + like.size());
      return reshape(span_of(step.first.array(), 0, start, end), like.shape());
    });
    return Step(results, step.second);
  };
  return {[=](const Tree& params) { return inner.init(as_vector(params)); }, update, inner.is_traceable()};
}

Optimizer apply_if_finite(const Optimizer& inner, const ArrayLike& max_consecutive_errors) {
  const auto init = [=](const Tree& params) {
    return Tree::record("ApplyIfFiniteState", {{"notfinite_count", new_count()},
                                               {"last_finite", ones({}, bool_)},
                                               {"total_notfinite", new_count()},
                                               {"inner_state", inner.init(params)}});
  };
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    const std::vector<Tree> fields = fields_of(state, 4, "apply_if_finite");
    const Array is_finite = count_not_finite(updates) == 0;
    const Array in_a_row = where(is_finite, 0, safe_increment(fields[0].array()));
    const Array total = where(is_finite, fields[2].array(), safe_increment(fields[2].array()));
    const auto [results, next] =
        step_if(is_finite | (in_a_row > max_consecutive_errors), inner, updates, fields[3], params, extra);
    return Step(results, state.with_children({in_a_row, is_finite, total, next}));
  };
  return {init, update, inner.is_traceable()};
}

Optimizer conditionally_transform(const Optimizer& inner, const Condition& should_transform_fn) {
  const auto init = [=](const Tree& params) {
    return Tree::record("ConditionallyTransformState", {{"inner_state", inner.init(params)}, {"step", new_count()}});
  };
  return {init, [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
            const std::vector<Tree> fields = fields_of(state, 2, "conditionally_transform");
            const Array& step = fields[1].array();
            const auto [results, next] =
                step_if(should_transform_fn(step, extra), inner, updates, fields[0], params, extra, updates);
            return Step(results, state.with_children({next, safe_increment(step)}));
          }};
}

Optimizer conditionally_mask(const Optimizer& inner, const Condition& should_transform_fn) {
  const auto init = [=](const Tree& params) {
    return Tree::record("ConditionallyMaskState", {{"step", new_count()}, {"inner_state", inner.init(params)}});
  };
  return {init, [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
            const std::vector<Tree> fields = fields_of(state, 2, "conditionally_mask");
            const Array& step = fields[0].array();
            const auto [results, next] =
                step_if(should_transform_fn(step, extra), inner, updates, fields[1], params, extra);
            return Step(results, state.with_children({safe_increment(step), next}));
          }};
}

Skip skip_not_finite(const Tree& updates) {
  const Array count = count_not_finite(updates), skips = count > 0;
  return {skips, Tree::dict({{"should_skip", skips}, {"num_not_finite", count}})};
}

Skip skip_large_updates(const Tree& updates, const ArrayLike& max_squared_norm) {
  const Array squared = tree_norm(updates, {.squared = true}), skips = ~(squared < max_squared_norm);
  return {skips, Tree::dict({{"should_skip", skips}, {"norm_squared", squared}})};
}

Optimizer multi_steps(const Optimizer& inner, const Schedule& every_k_schedule, const MultiStepsOptions& options,
                      Caller) {
  constexpr const char* kName = "MultiSteps";
  if (const auto& k = every_k_schedule.fixed().number()) require_positive(k->to_int64(), kName, "every_k_schedule");
  const auto judge = [skips = options.should_skip_update_fn](const Tree& updates, const Array& step,
                                                             const Tree& params) {
    return skips ? skips(updates, step, params) : Skip(zeros({}, bool_), Tree::tuple({}));
  };
  const auto init = [=, dtype = options.accumulator_dtype](const Tree& params) {
    const Tree sums = map_leaves(params, moment("", dtype).init);
    return Tree::record("MultiStepsState", {{"mini_step", new_count()},
                                            {"gradient_step", new_count()},
                                            {"inner_opt_state", inner.init(params)},
                                            {"acc_grads", sums},
                                            {"skip_state", judge(sums, new_count(), params).second}});
  };
  const auto update = [=, use_mean = options.use_grad_mean](const Tree& updates, const Tree& state, const Tree& params,
                                                            const ExtraArgs& extra) {
    const std::vector<Tree> fields = fields_of(state, 5, kName);
    const Array &taken = fields[0].array(), &step = fields[1].array();
    const Skip skip = judge(updates, step, params);
    const Array counts = logical_not(skip.first), is_due = counts & (taken + 1 >= every_k_schedule(step));

    const Tree before = part_like(updates, fields[3], kName, kUpdatesAndState);
    size_t position = 0;
    const Tree gathered = map_leaves(updates, [&](const Array& g) {
      const Array& total = before.leaves()[position++];
      return where(counts, total + (use_mean ? (g - total) / (taken + 1) : g), total);
    });
    const auto [results, next] = step_if(is_due, inner, gathered, fields[2], params, extra);
    const Tree kept = map_leaves(gathered, [&](const Array& total) { return where(is_due, 0, total); });
    return Step(results, state.with_children({where(is_due, 0, taken + cast_like(counts, taken)),
                                              where(is_due, safe_increment(step), step), next,
                                              merged(fields[3], kept, kName, kUpdatesAndState), skip.second}));
  };
  return {init, update, inner.is_traceable() && every_k_schedule.is_traceable() && !options.should_skip_update_fn};
}

Array has_updated(const OptimizerState& state, Caller) {
  const std::vector<Tree> fields = fields_of(state, 5, "has_updated");
  return (fields[0].array() == 0) & (fields[1].array() > 0);
}

Optimizer inject_hyperparams(const std::function<Optimizer(const Hyperparams&)>& factory,
                             const std::map<std::string, Schedule>& hyperparams, OptionalDType hyperparam_dtype) {
  const auto init = [=](const Tree& params) {
    const DType dtype = hyperparam_dtype.value_or(widest_real_dtype(params));
    Hyperparams values;
    std::map<std::string, Tree> counters;
    for (const auto& [name, schedule] : hyperparams) {
      values[name] = as_hyperparam(schedule.varies() ? ArrayLike(schedule(new_count())) : schedule.fixed(), dtype);
      if (schedule.varies()) counters[name] = Tree::record("WrappedScheduleState", {{"count", new_count()}});
    }
    return Tree::record("InjectStatefulHyperparamsState", {{"count", new_count()},
                                                           {"hyperparams", Tree::dict({values.begin(), values.end()})},
                                                           {"hyperparams_states", Tree::dict(counters)},
                                                           {"inner_state", factory(values).init(params)}});
  };
  const auto update = [=](const Tree& updates, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    constexpr const char* kName = "inject_hyperparams";
    const DType dtype = hyperparam_dtype.value_or(widest_real_dtype(updates));
    const std::vector<Tree> fields = fields_of(state, 4, kName);
    const auto scheduled = std::ranges::count_if(hyperparams, [](const auto& entry) { return entry.second.varies(); });
    std::vector<Tree> stored = fields_of(fields[1], hyperparams.size(), kName);
    std::vector<Tree> counters = fields_of(fields[2], scheduled, kName);
    Hyperparams values;
    auto counter = counters.begin();
    for (const auto& [name, schedule] : hyperparams) {
      Tree& own = stored[values.size()];
      Array value = as_hyperparam(own.array(), dtype);
      if (schedule.varies()) {
        const Array count = fields_of(*counter, 1, kName)[0].array();
        value = cast_like(schedule(count), value);
        *counter = counter->with_children({safe_increment(count)});
        ++counter;
      }
      own = values[name] = value;
    }
    const auto [results, next] = factory(values).update(updates, fields[3], params, extra);
    return Step(results, state.with_children({safe_increment(fields[0].array()), fields[1].with_children(stored),
                                              fields[2].with_children(counters), next}));
  };
  return {init, update};
}

Optimizer lookahead(const Optimizer& fast_optimizer, int64_t sync_period, const ArrayLike& slow_step_size,
                    bool reset_state) {
  constexpr const char* kName = "lookahead";
  require_positive(sync_period, kName, "sync_period");
  const auto is_pair = [](const Tree& params) {
    const TreeDef::Node& root = params.structure().nodes()[0];
    return root.children == 2 && root.kind->step(0) == ".fast";
  };
  const auto init = [=](const Tree& params) {
    return Tree::record("LookaheadState", {{"fast_state", fast_optimizer.init(is_pair(params) ? params[0] : params)},
                                           {"steps_since_sync", new_count()}});
  };
  const auto update = [=](const Tree& grads, const Tree& state, const Tree& params, const ExtraArgs& extra) {
    if (!is_pair(params)) throw TreeError("lookahead needs its parameters as LookaheadParams, with `fast` and `slow`");
    const std::vector<Tree> fields = fields_of(state, 2, kName), both = params.children();
    auto [updates, next] = fast_optimizer.update(grads, fields[0], both[0], extra);
    const Array steps = (fields[1].array() + 1) % sync_period, syncs = steps == 0;
    const Tree fast = part_like(updates, both[0], kName, kUpdatesAndParams);
    const Tree slow = part_like(updates, both[1], kName, kUpdatesAndParams);
    Arrays fast_updates, slow_updates;
    for (size_t i = 0; i < fast.leaves().size(); ++i) {
      const Array lead = where(syncs, fast.leaves()[i] + updates.leaves()[i] - slow.leaves()[i], 0);
      fast_updates.push_back(updates.leaves()[i] - one_minus(slow_step_size) * lead);
      slow_updates.push_back(slow_step_size * lead);
    }
    if (reset_state) {
      const Tree fresh = next.with_leaves(fast_optimizer.init(both[0]).leaves());
      size_t position = 0;
      next = map_leaves(next, [&](const Array& x) { return where(syncs, fresh.leaves()[position++], x); });
    }
    return Step(params.with_children({updates.with_leaves(fast_updates), updates.with_leaves(slow_updates)}),
                state.with_children({next, steps}));
  };
  return {init, update, fast_optimizer.is_traceable()};
}

}  // namespace lisse::optim
