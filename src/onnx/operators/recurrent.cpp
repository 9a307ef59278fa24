// RNN, GRU and LSTM: a scan for each direction, after one product of the inputs for all its steps.
#include <algorithm>
#include <cctype>

#include "lisse/control_flow.h"
#include "lisse/indexing.h"
#include "lisse/nn.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

struct Activation {
  std::string_view name;
  Array (*apply)(const Array& x, double alpha, double beta);
  int constants = 0;  // how many of alpha and beta it takes
  double alpha = 0, beta = 0;
};

constexpr Activation kActivations[] = {
    {"affine", [](const Array& x, double alpha, double beta) { return alpha * x + beta; }, 2, 1, 0},
    {"elu", [](const Array& x, double alpha, double) { return nn::elu(x, alpha); }, 1, 1},
    {"hardsigmoid", [](const Array& x, double alpha, double beta) { return clip(alpha * x + beta, 0, 1); }, 2, 0.2,
     0.5},
    {"leakyrelu", [](const Array& x, double alpha, double) { return nn::leaky_relu(x, alpha); }, 1, 0.01},
    {"relu", [](const Array& x, double, double) { return nn::relu(x); }},
    {"scaledtanh", [](const Array& x, double alpha, double beta) { return alpha * tanh(beta * x); }, 2, 1, 1},
    {"sigmoid", [](const Array& x, double, double) { return nn::sigmoid(x); }},
    {"softplus", [](const Array& x, double, double) { return nn::softplus(x); }},
    {"softsign", [](const Array& x, double, double) { return nn::soft_sign(x); }},
    {"tanh", [](const Array& x, double, double) { return tanh(x); }},
    {"thresholdedrelu", [](const Array& x, double alpha, double) { return where(x > alpha, x, 0); }, 1, 1},
};

// Those of all the directions. Each takes the next alpha and beta, if it has a use for them.
std::vector<Activation> activations_of(const Use& use, Span<std::string> usual, size_t directions) {
  std::vector<std::string> names = use.texts("activations");
  for (size_t i = 0; use.texts("activations").empty() && i < directions; ++i)
    names.insert(names.end(), usual.begin(), usual.end());
  use.require(names.size() >= usual.size() * directions, "needs {} activations for each direction", usual.size());
  const std::vector<float> alphas = use.reals("activation_alpha"), betas = use.reals("activation_beta");
  auto alpha = alphas.begin(), beta = betas.begin();
  std::vector<Activation> activations;
  for (std::string name : names) {
    for (char& letter : name) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    const auto* found = std::ranges::find(kActivations, name, &Activation::name);
    use.require(found != std::end(kActivations), "has no activation \"{:.40}\"", name);
    Activation& activation = activations.emplace_back(*found);
    if (activation.constants > 0 && alpha != alphas.end()) activation.alpha = *alpha++;
    if (activation.constants > 1 && beta != betas.end()) activation.beta = *beta++;
  }
  return activations;
}

// What one direction's step is made of.
struct Cell {
  const Use& use;
  int64_t direction;
  Span<Activation> activations;
  Array weights, bias;  // of the hidden state, for all the gates

  Array activated(size_t which, const Array& x) const {
    const Activation& activation = activations[which];
    return activation.apply(x, activation.alpha, activation.beta);
  }
  Array gate(size_t which, const Array& x) const {
    return activated(which, use.has("clip") ? clip(x, -use.real("clip"), use.real("clip")) : x);
  }
  // What the hidden state adds to the gates from `first` up to `last`.
  Array recurrence(const Array& hidden, int64_t first, int64_t last) const {
    const Dim start = hidden.dim(1) * first, stop = hidden.dim(1) * last;
    return inner(hidden, span_of(weights, 0, start, stop)) + span_of(bias, 0, start, stop);
  }
};

Arrays simple_step(const Cell& cell, const Arrays& state, const Array& input) {
  return {cell.gate(0, input + cell.recurrence(state[0], 0, 1))};
}

// The gates are update, reset and candidate.
Arrays gru_step(const Cell& cell, const Arrays& state, const Array& input) {
  const Array& hidden = state[0];
  const bool resets_late = cell.use.flag("linear_before_reset");
  const int64_t together = resets_late ? 3 : 2;
  const Arrays given = split(input, 3, 1), recurrent = split(cell.recurrence(hidden, 0, together), together, 1);
  const Array update = cell.gate(0, given[0] + recurrent[0]), reset = cell.gate(0, given[1] + recurrent[1]);
  const Array candidate =
      cell.gate(1, given[2] + (resets_late ? reset * recurrent[2] : cell.recurrence(reset * hidden, 2, 3)));
  return {(1 - update) * candidate + update * hidden};
}

// The gates are input, output, forget and candidate.
Arrays lstm_step(const Cell& cell, const Arrays& state, const Array& input) {
  const Arrays gates = split(input + cell.recurrence(state[0], 0, 4), 4, 1);
  const auto peeping = [&](size_t which, const Array& memory) {
    if (!cell.use.has(7)) return cell.gate(0, gates[which]);
    return cell.gate(0, gates[which] + split(cell.use.with_rank(7, 2)[cell.direction], 3)[which] * memory);
  };
  const Array written = peeping(0, state[1]), kept = cell.use.flag("input_forget") ? 1 - written : peeping(2, state[1]);
  const Array memory = kept * state[1] + written * cell.gate(1, gates[3]);
  return {peeping(1, memory) * cell.activated(2, memory), memory};
}

struct Kind {
  Arrays (*step)(const Cell&, const Arrays& state, const Array& input);
  int64_t gates;
  size_t states;
  std::vector<std::string> activations;
};

// Returns the last states, and then the hidden state of every step. Past a sequence's end, the state stays as it is.
Arrays unrolled(const Cell& cell, const Kind& kind, const Arrays& initial, const Array& inputs, bool is_reversed) {
  const Use& use = cell.use;
  Arrays sliced{inputs};
  if (use.has(4)) sliced.push_back(expand_dims(positions_along(inputs.dim(0), 0, 2) < use.with_rank(4, 1), 2));
  const auto body = [&](const Arrays& in) {
    Arrays next = kind.step(cell, Span(in).first(kind.states).to_vector(), in[kind.states]);
    next.push_back(next[0]);
    for (size_t i = 0; use.has(4) && i <= kind.states; ++i)
      next[i] = where(in.back(), next[i], i < kind.states ? in[i] : cast_like(0, in[0]));
    return next;
  };
  Arrays results = flat::scan(body, initial, sliced, {.reverse = is_reversed});
  // ONNX doesn't say what an empty sequence ends in. ONNX Runtime gives zeros, not the initial state.
  for (size_t i = 0; use.has(4) && i < kind.states; ++i)
    results[i] = where(expand_dims(use.with_rank(4, 1) > 0, 1), results[i], 0);
  return results;
}

Results recurrent(const Use& use, const Kind& kind) {
  const std::string_view way = use.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const bool is_batch_first = use.flag("layout");
  const auto batch_second = [&](const Array& x) { return is_batch_first ? swapaxes(x, 0, 1) : x; };
  const Array x = batch_second(use.with_rank(0, 3));
  const Dim size = use.with_rank(2, 3).dim(2), width = size * kind.gates;
  const auto shaped = [&](size_t input, const Shape& shape) {
    if (!use.has(input) && input > 2) return zeros(shape, x.dtype());
    use.require(use[input].shape() == shape, "needs the shape {} for its input {}, but got {}", shape, input,
                use[input].type());
    return use[input];
  };
  const Array input_weights = shaped(1, {directions, width, x.dim(2)}), weights = shaped(2, {directions, width, size});
  const Array biases = shaped(3, {directions, 2 * width});
  const Shape state_shape = is_batch_first ? Shape{x.dim(1), directions, size} : Shape{directions, x.dim(1), size};
  const std::vector<Activation> activations = activations_of(use, kind.activations, directions);

  std::vector<Arrays> parts(kind.states + 1);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const Arrays bias = split(biases[direction], 2);
    const Cell cell{use, direction, Span(activations).from(direction * kind.activations.size()), weights[direction],
                    bias[1]};
    Arrays initial;
    for (size_t i = 0; i < kind.states; ++i) initial.push_back(batch_second(shaped(5 + i, state_shape))[direction]);
    const Arrays found =
        unrolled(cell, kind, initial, inner(x, input_weights[direction]) + bias[0], way == "reverse" || direction == 1);
    for (size_t i = 0; i < parts.size(); ++i) parts[i].push_back(found[i]);
  }
  const Array all_steps = stack(parts.back(), 1);
  Arrays results{is_batch_first ? moveaxis(all_steps, 2, 0) : all_steps};
  for (size_t i = 0; i < kind.states; ++i) results.push_back(batch_second(stack(parts[i])));
  return results;
}

constexpr Operator kRecurrentOperators[] = {
    {"GRU", [](const Use& use) { return recurrent(use, {gru_step, 3, 1, {"sigmoid", "tanh"}}); }},
    {"LSTM", [](const Use& use) { return recurrent(use, {lstm_step, 4, 2, {"sigmoid", "tanh", "tanh"}}); }},
    {"RNN", [](const Use& use) { return recurrent(use, {simple_step, 1, 1, {"tanh"}}); }},
};

}  // namespace

Span<Operator> recurrent_operators() { return {kRecurrentOperators, std::size(kRecurrentOperators)}; }

}  // namespace lisse::onnx
