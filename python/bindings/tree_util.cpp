// PyTreeDef, and the functions that lisse.tree_util is written with.
#include "base/format.h"
#include "bind.h"
#include "tree.h"

namespace lisse::python {
namespace {

using Form = NodeKind::Form;
using Objects = std::vector<nb::object>;

void append_nodes(TreeDef& into, const TreeDef& from, size_t begin, size_t end) {
  for (size_t i = begin; i < end; ++i) {
    const TreeDef::Node& node = from.nodes()[i];
    node.kind == nullptr ? into.add_leaf() : into.add_node(node.kind, node.children);
  }
}

std::vector<TreeDef> children(const TreeDef& tree) {
  std::vector<TreeDef> result;
  for (size_t at = 1; at < tree.nodes().size(); at += result.back().nodes().size()) {
    append_nodes(result.emplace_back(), tree, at, tree.subtree_end(at));
  }
  return result;
}

TreeDef compose(const TreeDef& outer, const TreeDef& inner) {
  TreeDef result;
  for (const TreeDef::Node& node : outer.nodes()) {
    node.kind == nullptr ? append_nodes(result, inner, 0, inner.nodes().size())
                         : result.add_node(node.kind, node.children);
  }
  return result;
}

TreeDef tuple_structure(const std::vector<TreeDef>& items) {
  TreeDef result;
  result.add_node(NodeKind::plain(Form::kTuple), items.size());
  for (const TreeDef& item : items) append_nodes(result, item, 0, item.nodes().size());
  return result;
}

nb::object node_data(const TreeDef& tree) {
  if (tree.nodes()[0].kind == nullptr) return nb::none();
  const NodeKind& kind = NodeKind::of(tree.nodes()[0].kind);
  return nb::make_tuple(kind.type(), kind.form() == Form::kDict ? nb::list(kind.data()) : nb::borrow(kind.data()));
}

// The inverse of node_data.
NodeKind::Pointer make_kind(nb::handle type, nb::handle data, size_t children) {
  const auto kind = [&](Form form, nb::object held) {
    return std::make_shared<NodeKind>(form, type, std::move(held), children, false);
  };
  if (type.is(&PyTuple_Type)) return NodeKind::plain(Form::kTuple);
  if (type.is(&PyList_Type)) return NodeKind::plain(Form::kList);
  if (type.is(Py_TYPE(Py_None)) && children == 0) return NodeKind::plain(Form::kNone);
  if (type.is(&PyDict_Type) && to_tuple(data).size() == children) return kind(Form::kDict, to_tuple(data));
  if (const TreeClass* entry = find_tree_class(type)) {
    return kind(Form::kRegistered, entry->fields.is_valid() ? to_tuple(data) : nb::borrow(data));
  }
  if (is_container_type(type) && nb::hasattr(type, "_fields")) return kind(Form::kNamedTuple, nb::none());
  throw TreeError(fmt::format("{} isn't a tree node with {} children", repr_of(type), children));
}

// Raised whenever the arguments of _restore_tree change meaning. Every earlier version must still load.
constexpr int64_t kTreePickleVersion = 1;

nb::object reduce_tree(const TreeDef& tree) {
  nb::list nodes;
  for (const TreeDef::Node& node : tree.nodes()) {
    if (node.kind == nullptr) {
      nodes.append(nb::none());
      continue;
    }
    const NodeKind& kind = NodeKind::of(node.kind);
    nodes.append(nb::make_tuple(kind.type(), kind.data(), node.children));
  }
  return nb::make_tuple(nb::module_::import_("lisse._core").attr("_restore_tree"),
                        nb::make_tuple(kTreePickleVersion, nodes));
}

TreeDef restore_tree(int64_t version, const nb::list& nodes) {
  if (version != kTreePickleVersion) {
    throw FileError(fmt::format("a pickled PyTreeDef has version {}, which this Lisse can't read", version));
  }
  TreeDef tree;
  int64_t pending = 1;
  for (const nb::handle node : to_tuple(nodes)) {
    const int64_t count = node.is_none() ? 0 : to_int(node[2]);
    if (pending == 0 || count < 0 || count > static_cast<int64_t>(nodes.size())) break;
    node.is_none() ? tree.add_leaf() : tree.add_node(make_kind(nb::object(node[0]), nb::object(node[1]), count), count);
    pending += count - 1;
  }
  if (pending != 0 || tree.nodes().size() != nodes.size()) throw FileError("a pickled PyTreeDef is damaged");
  return tree;
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? visit_references(*nb::inst_ptr<TreeDef>(self), visit, arg) : 0;
}

void bind_tree_def(Scope& m) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {}};
  const nb::class_<TreeDef> type(m.object(), "PyTreeDef", "The structure of a tree, apart from its leaves.",
                                 nb::type_slots(slots));
  Scope def(type);
  def.def_property("num_leaves", "(self) -> int", "The number of leaves.",
                   [](const TreeDef& tree) { return static_cast<int64_t>(tree.num_leaves()); });
  def.def_property("num_nodes", "(self) -> int", "The number of containers and leaves.",
                   [](const TreeDef& tree) { return static_cast<int64_t>(tree.nodes().size()); });
  def.def("unflatten", "(self, leaves: Iterable[Any]) -> PyTree", "The tree with this structure and these leaves.",
          [](const TreeDef& tree, Objects leaves) { return unflatten(tree, std::move(leaves)); });
  def.def("flatten_up_to", "(self, tree: PyTree, what: str = 'flatten_up_to') -> list[Any]",
          "The subtrees that stand where this structure has leaves. `what` names the operation in errors.",
          flatten_up_to);
  def.def("children", "(self) -> list[PyTreeDef]", "The structures directly below the root.", children);
  def.def("compose", "(self, inner: PyTreeDef) -> PyTreeDef", "This structure with `inner` in place of each leaf.",
          compose);
  def.def("node_data", "(self) -> tuple[type, Any] | None", "The root's class and static data; None for a leaf.",
          node_data);
  def.def("_path_to_leaf", "(self, leaf: int) -> str", "The way to a leaf, as text.",
          [](const TreeDef& tree, int64_t leaf) {
            if (static_cast<size_t>(leaf) >= tree.num_leaves())
              throw IndexError(fmt::format("there is no leaf {}", leaf));
            return tree.path_to_leaf(leaf);
          });
  def.def("__eq__", "(self, other: object, /) -> bool", "", [](const TreeDef& tree, nb::handle other) {
    return nb::isinstance<TreeDef>(other) && tree == nb::cast<const TreeDef&>(other);
  });
  def.def("__hash__", "(self) -> int", "", [](const TreeDef& tree) { return static_cast<int64_t>(tree.hash()); });
  def.def("__repr__", "(self) -> str", "", [](const TreeDef& tree) { return "PyTreeDef(" + to_string(tree) + ")"; });
  def.def("__reduce__", "(self) -> tuple[Any, ...]", "", reduce_tree);
  m.def("_restore_tree", "(version: int, nodes: list[Any]) -> PyTreeDef",
        "Rebuilds a pickled PyTreeDef. Stored files refer to this name.", restore_tree);
}

nb::handle or_null(nb::handle object) { return object.is_none() ? nb::handle() : object; }

void bind_functions(Scope& m) {
  m.def("flatten", "(tree: PyTree, is_leaf: Callable[[Any], bool] | None = None) -> tuple[list[Any], PyTreeDef]",
        "The leaves of a tree, left to right, and its structure.", [](nb::handle tree, nb::handle is_leaf) {
          FlatTree flat = flatten(tree, {.is_leaf = or_null(is_leaf)});
          return std::pair(std::move(flat.leaves), std::move(flat.structure));
        });
  m.def("flatten_with_paths",
        "(tree: PyTree, is_leaf: Callable[..., bool] | None, is_leaf_takes_path: bool) "
        "-> tuple[list[Any], list[Any], PyTreeDef]",
        "The key paths, the leaves and the structure.", [](nb::handle tree, nb::handle is_leaf, bool takes_path) {
          FlatTree flat = flatten(tree, {.is_leaf = or_null(is_leaf), .is_leaf_takes_path = takes_path, .paths = true});
          return std::tuple(std::move(flat.paths), std::move(flat.leaves), std::move(flat.structure));
        });
  m.def("flatten_one_level", "(tree: PyTree) -> tuple[Sequence[Any], Sequence[Any], Any]",
        "The keys and the children of a container, and its static data.", [](nb::handle tree) {
          const OpenedNode node = open_node(tree);
          if (node.kind == nullptr) throw TreeError(fmt::format("{} is a leaf, not a container", describe(tree)));
          const NodeKind& kind = NodeKind::of(node.kind);
          return nb::make_tuple(kind.keys(tree, node.size()), node.children, kind.data());
        });
  m.def("flatten_traced", "(tree: PyTree) -> tuple[list[Any], PyTreeDef]",
        "Flattens as transforms do: functions and strings become part of the structure.", [](nb::handle tree) {
          FlatTree flat = flatten(tree, {.statics = true});
          return std::pair(std::move(flat.leaves), std::move(flat.structure));
        });
  m.def("flatten_arrays", "(tree: PyTree, what: str) -> tuple[list[Array], PyTreeDef]",
        "flatten_traced, with each leaf as an Array. `what` names the tree in errors.",
        [](nb::handle tree, const std::string& what) {
          FlatTree flat = flatten(tree, {.statics = true});
          Arrays arrays = leaf_arrays(flat, what);
          widen_bare_floats(flat.leaves, arrays);
          return std::pair(std::move(arrays), std::move(flat.structure));
        });
  m.def("leaves_under_prefix", "(prefix: PyTreeDef, full: PyTreeDef, what: str) -> tuple[int, ...]",
        "For each leaf of a prefix, the number of leaves of the full tree under it.", leaves_under_prefix);
  m.def("tuple_structure", "(items: Iterable[PyTreeDef]) -> PyTreeDef", "The structure of a tuple.", tuple_structure);
  m.def("is_container_type", "(cls: type) -> bool", "Whether instances are nodes, not leaves.", is_container_type);
  m.def("keep_numbers_static_in", "(cls: type) -> None",
        "Transforms won't trace the Python numbers inside its instances.", keep_numbers_static_in);
  m.def("register_class",
        "(cls: type, flatten: Callable[..., Any], unflatten: Callable[..., Any], "
        "flatten_with_keys: Callable[..., Any] | None) -> None",
        "Makes a class a container.",
        [](nb::handle type, const nb::callable& flatten, const nb::callable& unflatten, nb::handle with_keys) {
          register_tree_class(type, {flatten, unflatten, nb::borrow(or_null(with_keys)), {}, {}});
        });
  m.def("register_fields", "(cls: type, data_fields: tuple[str, ...], meta_fields: tuple[str, ...]) -> None",
        "Makes a class a container of its attributes.",
        [](nb::handle type, const nb::tuple& data, const nb::tuple& meta) {
          const nb::object fields = data + meta;
          for (const nb::handle name : fields) to_text(name);  // they will be passed as keywords
          register_tree_class(type, {{}, {}, {}, data, fields});
        });
}

const Registration tree_util_names("", [](Scope& m) {
  bind_tree_def(m);
  bind_functions(m);
});

}  // namespace
}  // namespace lisse::python
