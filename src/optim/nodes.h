// The containers that optimizers make, and the matching of one tree's leaves with another's.
#pragma once

#include <string>
#include <vector>

#include "lisse/optim/tree.h"

namespace lisse::optim {

class RecordKind final : public detail::TreeNodeKind {
 public:
  enum class Form : uint8_t { kTuple, kDict, kRecord };

  RecordKind(Form form, std::string name, std::vector<std::string> keys)
      : form(form), name(std::move(name)), keys(std::move(keys)) {}

  bool equals(const TreeNodeKind& other) const override;
  size_t hash() const override;
  std::string describe(const std::vector<std::string>& children) const override;
  std::string step(size_t child) const override;

  const Form form;
  const std::string name;
  const std::vector<std::string> keys;
};

Tree empty_state();
// The tree with `subtree(i)` in place of its i-th leaf.
Tree graft(const Tree& tree, const std::function<Tree(size_t)>& subtree);
Tree map_leaves(const Tree& tree, const std::function<Array(const Array&)>& f);
// f of each leaf of x and the leaf of y at the same place.
Tree map_pairs(const Tree& x, const Tree& y, const char* operation,
               const std::function<Array(const Array&, const Array&)>& f);

// For each leaf of `tree`, the position of the leaf at the same place in `other`, or kAbsent if no array is there. The
// two may differ only where one has no array: None, a static value, or a leaf that is masked. Errors name `operation`
// and `both`, as in "the updates and the state".
inline constexpr size_t kAbsent = -1;
std::vector<size_t> match_leaves(const Tree& tree, const Tree& other, const char* operation, const char* both);
// The same, but an absent leaf is an error.
std::vector<size_t> require_leaves(const Tree& tree, const Tree& other, const char* operation, const char* both);
// The leaves of `other` at the places where `tree` has leaves, in the structure of `tree`.
Tree part_like(const Tree& tree, const Tree& other, const char* operation, const char* both);
// `whole` with the leaves of `part` in place of its own, whose types they take.
Tree merged(const Tree& whole, const Tree& part, const char* operation, const char* both);

// The children of a state, which must be as many as `operation` made.
std::vector<Tree> fields_of(const Tree& state, size_t count, const char* operation);

}  // namespace lisse::optim
