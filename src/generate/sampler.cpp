#include "generate/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>

#include "base/format.h"
#include "base/integers.h"
#include "ir/trace.h"
#include "lisse/random.h"

namespace lisse::generate {
namespace {

struct Weights {
  const float* of;  // each token, where the likeliest has 1
  float peak, total;
};

struct Candidate {
  float score;
  int32_t token;

  // The likelier comes first, and of equals the earlier.
  friend bool operator<(const Candidate& a, const Candidate& b) {
    return a.score != b.score ? a.score > b.score : a.token < b.token;
  }
};

// Candidates in memory that has room for the whole vocabulary.
struct Candidates {
  Candidate *first, *last;

  Candidate* begin() const { return first; }
  Candidate* end() const { return last; }
  double total() const {
    double sum = 0;
    for (const Candidate& candidate : *this) sum += candidate.score;
    return sum;
  }
};

// The k highest scores, in order. Few pass the floor once it has risen.
Candidates highest(const float* scores, int64_t count, int64_t k, Candidate* room) {
  constexpr int64_t kSpare = 256;
  Candidate* last = room;
  float floor = -INFINITY;
  for (int32_t token = 0; token < count; ++token) {
    if (scores[token] <= floor) continue;
    *last++ = {scores[token], token};
    if (last - room < 2 * k + kSpare) continue;
    std::nth_element(room, room + k - 1, last);
    floor = room[k - 1].score;
    last = room + k;
  }
  std::sort(room, last);
  return {room, std::min(last, room + k)};
}

// The fewest of the heaviest candidates that weigh `wanted` together. A histogram of the weights' leading bits finds
// the few among which the cut lies, and only those are sorted.
Candidates nucleus(Candidates all, double wanted) {
  constexpr int kDroppedBits = 20;
  const auto bucket = [](float weight) { return std::bit_cast<uint32_t>(weight) >> kDroppedBits; };
  std::array<double, (std::bit_cast<uint32_t>(2.0F) >> kDroppedBits)> masses{};
  for (const Candidate& candidate : all) masses[bucket(candidate.score)] += candidate.score;
  size_t cut = masses.size() - 1;
  double kept = 0;
  while (cut > 0 && (masses[cut] == 0 || kept + masses[cut] < wanted)) kept += masses[cut--];

  std::vector<Candidate> doubtful;
  Candidate* last = all.first;
  for (const Candidate candidate : all) {
    if (bucket(candidate.score) == cut) doubtful.push_back(candidate);
    *last = candidate;
    last += bucket(candidate.score) > cut ? 1 : 0;
  }
  std::sort(doubtful.begin(), doubtful.end());
  for (const Candidate& candidate : doubtful) {
    *last++ = candidate;
    if ((kept += candidate.score) >= wanted) break;
  }
  return {all.first, last};
}

// The tokens that may be among the top_p. All the others together weigh too little.
Candidates heavy_enough(const Weights& weights, int64_t count, double top_p, Candidate* room) {
  const auto floor = static_cast<float>(weights.total * (1 - top_p) / 2 / static_cast<double>(count));
  Candidate* last = room;
  for (int32_t token = 0; token < count; ++token) {
    *last = {weights.of[token], token};
    last += weights.of[token] > floor ? 1 : 0;
  }
  return {room, last};
}

// The token at which the running total passes `fraction` of the whole.
int32_t draw(const Candidates& candidates, double fraction) {
  double left = fraction * candidates.total();
  for (const Candidate& candidate : candidates) {
    if ((left -= candidate.score) < 0) return candidate.token;
  }
  return std::min_element(candidates.begin(), candidates.end())->token;
}

int32_t place_of(float value, const float* values, int64_t count) {
  return static_cast<int32_t>(std::find(values, values + count, value) - values);
}

void require(bool is_good, const char* option, const char* rule, double value) {
  if (!is_good) throw ValueError(fmt::format("{} must be {}, but is {}", option, rule, value));
}

}  // namespace

Sampler::Sampler(const Options& options)
    : temperature_(options.temperature),
      top_p_(options.top_p),
      frequency_penalty_(options.frequency_penalty),
      presence_penalty_(options.presence_penalty),
      top_k_(options.top_k) {
  constexpr double kMostPenalty = 1e6;
  require(temperature_ >= 0 && std::isfinite(temperature_), "temperature", "finite and 0 or more", temperature_);
  require(top_p_ >= 0 && top_p_ <= 1, "top_p", "from 0 to 1", top_p_);
  require(top_k_.value_or(1) >= 1, "top_k", "1 or more", static_cast<double>(top_k_.value_or(1)));
  require(std::abs(frequency_penalty_) <= kMostPenalty, "frequency_penalty", "from -1e6 to 1e6", frequency_penalty_);
  require(std::abs(presence_penalty_) <= kMostPenalty, "presence_penalty", "from -1e6 to 1e6", presence_penalty_);
  if (temperature_ == 0) return;
  if (options.key.is_null()) {
    throw ValueError(fmt::format("a temperature of {} needs a random key", temperature_),
                     {.hint = "pass key=lisse.random.key(seed), or a temperature of 0 for the likeliest tokens"});
  }
  // A draw depends on its place alone, so more of them change none. A few round counts share their programs.
  constexpr uint64_t kLeastDraws = 64;
  const auto count = static_cast<int64_t>(std::bit_ceil(std::max<uint64_t>(options.max_tokens, kLeastDraws)));
  const TraceScope eager(eager_trace());
  draws_ = random::uniform(options.key, {count}, float64).to_vector<double>();
}

std::optional<Sampler::Choice> Sampler::choose(const float* logits, int64_t count, const DecodingCode& code) {
  const int64_t padded = round_up(count, kCachePanel);
  auto* memory = reinterpret_cast<float*>(thread_scratch(padded * (2 * sizeof(float) + sizeof(Candidate))));
  auto* room = reinterpret_cast<Candidate*>(memory + 2 * padded);
  const auto weigh = [&](const float* scores, double temperature) {
    Weights weights{memory, 0, 0};
    const auto scale = static_cast<float>(std::clamp<double>(1 / temperature, FLT_MIN, FLT_MAX));
    const WeighArguments arguments{scores, memory, count, &weights.peak, &weights.total, scale};
    function_at<WeighFunction>(code.weigh)(&arguments);
    return weights;
  };
  const Weights own = weigh(logits, 1);
  if (std::isnan(own.total)) return std::nullopt;

  const float* scores = logits;
  if (!counts_.empty()) {
    float* penalized = memory + padded;
    std::copy_n(logits, count, penalized);
    for (const auto& [token, times] : counts_)
      penalized[token] -= static_cast<float>(static_cast<double>(times) * frequency_penalty_ + presence_penalty_);
    scores = penalized;
  }
  const double temperature = temperature_ == 0 ? 1 : temperature_;
  const Weights weights = scores == logits && temperature == 1 ? own : weigh(scores, temperature);

  int32_t token = 0;
  if (temperature_ == 0) {
    token = place_of(weights.peak, scores, count);
  } else if (top_k_ && *top_k_ < count) {
    const Candidates best = highest(scores, count, *top_k_, room);
    for (Candidate& candidate : best) candidate.score = weights.of[candidate.token];
    token = draw(top_p_ < 1 ? nucleus(best, top_p_ * best.total()) : best, draws_[chosen_]);
  } else if (top_p_ < 1) {
    token = draw(nucleus(heavy_enough(weights, count, top_p_, room), top_p_ * weights.total), draws_[chosen_]);
  } else {
    double left = draws_[chosen_] * weights.total;
    while (token < count && (left -= weights.of[token]) >= 0) ++token;
    if (token == count) token = place_of(weights.peak, scores, count);  // the total was rounded up
  }
  ++chosen_;
  if (frequency_penalty_ != 0 || presence_penalty_ != 0) ++counts_[token];
  return Choice{token, static_cast<double>(logits[token]) - own.peak - std::log(static_cast<double>(own.total))};
}

}  // namespace lisse::generate
