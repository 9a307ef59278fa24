// Trees with the paths to their leaves, and trees as one vector.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "lisse/tree.h"

namespace lisse {
namespace flat {

// The arrays, raveled and joined in their common dtype.
Array ravel(const Arrays& arrays, Caller = {});
// Cuts such a vector into arrays of these shapes. If the types share a dtype the vector's is kept, so that a gradient
// or a wider copy can be cut up too; otherwise each array gets its own back.
Arrays unravel(const ArrayLike& vector, const std::vector<ArrayType>& types);

}  // namespace flat

namespace tree {

// Each leaf with the way to it, such as ".layers[0].weight".
template <class T>
std::vector<std::pair<std::string, Array>> leaves_with_path(const T& tree) {
  const auto [arrays, structure] = tree::flatten(tree);
  std::vector<std::pair<std::string, Array>> found;
  for (const Array& leaf : arrays) found.emplace_back(structure.path_to_leaf(found.size()), leaf);
  return found;
}

// The tree of f(path, leaf).
template <class T>
auto map_with_path(const std::function<Array(const std::string&, const Array&)>& f, const T& tree) {
  Arrays results;
  for (const auto& [path, leaf] : leaves_with_path(tree)) results.push_back(f(path, leaf));
  return tree::structure(tree).unflatten(results, {nullptr});
}

}  // namespace tree

namespace flatten_util {

// All the leaves as one vector, and the function that turns such a vector back into a tree.
template <class T>
auto ravel_pytree(const T& tree, Caller = {}) {
  const Arrays arrays = tree::leaves(tree);
  std::vector<ArrayType> types;
  for (const Array& leaf : arrays) types.push_back(leaf.type());
  const auto unravel = [structure = tree::structure(tree), types](const ArrayLike& vector) {
    return structure.unflatten(flat::unravel(vector, types), {nullptr});
  };
  return std::pair(flat::ravel(arrays, {nullptr}), unravel);
}

}  // namespace flatten_util
}  // namespace lisse
