// Walks that see the structs of a tree, and not only its arrays. Not part of the API: see lisse/model.h.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "lisse/tree.h"

namespace lisse::detail {

// Calls `visit` on each node, parents first, and goes into those for which it returns true.
template <class T, class Visit>
void walk(T& node, const Visit& visit) {
  if (!visit(node)) return;
  if constexpr (IsContainer<std::remove_const_t<T>>) {
    const auto descend = [&](auto& child) { walk(child, visit); };
    tree::Container<std::remove_const_t<T>>::for_each_child(node, descend);
  }
}

// Where a node is, in the tree as it was before the walk.
struct Place {
  const TreeDef& structure;
  size_t node = 0, first_leaf = 0;

  std::string path() const { return structure.path_to_node(node); }
  void advance_to(size_t end) {
    for (; node < end; ++node) first_leaf += structure.nodes()[node].kind == nullptr ? 1 : 0;
  }
};

// Calls visit(part, place) on each outermost Part. It may change the part at will.
template <class Part, class T, class Visit>
void visit_parts(T& tree, const Visit& visit) {
  const TreeDef structure = flatten(tree).structure;
  Place place{structure};
  walk(tree, [&]<class Node>(Node& node) {
    constexpr bool kIsPart = std::is_same_v<Node, Part>;
    if constexpr (kIsPart) visit(node, place);
    place.advance_to(kIsPart ? structure.subtree_end(place.node) : place.node + 1);
    return !kIsPart;
  });
}

// Every Array of the tree, null ones included.
template <class T>
std::vector<Array*> slots(T& tree) {
  std::vector<Array*> found;
  walk(tree, [&]<class Node>(Node& node) {
    if constexpr (std::is_same_v<Node, Array>) found.push_back(&node);
    return true;
  });
  return found;
}

}  // namespace lisse::detail
