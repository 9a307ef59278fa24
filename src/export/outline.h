// The structure of a tree as plain text, which a file can hold and either language can compare with its own trees.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lisse/tree_def.h"

namespace lisse::exporting {

struct OutlineNode {
  // Files hold these numbers.
  enum class Form : uint8_t { kArray = 0, kValue = 1, kTuple = 2, kList = 3, kDict = 4, kObject = 5 };

  Form form = Form::kArray;
  std::string step{};  // from its parent: `[0]`, `['w']` or `.w`
  std::string text{};  // an object's class, or a value as it is written
  size_t children = 0;
  int64_t source = -1;  // in a result, the node of the arguments that has the same structure, if there is one
};
// Parents come before their children.
using Outline = std::vector<OutlineNode>;

Outline outline_of(const TreeDef& tree);
// The outline of a result, with its sources.
Outline outline_of(const TreeDef& result, const TreeDef& arguments);

// The position just past the subtree that starts at `node`.
size_t subtree_end(const Outline& outline, size_t node);
// A step without its punctuation: `w` for both `['w']` and `.w`.
std::string key_of(const std::string& step);

// For each node, the keys that lead to it, with dots between. Throws ValueError unless the nodes are one tree.
std::vector<std::string> paths_of(const Outline& outline);

// For each array of `wanted`, the number of the array of `given` that has its path. Throws a TreeError that names
// `what` if there is none, if one is left over, or if numbers or strings at one path differ. `name` words a path.
std::vector<size_t> match_arrays(const Outline& wanted, const Outline& given, const std::string& what,
                                 const std::function<std::string(const std::string& path)>& name);

}  // namespace lisse::exporting
