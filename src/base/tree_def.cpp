#include "lisse/tree_def.h"

#include "base/format.h"
#include "base/hash.h"

namespace lisse {
namespace {

bool same_node(const TreeDef::Node& a, const TreeDef::Node& b) {
  if (a.children != b.children) return false;
  return a.kind == b.kind || (a.kind != nullptr && b.kind != nullptr && a.kind->equals(*b.kind));
}

std::string describe_subtree(const TreeDef& tree, size_t root) {
  std::vector<std::string> finished;  // walking backwards leaves a node's first child on top
  for (size_t i = tree.subtree_end(root); i-- > root;) {
    const TreeDef::Node& node = tree.nodes()[i];
    const std::vector<std::string> children(finished.rbegin(), finished.rbegin() + static_cast<int64_t>(node.children));
    finished.resize(finished.size() - node.children);
    finished.push_back(node.kind == nullptr ? "*" : node.kind->describe(children));
  }
  return finished.back();
}

}  // namespace

size_t TreeDef::subtree_end(size_t node) const {
  for (size_t pending = 1; pending > 0; ++node) pending += nodes_[node].children - 1;
  return node;
}

std::string TreeDef::path_to_node(size_t node) const {
  std::string path;
  for (size_t parent = 0; parent != node;) {
    size_t child = parent + 1, position = 0;
    for (size_t end = subtree_end(child); end <= node; end = subtree_end(child), ++position) child = end;
    path += nodes_[parent].kind->step(position);
    parent = child;
  }
  return path;
}

std::string TreeDef::path_to_leaf(size_t leaf) const {
  size_t node = 0;
  while (nodes_[node].kind != nullptr || leaf-- > 0) ++node;
  return path_to_node(node);
}

size_t TreeDef::hash() const {
  size_t hash = nodes_.size();
  for (const Node& node : nodes_) {
    if (node.kind != nullptr) hash = hash_combine(hash_combine(hash, node.kind->hash()), node.children);
  }
  return hash;
}

bool operator==(const TreeDef& a, const TreeDef& b) {
  if (a.nodes_.size() != b.nodes_.size()) return false;
  for (size_t i = 0; i < a.nodes_.size(); ++i) {
    if (!same_node(a.nodes_[i], b.nodes_[i])) return false;
  }
  return true;
}

std::string to_string(const TreeDef& tree) { return tree.nodes().empty() ? "" : describe_subtree(tree, 0); }

void detail::require_same_structure(const TreeDef& expected, const TreeDef& actual, const char* what) {
  for (size_t i = 0; i < expected.nodes().size(); ++i) {
    if (same_node(expected.nodes()[i], actual.nodes()[i])) continue;
    const std::string path = expected.path_to_node(i);
    throw TreeError(
        fmt::format("{} needs trees of the same structure, but they differ at {}", what,
                    path.empty() ? "the root" : path),
        {.detail = fmt::format("one has {}, the other {}", describe_subtree(expected, i), describe_subtree(actual, i)),
         .hint = "the trees must have one structure; tree.structure shows that of each"});
  }
}

}  // namespace lisse
