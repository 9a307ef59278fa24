// Tree, and what concerns its structure alone.
#include <algorithm>

#include "base/hash.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "optim/nodes.h"

template <>
void lisse::detail::Flattener::operator()(const lisse::optim::Tree& value) {
  for (const TreeDef::Node& node : value.structure().nodes()) {
    node.kind == nullptr ? structure.add_leaf() : structure.add_node(node.kind, node.children);
  }
  leaves.insert(leaves.end(), value.leaves().begin(), value.leaves().end());
}

namespace lisse::optim {
namespace {

using Form = RecordKind::Form;

Tree parent_of(detail::Kind kind, const std::vector<Tree>& children) {
  detail::Flattener flat;
  flat.structure.add_node(std::move(kind), children.size());
  for (const Tree& child : children) flat(child);
  return {std::move(flat.structure), std::move(flat.leaves)};
}

template <class Fields>
Tree keyed(Form form, std::string name, const Fields& fields) {
  std::vector<std::string> keys;
  std::vector<Tree> children;
  for (const auto& [key, child] : fields) {
    keys.push_back(key);
    children.push_back(child);
  }
  return parent_of(std::make_shared<RecordKind>(form, std::move(name), std::move(keys)), children);
}

size_t leaves_between(const TreeDef& structure, size_t first, size_t end) {
  size_t count = 0;
  for (size_t i = first; i < end; ++i) count += structure.nodes()[i].kind == nullptr ? 1 : 0;
  return count;
}

std::string describe_node(const TreeDef::Node& node) {
  return node.kind == nullptr ? "an array" : node.kind->describe(std::vector<std::string>(node.children, "*"));
}

std::string or_root(const std::string& path) { return path.empty() ? "the root" : path; }

// A kind can be compared only with one of its own class.
bool same_kind(const detail::TreeNodeKind& a, const detail::TreeNodeKind& b) {
  return typeid(a) == typeid(b) && a.equals(b);
}

bool is_field(const Tree& tree, size_t child, std::string_view field) {
  const std::string step = tree.structure().nodes()[0].kind->step(child);
  return step == fmt::format(".{}", field) || step == fmt::format("['{}']", field) ||
         step == fmt::format("[\"{}\"]", field);
}

Tree with_fields_edited(const Tree& tree, std::string_view field, const std::function<Tree(const Tree&)>& edit) {
  std::vector<Tree> children = tree.children();
  if (children.empty()) return tree;
  for (size_t i = 0; i < children.size(); ++i) {
    children[i] = is_field(tree, i, field) ? edit(children[i]) : with_fields_edited(children[i], field, edit);
  }
  return tree.with_children(children);
}

}  // namespace

bool RecordKind::equals(const TreeNodeKind& other) const {
  const auto* that = dynamic_cast<const RecordKind*>(&other);
  return that != nullptr && form == that->form && name == that->name && keys == that->keys;
}

size_t RecordKind::hash() const { return hash_combine(std::hash<std::string>{}(name), keys.size()); }

std::string RecordKind::describe(const std::vector<std::string>& children) const {
  std::vector<std::string> items = children;
  for (size_t i = 0; i < keys.size(); ++i) items[i] = keys[i] + (form == Form::kDict ? ": " : "=") + items[i];
  const std::string text = join(items, ", ", [](const std::string& item) { return item; });
  return form == Form::kDict ? "{" + text + "}" : name + "(" + text + ")";
}

std::string RecordKind::step(size_t child) const {
  if (form == Form::kTuple) return fmt::format("[{}]", child);
  return form == Form::kDict ? fmt::format("['{}']", keys[child]) : "." + keys[child];
}

Tree::Tree(const Array& leaf) {
  if (!leaf.is_null()) *this = of(leaf);
}

Tree::Tree(TreeDef structure, Arrays leaves)
    : structure_(std::make_shared<TreeDef>(std::move(structure))), leaves_(std::move(leaves)) {
  detail::require_leaf_count(*structure_, leaves_);
}

Tree Tree::tuple(const std::vector<Tree>& items) {
  return parent_of(std::make_shared<RecordKind>(Form::kTuple, "", std::vector<std::string>()), items);
}

Tree Tree::dict(const std::map<std::string, Tree>& entries) { return keyed(Form::kDict, "", entries); }

Tree Tree::record(std::string name, const std::vector<std::pair<std::string, Tree>>& fields) {
  return keyed(Form::kRecord, std::move(name), fields);
}

const TreeDef& Tree::structure() const {
  static const TreeDef& nothing = *new TreeDef(detail::flatten(Array()).structure);
  return is_null() ? nothing : *structure_;
}

const Array& Tree::array() const {
  const TreeDef::Node& root = structure().nodes()[0];
  if (root.kind != nullptr) throw TreeError(fmt::format("an array was expected, but got {}", describe_node(root)));
  return leaves_[0];
}

std::vector<Tree> Tree::children() const {
  const std::vector<TreeDef::Node>& nodes = structure().nodes();
  std::vector<Tree> children;
  auto leaf = leaves_.begin();
  for (size_t i = 1; i < nodes.size();) {
    TreeDef child;
    for (const size_t end = structure().subtree_end(i); i < end; ++i) {
      nodes[i].kind == nullptr ? child.add_leaf() : child.add_node(nodes[i].kind, nodes[i].children);
    }
    const auto first = std::exchange(leaf, leaf + static_cast<int64_t>(child.num_leaves()));
    children.emplace_back(std::move(child), Arrays(first, leaf));
  }
  return children;
}

Tree Tree::operator[](size_t child) const {
  const TreeDef::Node& root = structure().nodes()[0];
  if (child >= root.children) throw TreeError(fmt::format("{} has no child {}", describe_node(root), child));
  return children()[child];
}

Tree Tree::operator[](std::string_view field) const {
  const TreeDef::Node& root = structure().nodes()[0];
  for (size_t i = 0; i < root.children; ++i) {
    if (is_field(*this, i, field)) return children()[i];
  }
  throw TreeError(fmt::format("{} has no field '{}'", describe_node(root), field));
}

Tree Tree::with_leaves(Arrays leaves) const {
  detail::require_leaf_count(structure(), leaves);
  Tree tree;
  tree.structure_ = structure_;
  tree.leaves_ = std::move(leaves);
  return tree;
}

Tree Tree::with_children(const std::vector<Tree>& children) const {
  const TreeDef::Node& root = structure().nodes()[0];
  if (root.kind == nullptr || root.children != children.size()) {
    throw TreeError(fmt::format("{} cannot take {} children", describe_node(root), children.size()));
  }
  return parent_of(root.kind, children);
}

Tree tree_get(const Tree& tree, std::string_view field) {
  std::vector<Tree> found;
  with_fields_edited(tree, field, [&](const Tree& child) { return found.emplace_back(child); });
  // inject_hyperparams has a schedule's value and its counter under one name.
  if (found.size() == 2 && found[0].structure().nodes().size() == 1 &&
      to_string(found[1].structure()).starts_with("WrappedScheduleState")) {
    found.pop_back();
  }
  if (found.size() > 1) {
    throw TreeError(fmt::format("tree_get found {} fields named '{}'", found.size(), field),
                    {.hint = "pass it only a part of the tree, such as state[0]"});
  }
  return found.empty() ? Tree() : found[0];
}

Tree tree_set(const Tree& tree, std::string_view field, const ArrayLike& value) {
  bool found = false;
  Tree edited = with_fields_edited(tree, field, [&](const Tree& child) {
    found = true;
    return map_leaves(child, [&](const Array& old) { return broadcast_to(cast_like(value, old), old.shape()); });
  });
  if (!found) throw TreeError(fmt::format("tree_set found no field named '{}'", field));
  return edited;
}

Tree empty_state() { return Tree::record("EmptyState", {}); }

Tree graft(const Tree& tree, const std::function<Tree(size_t)>& subtree) {
  if (tree.is_null()) return tree;
  detail::Flattener flat;
  size_t leaf = 0;
  for (const TreeDef::Node& node : tree.structure().nodes()) {
    node.kind == nullptr ? flat(subtree(leaf++)) : flat.structure.add_node(node.kind, node.children);
  }
  return {std::move(flat.structure), std::move(flat.leaves)};
}

Tree map_leaves(const Tree& tree, const std::function<Array(const Array&)>& f) {
  Arrays leaves = tree.leaves();
  for (Array& leaf : leaves) leaf = f(leaf);
  return tree.with_leaves(std::move(leaves));
}

Tree map_pairs(const Tree& x, const Tree& y, const char* operation,
               const std::function<Array(const Array&, const Array&)>& f) {
  Arrays leaves = part_like(x, y, operation, "the trees").leaves();
  for (size_t i = 0; i < leaves.size(); ++i) leaves[i] = f(x.leaves()[i], leaves[i]);
  return x.with_leaves(std::move(leaves));
}

std::vector<size_t> match_leaves(const Tree& tree, const Tree& other, const char* operation, const char* both) {
  const TreeDef &ours = tree.structure(), &theirs = other.structure();
  std::vector<size_t> positions;
  size_t next_leaf = 0;
  for (size_t i = 0, j = 0; i < ours.nodes().size();) {
    const TreeDef::Node &a = ours.nodes()[i], &b = theirs.nodes()[j];
    const bool is_either_empty = (a.kind != nullptr && a.children == 0) || (b.kind != nullptr && b.children == 0);
    if (is_either_empty) {
      const size_t our_first = std::exchange(i, ours.subtree_end(i));
      const size_t their_first = std::exchange(j, theirs.subtree_end(j));
      positions.resize(positions.size() + leaves_between(ours, our_first, i), kAbsent);
      next_leaf += leaves_between(theirs, their_first, j);
      continue;
    }
    if (a.children != b.children || (a.kind != b.kind && !same_kind(*a.kind, *b.kind))) {
      throw TreeError(fmt::format("{}: {} differ at {}", operation, both, or_root(ours.path_to_node(i))),
                      {.detail = fmt::format("one has {}, the other {}", describe_node(a), describe_node(b))});
    }
    if (a.kind == nullptr) positions.push_back(next_leaf++);
    ++i;
    ++j;
  }
  return positions;
}

std::vector<size_t> require_leaves(const Tree& tree, const Tree& other, const char* operation, const char* both) {
  std::vector<size_t> positions = match_leaves(tree, other, operation, both);
  const auto absent = std::find(positions.begin(), positions.end(), kAbsent);
  if (absent == positions.end()) return positions;
  const std::string path = or_root(tree.structure().path_to_leaf(absent - positions.begin()));
  throw TreeError(fmt::format("{}: {} differ at {}", operation, both, path),
                  {.detail = "only the first has an array there"});
}

Tree part_like(const Tree& tree, const Tree& other, const char* operation, const char* both) {
  Arrays leaves;
  for (const size_t position : require_leaves(tree, other, operation, both)) leaves.push_back(other.leaves()[position]);
  return tree.with_leaves(std::move(leaves));
}

Tree merged(const Tree& whole, const Tree& part, const char* operation, const char* both) {
  Arrays leaves = whole.leaves();
  const std::vector<size_t> positions = require_leaves(part, whole, operation, both);
  for (size_t i = 0; i < positions.size(); ++i) {
    Array& leaf = leaves[positions[i]];
    const Array& fresh = part.leaves()[i];
    if (fresh.shape() != leaf.shape()) {
      throw ShapeError(fmt::format("{}: {} differ at {}", operation, both, or_root(part.structure().path_to_leaf(i))),
                       {.detail = fmt::format("one has {}, the other {}", fresh.type(), leaf.type())});
    }
    leaf = cast(fresh, leaf.type().element());
  }
  return whole.with_leaves(std::move(leaves));
}

std::vector<Tree> fields_of(const Tree& state, size_t count, const char* operation) {
  const TreeDef::Node& root = state.structure().nodes()[0];
  if (root.kind != nullptr && root.children == count) return state.children();
  throw TreeError(fmt::format("{} needs a state of {} parts, but got {}", operation, count, describe_node(root)),
                  {.hint = "call update(grads, state, params), with the state from the same optimizer's init"});
}

}  // namespace lisse::optim
