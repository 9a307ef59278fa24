// A tree whose type is known only at run time, so that an optimizer is compiled once and serves every model.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "lisse/tree.h"

namespace lisse::optim {

// Every transform takes it, and its leaves keep the paths that they had, such as `[0].mu.hidden.weight`.
class Tree {
 public:
  // A null tree, which stands for an absent one.
  Tree() = default;
  Tree(const Array& leaf);
  Tree(TreeDef structure, Arrays leaves);

  // The structure and the leaves of any tree.
  template <class T>
  static Tree of(const T& tree) {
    detail::Flattener flat = detail::flatten(tree);
    return {std::move(flat.structure), std::move(flat.leaves)};
  }
  static Tree tuple(const std::vector<Tree>& items);
  static Tree dict(const std::map<std::string, Tree>& entries);
  // What Python calls a named tuple.
  static Tree record(std::string name, const std::vector<std::pair<std::string, Tree>>& fields);

  // A copy of `like` that holds these leaves.
  template <class T>
  detail::Held<T> as(const T& like) const {
    detail::require_leaf_count(detail::flatten(like).structure, leaves_);
    return detail::with_leaves<detail::Held<T>>(like, leaves_);
  }

  bool is_null() const { return structure_ == nullptr; }
  const TreeDef& structure() const;
  const Arrays& leaves() const { return leaves_; }
  // The array that this tree is. Throws TreeError if it is a container.
  const Array& array() const;
  // The root's children: all of them, one by its position, or one by its field or key.
  std::vector<Tree> children() const;
  Tree operator[](size_t child) const;
  Tree operator[](std::string_view field) const;

  // The same structure with other leaves, and the same root with other children.
  Tree with_leaves(Arrays leaves) const;
  Tree with_children(const std::vector<Tree>& children) const;

 private:
  friend struct tree::Container<Tree>;

  std::shared_ptr<const TreeDef> structure_;
  Arrays leaves_;
};

}  // namespace lisse::optim

template <>
struct lisse::tree::Container<lisse::optim::Tree> {
  static void for_each_child(auto& tree, auto& visit) {
    for (auto& leaf : tree.leaves_) visit(leaf);
  }
};
template <>
void lisse::detail::Flattener::operator()(const lisse::optim::Tree& value);

namespace lisse::optim {

// A choice for each leaf of a model. It may depend on paths, shapes and dtypes, but not on values.
template <class T>
class PerLeaf {
 public:
  PerLeaf() = default;
  // From f(path, leaf), or from f(tree), which gives all the choices in the order of the leaves.
  template <class F>
    requires std::is_invocable_r_v<T, F, const std::string&, const Array&>
  PerLeaf(F f)
      : choose_([f = std::move(f)](const Tree& tree) {
          std::vector<T> choices;
          for (const Array& leaf : tree.leaves()) {
            choices.push_back(f(tree.structure().path_to_leaf(choices.size()), leaf));
          }
          return choices;
        }) {}
  explicit PerLeaf(std::function<std::vector<T>(const Tree&)> f) : choose_(std::move(f)) {}

  bool is_null() const { return !choose_; }
  std::vector<T> choose(const Tree& tree) const {
    if (tree.leaves().empty()) return {};
    std::vector<T> choices = choose_(tree);
    if (choices.size() != tree.leaves().size()) {
      throw TreeError("a tree with " + std::to_string(tree.leaves().size()) +
                      " arrays needs as many masks or labels, not " + std::to_string(choices.size()));
    }
    return choices;
  }

 private:
  std::function<std::vector<T>(const Tree&)> choose_;
};
// A null mask picks every leaf.
using Mask = PerLeaf<bool>;
using Labels = PerLeaf<std::string>;

// The one field or key of that name, at any depth: `tree_get(state, "learning_rate")`. Null if there is none.
Tree tree_get(const Tree& tree, std::string_view field);
// A copy in which every array in a field of that name is `value`, with the dtype and shape that it had.
Tree tree_set(const Tree& tree, std::string_view field, const ArrayLike& value);

// These see all the leaves as one vector, and work in at least float32.
struct TreeNormOptions {
  double ord = 2;  // 1, 2 or infinity
  bool squared = false;
};
Array tree_norm(const Tree& tree, const TreeNormOptions& options = {}, Caller = {});
Array tree_vdot(const Tree& x, const Tree& y, Caller = {});
template <class T>
Array tree_norm(const T& tree, const TreeNormOptions& options = {}, Caller = {}) {
  return tree_norm(Tree::of(tree), options, {nullptr});
}
template <class T>
Array tree_vdot(const T& x, const T& y, Caller = {}) {
  return tree_vdot(Tree::of(x), Tree::of(y), {nullptr});
}

// Adds each update to its parameter, which keeps its dtype. A parameter with no update stays as it is.
Tree apply_updates(const Tree& params, const Tree& updates, Caller = {});
template <class T>
detail::Held<T> apply_updates(const T& params, const T& updates, Caller = {}) {
  return apply_updates(Tree::of(params), Tree::of(updates), {nullptr}).as(params);
}

// step_size * fresh + (1 - step_size) * old: a moving average of a model. Integer leaves are taken from `fresh`.
Tree incremental_update(const Tree& fresh, const Tree& old, const ArrayLike& step_size);
template <class T>
detail::Held<T> incremental_update(const T& fresh, const T& old, const ArrayLike& step_size) {
  return incremental_update(Tree::of(fresh), Tree::of(old), step_size).as(fresh);
}

// `fresh` when `steps` is a multiple of the period, else `old`.
Tree periodic_update(const Tree& fresh, const Tree& old, const ArrayLike& steps, const ArrayLike& update_period);
template <class T>
detail::Held<T> periodic_update(const T& fresh, const T& old, const ArrayLike& steps, const ArrayLike& update_period) {
  return periodic_update(Tree::of(fresh), Tree::of(old), steps, update_period).as(fresh);
}

// Scales each example's gradient, along the leading axis, to a norm of at most `l2_norm_clip`. Gives their sum, and
// how many were scaled.
std::pair<Tree, Array> per_example_global_norm_clip(const Tree& grads, const ArrayLike& l2_norm_clip);

// count + 1, unless that would overflow.
Array safe_increment(const ArrayLike& count);
// The Euclidean norm or the root mean square, but at least `least`, with a finite derivative at 0.
Array safe_norm(const ArrayLike& x, const ArrayLike& least);
Array safe_root_mean_squares(const ArrayLike& x, const ArrayLike& least);

}  // namespace lisse::optim
