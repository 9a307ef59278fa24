#include "lisse/numpy/pieces.h"

#include <algorithm>

#include "lisse/flat.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"

namespace lisse {
inline namespace numpy {
namespace {

// The joined array, and how deep its lists were nested.
std::pair<Array, int64_t> join_blocks(const BlockList& blocks) {
  if (!blocks.array.is_null()) return {blocks.array, 0};
  if (blocks.items.empty()) throw ValueError("block needs lists that aren't empty");
  Arrays parts;
  int64_t depth = 0, ndim = 0;
  for (const BlockList& item : blocks.items) {
    const auto [part, inner] = join_blocks(item);
    if (!parts.empty() && inner + 1 != depth) {
      throw ValueError(fmt::format("block needs its lists nested to one depth, but got {} and {}", depth, inner + 1));
    }
    depth = inner + 1;
    ndim = std::max({ndim, depth, part.ndim()});
    parts.push_back(part);
  }
  for (Array& part : parts) part = reshape(part, joined(Shape(ndim - part.ndim(), 1), part.shape()));
  return {concatenate(parts, -depth), depth};
}

Array at_each_element(const std::function<Array(const Array&)>& f, const Array& x) {
  if (x.ndim() == 0) {
    const Array value = f(x);
    if (value.ndim() == 0) return value;
    throw ShapeError(fmt::format("piecewise needs functions that give one element, but one gave {}", value.type()));
  }
  const auto first = [] { return std::vector<flat::MappedAxis>{0}; };
  return flat::vmap([&](const Arrays& in) { return Arrays{at_each_element(f, in[0])}; }, {x}, {first(), first})[0];
}

}  // namespace

Array block(const BlockList& arrays, Caller) { return join_blocks(arrays).first; }

Array piecewise(const ArrayLike& x, Span<Array> conditions, const std::vector<PiecewisePart>& parts) {
  if (parts.size() != conditions.size() && parts.size() != conditions.size() + 1) {
    throw ValueError(
        fmt::format("piecewise was given {} conditions and {} functions", conditions.size(), parts.size()));
  }
  Array result = zeros_like(x), undecided = ones(x.shape(), bool_);
  const auto fill = [&](const Array& chosen, const PiecewisePart& part) {
    // Selecting on the way in as well keeps a function's NaNs outside its piece out of the gradient.
    const ArrayLike value =
        part.function ? ArrayLike(at_each_element(part.function, where(chosen, x, lax::stop_gradient(x)))) : part.value;
    result = where(chosen, astype(value, x.dtype()), result);
  };
  for (size_t i = conditions.size(); i-- > 0;) {
    const Array holds = as_bool(conditions[i]);
    fill(logical_and(undecided, holds), parts[i]);
    undecided = logical_and(undecided, logical_not(holds));
  }
  if (parts.size() > conditions.size()) fill(undecided, parts.back());
  return result;
}

}  // namespace numpy
}  // namespace lisse
