// Whole Python trees, as leaves and a TreeDef. Nothing here recurses, so depth costs no stack.
#pragma once

#include "tree_node.h"

namespace lisse::python {

struct FlatTree {
  TreeDef structure;
  std::vector<nb::object> leaves;
  std::vector<nb::object> paths;  // one for each leaf, if asked for
};

struct FlattenOptions {
  nb::handle is_leaf{};  // may be null
  bool is_leaf_takes_path = false;
  bool paths = false;
  bool statics = false;  // functions, strings and the like become part of the structure, as transforms want
  bool exact = false;    // the structure will be a cache key
};

// Makes `statics` also cover the Python numbers inside instances of this class: a model's rates and flags.
void keep_numbers_static_in(nb::handle type);

// Appends to `flat`, so that several trees can be the children of one node.
void flatten(nb::handle tree, const FlattenOptions& options, FlatTree& flat);
FlatTree flatten(nb::handle tree, const FlattenOptions& options);
nb::object unflatten(const TreeDef& structure, std::vector<nb::object> leaves);
nb::object unflatten(const TreeDef& structure, Arrays leaves);

// The subtrees of `tree` that stand where `structure` has leaves. `what` names the operation in errors.
std::vector<nb::object> flatten_up_to(const TreeDef& structure, nb::handle tree, const std::string& what);
// For each leaf of `prefix`, the number of leaves of `full` under it.
Ints leaves_under_prefix(const TreeDef& prefix, const TreeDef& full, const std::string& what);

// The leaves as arrays. An error names the leaf's place in `what`, such as "the result of jit(f)".
Arrays leaf_arrays(const FlatTree& flat, const std::string& what);
// If any of `arrays` holds float64 numbers, the Python floats among its `leaves` keep all their digits too. They stay
// weak, so they still give way to float32.
void widen_bare_floats(const std::vector<nb::object>& leaves, Arrays& arrays);

}  // namespace lisse::python
