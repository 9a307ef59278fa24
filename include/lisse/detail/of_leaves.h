// Options that are given for each argument or result, spread over their arrays. Not part of the API.
#pragma once

#include <vector>

#include "lisse/tree_def.h"

namespace lisse::detail {

// For each leaf, which of `count` entries is its own. There is one for each child of the root, or one for all.
std::vector<size_t> entries_of_leaves(size_t count, const TreeDef& tree, const char* option);

template <class T>
std::vector<T> of_leaves(const std::vector<T>& entries, const TreeDef& tree, const char* option) {
  std::vector<T> spread;
  for (const size_t entry : entries_of_leaves(entries.size(), tree, option)) spread.push_back(entries[entry]);
  return spread;
}

}  // namespace lisse::detail
