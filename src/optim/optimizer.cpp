// What every optimizer gets: float32 arithmetic, fusion outside jit, and the walk over the leaves.
#include "jit/fused.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

bool has_half(const Tree& tree) {
  for (const Array& leaf : tree.leaves()) {
    if (is_half(leaf.dtype())) return true;
  }
  return false;
}

// An update goes back to 16 bits only if neither its gradient nor its parameter has more.
Tree narrowed(const Tree& updates, const Tree& grads, const Tree& params) {
  if (!has_half(grads) || updates.leaves().size() != grads.leaves().size()) return updates;
  const std::vector<size_t> positions = match_leaves(grads, params, "update", kUpdatesAndParams);
  Arrays leaves = updates.leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    const DType dtype = grads.leaves()[i].dtype();
    const bool param_agrees = positions[i] == kAbsent || params.leaves()[positions[i]].dtype() == dtype;
    if (is_half(dtype) && param_agrees && leaves[i].dtype() == float32) leaves[i] = cast(leaves[i], {dtype});
  }
  return updates.with_leaves(std::move(leaves));
}

Optimizer::Step run_leafwise(const Leafwise& spec, const std::function<Array(Leaf&)>& rule, const Tree& updates,
                             const Tree& state, const Tree& params) {
  std::vector<Tree> fields = fields_of(state, spec.fields.size(), spec.name);
  Leaf leaf;
  Array steps_before;
  std::vector<Tree> moments;
  for (size_t i = 0; i < fields.size(); ++i) {
    if (spec.fields[i].init) {
      moments.push_back(part_like(updates, fields[i], spec.name, kUpdatesAndState));
    } else {
      steps_before = fields[i].array();
      fields[i] = leaf.count = safe_increment(steps_before);
    }
  }
  if (spec.shared) leaf.shared = spec.shared(updates, steps_before);
  if (spec.needs_params) require_params(params, spec.name);
  const Tree own_params = spec.needs_params ? part_like(updates, params, spec.name, kUpdatesAndParams) : Tree();

  Arrays results;
  std::vector<Arrays> next_moments(moments.size());
  for (size_t i = 0; i < updates.leaves().size(); ++i) {
    const auto require_fit = [&](const Array& other, const char* both) {
      if (other.shape() == updates.leaves()[i].shape()) return;
      throw ShapeError(fmt::format("{}: {} differ at '{}'", spec.name, both, updates.structure().path_to_leaf(i)),
                       {.detail = fmt::format("one has {}, the other {}", updates.leaves()[i].type(), other.type())});
    };
    leaf.gradient = as_inexact(updates.leaves()[i]);
    if (spec.needs_params) require_fit(leaf.param = own_params.leaves()[i], kUpdatesAndParams);
    leaf.moments.clear();
    for (const Tree& moment : moments) leaf.moments.push_back(widened(moment.leaves()[i]));
    require_fit(results.emplace_back(rule(leaf)), "the updates and the state or hyperparameters");
    for (size_t m = 0; m < moments.size(); ++m) next_moments[m].push_back(leaf.moments[m]);
  }
  for (size_t i = 0, m = 0; i < fields.size(); ++i) {
    if (!spec.fields[i].init) continue;
    fields[i] = merged(fields[i], updates.with_leaves(std::move(next_moments[m++])), spec.name, kUpdatesAndState);
  }
  return {updates.with_leaves(std::move(results)), state.with_children(fields)};
}

}  // namespace

Optimizer::Optimizer(Init init, Update update, bool traceable)
    : functions_(std::make_shared<Functions>(Functions{std::move(init), std::move(update), traceable})) {}

OptimizerState Optimizer::init(const Tree& params, Caller) const {
  return functions_->init(map_leaves(params, widened));
}

Optimizer::Step Optimizer::update(const Tree& grads, const OptimizerState& state, const Tree& params,
                                  const ExtraArgs& extra, Caller) const {
  const auto run = [&](const Tree& g, const Tree& s, const Tree& p) -> Step {
    auto [updates, next] = functions_->update(map_leaves(g, widened), s, map_leaves(p, widened), extra);
    return {narrowed(updates, g, p), std::move(next)};
  };
  if (!functions_->traceable) return run(grads, state, params);

  const auto all_leaves = [](std::initializer_list<const Tree*> trees) {
    Arrays leaves;
    for (const Tree* tree : trees) leaves.insert(leaves.end(), tree->leaves().begin(), tree->leaves().end());
    return leaves;
  };
  const auto take = [](const Tree& like, Arrays::const_iterator& next) {
    const auto first = std::exchange(next, next + static_cast<int64_t>(like.leaves().size()));
    return like.with_leaves({first, next});
  };
  Step traced;
  const Arrays results = fused_all(all_leaves({&grads, &state, &params}), [&](const Arrays& in) {
    auto next = in.begin();
    const Tree g = take(grads, next), s = take(state, next), p = take(params, next);
    traced = run(g, s, p);
    return all_leaves({&traced.first, &traced.second});
  });
  auto next = results.begin();
  return {take(traced.first, next), take(traced.second, next)};
}

Optimizer leafwise(Leafwise spec, std::function<Array(Leaf&)> rule) {
  const auto init = [spec](const Tree& params) {
    std::vector<std::pair<std::string, Tree>> fields;
    fields.reserve(spec.fields.size());
    for (const Field& field : spec.fields) {
      fields.emplace_back(field.name, field.init ? map_leaves(params, field.init) : Tree(new_count()));
    }
    return Tree::record(spec.state, fields);
  };
  const bool traceable = spec.traceable;
  return {init,
          [spec = std::move(spec), rule = std::move(rule)](const Tree& updates, const Tree& state, const Tree& params,
                                                           const ExtraArgs& /*extra*/) {
            return run_leafwise(spec, rule, updates, state, params);
          },
          traceable};
}

Field moment(const char* name, OptionalDType dtype) {
  return {name, [dtype](const Array& param) { return zeros_like(param, dtype.value_or(moment_dtype(param))); }};
}

Field magnitude(const char* name, const ArrayLike& initial) {
  return {name, [initial](const Array& param) { return full_like(param, initial, real_dtype(moment_dtype(param))); }};
}

ArrayLike one_minus(const ArrayLike& x) { return x.number() ? ArrayLike(1 - x.number()->real()) : ArrayLike(1 - x); }
ArrayLike negated(const ArrayLike& x) { return x.number() ? ArrayLike(-x.number()->real()) : ArrayLike(-x); }
bool is_number(const ArrayLike& x, double value) { return x.number() && x.number()->real() == value; }

DType moment_dtype(const Array& param) { return is_inexact(param.dtype()) ? working_dtype(param.dtype()) : float32; }

DType widest_real_dtype(const Tree& params) {
  for (const Array& leaf : params.leaves()) {
    if (real_dtype(moment_dtype(leaf)) == float64) return float64;
  }
  return float32;
}

Array new_count() { return zeros({}, int32); }
Array abs_sq(const Array& x) { return is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x); }

Array decayed(const Array& average, const Array& x, const ArrayLike& decay) {
  return one_minus(decay) * x + decay * average;
}

Array debiased(const Array& average, const ArrayLike& decay, const Array& count) {
  const ElementType element{real_dtype(average.dtype())};
  // One division for the array, and none for each element.
  return average * (1 / (1 - power(cast(decay, element), cast(count, element))));
}

Array momentum_estimate(const Array& mu, const Array& gradient, const ArrayLike& decay, const Array& count,
                        bool nesterov) {
  if (!nesterov) return debiased(mu, decay, count);
  return decayed(debiased(mu, decay, safe_increment(count)), debiased(gradient, decay, count), decay);
}

void require_params(const Tree& params, const char* operation) {
  if (!params.is_null()) return;
  throw ValueError(fmt::format("{} needs the parameters", operation), {.hint = "call update(grads, state, params)"});
}

void require_value(const ExtraArgs& extra, const char* operation) {
  if (extra.value.is_null()) {
    throw ValueError(fmt::format("{} needs the loss", operation), {.hint = "give update the extra argument `value`"});
  }
  if (extra.value.ndim() != 0) {
    throw ShapeError(fmt::format("{} needs a scalar `value`, but got {}", operation, extra.value.type()));
  }
}

void require_positive(int64_t value, const char* operation, const char* argument) {
  if (value < 1) throw ValueError(fmt::format("{} needs `{}` of at least 1, but got {}", operation, argument, value));
}

}  // namespace lisse::optim
