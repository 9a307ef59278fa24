// Taking lists apart by a mask, and putting them together again.
#pragma once

#include <string>

#include "ir/primitive.h"

namespace lisse {

Mask non_null(Inputs arrays);
Mask negated(Mask mask);
size_t count_set(const Mask& mask);
// An empty mask has nothing set.
inline bool is_set(const Mask& mask, size_t i) { return i < mask.size() && mask[i]; }
// For the keys of derived graphs.
std::string to_string(const Mask& mask);

template <class Items>
auto selected(const Items& items, const Mask& mask) {
  std::vector<std::remove_cvref_t<decltype(items[0])>> chosen;
  for (size_t i = 0; i < mask.size(); ++i) {
    if (mask[i]) chosen.push_back(items[i]);
  }
  return chosen;
}

// The inverse of `selected`: the next of `where_set` at each set place, and elsewhere the next of `elsewhere`, or
// null if that is empty.
Arrays interleaved(const Mask& mask, Inputs where_set, Inputs elsewhere = {});

template <class T>
std::vector<T> concatenated(std::vector<T> first, std::type_identity_t<Span<T>> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace lisse
