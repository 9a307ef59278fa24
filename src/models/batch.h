// A padded batch of texts, and the form in which its tokens go through a model.
#pragma once

#include "models/family.h"

namespace lisse::models {

// Dense tokens keep the shape [batch, length]. Packed ones are [n]: the padding is left out, and only attention sees
// rows again. Which tokens are which is data, so batches with the same sizes share a compiled program.
struct Batch {
  Array mask;  // [batch, length] of bool, if the tokens are dense and some may be padding

  // If they are packed:
  Array sources;  // [n]: each token's place in the flattened batch
  Array tokens;   // [batch, length]: the token at each place, or n for padding
  Array rows;     // [batch, longest]: each text's tokens, side by side, and then any of them
  Array slots;    // [n]: each token's place in the flattened rows
  Array lengths;  // [batch]
  LISSE_FIELDS(mask, sources, tokens, rows, slots, lengths);

  bool is_packed() const { return !sources.is_null(); }
  // Ids of shape [batch, length], or null, in the form of the tokens.
  Array pack(const Array& ids) const;
  // Results in the form of the tokens, as [batch, length, ...].
  Array unpack(const Array& x) const;
  // From hidden states in the form of the tokens, that at one column of each text.
  Array pick(const Array& x, const Array& columns) const;
  // [batch, length] of bool, or null if there is no padding.
  Array is_token() const;
  // With a key, the weights of attention are dropped at the config's rate.
  Attend attention(const Settings& settings, const Array& key) const;
};

// `shape` is [batch, length], and the mask has that many elements, or is null. The tokens are packed if they may be,
// the mask is known, and, for a head that `needs_first`, no text starts with padding.
Batch batch_of(const Array& mask, const Shape& shape, bool may_pack, bool needs_first);

}  // namespace lisse::models
