// Rotary positions, and the ways of stretching them over a longer context than a model was trained on.
#pragma once

#include <vector>

#include "lisse/array.h"
#include "models/json.h"

namespace lisse::models {

struct Rope {
  std::vector<float> frequencies{};  // in radians for each position; features i and i + head_size / 2 turn by the ith
  double amplitude = 1;
  // "dynamic" scaling, which lowers the frequencies for a batch that is longer than `dynamic_beyond`; else 0.
  double dynamic_factor = 0;
  int64_t dynamic_beyond = 0;
};

// From `rope_parameters`, or from the older `rope_theta` and `rope_scaling`.
Rope read_rope(const Json& config, int64_t head_size, int64_t context_length);

// The turns of some positions, which every layer shares.
class Rotation {
 public:
  Rotation(const Rope& rope, const Array& positions);
  // x has the axes of the positions, then [heads, head_size].
  Array operator()(const Array& x) const;

 private:
  Array cos_, sin_;
};

}  // namespace lisse::models
