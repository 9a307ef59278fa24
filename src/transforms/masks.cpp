#include "transforms/masks.h"

#include <algorithm>

namespace lisse {

Mask non_null(Inputs arrays) {
  Mask mask;
  for (const Array& array : arrays) mask.push_back(!array.is_null());
  return mask;
}

Mask negated(Mask mask) {
  mask.flip();
  return mask;
}

size_t count_set(const Mask& mask) { return std::count(mask.begin(), mask.end(), true); }

std::string to_string(const Mask& mask) {
  std::string text = " ";
  for (const bool set : mask) text += set ? '1' : '0';
  return text;
}

Arrays interleaved(const Mask& mask, Inputs where_set, Inputs elsewhere) {
  Arrays arrays;
  arrays.reserve(mask.size());
  const Array *set = where_set.begin(), *other = elsewhere.begin();
  for (const bool is_set : mask) arrays.push_back(is_set ? *set++ : elsewhere.empty() ? Array() : *other++);
  return arrays;
}

}  // namespace lisse
