// One level of a Python tree: taking a container apart, and putting it together again.
#pragma once

#include <memory>

#include "convert.h"
#include "lisse/tree_def.h"

namespace lisse::python {

// A class that users made a container. Either `flatten` and `unflatten` are set, or the fields of a dataclass are.
struct TreeClass {
  nb::object flatten, unflatten;
  nb::object flatten_with_keys;    // may be null
  nb::object data_fields, fields;  // tuples of names; the static fields follow the data fields
};
void register_tree_class(nb::handle type, TreeClass entry);
const TreeClass* find_tree_class(nb::handle type);  // null unless it is registered
bool is_container_type(nb::handle type);

class NodeKind final : public detail::TreeNodeKind {
 public:
  enum class Form : uint8_t { kNone, kTuple, kList, kDict, kNamedTuple, kRegistered, kStatic };
  using Pointer = std::shared_ptr<const TreeNodeKind>;

  // An `exact` kind tells 1 from 1.0 and True anywhere in its data, as a cache key must.
  NodeKind(Form form, nb::handle type, nb::object data, size_t children, bool exact);
  NodeKind(const NodeKind&) = delete;
  NodeKind& operator=(const NodeKind&) = delete;
  ~NodeKind() override;

  static const NodeKind& of(const Pointer& kind) { return static_cast<const NodeKind&>(*kind); }
  // The kind of None, of every tuple or of every list.
  static Pointer plain(Form form);
  // A value that is part of the structure. Throws Python's TypeError if it is `exact` and has no hash.
  static Pointer constant(nb::handle value, bool exact);

  Form form() const { return form_; }
  nb::handle type() const { return type_; }
  // A dict's sorted keys, what a registered class keeps apart from its children, or a static value.
  nb::handle data() const { return data_; }

  nb::object build(const nb::object* children, size_t count) const;
  // The key-path entry for each child of `container`, a node of this kind with `count` children.
  nb::object keys(nb::handle container, size_t count) const;

  bool equals(const TreeNodeKind& other) const override;
  size_t hash() const override { return hash_; }
  std::string describe(const std::vector<std::string>& children) const override;
  std::string step(size_t child) const override;

 private:
  Form form_;
  bool exact_;
  nb::object type_, data_;
  size_t children_;
  size_t hash_;
};

struct OpenedNode {
  NodeKind::Pointer kind;  // null for a leaf
  nb::object children;     // a list or a tuple
  size_t size() const { return PySequence_Fast_GET_SIZE(children.ptr()); }
};
OpenedNode open_node(nb::handle object, bool exact = false);
// The keys of a dict, in the order of its children.
nb::object sorted_keys(nb::handle dict);

// Shows a garbage collector the objects that only this tree refers to.
int visit_references(const TreeDef& tree, visitproc visit, void* argument);

}  // namespace lisse::python
