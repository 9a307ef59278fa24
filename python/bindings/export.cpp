// lisse.export, on flat lists of arrays. python/lisse/export adds the trees.
#include "base/format.h"
#include "export/exported.h"
#include "files.h"
#include "flat.h"
#include "host_data.h"
#include "sizes.h"
#include "transforms/masks.h"
#include "tree.h"

namespace lisse::python {
namespace {

using exporting::Outline;
using exporting::OutlineNode;
using Form = OutlineNode::Form;

// The value that `text` spells, if it is a literal of either language.
nb::object literal_or(const std::string& text, const nb::object& otherwise) {
  constexpr size_t kLongestLiteral = 1 << 16;
  if (text == "true" || text == "false") return nb::bool_(text == "true");
  try {
    if (text.size() <= kLongestLiteral) return nb::module_::import_("ast").attr("literal_eval")(to_python(text));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
  }
  return otherwise;
}

NodeKind::Pointer dict_kind(const Outline& outline, size_t node) {
  nb::list keys;
  for (size_t child = node + 1; keys.size() < outline[node].children; child = exporting::subtree_end(outline, child)) {
    const std::string& step = outline[child].step;
    const nb::object name = to_python(exporting::key_of(step));
    keys.append(step.starts_with('[') ? literal_or(step.substr(1, step.size() - 2), name) : name);
  }
  return std::make_shared<NodeKind>(NodeKind::Form::kDict, nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type)),
                                    to_tuple(keys), keys.size(), false);
}

// A Python tree for an outline. An object's class isn't stored, so it becomes a dict, unless `borrow` adds its nodes.
TreeDef structure_of(const Outline& outline, const std::function<bool(size_t node, TreeDef& tree)>& borrow = {}) {
  TreeDef tree;
  for (size_t i = 0; i < outline.size();) {
    const OutlineNode& node = outline[i];
    if (borrow && borrow(i, tree)) {
      i = exporting::subtree_end(outline, i);
      continue;
    }
    if (node.form == Form::kArray) {
      tree.add_leaf();
    } else if (node.form == Form::kValue) {
      const nb::object value = literal_or(node.text, nb::none());
      tree.add_node(value.is_none() ? NodeKind::plain(NodeKind::Form::kNone) : NodeKind::constant(value, false), 0);
    } else if (node.form == Form::kTuple || node.form == Form::kList) {
      tree.add_node(NodeKind::plain(node.form == Form::kTuple ? NodeKind::Form::kTuple : NodeKind::Form::kList),
                    node.children);
    } else {
      tree.add_node(dict_kind(outline, i), node.children);
    }
    ++i;
  }
  return tree;
}

// An object that had the structure of an argument when it was exported has that of the same argument now.
TreeDef result_structure(const Exported::State& state, const TreeDef& arguments, const Outline& given) {
  const std::vector<std::string> stored_paths = exporting::paths_of(state.arguments),
                                 paths = exporting::paths_of(given);
  std::map<std::string_view, size_t> places;
  for (size_t i = paths.size(); i-- > 0;) places[paths[i]] = i;
  return structure_of(state.result, [&](size_t node, TreeDef& tree) {
    const Outline& result = state.result;
    const auto place = result[node].source < 0 ? places.end() : places.find(stored_paths[result[node].source]);
    if (place == places.end()) return false;
    const size_t first = place->second, count = exporting::subtree_end(given, first) - first;
    for (size_t i = 0; i < count; ++i) {
      const OutlineNode &a = result[node + i], &b = given[first + i];
      if (a.children != b.children || (a.form == Form::kArray) != (b.form == Form::kArray)) return false;
      if (i > 0 && exporting::key_of(a.step) != exporting::key_of(b.step)) return false;
    }
    for (const TreeDef::Node& each : Span(arguments.nodes()).from(first).first(count))
      each.kind == nullptr ? tree.add_leaf() : tree.add_node(each.kind, each.children);
    return true;
  });
}

std::pair<Ints, TreeDef> plan_call(const Exported& exported, const TreeDef& arguments) {
  const Outline given = exporting::outline_of(arguments);
  const std::vector<size_t> order = exported.state().match(given);
  return {Ints(order.begin(), order.end()), result_structure(exported.state(), arguments, given)};
}

// Numbers, and 64-bit data from NumPy, go straight to the exported dtype, and so keep their digits.
Arrays call_flat(const Exported& exported, const nb::list& leaves) {
  Arrays arrays;
  for (const nb::handle leaf : leaves) {
    const size_t i = arrays.size();
    std::optional<DType> dtype;
    if (i < exported.in_avals().size() && is_array_like(leaf)) {
      const DType wanted = exported.in_avals()[i].dtype;
      if (is_numpy(leaf) ? numpy_dtype(leaf) == wanted : is_number(leaf) && is_inexact(wanted)) dtype = wanted;
    }
    arrays.push_back(to_array(leaf, dtype));
  }
  return exported.call_flat(arrays);
}

Exported deserialize(nb::handle data) {
  Py_buffer view;
  if (PyObject_GetBuffer(data.ptr(), &view, PyBUF_SIMPLE) != 0) {
    PyErr_Clear();
    throw WrongType("bytes", data);
  }
  const std::unique_ptr<Py_buffer, void (*)(Py_buffer*)> held(&view, PyBuffer_Release);
  return Exported::deserialize({static_cast<const char*>(view.buf), static_cast<size_t>(view.len)});
}

void bind_exported(Scope& m) {
  Scope type(nb::class_<Exported>(m.object(), "Exported", "A traced function, from arrays to arrays."));
  type.def_property("fun_name", "(self) -> str", "", [](const Exported& e) { return e.fun_name(); });
  constexpr const char *kTypes = "(self) -> list[tuple[tuple[int, ...], DType, bool]]", *kNames = "(self) -> list[str]";
  type.def_property("in_avals", kTypes, "", [](const Exported& e) { return e.in_avals(); });
  type.def_property("out_avals", kTypes, "", [](const Exported& e) { return e.out_avals(); });
  type.def_property("in_names", kNames, "", [](const Exported& e) { return e.in_names(); });
  type.def_property("out_names", kNames, "", [](const Exported& e) { return e.out_names(); });
  type.def(
      "structures", "(self) -> tuple[Any, Any]", "Of (args, kwargs) and of the result, with dicts for objects.",
      [](const Exported& e) { return std::pair(structure_of(e.state().arguments), structure_of(e.state().result)); });
  type.def("plan_call", "(self, arguments: Any) -> tuple[tuple[int, ...], Any]",
           "For arguments of this structure: which leaf each input is, and the structure of the result.", plan_call);
  type.def("call", "(self, leaves: list[Any]) -> list[Array]", "", call_flat);
  type.def("serialize", "(self) -> bytes", "", [](const Exported& e) {
    const std::string bytes = e.serialize();
    return nb::object(nb::bytes(bytes.data(), bytes.size()));
  });
  type.def("save", "(self, path: str | os.PathLike[str]) -> None", "",
           [](const Exported& e, nb::handle path) { e.save(to_path(path)); });
  type.def(
      "compile_to", "(self, folder: str | os.PathLike[str], sizes: dict[str, int], name: str, target: str) -> str", "",
      [](const Exported& e, nb::handle folder, const std::map<std::string, int64_t>& sizes, const std::string& name,
         const std::string& target) { return e.compile_to(to_path(folder), {sizes, name, target}); });
  type.def("save_onnx", "(self, path: str | os.PathLike[str]) -> None", "",
           [](const Exported& e, nb::handle path) { e.save_onnx(to_path(path)); });
  type.def("mlir_module", "(self, sizes: dict[str, int]) -> str", "",
           [](const Exported& e, const std::map<std::string, int64_t>& sizes) { return e.mlir_module(sizes); });
}

const Registration export_names("export", [](Scope& m) {
  bind_exported(m);
  m.def("export",
        "(f: Callable[[list[Array]], list[Array]], arguments: Any, types: list[Any], result: Callable[[], Any], "
        "name: str, parameters: Sequence[str]) -> Exported",
        "Traces f. `arguments` and `result()` are structures.",
        [](const flat::Function& f, const TreeDef& arguments, const std::vector<ArrayType>& types, nb::handle result,
           const std::string& name, const std::vector<std::string>& parameters) {
          const auto structure = [&]() -> TreeDef { return Caster<TreeDef>::load(result()); };
          return exporting::export_flat(f, arguments, types, structure, name, parameters);
        });
  m.def("deserialize", "(data: bytes | bytearray | memoryview) -> Exported", "From bytes.", deserialize);
  m.def("load", "(path: str | os.PathLike[str]) -> Exported", "From a file.",
        [](nb::handle path) { return Exported::load(to_path(path)); });

  m.def("scope_of", "(constraints: Sequence[str]) -> int", "The number of a list of constraints.",
        [](const std::vector<std::string>& texts) {
          Constraints all;
          for (const std::string& text : texts) all = concatenated(all, parse_constraint(text));
          return scope_of(all);
        });
  m.def("parse_shape", "(text: str, scope: int, like: Shape | None) -> tuple[Any, ...]", "A shape from its text.",
        [](const std::string& text, int64_t scope, const std::optional<Shape>& like) {
          return parse_shape(text, scope, like);
        });
  m.def("min_dim", "(a: Any, b: Any) -> Any", "The lesser size.", [](Size a, Size b) { return min_size(a, b); });
  m.def("max_dim", "(a: Any, b: Any) -> Any", "The greater size.", [](Size a, Size b) { return max_size(a, b); });
});

}  // namespace
}  // namespace lisse::python
