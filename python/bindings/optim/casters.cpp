#include "optim/casters.h"

#include "optim/nodes.h"
#include "tree.h"

namespace lisse::python {
namespace {

using Form = NodeKind::Form;
using optim::Tree;
using Trees = Caster<Tree>;

// Python holds these through their bound methods, which transforms treat as the functions that they are.
struct NativeOptimizer {
  Optimizer optimizer;
};
struct NativeSchedule {
  optim::Schedule schedule;
};

// The object whose method of that name `function` is, if it is a T.
template <class T>
const T* owner_of(nb::handle function, const char* method) {
  const nb::object self = nb::getattr(function, "__self__", nb::none());
  return nb::isinstance<T>(self) && function.equal(self.attr(method)) ? &nb::cast<const T&>(self) : nullptr;
}

// Taken for a static value, it would silently be left out of every sum and update.
bool is_foreign_tensor(nb::handle leaf) { return !is_numpy(leaf) && nb::hasattr(leaf.type(), "__dlpack__"); }

Tree load_tree(nb::handle object, bool keeps_statics) {
  if (object.is_none()) return {};
  const FlatTree flat = flatten(object, {.statics = true});
  const NodeKind::Pointer nothing = NodeKind::plain(Form::kNone);
  TreeDef structure;
  Arrays leaves;
  auto next = flat.leaves.begin();
  for (const TreeDef::Node& node : flat.structure.nodes()) {
    if (node.kind != nullptr) {
      const bool is_dropped = !keeps_statics && NodeKind::of(node.kind).form() == Form::kStatic;
      structure.add_node(is_dropped ? nothing : node.kind, node.children);
    } else if (const nb::handle leaf = *next++; is_array_like(leaf) || is_foreign_tensor(leaf)) {
      structure.add_leaf();
      leaves.push_back(to_array(leaf));
    } else {
      structure.add_node(keeps_statics ? NodeKind::constant(leaf, false) : nothing, 0);
    }
  }
  return {std::move(structure), std::move(leaves)};
}

NodeKind::Pointer python_kind(const TreeDef::Node& node) {
  if (dynamic_cast<const NodeKind*>(node.kind.get()) != nullptr) return node.kind;
  const auto* record = dynamic_cast<const optim::RecordKind*>(node.kind.get());
  if (record == nullptr) return NodeKind::plain(Form::kNone);
  if (record->form == optim::RecordKind::Form::kTuple) return NodeKind::plain(Form::kTuple);
  if (record->form == optim::RecordKind::Form::kDict) {
    const nb::tuple keys = to_tuple(Caster<std::vector<std::string>>::dump(record->keys));
    return std::make_shared<NodeKind>(Form::kDict, &PyDict_Type, keys, node.children, false);
  }
  const nb::object type = nb::module_::import_("lisse.optim._states").attr(record->name.c_str());
  return std::make_shared<NodeKind>(Form::kNamedTuple, type, nb::none(), node.children, false);
}

nb::object update(const NativeOptimizer& self, nb::handle updates, const Tree& state, const Tree& params,
                  const nb::dict& keywords) {
  optim::ExtraArgs extra{.keywords = {std::shared_ptr<const void>(), &keywords}};
  if (keywords.size() > 0) {
    if (keywords.contains("value") && is_array_like(keywords["value"])) extra.value = to_array(keywords["value"]);
    if (keywords.contains("grad")) extra.grad = arrays_of(keywords["grad"]);
    if (keywords.contains("value_fn")) {
      extra.value_fn = [&](const Tree& at) { return to_array(optim_base("loss_at")(Trees::dump(at), keywords)); };
    }
  }
  return Caster<Optimizer::Step>::dump(self.optimizer.update(arrays_of(updates), state, params, extra));
}

const Registration casters_names("optim_support", [](Scope& m) {
  const auto itself = [](nb::handle self, Ignored /*memo*/) { return self; };
  Scope optimizer(nb::class_<NativeOptimizer>(m.object(), "NativeOptimizer", "An optimizer that is written in C++."));
  optimizer.def("init", "(self, params: PyTree) -> PyTree", "The state before the first step.",
                [](const NativeOptimizer& self, nb::handle params) { return self.optimizer.init(arrays_of(params)); });
  optimizer.def("update", "(self, updates: PyTree, state: PyTree, params: PyTree = None, **extra_args: Any) -> Any",
                "The transformed updates, and the next state.", update);
  optimizer.def("__deepcopy__", "(self, memo: Any) -> Any", "Itself, as it can't change.", itself);

  Scope schedule(nb::class_<NativeSchedule>(m.object(), "NativeSchedule", "A schedule that is written in C++."));
  schedule.def("schedule", "(self, count: ArrayLike) -> Array", "The value at a step, which counts from 0.",
               [](const NativeSchedule& self, const ArrayLike& count) { return self.schedule(count); });
  schedule.def("__deepcopy__", "(self, memo: Any) -> Any", "Itself, as it can't change.", itself);
});

}  // namespace

nb::object optim_base(const char* name) { return nb::module_::import_("lisse.optim._base").attr(name); }

Tree Caster<Tree>::load(nb::handle object) { return load_tree(object, true); }
Tree arrays_of(nb::handle object) { return load_tree(object, false); }

nb::object Caster<Tree>::dump(const Tree& tree) {
  TreeDef structure;
  for (const TreeDef::Node& node : tree.structure().nodes()) {
    node.kind == nullptr ? structure.add_leaf() : structure.add_node(python_kind(node), node.children);
  }
  return unflatten(structure, tree.leaves());
}

nb::dict keywords_of(const optim::ExtraArgs& extra) {
  return extra.keywords == nullptr ? nb::dict() : *static_cast<const nb::dict*>(extra.keywords.get());
}

Optimizer Caster<Optimizer>::load(nb::handle object) {
  if (!nb::hasattr(object, "init") || !nb::hasattr(object, "update")) {
    throw WrongType("a transformation, with `init` and `update`", object);
  }
  const auto* native = owner_of<NativeOptimizer>(nb::getattr(object, "init"), "init");
  if (native != nullptr && native == owner_of<NativeOptimizer>(nb::getattr(object, "update"), "update")) {
    return native->optimizer;
  }
  const nb::object own = optim_base("with_extra_args_support")(object);
  return {
      [own](const Tree& params) { return Trees::load(own.attr("init")(Trees::dump(params))); },
      [own](const Tree& updates, const Tree& state, const Tree& params, const optim::ExtraArgs& extra) {
        const nb::object step =
            own.attr("update")(Trees::dump(updates), Trees::dump(state), Trees::dump(params), **keywords_of(extra));
        if (!PyTuple_Check(step.ptr()) || nb::len(step) != 2) {
          throw TreeError("the update of a transformation must return (updates, state), but gave " + describe(step));
        }
        return Caster<Optimizer::Step>::load(step);
      }};
}

nb::object Caster<Optimizer>::dump(const Optimizer& optimizer) {
  const nb::object native = nb::cast(NativeOptimizer{optimizer});
  return optim_base("GradientTransformationExtraArgs")(native.attr("init"), native.attr("update"));
}

optim::Schedule Caster<optim::Schedule>::load(nb::handle object) {
  if (object.is_none()) return {};
  if (PyCallable_Check(object.ptr()) == 0) return to_array_like(object);
  if (const auto* native = owner_of<NativeSchedule>(object, "schedule")) return native->schedule;
  if (to_bool(optim_base("is_model")(object))) {
    throw DTypeError("expected a number or a schedule, but got the model " + to_text(object.type().attr("__name__")),
                     {.hint = "an optimizer is made without the model: optim.adam(1e-3).init(model)"});
  }
  return [function = nb::borrow(object)](const Array& count) { return to_array(function(wrap(count))); };
}

nb::object Caster<optim::Schedule>::dump(const optim::Schedule& schedule) {
  return nb::cast(NativeSchedule{schedule}).attr("schedule");
}

optim::Mask Caster<optim::Mask>::load(nb::handle object) { return to_per_leaf<bool>(object, to_bool); }

}  // namespace lisse::python
