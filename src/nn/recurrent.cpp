#include "lisse/nn/recurrent.h"

#include "lisse/numpy/shapes.h"
#include "lisse/random.h"
#include "nn/layers.h"
#include "numpy/formula.h"

namespace lisse::nn {
namespace {

// Draws the two matrices and the bias that both cells have, for this number of gates.
template <class Cell>
void draw_gates(Cell& cell, int64_t gates, const Array& key, OptionalDType dtype, std::string_view name) {
  require_at_least(0, cell.input_size, name, "input_size");
  require_at_least(1, cell.hidden_size, name, "hidden_size");
  const auto draw = [&](int64_t number, const Shape& shape) {
    return draw_weights(random::fold_in(key, number), shape, weight_dtype(dtype, name), cell.hidden_size);
  };
  const Dim rows = Dim(gates) * cell.hidden_size;
  cell.weight_ih = draw(0, {rows, cell.input_size});
  cell.weight_hh = draw(1, {rows, cell.hidden_size});
  if (cell.use_bias) cell.bias = draw(2, {rows});
}

}  // namespace

GRUCell::GRUCell(int64_t input_size, int64_t hidden_size, const ArrayLike& key, const WeightOptions& options)
    : input_size(input_size), hidden_size(hidden_size), use_bias(options.use_bias) {
  draw_gates(*this, 3, key, options.dtype, "GRUCell");
  if (use_bias) bias_n = draw_weights(random::fold_in(key, 3), {hidden_size}, bias.dtype(), hidden_size);
}

Array GRUCell::operator()(const ArrayLike& input, const ArrayLike& hidden) const {
  return fused_nullable({input, hidden, weight_ih, weight_hh, bias, bias_n}, [](const Arrays& in) {
    const Arrays fresh = split(affine(in[0], in[2], in[4], "GRUCell"), 3, -1);
    const Arrays kept = split(affine(in[1], in[3], {}, "GRUCell"), 3, -1);
    const Array reset = sigmoid(fresh[0] + kept[0]), update = sigmoid(fresh[1] + kept[1]);
    const Array candidate = lax::tanh(fresh[2] + reset * (in[5].is_null() ? kept[2] : kept[2] + in[5]));
    return Arrays{candidate + update * (in[1] - candidate)};
  })[0];
}

LSTMCell::LSTMCell(int64_t input_size, int64_t hidden_size, const ArrayLike& key, const WeightOptions& options)
    : input_size(input_size), hidden_size(hidden_size), use_bias(options.use_bias) {
  draw_gates(*this, 4, key, options.dtype, "LSTMCell");
}

std::pair<Array, Array> LSTMCell::operator()(const ArrayLike& input, const std::pair<Array, Array>& hidden) const {
  const Arrays arguments{input, hidden.first, hidden.second, weight_ih, weight_hh, bias};
  const Arrays next = fused_nullable(arguments, [](const Arrays& in) {
    const Arrays gates = split(affine(in[0], in[3], in[5], "LSTMCell") + affine(in[1], in[4], {}, "LSTMCell"), 4, -1);
    const Array cell = sigmoid(gates[1]) * in[2] + sigmoid(gates[0]) * lax::tanh(gates[2]);
    return Arrays{sigmoid(gates[3]) * lax::tanh(cell), cell};
  });
  return {next[0], next[1]};
}

}  // namespace lisse::nn
