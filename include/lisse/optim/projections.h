// The nearest point of a set, by Euclidean distance. A tree counts as one vector of all its leaves.
#pragma once

#include <type_traits>

#include "lisse/numpy/arguments.h"
#include "lisse/optim/tree.h"

namespace lisse::optim {

// One side of a box: a number or an array for all the leaves, or a tree with an array for each leaf that is bounded.
struct BoxSide {
  BoxSide(const ArrayLike& bound) : for_all(bound) {}
  template <class T>
  BoxSide(const T& bound) {
    if constexpr (std::is_convertible_v<T, ArrayLike>) {
      for_all = ArrayLike(bound, nullptr);
    } else {
      for_each = Tree::of(bound);
    }
  }

  ArrayLike for_all = none;
  Tree for_each;
};

// Onto x >= 0.
Tree projection_non_negative(const Tree& tree, Caller = {});
template <class T>
detail::Held<T> projection_non_negative(const T& tree, Caller = {}) {
  return projection_non_negative(Tree::of(tree), {nullptr}).as(tree);
}
// Onto lower <= x <= upper.
Tree projection_box(const Tree& tree, const BoxSide& lower, const BoxSide& upper, Caller = {});
template <class T>
detail::Held<T> projection_box(const T& tree, const BoxSide& lower, const BoxSide& upper, Caller = {}) {
  return projection_box(Tree::of(tree), lower, upper, {nullptr}).as(tree);
}
// Onto 0 <= x <= scale.
Tree projection_hypercube(const Tree& tree, const BoxSide& scale = 1, Caller = {});
template <class T>
detail::Held<T> projection_hypercube(const T& tree, const BoxSide& scale = 1, Caller = {}) {
  return projection_hypercube(Tree::of(tree), scale, {nullptr}).as(tree);
}
// Onto max |x| <= scale.
Tree projection_linf_ball(const Tree& tree, const ArrayLike& scale = {1, nullptr});
template <class T>
detail::Held<T> projection_linf_ball(const T& tree, const ArrayLike& scale = {1, nullptr}) {
  return projection_linf_ball(Tree::of(tree), scale).as(tree);
}

// Onto x >= 0 with sum(x) = scale.
Tree projection_simplex(const Tree& tree, const ArrayLike& scale = {1, nullptr});
template <class T>
detail::Held<T> projection_simplex(const T& tree, const ArrayLike& scale = {1, nullptr}) {
  return projection_simplex(Tree::of(tree), scale).as(tree);
}
// Onto sum |x| = scale, and onto sum |x| <= scale.
Tree projection_l1_sphere(const Tree& tree, const ArrayLike& scale = {1, nullptr});
template <class T>
detail::Held<T> projection_l1_sphere(const T& tree, const ArrayLike& scale = {1, nullptr}) {
  return projection_l1_sphere(Tree::of(tree), scale).as(tree);
}
Tree projection_l1_ball(const Tree& tree, const ArrayLike& scale = {1, nullptr});
template <class T>
detail::Held<T> projection_l1_ball(const T& tree, const ArrayLike& scale = {1, nullptr}) {
  return projection_l1_ball(Tree::of(tree), scale).as(tree);
}
// Onto |x| = scale, and onto |x| <= scale.
Tree projection_l2_sphere(const Tree& tree, const ArrayLike& scale = {1, nullptr});
template <class T>
detail::Held<T> projection_l2_sphere(const T& tree, const ArrayLike& scale = {1, nullptr}) {
  return projection_l2_sphere(Tree::of(tree), scale).as(tree);
}
Tree projection_l2_ball(const Tree& tree, const ArrayLike& scale = {1, nullptr});
template <class T>
detail::Held<T> projection_l2_ball(const T& tree, const ArrayLike& scale = {1, nullptr}) {
  return projection_l2_ball(Tree::of(tree), scale).as(tree);
}

// Onto the multiples of a.
Tree projection_vector(const Tree& x, const Tree& a, Caller = {});
template <class T>
detail::Held<T> projection_vector(const T& x, const T& a, Caller = {}) {
  return projection_vector(Tree::of(x), Tree::of(a), {nullptr}).as(x);
}
// Onto a . x = b, and onto a . x <= b.
Tree projection_hyperplane(const Tree& x, const Tree& a, const ArrayLike& b);
template <class T>
detail::Held<T> projection_hyperplane(const T& x, const T& a, const ArrayLike& b) {
  return projection_hyperplane(Tree::of(x), Tree::of(a), b).as(x);
}
Tree projection_halfspace(const Tree& x, const Tree& a, const ArrayLike& b);
template <class T>
detail::Held<T> projection_halfspace(const T& x, const T& a, const ArrayLike& b) {
  return projection_halfspace(Tree::of(x), Tree::of(a), b).as(x);
}

}  // namespace lisse::optim
