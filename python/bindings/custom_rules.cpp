// The transforms that keep the user's Python functions, to call them later.
#include "base/format.h"
#include "flat.h"
#include "lisse/callbacks.h"
#include "lisse/checkpoint.h"
#include "lisse/custom_derivatives.h"

namespace lisse::python {
namespace {

// A Python function inside a graph, which any thread may copy or drop without the GIL.
class HeldFunction {
 public:
  explicit HeldFunction(nb::handle function) : function_(function.inc_ref().ptr(), release) {}

  template <class... Lists>
  nb::object operator()(const Lists&... lists) const {
    return nb::handle(function_.get())(to_list(lists)...);
  }
  nb::handle object() const { return function_.get(); }

 private:
  static void release(PyObject* function) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire locked;
    Py_DECREF(function);
  }

  std::shared_ptr<PyObject> function_;
};

Arrays custom_jvp(const flat::Function& f, nb::handle rule, const Arrays& arguments, const std::string& name,
                  bool may_capture, bool symbolic_zeros) {
  const auto on_arrays = [rule = HeldFunction(rule)](const Arrays& primals, const Arrays& tangents) {
    const auto [results, derivatives] = Caster<std::pair<Arrays, nb::list>>::load(rule(primals, tangents));
    return flat::Duals{results, to_tangents(derivatives, dtypes_of(results))};
  };
  return flat::custom_jvp(f, on_arrays, arguments, {name, may_capture, symbolic_zeros});
}

Arrays custom_vjp(const flat::Function& f, nb::handle rule, const Arrays& arguments, const std::string& name,
                  bool may_capture, bool symbolic_zeros) {
  const auto on_arrays = [rule = HeldFunction(rule)](const Arrays& primals, const std::vector<bool>& perturbed) {
    const nb::tuple pass = to_tuple(rule.object()(to_list(primals), Caster<std::vector<bool>>::dump(perturbed)));
    const auto pull_back = [backward = HeldFunction(pass[2]), dtypes = dtypes_of(primals)](const Arrays& residuals,
                                                                                           const Arrays& cotangents) {
      return to_tangents(Caster<nb::list>::load(backward(residuals, cotangents)), dtypes);
    };
    return flat::ForwardPass{to_arrays(pass[0]), to_arrays(pass[1]), pull_back};
  };
  return flat::custom_vjp(f, on_arrays, arguments, {name, may_capture, symbolic_zeros});
}

Arrays call_purely(nb::handle callback, std::vector<ArrayType> types, const Arrays& arguments,
                   const std::string& method) {
  constexpr std::pair<const char*, VmapMethod> kMethods[] = {{"sequential", VmapMethod::kSequential},
                                                             {"sequential_unrolled", VmapMethod::kSequential},
                                                             {"expand_dims", VmapMethod::kExpandDims},
                                                             {"broadcast_all", VmapMethod::kBroadcastAll},
                                                             {"legacy_vectorized", VmapMethod::kVectorized}};
  const auto on_arrays = [held = HeldFunction(callback)](const Arrays& values) { return to_arrays(held(values)); };
  for (const auto& [name, vmap_method] : kMethods) {
    if (method == name) return pure_callback(on_arrays, std::move(types), arguments, vmap_method);
  }
  throw ValueError(fmt::format("pure_callback has no vmap_method '{}'", method),
                   {.hint = "use 'sequential', 'expand_dims' or 'broadcast_all'"});
}

CheckpointPolicy to_policy(nb::handle policy) {
  if (policy.is_none()) return {};
  return [held = HeldFunction(policy)](const ValueOrigin& origin) {
    return to_bool(held.object()(to_python(std::string(origin.primitive)),
                                 nb::arg("name") = to_python(std::string(origin.name)),
                                 nb::arg("has_batch_axes") = origin.has_batch_axes));
  };
}

template <bool (*Saves)(const ValueOrigin&)>
bool ask(const std::string& primitive, const std::string& name, bool has_batch_axes) {
  return Saves({primitive, name, has_batch_axes});
}

struct Policy {
  CheckpointPolicy saves;
};

const Registration policies("checkpoint_policies", [](Scope& m) {
  using namespace checkpoint_policies;
  using Names = std::vector<std::string>;
  const nb::class_<Policy> type(m.object(), "Policy", "Which values a checkpoint may keep.");
  Scope(type).def("__call__", "(self, primitive: str, name: str = '', has_batch_axes: bool = False) -> bool", "",
                  [](const Policy& policy, const std::string& primitive, const std::string& name, bool has_batch_axes) {
                    return policy.saves({primitive, name, has_batch_axes});
                  });
  constexpr const char* kPolicy = "(primitive: str, name: str = '', has_batch_axes: bool = False) -> bool";
  m.def("everything_saveable", kPolicy, "Keeps every value.", ask<everything_saveable>);
  m.def("nothing_saveable", kPolicy, "Keeps only the arguments.", ask<nothing_saveable>);
  m.def("dots_saveable", kPolicy, "Keeps matrix products and convolutions.", ask<dots_saveable>);
  m.def("dots_with_no_batch_dims_saveable", kPolicy, "Keeps the matrix products that have no batch axes.",
        ask<dots_with_no_batch_dims_saveable>);
  constexpr const char* kByNames = "(*names: str) -> Policy";
  m.def("save_only_these_names", kByNames, "Keeps the values with these names.",
        [](const Names& names) { return Policy{save_only_these_names(names)}; });
  m.def("save_any_names_but_these", kByNames, "Keeps the values with other names.",
        [](const Names& names) { return Policy{save_any_names_but_these(names)}; });
  m.def("save_anything_except_these_names", kByNames, "Keeps the values with other names, or none.",
        [](const Names& names) { return Policy{save_anything_except_these_names(names)}; });
  m.def("save_from_both_policies", "(policy_1: Callable[..., bool], policy_2: Callable[..., bool]) -> Policy",
        "Keeps what either keeps.", [](nb::handle first, nb::handle second) {
          return Policy{save_from_both_policies(to_policy(first), to_policy(second))};
        });
});

const Registration custom_rules_names("flat", [](Scope& m) {
  constexpr const char* kCustomCall =
      "(f: Callable[[list[Array]], list[Array]], rule: Callable[..., Any], arguments: list[Array], name: str, "
      "may_capture: bool, symbolic_zeros: bool) -> list[Array]";
  m.def("custom_jvp", kCustomCall, "The results of f. rule(primals, tangents) gives them and their tangents.",
        custom_jvp);
  m.def("custom_vjp", kCustomCall,
        "The results of f. rule(primals, perturbed) gives them, residuals, and the backward pass.", custom_vjp);

  m.def("checkpoint",
        "(f: Callable[[list[Array]], list[Array]], arguments: list[Array], policy: Callable[..., bool] | None, "
        "prevent_cse: bool) -> list[Array]",
        "The results of f, whose intermediate values reverse mode doesn't keep.",
        [](const flat::Function& f, const Arrays& arguments, nb::handle policy, bool prevent_cse) {
          return flat::checkpoint(f, arguments, {to_policy(policy), prevent_cse});
        });
  m.def("checkpoint_name", "(x: ArrayLike, name: str) -> Array", "x, with a name for policies.", checkpoint_name);

  m.def("pure_callback",
        "(callback: Callable[[list[Array]], list[Any]], result_types: list[Any], arguments: list[Array], "
        "vmap_method: str) -> list[Array]",
        "The results of the callback on real values.", call_purely);
  m.def("debug_callback", "(callback: Callable[[list[Array]], None], arguments: list[Array]) -> None",
        "Calls the callback on real values, as an effect.",
        [](nb::handle callback, const Arrays& arguments) { debug::callback(HeldFunction(callback), arguments); });
});

}  // namespace
}  // namespace lisse::python
