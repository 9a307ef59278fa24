// Small helpers on lists of arrays.
#pragma once

#include "lisse/array.h"

namespace lisse {

inline Arrays joined(Arrays first, const Arrays& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace lisse
