// Trees: the nested values that the transforms take and return.
//
// A tree is an Array, or a container of trees: a struct with LISSE_FIELDS, a std::tuple, pair, array, vector, map or
// optional, or a type with a tree::Container. Anything else in it, such as a number, an enum or a string, is a static
// value: part of the structure, and compared by type and value. A null Array counts as an absent one.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>

#include "lisse/array.h"
#include "lisse/detail/relay.h"
#include "lisse/detail/tree_walk.h"
#include "lisse/error.h"
#include "lisse/tree_def.h"

// Makes a struct a tree. It goes in the public part, and lists every data member.
//
//   struct Layer {
//     Array weight, bias;
//     float dropout = 0;
//     LISSE_FIELDS(weight, bias, dropout);
//   };
#define LISSE_FIELDS(...)                                                                    \
  [[maybe_unused]] auto lisse_fields() { return std::tie(__VA_ARGS__); }                     \
  [[maybe_unused]] auto lisse_fields() const { return std::tie(__VA_ARGS__); }               \
  [[maybe_unused]] static constexpr const char* lisse_field_names() { return #__VA_ARGS__; } \
  static_assert(true)

namespace lisse::tree {

// Specialise this to make a tree of a copyable type that you cannot edit, or whose children vary in number.
//
//   template <>
//   struct lisse::tree::Container<Pose> {
//     static constexpr const char* kNames = "position, angle";  // optional, for messages
//     static void for_each_child(auto& pose, auto& visit) {     // pose is const or not
//       visit(pose.position);
//       visit(pose.angle);
//     }
//   };
template <class T>
struct Container;

// All of a tree of type T but its arrays. As a TreeDef it compares, prints, and names the path to each leaf.
template <class T>
class Structure : public TreeDef {
 public:
  // For Lisse's own use.
  Structure(TreeDef nodes, T tree) : TreeDef(std::move(nodes)), hollow_(detail::hollow(std::move(tree))) {}

  // The tree with these leaves.
  T unflatten(const Arrays& leaves, Caller = {}) const {
    detail::require_leaf_count(*this, leaves);
    return detail::with_leaves(hollow_, leaves);
  }

 private:
  T hollow_;
};

// The arrays of a tree, depth first. Fields come in the order listed, and a map's values in the order of its keys.
template <class T>
Arrays leaves(const T& tree) {
  return detail::flatten(tree).leaves;
}

// Its leaves and its structure; and its structure alone.
template <class T>
std::pair<Arrays, Structure<detail::Held<T>>> flatten(const T& tree) {
  detail::Flattener flat = detail::flatten(tree);
  return {std::move(flat.leaves), {std::move(flat.structure), tree}};
}

template <class T>
Structure<detail::Held<T>> structure(const T& tree) {
  return {detail::flatten(tree).structure, tree};
}

// Throws TreeError unless there is one array for each leaf.
template <class T>
T unflatten(const Structure<T>& structure, const Arrays& leaves, Caller = {}) {
  return structure.unflatten(leaves, {nullptr});
}

// The tree of f(leaf of first, leaves of rest...). Throws a TreeError, naming the path, if the structures differ.
template <class T, class... Rest>
detail::Held<T> map(const std::type_identity_t<detail::LeafFunction<T, Rest...>>& f, const T& first,
                    const Rest&... rest) {
  static_assert((std::is_same_v<detail::Held<T>, detail::Held<Rest>> && ...), "tree::map needs trees of one type.");
  detail::Flattener flat = detail::flatten(first);
  const auto apply = [&](const auto&... others) {
    (detail::require_same_structure(flat.structure, others.structure, "tree::map"), ...);
    for (size_t i = 0; i < flat.leaves.size(); ++i) flat.leaves[i] = f.call(flat.leaves[i], others.leaves[i]...);
  };
  apply(detail::flatten(rest)...);
  return detail::with_leaves<detail::Held<T>>(first, flat.leaves);
}

// f(...f(f(initial, first leaf), second leaf)..., last leaf). A bare number takes the type that f returns, so a sum
// of arrays can start from 0.
template <class F, class T, class Value>
auto reduce(F f, const T& tree, const Value& initial, Caller = {}) {
  auto total = [&] {
    if constexpr (!std::is_arithmetic_v<Value>) {
      return initial;
    } else if constexpr (requires { requires std::is_arithmetic_v<decltype(f(initial, Array()))>; }) {
      return static_cast<decltype(f(initial, Array()))>(initial);
    } else {
      return Array(ArrayLike(initial, nullptr));
    }
  }();
  for (const Array& leaf : tree::leaves(tree)) total = detail::relay(f, total, leaf);
  return total;
}

// Starts from the first leaf. Throws TreeError if there is none.
template <class F, class T>
Array reduce(F f, const T& tree, Caller = {}) {
  const Arrays all = tree::leaves(tree);
  if (all.empty()) throw TreeError("tree::reduce needs a tree with leaves, or an initial value");
  return tree::reduce(std::move(f), Arrays(all.begin() + 1, all.end()), all.front(), {nullptr});
}

}  // namespace lisse::tree
