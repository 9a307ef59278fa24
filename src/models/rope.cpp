#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>

#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "numpy/common.h"

namespace lisse::models {
namespace {

constexpr double kTurn = 2 * std::numbers::pi;

// Every scaling slows each frequency by `factor`, or by less. This gives the share of pair i that is slowed, 0 to 1.
using Share = std::function<double(double i, double frequency)>;

double ramp(double x, double from, double to) { return std::clamp((x - from) / (to - from), 0.0, 1.0); }

// Llama 3 goes by the number of turns that a pair makes in the context that it was trained on.
Share llama3_share(const Json& options, double trained) {
  const double few = options["low_freq_factor"].positive(), many = options["high_freq_factor"].positive();
  if (many < few) options["high_freq_factor"].fail("but must be at least low_freq_factor");
  return [=](double, double frequency) {
    const double turns = trained * frequency / kTurn;
    return turns >= many ? 0 : 1 - ramp(turns, few, many);
  };
}

// YaRN finds the two pairs that make a given number of turns there, and blends between them.
Share yarn_share(const Json& options, double trained, double theta, double head_size) {
  const auto pair_making = [&](double turns) {
    return head_size / 2 * std::log(trained / kTurn / turns) / std::log(theta);
  };
  double first = pair_making(options["beta_fast"].positive(32)), last = pair_making(options["beta_slow"].positive(1));
  if (options["truncate"].flag(true)) first = std::floor(first), last = std::ceil(last);
  first = std::max(first, 0.0), last = std::min(last, head_size - 1);
  return [=](double i, double) { return ramp(i, first, last == first ? last + 1e-3 : last); };
}

double yarn_amplitude(const Json& options, double factor) {
  const auto gain = [&](double weight) { return 1 + 0.1 * weight * std::log(std::max(factor, 1.0)); };
  const auto weight = [&](const char* key) { return options[key].is_null() ? 0 : options[key].number(0, 1e6); };
  const double own = weight("mscale"), all = weight("mscale_all_dim");
  return options["attention_factor"].positive(own != 0 && all != 0 ? gain(own) / gain(all) : gain(1));
}

void refuse_other_keys(const Json& options) {
  constexpr std::string_view kKnown[] = {
      "rope_type", "type",     "rope_theta",       "partial_rotary_factor", "original_max_position_embeddings",
      "factor",    "truncate", "low_freq_factor",  "high_freq_factor",      "beta_fast",
      "beta_slow", "mscale",   "attention_factor", "mscale_all_dim",        "finetuned"};
  for (const std::string& key : options.keys()) {
    if (std::ranges::count(kKnown, key) == 0 && !options[key].is_null()) options[key].unimplemented();
  }
}

Array frequencies_for(const Rope& rope, const Array& positions) {
  const Array frequencies = Array::from_vector(rope.frequencies);
  if (rope.dynamic_factor == 0 || positions.size() == 0) return frequencies;
  // The base grows, so that the fastest pair is as it was and the slowest is slowed by all of `stretch`.
  const auto pairs = std::ssize(rope.frequencies);
  const Array excess = lax::max((max(positions) + 1) / static_cast<double>(rope.dynamic_beyond) - 1, 0);
  const Array stretch = 1 + rope.dynamic_factor * excess;
  return frequencies / lax::pow(stretch, lax::iota(float32, pairs) / std::max<int64_t>(pairs - 1, 1));
}

}  // namespace

Rope read_rope(const Json& config, int64_t head_size, int64_t context_length) {
  const Json options = config[config["rope_scaling"].keys().empty() ? "rope_parameters" : "rope_scaling"];
  const auto either = [&](const char* key) { return options[key].or_else(config[key]); };
  if (head_size % 2 != 0) config["head_dim"].fail(fmt::format("but rotary positions need it even, not {}", head_size));
  if (either("partial_rotary_factor").positive(1) != 1) either("partial_rotary_factor").unimplemented();
  const Json kind = options["rope_type"].or_else(options["type"]);
  const std::string type = kind.text("default");
  const double theta = either("rope_theta").positive(10'000), size = static_cast<double>(head_size);
  const char* const original = "original_max_position_embeddings";
  const auto trained = static_cast<double>(config[original].or_else(options[original]).size(context_length));

  Rope rope;
  double factor = 1;
  Share share = [](double, double) { return 1; };
  if (type == "linear") {
    factor = options["factor"].positive();
  } else if (type == "llama3") {
    factor = options["factor"].positive();
    share = llama3_share(options, trained);
  } else if (type == "yarn") {
    factor = options["factor"].positive(static_cast<double>(context_length) / trained);
    share = yarn_share(options, trained, theta, size);
    rope.amplitude = yarn_amplitude(options, factor);
  } else if (type == "dynamic") {
    rope.dynamic_factor = options["factor"].positive();
    rope.dynamic_beyond = context_length;
  } else if (type != "default") {
    kind.unimplemented("the types are default, linear, dynamic, yarn and llama3");
  }
  refuse_other_keys(options);
  for (int64_t pair = 0; pair < head_size / 2; ++pair) {
    const double i = static_cast<double>(pair), frequency = std::pow(theta, -2 * i / size);
    rope.frequencies.push_back(static_cast<float>(std::lerp(frequency, frequency / factor, share(i, frequency))));
  }
  return rope;
}

Rotation::Rotation(const Rope& rope, const Array& positions) {
  const Array places = cast(positions, {float32});
  const Array angles = expand_dims(places, {-2, -1}) * frequencies_for(rope, places);
  cos_ = lax::cos(angles) * rope.amplitude;
  sin_ = lax::sin(angles) * rope.amplitude;
}

Array Rotation::operator()(const Array& x) const {
  const Arrays halves = split(widened(x), 2, -1);
  const Array &a = halves[0], &b = halves[1];
  return cast_like(concatenate({a * cos_ - b * sin_, b * cos_ + a * sin_}, -1), x);
}

}  // namespace lisse::models
