// The primitives under random numbers.
#pragma once

#include <utility>

#include "lisse/array.h"

namespace lisse {

using WordPair = std::pair<Array, Array>;

// Threefry-2x32 with 20 rounds, elementwise on four uint32 arrays that broadcast together.
WordPair threefry2x32(const WordPair& key, const WordPair& counter);

// Between an array of keys and its two uint32 words, each of the same shape.
WordPair key_words(const Array& keys);
Array make_keys(const WordPair& words);

}  // namespace lisse
