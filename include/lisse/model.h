// Choosing among the arrays of a model, taking it apart and putting it together, and listing what it holds.
//
//   auto [trainable, frozen] = partition(model, !Filter("encoder"));
//   auto loss_of = [&](const Model& part) { return loss(combine(part, frozen)); };
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lisse/detail/tree_parts.h"
#include "lisse/tree.h"

namespace lisse {

// Chooses leaves by path, by the type of a struct that holds them, or by a test. Filters combine with |, & and !.
class Filter {
 public:
  // A pattern is some consecutive steps of a path, joined by dots: "bias", "blocks.0", "attention.*_proj". `*` stands
  // for any part of one step, and a leading dot starts at the root. One that matches nothing is a ValueError.
  Filter(const std::string& pattern);
  Filter(const char* pattern) : Filter(std::string(pattern)) {}
  // The leaves for which `test` is true.
  static Filter where(std::function<bool(const Array&)> test);
  // Every leaf.
  static Filter all();
  // The leaves inside any T.
  template <class T>
  static Filter of_type() {
    return inside(detail::kind_of_type<T>());
  }

  friend Filter operator|(const Filter& a, const Filter& b);
  friend Filter operator&(const Filter& a, const Filter& b);
  friend Filter operator!(const Filter& a);

  // Whether each leaf is chosen.
  std::vector<bool> operator()(const TreeDef& structure, const Arrays& leaves) const {
    return rule_(structure, leaves);
  }

 private:
  using Rule = std::function<std::vector<bool>(const TreeDef&, const Arrays&)>;
  explicit Filter(Rule rule) : rule_(std::move(rule)) {}
  static Filter inside(detail::Kind kind);

  Rule rule_;
};

// Whether each of tree::leaves(tree) is chosen.
template <class T>
std::vector<bool> select(const T& tree, const Filter& chosen, Caller = {}) {
  const detail::Flattener flat = detail::flatten(tree);
  return chosen(flat.structure, flat.leaves);
}

// The tree with null arrays in place of those that aren't chosen. Transforms and optimizers pass over them.
template <class T>
T filter(T tree, const Filter& chosen, Caller = {}) {
  const std::vector<bool> kept = select(tree, chosen, {nullptr});
  size_t leaf = 0;
  for (Array* slot : detail::slots(tree)) {
    if (!slot->is_null() && !kept[leaf++]) *slot = Array();
  }
  return tree;
}

// The chosen arrays, and the rest.
template <class T>
std::pair<T, T> partition(const T& tree, const Filter& chosen, Caller = {}) {
  return {filter(tree, chosen, {nullptr}), filter(tree, !chosen, {nullptr})};
}

// `first`, with the arrays of `second` where its own are null. Its static values are kept.
template <class T>
T combine(T first, T second, Caller = {}) {
  const std::vector<Array*> ours = detail::slots(first), theirs = detail::slots(second);
  if (ours.size() != theirs.size()) {
    throw TreeError("combine needs parts of one tree, but one has room for " + std::to_string(ours.size()) +
                    " arrays and the other for " + std::to_string(theirs.size()));
  }
  for (size_t i = 0; i < ours.size(); ++i) {
    if (ours[i]->is_null()) *ours[i] = *theirs[i];
  }
  return first;
}

namespace detail {
bool same_values(const Flattener& a, const Flattener& b);
std::string summary(const Flattener& tree, std::optional<int64_t> depth);
}  // namespace detail

// Whether the trees have one structure, and arrays of the same shapes, dtypes and values.
template <class T>
bool tree_equal(const T& a, const T& b, Caller = {}) {
  return detail::same_values(detail::flatten(a), detail::flatten(b));
}

// A table of the arrays, with their numbers of elements and bytes. Those that share the first `depth` steps of their
// paths share a row.
template <class T>
std::string summary(const T& tree, std::optional<int64_t> depth = {}, Caller = {}) {
  return detail::summary(detail::flatten(tree), depth);
}

}  // namespace lisse
