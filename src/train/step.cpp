#include "lisse/train/step.h"

#include <algorithm>

#include "base/format.h"
#include "ir/array_lists.h"
#include "ir/sharded.h"
#include "lisse/control_flow.h"
#include "lisse/numpy.h"
#include "lisse/random.h"

namespace lisse::detail {
namespace {

using train::Metrics;

Array independent(const Array& x) { return x.is_tracer() ? x : new_handle(x); }

// A sum of many 16-bit numbers would lose the small ones.
Array widened(const Array& x) { return is_inexact(x.dtype()) && !is_half(x.dtype()) ? x : astype(x, float32); }

Array checked_scalar(const Array& x, const std::string& what) {
  if (x.ndim() != 0 || is_complex(x.dtype())) {
    throw ShapeError(fmt::format("{} must be a real scalar, but is {}", what, x.type()),
                     {.hint = "take the mean over the batch"});
  }
  return widened(x);
}

// The metrics, the loss among them, and the model's next state.
std::pair<Metrics, Arrays> run_loss(const StepRules& rules, const Arrays& model, const Arrays& model_state,
                                    const Arrays& batch, const Array& key) {
  const auto narrowed = [&](const Arrays& x) { return rules.compute_dtype ? floats_as(x, *rules.compute_dtype) : x; };
  LossTerms terms = rules.loss(narrowed(model), model_state, narrowed(batch), key);
  for (auto& [name, value] : terms.metrics) {
    if (name.empty() || name == "loss" || name == "loss_scale" || name == "step" ||
        std::ranges::any_of(name, [](unsigned char c) { return c < ' '; })) {
      throw ValueError(fmt::format("a metric cannot be called '{}'", name),
                       {.detail = "a name is one line of text, other than loss, loss_scale and step"});
    }
    value = checked_scalar(value, fmt::format("the metric '{}'", name));
  }
  terms.metrics["loss"] = checked_scalar(terms.loss, "the loss");
  const auto shape = [](const Array& x) { return x.shape(); };
  if (!std::ranges::equal(terms.model_state, model_state, {}, shape, shape)) {
    throw ShapeError("the loss function must return a model state of the shapes that it was given");
  }
  for (size_t i = 0; i < model_state.size(); ++i) {
    terms.model_state[i] = astype(terms.model_state[i], model_state[i].dtype());
  }
  return {std::move(terms.metrics), std::move(terms.model_state)};
}

Arrays trained_part(const Arrays& model, const std::vector<bool>& trained) {
  Arrays parameters;
  for (size_t i = 0; i < model.size(); ++i) {
    if (trained[i]) parameters.push_back(model[i]);
  }
  return parameters;
}

Arrays with_trained(Arrays model, const std::vector<bool>& trained, const Arrays& parameters) {
  for (size_t i = 0, next = 0; i < model.size(); ++i) {
    if (trained[i]) model[i] = parameters.at(next++);
  }
  return model;
}

// Takes arrays off the front of a list.
struct Cursor {
  Arrays::const_iterator next;

  Arrays take(size_t count) {
    next += static_cast<int64_t>(count);
    return {next - static_cast<int64_t>(count), next};
  }
  // Under the names of `metrics`.
  void take_into(Metrics& metrics) {
    for (auto& entry : metrics) entry.second = *next++;
  }
};

// One pass over a batch, forward and back.
struct Pass {
  Arrays gradients;  // of the scaled loss
  Arrays model_state;
  Metrics metrics;
};

Pass differentiate(const StepRules& rules, const StepState& state, const Arrays& batch, const Array& key) {
  Pass pass;
  const auto scaled_loss = [&](const Arrays& parameters) {
    Arrays model_state;
    std::tie(pass.metrics, model_state) =
        run_loss(rules, with_trained(state.model, rules.trained, parameters), state.model_state, batch, key);
    const Array& loss = pass.metrics["loss"];
    return joined(joined({state.loss_scale.is_null() ? loss : loss * state.loss_scale}, model_state),
                  tree::leaves(pass.metrics));
  };
  flat::ValueAndGrad result = flat::value_and_grad(scaled_loss, trained_part(state.model, rules.trained));
  Cursor outputs{result.outputs.begin() + 1};
  pass.model_state = outputs.take(state.model_state.size());
  outputs.take_into(pass.metrics);
  pass.gradients = std::move(result.gradients);
  return pass;
}

// Each array as [parts, examples in a part, ...]. Every part gets all of a scalar.
Arrays cut(Arrays batch, int64_t parts) {
  for (Array& x : batch) {
    Shape shape = x.shape();
    if (!shape.empty() && shape[0].value() % parts != 0) {
      throw ShapeError(fmt::format("accumulate cannot cut a batch that holds {} into {} equal parts", x.type(), parts),
                       {.hint = "make the batch size a multiple of accumulate, and drop an epoch's short last batch"});
    }
    if (!shape.empty()) shape[0] = shape[0] / parts;
    shape.insert(shape.begin(), parts);
    x = x.ndim() == 0 ? broadcast_to(x, shape) : reshape(x, shape);
  }
  return batch;
}

// The mean of the parts' passes. They run in a loop, so only one part's activations are alive at a time.
Pass accumulate(const StepRules& rules, const StepState& state, const Arrays& batch, const Array& key) {
  Arrays sums;
  for (const Array& parameter : trained_part(state.model, rules.trained))
    sums.push_back(zeros_like(widened(parameter)));
  Pass total;
  const auto add_part = [&](const Arrays& arguments) {
    Cursor cursor{arguments.begin()};
    Arrays next_sums = cursor.take(sums.size());
    StepState current = state;
    current.model_state = cursor.take(state.model_state.size());
    const Pass pass = differentiate(rules, current, cursor.take(batch.size()), arguments.back());
    for (size_t i = 0; i < sums.size(); ++i) next_sums[i] = next_sums[i] + pass.gradients[i];
    total.metrics = pass.metrics;
    return joined(joined(next_sums, pass.model_state), tree::leaves(pass.metrics));
  };
  const Arrays parts = joined(cut(batch, rules.accumulate), {random::split(key, rules.accumulate)});
  const Arrays results = flat::scan(add_part, joined(sums, state.model_state), parts);
  Cursor cursor{results.begin()};
  for (const Array& sum : cursor.take(sums.size())) total.gradients.push_back(sum / rules.accumulate);
  total.model_state = cursor.take(state.model_state.size());
  cursor.take_into(total.metrics);
  for (auto& entry : total.metrics) entry.second = mean(entry.second);
  return total;
}

void keep_unless(const Array& accept, Arrays& fresh, const Arrays& old) {
  for (size_t i = 0; i < fresh.size(); ++i) fresh[i] = where(accept, fresh[i], old[i]);
}

}  // namespace

StepState first_state(StepState state, std::optional<DType> compute_dtype) {
  for (Arrays* arrays : {&state.model, &state.model_state, &state.optimizer}) {
    std::ranges::transform(*arrays, arrays->begin(), independent);
  }
  state.step = Array::scalar(0, {int64}, {nullptr});
  state.key = state.key.is_null() ? random::key(0) : independent(state.key);
  if (compute_dtype == float16) {
    const nn::LossScale scale;
    state.loss_scale = scale.value;
    state.good_steps = scale.good_steps;
  }
  return state;
}

std::pair<StepState, Metrics> train_step(const StepRules& rules, const StepState& state, const Arrays& batch) {
  if (rules.accumulate < 1) throw ValueError(fmt::format("accumulate must be at least 1, not {}", rules.accumulate));
  const Arrays parameters = trained_part(state.model, rules.trained);
  if (parameters.empty()) throw ValueError("the model has no trainable array of floats");
  const Array key = random::fold_in(state.key, astype(state.step, uint32));
  Pass pass = (rules.accumulate == 1 ? differentiate : accumulate)(rules, state, batch, key);

  std::optional<nn::LossScale> scale;
  if (!state.loss_scale.is_null()) {
    scale.emplace();
    scale->value = state.loss_scale;
    scale->good_steps = state.good_steps;
    pass.gradients = scale->unscale(pass.gradients);
  }
  for (size_t i = 0; i < parameters.size(); ++i) {
    // The direction of steepest ascent is the conjugate of a complex gradient.
    const Array gradient = astype(pass.gradients[i], parameters[i].dtype());
    pass.gradients[i] = is_complex(gradient.dtype()) ? conj(gradient) : gradient;
  }
  const auto loss_at = [&](const Arrays& trial) {
    return run_loss(rules, with_trained(state.model, rules.trained, trial), state.model_state, batch, key)
        .first.at("loss");
  };
  auto [updated, optimizer] =
      rules.update({pass.metrics.at("loss"), parameters, pass.gradients, loss_at}, state.optimizer);
  if (updated.size() != parameters.size() || optimizer.size() != state.optimizer.size()) {
    throw TreeError("the optimizer changed the number of arrays in the model or in its own state");
  }

  StepState next = state;
  if (scale) {
    const Array accept = all_finite(pass.gradients);
    keep_unless(accept, updated, parameters);
    keep_unless(accept, optimizer, state.optimizer);
    keep_unless(accept, pass.model_state, state.model_state);
    pass.metrics["loss_scale"] = scale->value;
    const nn::LossScale adjusted = scale->adjust(accept);
    next.loss_scale = adjusted.value;
    next.good_steps = adjusted.good_steps;
  }
  next.model = with_trained(state.model, rules.trained, updated);
  next.model_state = std::move(pass.model_state);
  next.optimizer = std::move(optimizer);
  next.step = state.step + 1;
  return {std::move(next), std::move(pass.metrics)};
}

Metrics evaluate_step(const StepRules& rules, const StepState& state, const Arrays& batch) {
  // Always one key, so that the results of different steps compare.
  return run_loss(rules, state.model, state.model_state, batch, random::fold_in(state.key, UINT32_MAX)).first;
}

}  // namespace lisse::detail
