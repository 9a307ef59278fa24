// Arithmetic on whole trees: what Python has in `optim.tree`. A result has the structure of the first tree, which may
// have no array where the others have one.
#pragma once

#include <functional>

#include "lisse/numpy/elementwise.h"
#include "lisse/optim/tree.h"

namespace lisse::optim {

// x + y, x - y, x * y and x / y, leaf by leaf.
Tree tree_add(const Tree& x, const Tree& y, Caller = {});
template <class T>
detail::Held<T> tree_add(const T& x, const T& y, Caller = {}) {
  return tree_add(Tree::of(x), Tree::of(y), {nullptr}).as(x);
}
Tree tree_sub(const Tree& x, const Tree& y, Caller = {});
template <class T>
detail::Held<T> tree_sub(const T& x, const T& y, Caller = {}) {
  return tree_sub(Tree::of(x), Tree::of(y), {nullptr}).as(x);
}
Tree tree_mul(const Tree& x, const Tree& y, Caller = {});
template <class T>
detail::Held<T> tree_mul(const T& x, const T& y, Caller = {}) {
  return tree_mul(Tree::of(x), Tree::of(y), {nullptr}).as(x);
}
Tree tree_div(const Tree& x, const Tree& y, Caller = {});
template <class T>
detail::Held<T> tree_div(const T& x, const T& y, Caller = {}) {
  return tree_div(Tree::of(x), Tree::of(y), {nullptr}).as(x);
}

// scalar * tree, and x + scalar * y.
Tree tree_scale(const ArrayLike& scalar, const Tree& tree);
template <class T>
detail::Held<T> tree_scale(const ArrayLike& scalar, const T& tree) {
  return tree_scale(scalar, Tree::of(tree)).as(tree);
}
Tree tree_add_scale(const Tree& x, const ArrayLike& scalar, const Tree& y);
template <class T>
detail::Held<T> tree_add_scale(const T& x, const ArrayLike& scalar, const T& y) {
  return tree_add_scale(Tree::of(x), scalar, Tree::of(y)).as(x);
}

// The function of the same name, of each leaf.
Tree tree_conj(const Tree& tree, Caller = {});
template <class T>
detail::Held<T> tree_conj(const T& tree, Caller = {}) {
  return tree_conj(Tree::of(tree), {nullptr}).as(tree);
}
Tree tree_real(const Tree& tree, Caller = {});
template <class T>
detail::Held<T> tree_real(const T& tree, Caller = {}) {
  return tree_real(Tree::of(tree), {nullptr}).as(tree);
}
Tree tree_clip(const Tree& tree, const ArrayLike& min_value = none, const ArrayLike& max_value = none);
template <class T>
detail::Held<T> tree_clip(const T& tree, const ArrayLike& min_value = none, const ArrayLike& max_value = none) {
  return tree_clip(Tree::of(tree), min_value, max_value).as(tree);
}
Tree tree_where(const ArrayLike& condition, const Tree& x, const Tree& y);
template <class T>
detail::Held<T> tree_where(const ArrayLike& condition, const T& x, const T& y) {
  return tree_where(condition, Tree::of(x), Tree::of(y)).as(x);
}
Tree tree_full_like(const Tree& tree, const ArrayLike& fill_value, OptionalDType dtype = {});
template <class T>
detail::Held<T> tree_full_like(const T& tree, const ArrayLike& fill_value, OptionalDType dtype = {}) {
  return tree_full_like(Tree::of(tree), fill_value, dtype).as(tree);
}
Tree tree_zeros_like(const Tree& tree, OptionalDType dtype = {}, Caller = {});
template <class T>
detail::Held<T> tree_zeros_like(const T& tree, OptionalDType dtype = {}, Caller = {}) {
  return tree_zeros_like(Tree::of(tree), dtype, {nullptr}).as(tree);
}
Tree tree_ones_like(const Tree& tree, OptionalDType dtype = {}, Caller = {});
template <class T>
detail::Held<T> tree_ones_like(const T& tree, OptionalDType dtype = {}, Caller = {}) {
  return tree_ones_like(Tree::of(tree), dtype, {nullptr}).as(tree);
}

// Over all the elements. A tree with none has the maximum -inf and the minimum inf.
Array tree_sum(const Tree& tree, Caller = {});
template <class T>
Array tree_sum(const T& tree, Caller = {}) {
  return tree_sum(Tree::of(tree), {nullptr});
}
Array tree_max(const Tree& tree, Caller = {});
template <class T>
Array tree_max(const T& tree, Caller = {}) {
  return tree_max(Tree::of(tree), {nullptr});
}
Array tree_min(const Tree& tree, Caller = {});
template <class T>
Array tree_min(const T& tree, Caller = {}) {
  return tree_min(Tree::of(tree), {nullptr});
}
Array tree_allclose(const Tree& x, const Tree& y, const Tolerance& tolerance = {}, Caller = {});
template <class T>
Array tree_allclose(const T& x, const T& y, const Tolerance& tolerance = {}, Caller = {}) {
  return tree_allclose(Tree::of(x), Tree::of(y), tolerance, {nullptr});
}
Dim tree_size(const Tree& tree);
template <class T>
Dim tree_size(const T& tree) {
  return tree_size(Tree::of(tree));
}

// Each leaf, repeated along new leading axes.
Tree tree_batch_shape(const Tree& tree, const Shape& shape, Caller = {});
template <class T>
detail::Held<T> tree_batch_shape(const T& tree, const Shape& shape, Caller = {}) {
  return tree_batch_shape(Tree::of(tree), shape, {nullptr}).as(tree);
}

// Each leaf in that dtype, if there is one; or in the dtype of the other tree's leaf.
Tree tree_cast(const Tree& tree, OptionalDType dtype, Caller = {});
template <class T>
detail::Held<T> tree_cast(const T& tree, OptionalDType dtype, Caller = {}) {
  return tree_cast(Tree::of(tree), dtype, {nullptr}).as(tree);
}
Tree tree_cast_like(const Tree& tree, const Tree& other, Caller = {});
template <class T>
detail::Held<T> tree_cast_like(const T& tree, const T& other, Caller = {}) {
  return tree_cast_like(Tree::of(tree), Tree::of(other), {nullptr}).as(tree);
}

// What to make of leaves whose dtypes differ: an error, what they promote to, or the highest or lowest among them.
enum class MixedDTypes : uint8_t { kRefuse, kPromote, kHighest, kLowest };
// The dtype of all the leaves.
DType tree_dtype(const Tree& tree, MixedDTypes mixed = MixedDTypes::kRefuse, Caller = {});
template <class T>
DType tree_dtype(const T& tree, MixedDTypes mixed = MixedDTypes::kRefuse, Caller = {}) {
  return tree_dtype(Tree::of(tree), mixed, {nullptr});
}

// A key for each leaf.
Tree tree_split_key_like(const ArrayLike& key, const Tree& tree);
template <class T>
detail::Held<T> tree_split_key_like(const ArrayLike& key, const T& tree) {
  return tree_split_key_like(key, Tree::of(tree)).as(tree);
}
// Random numbers in the shape of each leaf, and in its dtype unless one is given. By default they are normal.
using LeafSampler = std::function<Array(const Array& key, const Shape& shape, DType dtype)>;
Tree tree_random_like(const ArrayLike& key, const Tree& tree, const LeafSampler& sampler = {},
                      OptionalDType dtype = {});
template <class T>
detail::Held<T> tree_random_like(const ArrayLike& key, const T& tree, const LeafSampler& sampler = {},
                                 OptionalDType dtype = {}) {
  return tree_random_like(key, Tree::of(tree), sampler, dtype).as(tree);
}
// The tree with its keys as plain integers.
Tree tree_unwrap_random_key_data(const Tree& tree, Caller = {});
template <class T>
detail::Held<T> tree_unwrap_random_key_data(const T& tree, Caller = {}) {
  return tree_unwrap_random_key_data(Tree::of(tree), {nullptr}).as(tree);
}

// One step of the moving average of updates^order; and the same, of the magnitudes of complex updates.
Tree update_moment(const Tree& updates, const Tree& moments, const ArrayLike& decay, const ArrayLike& order);
template <class T>
detail::Held<T> update_moment(const T& updates, const T& moments, const ArrayLike& decay, const ArrayLike& order) {
  return update_moment(Tree::of(updates), Tree::of(moments), decay, order).as(updates);
}
Tree update_moment_per_elem_norm(const Tree& updates, const Tree& moments, const ArrayLike& decay,
                                 const ArrayLike& order);
template <class T>
detail::Held<T> update_moment_per_elem_norm(const T& updates, const T& moments, const ArrayLike& decay,
                                            const ArrayLike& order) {
  return update_moment_per_elem_norm(Tree::of(updates), Tree::of(moments), decay, order).as(updates);
}
// One step of the decaying maximum of the magnitudes.
Tree update_infinity_moment(const Tree& updates, const Tree& moments, const ArrayLike& decay, const ArrayLike& eps);
template <class T>
detail::Held<T> update_infinity_moment(const T& updates, const T& moments, const ArrayLike& decay,
                                       const ArrayLike& eps) {
  return update_infinity_moment(Tree::of(updates), Tree::of(moments), decay, eps).as(updates);
}
// Corrects a moving average of `count` terms for having started from 0.
Tree bias_correction(const Tree& moment, const ArrayLike& decay, const ArrayLike& count);
template <class T>
detail::Held<T> bias_correction(const T& moment, const ArrayLike& decay, const ArrayLike& count) {
  return bias_correction(Tree::of(moment), decay, count).as(moment);
}

}  // namespace lisse::optim
