// The structure of a tree, apart from its arrays. C++ and Python trees share this form.
#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace lisse {
namespace detail {

// What an inner node is: its container type, and its keys or static values.
class TreeNodeKind {
 public:
  virtual ~TreeNodeKind() = default;
  virtual bool equals(const TreeNodeKind& other) const = 0;
  virtual size_t hash() const = 0;
  // The node as a user would write it, given the text of its children.
  virtual std::string describe(const std::vector<std::string>& children) const = 0;
  // The step to a child, such as `.weight` or `[2]`.
  virtual std::string step(size_t child) const = 0;
};

}  // namespace detail

// The nodes of a tree, parents before children. A static value is an inner node with no children.
class TreeDef {
 public:
  // These four are for Lisse's own use.
  struct Node {
    std::shared_ptr<const detail::TreeNodeKind> kind;  // null for a leaf
    size_t children = 0;
  };

  void add_leaf() {
    nodes_.emplace_back();
    ++leaves_;
  }
  // Its children must be added next.
  void add_node(std::shared_ptr<const detail::TreeNodeKind> kind, size_t children) {
    nodes_.push_back({std::move(kind), children});
  }

  const std::vector<Node>& nodes() const { return nodes_; }

  size_t num_leaves() const { return leaves_; }
  // The position just past the subtree that starts at `node`.
  size_t subtree_end(size_t node) const;
  // The way from the root to a node or a leaf, such as `[0].weight`.
  std::string path_to_node(size_t node) const;
  std::string path_to_leaf(size_t leaf) const;
  size_t hash() const;
  friend bool operator==(const TreeDef& a, const TreeDef& b);

 private:
  std::vector<Node> nodes_;
  size_t leaves_ = 0;
};

// Leaves are written `*`.
std::string to_string(const TreeDef& tree);

namespace detail {

// Throws a TreeError that names the first place where the two differ. `what` names the operation.
void require_same_structure(const TreeDef& expected, const TreeDef& actual, const char* what);

}  // namespace detail

}  // namespace lisse
