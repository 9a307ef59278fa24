// A causal language model of any family, as a generation engine drives it. Config has its sizes and stop tokens.
#pragma once

#include <functional>

#include "lisse/models.h"

namespace lisse::models {

// The attention of one layer, which is the caller's, and so are its mask and its cache. Queries are
// [n, num_heads, head_size], and so is the result. Keys and values have num_kv_heads. Rotary positions have been
// applied, and the scores are to be scaled by 1 / sqrt(head_size).
using Attend = std::function<Array(int64_t layer, const Array& query, const Array& key, const Array& value)>;

// The last hidden states, [n, hidden_size], of n tokens of any texts, each with its position in its own.
Array hidden_states(const Model& model, const Array& tokens, const Array& positions, const Attend& attend);
// The scores of the vocabulary, [..., vocab_size], for some of those states.
Array vocabulary_logits(const Model& model, const Array& hidden);

}  // namespace lisse::models
