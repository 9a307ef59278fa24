// The parts of the C++ transforms that don't depend on the user's types.
#include "base/context.h"
#include "base/format.h"
#include "lisse/detail/of_leaves.h"
#include "lisse/transforms.h"

namespace lisse {
namespace {

size_t count_leaves(const TreeDef& tree, size_t root) {
  size_t count = 0;
  for (size_t i = root, end = tree.subtree_end(root); i < end; ++i) count += tree.nodes()[i].kind == nullptr ? 1 : 0;
  return count;
}

}  // namespace

std::vector<flat::MappedAxis> MappedAxes::of_leaves(const TreeDef& tree, const char* what) const {
  std::vector<flat::MappedAxis> axes;
  append_to(axes, tree, 0, what);
  return axes;
}

void MappedAxes::append_to(std::vector<flat::MappedAxis>& axes, const TreeDef& tree, size_t node,
                           const char* what) const {
  if (!is_list_) {
    axes.resize(axes.size() + count_leaves(tree, node), axis_);
    return;
  }
  const TreeDef::Node& parent = tree.nodes()[node];
  if (parent.kind == nullptr || parent.children != children_.size()) {
    const std::string found = parent.kind == nullptr ? "an array" : fmt::format("a group of {}", parent.children);
    const std::string place = node == 0 ? "" : " at " + tree.path_to_node(node);
    throw TreeError(fmt::format("{} has a list of {} for {}{}", what, children_.size(), found, place),
                    {.detail = "the tree is " + to_string(tree),
                     .hint = "give an entry for each child, or one axis without braces for them all"});
  }
  size_t child = node + 1;
  for (const MappedAxes& entry : children_) {
    entry.append_to(axes, tree, child, what);
    child = tree.subtree_end(child);
  }
}

namespace detail {

ReturnToCaller::ReturnToCaller() : where_(current_location()) {}

const Array& placeholder() {
  static const Array& array = *new Array(new ArrayState({}, nullptr));
  return array;
}

void require_leaf_count(const TreeDef& structure, const Arrays& leaves) {
  if (leaves.size() == structure.num_leaves()) return;
  throw TreeError(fmt::format("unflatten needs {} leaves, but got {}", structure.num_leaves(), leaves.size()),
                  {.detail = "the structure is " + to_string(structure)});
}

std::string argument_name(const TreeDef& arguments, size_t leaf) {
  const std::string path = arguments.path_to_leaf(leaf);  // such as "[0].weight"
  const size_t bracket = path.find(']');
  return "argument " + path.substr(1, bracket - 1) + path.substr(bracket + 1);
}

std::vector<size_t> entries_of_leaves(size_t count, const TreeDef& tree, const char* option) {
  std::vector<size_t> entries(count == 1 ? tree.num_leaves() : 0, 0);
  if (count == 1) return entries;
  if (const size_t parts = tree.nodes()[0].children; count != parts || tree.nodes()[0].kind == nullptr) {
    throw TreeError(
        fmt::format("{} has {} entries, but needs one, or one for each part of {}", option, count, to_string(tree)));
  }
  for (size_t part = 0, node = 1; part < count; ++part, node = tree.subtree_end(node)) {
    entries.resize(entries.size() + count_leaves(tree, node), part);
  }
  return entries;
}

std::vector<bool> donated_leaves(const TreeDef& arguments, const Ints& argnums) {
  if (argnums.empty()) return {};
  const auto count = static_cast<int64_t>(arguments.nodes()[0].children);
  for (const int64_t argnum : argnums) {
    if (argnum < -count || argnum >= count) {
      throw ValueError(fmt::format("jit cannot donate argument {} of a call with {} arguments", argnum, count));
    }
  }
  std::vector<bool> donated;
  size_t node = 1;
  for (int64_t i = 0; i < count; ++i, node = arguments.subtree_end(node)) {
    donated.resize(donated.size() + count_leaves(arguments, node), argnums.contains(i) || argnums.contains(i - count));
  }
  return donated;
}

}  // namespace detail
}  // namespace lisse
