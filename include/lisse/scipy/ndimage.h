// Sampling of arrays between their elements.
#pragma once

#include "lisse/array.h"

namespace lisse::scipy::ndimage {

// What lies beyond the ends of a b c.
enum class Boundary : uint8_t {
  kConstant,  // k k | a b c | k k
  kNearest,   // a a | a b c | c c
  kWrap,      // b c | a b c | a b
  kMirror,    // c b | a b c | b a
  kReflect,   // b a | a b c | c b
};

// `input` at fractional positions, given as an array for each axis; these broadcast. Order 0 takes the nearest element
// and order 1 interpolates linearly. The result has the dtype of `input`, and `cval` is the k of kConstant.
Array map_coordinates(const ArrayLike& input, const Arrays& coordinates, int64_t order,
                      Boundary mode = Boundary::kConstant, const ArrayLike& cval = 0);

}  // namespace lisse::scipy::ndimage
