// Choosing the next token of one text.
#pragma once

#include <unordered_map>

#include "lisse/generate.h"
#include "runtime/decoding.h"

namespace lisse::generate {

class Sampler {
 public:
  // Throws ValueError if an option makes no sense.
  explicit Sampler(const Options& options);

  struct Choice {
    int32_t token;
    double log_probability;
  };
  // There is none if a logit is NaN, or the largest isn't finite.
  std::optional<Choice> choose(const float* logits, int64_t count, const DecodingCode& code);

 private:
  double temperature_, top_p_, frequency_penalty_, presence_penalty_;
  std::optional<int64_t> top_k_;
  std::vector<double> draws_;  // one in [0, 1) for each token to come
  size_t chosen_ = 0;
  std::unordered_map<int32_t, int64_t> counts_;  // of the tokens so far, if there are penalties
};

}  // namespace lisse::generate
