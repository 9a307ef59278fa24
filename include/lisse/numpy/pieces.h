// Arrays that are put together from pieces.
#pragma once

#include <functional>
#include <initializer_list>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// An array, or a list of these.
struct BlockList {
  template <class T>
    requires std::is_convertible_v<T, ArrayLike>
  BlockList(const T& x) : array(ArrayLike(x, nullptr)) {}
  BlockList(std::initializer_list<BlockList> list) : items(list) {}
  explicit BlockList(std::vector<BlockList> list) : items(std::move(list)) {}

  Array array;  // null in a list
  std::vector<BlockList> items;
};
// Joins the innermost lists along the last axis, the next along the one before, and so on: `block({{a, b}, {c, d}})`.
Array block(const BlockList& arrays, Caller = {});

// A value, or a function of one element.
struct PiecewisePart {
  PiecewisePart(const ArrayLike& constant) : value(constant) {}
  template <class T>
    requires std::is_convertible_v<T, ArrayLike>
  PiecewisePart(const T& constant) : value(constant, nullptr) {}
  template <class F>
    requires std::is_invocable_r_v<Array, F, const Array&>
  PiecewisePart(F f) : function(std::move(f)) {}

  ArrayLike value = none;
  std::function<Array(const Array&)> function;
};
// At each element, the part of the last condition that holds, in the dtype of x. Where none does it is 0, unless there
// is one more part.
Array piecewise(const ArrayLike& x, Span<Array> conditions, const std::vector<PiecewisePart>& parts);

}  // namespace numpy
}  // namespace lisse
