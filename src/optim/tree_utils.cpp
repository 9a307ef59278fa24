#include "lisse/optim/tree_utils.h"

#include <algorithm>

#include "lisse/numpy/shapes.h"
#include "lisse/random.h"
#include "optim/rule.h"

namespace lisse::optim {

Tree tree_add(const Tree& x, const Tree& y, Caller) { return map_pairs(x, y, "tree_add", std::plus()); }
Tree tree_sub(const Tree& x, const Tree& y, Caller) { return map_pairs(x, y, "tree_sub", std::minus()); }
Tree tree_mul(const Tree& x, const Tree& y, Caller) { return map_pairs(x, y, "tree_mul", std::multiplies()); }
Tree tree_div(const Tree& x, const Tree& y, Caller) { return map_pairs(x, y, "tree_div", std::divides()); }

Tree tree_scale(const ArrayLike& scalar, const Tree& tree) {
  return map_leaves(tree, [&](const Array& x) { return scalar * x; });
}

Tree tree_add_scale(const Tree& x, const ArrayLike& scalar, const Tree& y) {
  return map_pairs(x, y, "tree_add_scale", [&](const Array& a, const Array& b) { return a + scalar * b; });
}

Tree tree_conj(const Tree& tree, Caller) { return map_leaves(tree, numpy::conj); }
Tree tree_real(const Tree& tree, Caller) { return map_leaves(tree, numpy::real); }

Tree tree_clip(const Tree& tree, const ArrayLike& min_value, const ArrayLike& max_value) {
  return map_leaves(tree, [&](const Array& x) { return numpy::clip(x, min_value, max_value); });
}

Tree tree_where(const ArrayLike& condition, const Tree& x, const Tree& y) {
  return map_pairs(x, y, "tree_where", [&](const Array& a, const Array& b) { return where(condition, a, b); });
}

Tree tree_full_like(const Tree& tree, const ArrayLike& fill_value, OptionalDType dtype) {
  return map_leaves(tree, [&](const Array& x) { return full_like(x, fill_value, dtype); });
}

Tree tree_zeros_like(const Tree& tree, OptionalDType dtype, Caller) { return tree_full_like(tree, 0, dtype); }
Tree tree_ones_like(const Tree& tree, OptionalDType dtype, Caller) { return tree_full_like(tree, 1, dtype); }

Array tree_sum(const Tree& tree, Caller) {
  Array total = ArrayLike(0);
  for (const Array& x : tree.leaves()) total += sum(x);
  return total;
}

Array tree_max(const Tree& tree, Caller) {
  Array largest = ArrayLike(-kInfinity);
  for (const Array& x : tree.leaves()) {
    if (x.size() != 0) largest = maximum(largest, max(x));
  }
  return largest;
}

Array tree_min(const Tree& tree, Caller) {
  Array smallest = ArrayLike(kInfinity);
  for (const Array& x : tree.leaves()) {
    if (x.size() != 0) smallest = minimum(smallest, min(x));
  }
  return smallest;
}

Array tree_allclose(const Tree& x, const Tree& y, const Tolerance& tolerance, Caller) {
  const Tree verdicts =
      map_pairs(x, y, "tree_allclose", [&](const Array& a, const Array& b) { return allclose(a, b, tolerance); });
  Array are_close = ArrayLike(true);
  for (const Array& verdict : verdicts.leaves()) are_close = logical_and(are_close, verdict);
  return are_close;
}

Dim tree_size(const Tree& tree) {
  Dim count = 0;
  for (const Array& x : tree.leaves()) count = count + x.size();
  return count;
}

Tree tree_batch_shape(const Tree& tree, const Shape& shape, Caller) {
  return map_leaves(tree, [&](const Array& x) { return broadcast_to(x, joined(shape, x.shape())); });
}

Tree tree_cast(const Tree& tree, OptionalDType dtype, Caller) {
  return dtype ? map_leaves(tree, [&](const Array& x) { return astype(x, *dtype); }) : tree;
}

Tree tree_cast_like(const Tree& tree, const Tree& other, Caller) {
  return map_pairs(tree, other, "tree_cast_like",
                   [](const Array& x, const Array& like) { return astype(x, like.dtype()); });
}

DType tree_dtype(const Tree& tree, MixedDTypes mixed, Caller) {
  std::vector<DType> found;
  const auto is_found = [&](DType dtype) { return std::ranges::find(found, dtype) != found.end(); };
  for (const Array& x : tree.leaves()) {
    if (!is_found(x.dtype())) found.push_back(x.dtype());
  }
  if (found.empty()) return canonical_dtype(float64);
  if (found.size() == 1) return found[0];

  const auto promoted = [](DType a, DType b) { return promote({a}, {b}).dtype; };
  DType common = found[0];
  for (const DType dtype : found) common = promoted(common, dtype);
  if (mixed == MixedDTypes::kPromote || (mixed == MixedDTypes::kHighest && is_found(common))) return common;
  for (const DType low : found) {
    const bool is_lowest = std::ranges::all_of(found, [&](DType other) { return promoted(low, other) == other; });
    if (mixed == MixedDTypes::kLowest && is_lowest) return low;
  }
  throw ValueError("the tree mixes the dtypes " + join(found, ", ", [](DType dtype) { return to_string(dtype); }));
}

Tree tree_split_key_like(const ArrayLike& key, const Tree& tree) {
  return tree.with_leaves(unstack(random::split(key, Dim(std::ssize(tree.leaves())))));
}

Tree tree_random_like(const ArrayLike& key, const Tree& tree, const LeafSampler& sampler, OptionalDType dtype) {
  return map_pairs(tree, tree_split_key_like(key, tree), "tree_random_like", [&](const Array& x, const Array& own) {
    const DType wanted = dtype.value_or(x.dtype());
    return sampler ? sampler(own, x.shape(), wanted) : random::normal(own, x.shape(), wanted);
  });
}

Tree tree_unwrap_random_key_data(const Tree& tree, Caller) {
  return map_leaves(tree, [](const Array& x) { return x.dtype() == DType::key ? random::key_data(x) : x; });
}

Tree update_moment(const Tree& updates, const Tree& moments, const ArrayLike& decay, const ArrayLike& order) {
  return map_pairs(updates, moments, "update_moment",
                   [&](const Array& x, const Array& average) { return decayed(average, power(x, order), decay); });
}

Tree update_moment_per_elem_norm(const Tree& updates, const Tree& moments, const ArrayLike& decay,
                                 const ArrayLike& order) {
  const Tree reals = map_leaves(updates, [](const Array& x) { return is_complex(x.dtype()) ? abs(x) : x; });
  return update_moment(reals, moments, decay, order);
}

Tree update_infinity_moment(const Tree& updates, const Tree& moments, const ArrayLike& decay, const ArrayLike& eps) {
  return map_pairs(updates, moments, "update_infinity_moment",
                   [&](const Array& x, const Array& largest) { return maximum(abs(x) + eps, decay * largest); });
}

Tree bias_correction(const Tree& moment, const ArrayLike& decay, const ArrayLike& count) {
  const Array weight = 1 - power(decay, count);
  return map_leaves(moment, [&](const Array& x) { return astype(x / weight, x.dtype()); });
}

}  // namespace lisse::optim
