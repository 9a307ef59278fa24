// The call of a jitted function: flatten, find the compiled code, run it, rebuild the result.
#include "base/format.h"
#include "bind.h"
#include "lisse/detail/jit_cache.h"
#include "lisse/flat.h"
#include "lisse/performance.h"
#include "tree.h"

namespace lisse::python {
namespace {

using Form = NodeKind::Form;

constexpr FlattenOptions kForCache{.statics = true, .exact = true};

// Some of a function's arguments, by position and by keyword.
struct Selection {
  Ints positions;  // may count from the end
  nb::object names;

  bool has(size_t position, size_t count) const {
    const auto index = static_cast<int64_t>(position);
    return positions.contains(index) || positions.contains(index - static_cast<int64_t>(count));
  }
  bool has(nb::handle name) const { return PySequence_Contains(names.ptr(), name.ptr()) == 1; }
};

class JitCache {
 public:
  JitCache(const std::string& name, Selection statics, Selection donated, detail::JitCache::Options options, bool tunes)
      : name_(name),
        statics_(std::move(statics)),
        donated_(std::move(donated)),
        cache_(name, std::move(options)),
        tunes_(tunes) {}

  nb::object call(nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
    // The signature is the structure of (args, kwargs), with None for no kwargs.
    Call call;
    TreeDef& signature = call.flat.structure;
    signature.add_node(NodeKind::plain(Form::kTuple), 2);
    signature.add_node(NodeKind::plain(Form::kTuple), args.size());
    for (size_t i = 0; i < args.size(); ++i) {
      add_argument(call, PyTuple_GET_ITEM(args.ptr(), i), statics_.has(i, args.size()), donated_.has(i, args.size()),
                   {i, {}});
    }
    if (kwargs.size() == 0) {
      signature.add_node(NodeKind::plain(Form::kNone), 0);
    } else {
      const OpenedNode node = open_node(kwargs);
      signature.add_node(node.kind, node.size());
      for (size_t i = 0; i < node.size(); ++i) {
        const nb::handle name = PyTuple_GET_ITEM(NodeKind::of(node.kind).data().ptr(), i);
        add_argument(call, PyTuple_GET_ITEM(node.children.ptr(), i), statics_.has(name), donated_.has(name), {0, name});
      }
    }
    if (call.has_host_data) widen_bare_floats(call.flat.leaves, call.arrays);
    if (!call.donated.empty()) call.donated.resize(call.arrays.size());

    const struct {
      nb::handle function;
      const TreeDef& signature;
    } traced{function, signature};  // two captures fit in a std::function without allocating
    const Tuning tuning(tunes_);
    detail::JitCache::Result result = cache_.call(
        [this, &traced](const Arrays& tracers) { return trace(traced.function, traced.signature, tracers); }, signature,
        call.arrays, call.donated);
    return unflatten(*static_cast<const TreeDef*>(result.structure.get()), std::move(result.leaves));
  }

  detail::JitCache& entries() { return cache_; }

 private:
  struct Call {
    FlatTree flat;
    Arrays arrays;
    std::vector<bool> donated;
    bool has_host_data = false;
  };
  struct Place {
    size_t position;
    nb::handle keyword;
  };

  std::string describe_argument(Place place) const {
    return fmt::format("argument {} of jit({})",
                       place.keyword ? repr_of(place.keyword) : std::to_string(place.position), name_);
  }

  void add_argument(Call& call, nb::handle value, bool is_static, bool is_donated, Place place) const {
    if (is_static) return call.flat.structure.add_node(static_argument(value, place), 0);
    const size_t first = call.arrays.size();
    flatten(value, kForCache, call.flat);
    call.arrays.reserve(call.flat.leaves.capacity());
    for (size_t i = first; i < call.flat.leaves.size(); ++i) {
      const nb::handle leaf = call.flat.leaves[i];
      if (const Array* array = as_array(leaf)) {
        call.arrays.push_back(*array);
        continue;
      }
      if (!is_array_like(leaf))
        leaf_arrays(flatten(value, kForCache), describe_argument(place));  // throws, with a path
      call.arrays.push_back(to_array(leaf));
      call.has_host_data = true;
    }
    if (!is_donated) return;
    call.donated.resize(first);
    call.donated.resize(call.arrays.size(), true);
  }

  NodeKind::Pointer static_argument(nb::handle value, Place place) const {
    try {
      return NodeKind::constant(value, true);
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_TypeError)) throw;
      throw DTypeError(
          fmt::format("{} is static, so it must be hashable, but it is {}", describe_argument(place), describe(value)),
          {.detail = to_text(nb::str(error.value())),
           .hint = "use tuples and frozen dataclasses for static values; let arrays be traced"});
    }
  }

  detail::JitCache::Result trace(nb::handle function, const TreeDef& signature, const Arrays& tracers) const {
    const nb::object arguments = unflatten(signature, tracers);
    PyObject* kwargs = PyTuple_GET_ITEM(arguments.ptr(), 1);
    const nb::object result = checked(
        PyObject_Call(function.ptr(), PyTuple_GET_ITEM(arguments.ptr(), 0), kwargs == Py_None ? nullptr : kwargs));
    FlatTree flat = flatten(result, {.statics = true});
    Arrays leaves = leaf_arrays(flat, fmt::format("the result of jit({})", name_));
    return {std::move(leaves), std::make_shared<const TreeDef>(std::move(flat.structure))};
  }

  std::string name_;
  Selection statics_, donated_;
  detail::JitCache cache_;
  bool tunes_;
};

// Static arguments often refer back to the function, as `self` does, so the collector must see them.
int traverse_jitted(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  int result = 0;
  if (!nb::inst_ready(self)) return result;
  nb::inst_ptr<JitCache>(self)->entries().visit([&](const TreeDef& signature, const void* structure) {
    if (result == 0) result = visit_references(signature, visit, arg);
    if (result == 0 && structure != nullptr)
      result = visit_references(*static_cast<const TreeDef*>(structure), visit, arg);
  });
  return result;
}

int clear(PyObject* self) {
  nb::inst_ptr<JitCache>(self)->entries().clear();
  return 0;
}

// The collector doesn't see `name_of_path`, so that must not refer to the function.
nb::object make_cache(const std::string& name, nb::handle name_of_path, Ints static_positions,
                      const nb::tuple& static_names, Ints donated_positions, const nb::tuple& donated_names,
                      bool fullgraph, bool tune) {
  const auto name_in_log = [name_of_path = nb::borrow(name_of_path)](const std::string& path) {
    return to_text(name_of_path(to_python(path)));
  };
  nb::object self = nb::inst_alloc(nb::type<JitCache>());
  new (nb::inst_ptr<JitCache>(self))
      JitCache(name, {std::move(static_positions), static_names}, {std::move(donated_positions), donated_names},
               {fullgraph, name_in_log}, tune);
  nb::inst_mark_ready(self);
  return self;
}

const Registration jit_names("", [](Scope& m) {
  static PyType_Slot slots[] = {
      {Py_tp_traverse, reinterpret_cast<void*>(traverse_jitted)}, {Py_tp_clear, reinterpret_cast<void*>(clear)}, {}};
  const nb::class_<JitCache> type(m.object(), "JitCache", "The traces and compiled code of one jitted function.",
                                  nb::type_slots(slots));
  m.def("make_jit_cache",
        "(name: str, name_of_path: Callable[[str], str], static_argnums: tuple[int, ...], "
        "static_argnames: tuple[str, ...], donate_argnums: tuple[int, ...], donate_argnames: tuple[str, ...], "
        "fullgraph: bool, tune: bool) -> JitCache",
        "An empty cache.", make_cache);
  Scope cache(type);
  cache.def("call", "(self, fun: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any",
            "Runs the compiled fun, tracing it first if these kinds of arguments are new.",
            [](JitCache& self, nb::handle function, const nb::tuple& args, const nb::dict& kwargs) {
              return self.call(function, args, kwargs);
            });
  cache.def("size", "(self) -> int", "The number of traces held.",
            [](JitCache& self) { return static_cast<int64_t>(self.entries().size()); });
  cache.def("clear", "(self) -> None", "Forgets every trace.", [](JitCache& self) { self.entries().clear(); });
});

}  // namespace
}  // namespace lisse::python
