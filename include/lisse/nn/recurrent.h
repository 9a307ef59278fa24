// One step of a recurrent network. `scan` runs it along a sequence.
#pragma once

#include <utility>

#include "lisse/nn/linear.h"

namespace lisse::nn {

// A gated recurrent unit. The weights stack the reset, update and candidate gates.
struct GRUCell {
  Array weight_ih, weight_hh, bias, bias_n;
  int64_t input_size = 0, hidden_size = 0;
  bool use_bias = true;
  LISSE_FIELDS(weight_ih, weight_hh, bias, bias_n, input_size, hidden_size, use_bias);

  GRUCell() = default;
  GRUCell(int64_t input_size, int64_t hidden_size, const ArrayLike& key, const WeightOptions& options = {});
  // The next hidden state.
  Array operator()(const ArrayLike& input, const ArrayLike& hidden) const;
};

// A long short-term memory. The weights stack the input, forget, candidate and output gates.
struct LSTMCell {
  Array weight_ih, weight_hh, bias;
  int64_t input_size = 0, hidden_size = 0;
  bool use_bias = true;
  LISSE_FIELDS(weight_ih, weight_hh, bias, input_size, hidden_size, use_bias);

  LSTMCell() = default;
  LSTMCell(int64_t input_size, int64_t hidden_size, const ArrayLike& key, const WeightOptions& options = {});
  // `hidden` is the output and the cell, as is the result.
  std::pair<Array, Array> operator()(const ArrayLike& input, const std::pair<Array, Array>& hidden) const;
};

}  // namespace lisse::nn
