#include "tree.h"

#include <algorithm>

#include "base/format.h"
#include "bind.h"

namespace lisse::python {
namespace {

constexpr size_t kDeepestTree = 10'000;
// Cycles are looked for only below this depth, which real trees rarely reach.
constexpr size_t kShallowTree = 32;

PyTypeObject* model_type = nullptr;
PyTypeObject* only_arrays_type = nullptr;

// Whether a leaf is something that transforms pass along untraced. An arbitrary object isn't, even if it is callable:
// jit would go on using the attributes that it had on the first call.
bool is_static_leaf(nb::handle leaf) {
  if (is_array_like(leaf)) return false;
  if (PyUnicode_Check(leaf.ptr()) || PyBytes_Check(leaf.ptr()) || leaf.is(Py_Ellipsis)) return true;
  if (PyCallable_Check(leaf.ptr()) != 0 && nb::hasattr(leaf, "__name__")) return true;
  static const nb::handle other_types =
      nb::make_tuple(nb::module_::import_("functools").attr("partial"), nb::module_::import_("enum").attr("Enum"),
                     nb::module_::import_("numpy").attr("dtype"))
          .release();
  return nb::isinstance(leaf, other_types);
}

// The containers that a walk is inside, outermost first.
class Walk {
 public:
  Walk() { levels_.reserve(4); }

  void enter(nb::handle container, nb::object children, nb::object keys = {}) {
    if (levels_.size() >= kShallowTree) require_finite(container);
    const Py_ssize_t size = PySequence_Fast_GET_SIZE(children.ptr());
    levels_.push_back({nb::borrow(container), std::move(children), std::move(keys), size});
  }

  // The next object in depth-first order, or null at the end.
  nb::object next() {
    while (!levels_.empty() && levels_.back().visited == levels_.back().size) levels_.pop_back();
    if (levels_.empty()) return {};
    Level& level = levels_.back();
    if (PySequence_Fast_GET_SIZE(level.children.ptr()) != level.size) {
      throw TreeError("a list changed its length while it was being flattened");
    }
    return nb::borrow(PySequence_Fast_ITEMS(level.children.ptr())[level.visited++]);
  }

  bool is_inside(PyTypeObject* type) const {
    const auto has_type = [type](const Level& level) { return PyObject_TypeCheck(level.container.ptr(), type) != 0; };
    return type != nullptr && std::any_of(levels_.begin(), levels_.end(), has_type);
  }

  // The keys that lead to the object last returned.
  nb::object path() const {
    nb::list keys;
    for (const Level& level : levels_) keys.append(level.keys[level.visited - 1]);
    return to_tuple(keys);
  }

 private:
  struct Level {
    nb::object container, children, keys;
    Py_ssize_t size, visited = 0;
  };

  void require_finite(nb::handle container) const {
    for (const Level& level : levels_) {
      if (level.container.is(container)) {
        throw TreeError(fmt::format("a {} contains itself, so it isn't a tree", Py_TYPE(container.ptr())->tp_name));
      }
    }
    if (levels_.size() == kDeepestTree)
      throw TreeError(fmt::format("a tree is more than {} levels deep", kDeepestTree));
  }

  std::vector<Level> levels_;
};

// Whether the leaf that a walk has reached becomes part of the structure.
bool stays_static(nb::handle leaf, const Walk& walk, bool must_hash) {
  if (is_number(leaf)) return walk.is_inside(only_arrays_type) || walk.is_inside(model_type);
  if (is_static_leaf(leaf)) return true;
  if (is_array_like(leaf) || is_numpy(leaf) || !walk.is_inside(only_arrays_type)) return false;
  if (must_hash && Py_TYPE(leaf.ptr())->tp_hash == PyObject_HashNotImplemented) {
    throw DTypeError(fmt::format("what isn't an array is static, so it must be hashable, but it is {}", describe(leaf)),
                     {.hint = "use tuples, frozensets and frozen dataclasses for static values"});
  }
  return true;
}

const Registration tree_names("", [](Scope& m) {
  m.def("trace_only_arrays_in", "(cls: type) -> None", "Transforms leave all else inside its instances static.",
        [](nb::handle type) {
          if (PyType_Check(type.ptr()) == 0) throw WrongType("a class", type);
          only_arrays_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
        });
});

std::string describe_level(const TreeDef::Node& node) {
  return node.kind == nullptr ? "a leaf" : node.kind->describe(std::vector<std::string>(node.children, "*"));
}

void require_same_level(const TreeDef& expected, size_t at, const TreeDef::Node& found, const std::string& what) {
  const TreeDef::Node& node = expected.nodes()[at];
  if (found.kind != nullptr && found.children == node.children && node.kind->equals(*found.kind)) return;
  const std::string path = expected.path_to_node(at);
  throw TreeError(fmt::format("{}: the structures differ at {}", what, path.empty() ? "the root" : path),
                  {.detail = fmt::format("one has {}, the other {}", describe_level(node), describe_level(found)),
                   .hint = "the trees must have one structure; tree.structure shows that of each"});
}

template <class Leaves, class Convert>
nb::object assemble(const TreeDef& structure, Leaves& leaves, const Convert& convert) {
  if (leaves.size() != structure.num_leaves()) {
    throw TreeError(fmt::format("a structure with {} leaves was given {}", structure.num_leaves(), leaves.size()),
                    {.detail = fmt::format("the structure is {}", to_string(structure))});
  }
  struct Open {
    const TreeDef::Node* node;
    size_t end;  // the size of `finished` once all its children are there
  };
  SmallVector<Open, 16> open;
  std::vector<nb::object> finished;
  finished.reserve(structure.nodes().size());
  size_t next_leaf = 0;
  for (const TreeDef::Node& node : structure.nodes()) {
    if (node.kind == nullptr) {
      finished.push_back(convert(std::move(leaves[next_leaf++])));
    } else {
      open.push_back({&node, finished.size() + node.children});
    }
    for (; !open.empty() && open.back().end == finished.size(); open.pop_back()) {
      const TreeDef::Node& parent = *open.back().node;
      const size_t first = finished.size() - parent.children;
      nb::object built = NodeKind::of(parent.kind).build(finished.data() + first, parent.children);
      finished.resize(first);
      finished.push_back(std::move(built));
    }
  }
  return std::move(finished.at(0));
}

}  // namespace

void keep_numbers_static_in(nb::handle type) {
  if (PyType_Check(type.ptr()) == 0) throw WrongType("a class", type);
  model_type = reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
}

void flatten(nb::handle tree, const FlattenOptions& options, FlatTree& flat) {
  Walk walk;
  for (nb::object object = nb::borrow(tree); object.is_valid(); object = walk.next()) {
    const bool stops =
        options.is_leaf.is_valid() &&
        to_bool(options.is_leaf_takes_path ? options.is_leaf(walk.path(), object) : options.is_leaf(object));
    if (!stops && as_array(object) == nullptr) {
      if (OpenedNode node = open_node(object, options.exact); node.kind != nullptr) {
        const size_t size = node.size();
        walk.enter(object, std::move(node.children),
                   options.paths ? NodeKind::of(node.kind).keys(object, size) : nb::object());
        flat.structure.add_node(std::move(node.kind), size);
        continue;
      }
      if (options.statics && stays_static(object, walk, options.exact)) {
        flat.structure.add_node(NodeKind::constant(object, options.exact), 0);
        continue;
      }
    }
    flat.structure.add_leaf();
    flat.leaves.push_back(std::move(object));
    if (options.paths) flat.paths.push_back(walk.path());
  }
}

FlatTree flatten(nb::handle tree, const FlattenOptions& options) {
  FlatTree flat;
  flatten(tree, options, flat);
  return flat;
}

nb::object unflatten(const TreeDef& structure, std::vector<nb::object> leaves) {
  return assemble(structure, leaves, [](nb::object leaf) { return leaf; });
}

nb::object unflatten(const TreeDef& structure, Arrays leaves) { return assemble(structure, leaves, wrap); }

std::vector<nb::object> flatten_up_to(const TreeDef& structure, nb::handle tree, const std::string& what) {
  std::vector<nb::object> subtrees;
  Walk walk;
  nb::object object = nb::borrow(tree);
  for (size_t at = 0; at < structure.nodes().size(); ++at, object = walk.next()) {
    const TreeDef::Node& expected = structure.nodes()[at];
    if (expected.kind == nullptr) {
      subtrees.push_back(std::move(object));
    } else if (NodeKind::of(expected.kind).form() != NodeKind::Form::kStatic) {
      OpenedNode node = open_node(object);
      require_same_level(structure, at, {node.kind, node.kind == nullptr ? 0 : node.size()}, what);
      walk.enter(object, std::move(node.children));
    }
  }
  return subtrees;
}

Ints leaves_under_prefix(const TreeDef& prefix, const TreeDef& full, const std::string& what) {
  Ints counts;
  for (size_t at = 0, position = 0; at < prefix.nodes().size(); ++at) {
    if (prefix.nodes()[at].kind != nullptr) {
      require_same_level(prefix, at, full.nodes()[position++], what);
      continue;
    }
    counts.push_back(0);
    for (const size_t end = full.subtree_end(position); position < end; ++position) {
      if (full.nodes()[position].kind == nullptr) ++counts.back();
    }
  }
  return counts;
}

Arrays leaf_arrays(const FlatTree& flat, const std::string& what) {
  Arrays arrays;
  arrays.reserve(flat.leaves.size());
  for (const nb::object& leaf : flat.leaves) {
    if (!is_array_like(leaf)) {
      const std::string path = flat.structure.path_to_leaf(arrays.size());
      throw DTypeError(
          fmt::format("{}{} is {}, which can't be traced", what, path.empty() ? "" : ", at " + path + ",",
                      describe(leaf)),
          {.detail = "a leaf must be an array or a number, or else a function or a string, which is static",
           .hint = "register its class with tree_util, or make it a static argument of jit"});
    }
    arrays.push_back(to_array(leaf));
  }
  return arrays;
}

void widen_bare_floats(const std::vector<nb::object>& leaves, Arrays& arrays) {
  if (std::none_of(arrays.begin(), arrays.end(), [](const Array& x) { return real_dtype(x.dtype()) == float64; }))
    return;
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (is_number(leaves[i]) && arrays[i].dtype() == float32)
      arrays[i] = Array::scalar(to_scalar(leaves[i]), {float64, true});
  }
}

}  // namespace lisse::python
