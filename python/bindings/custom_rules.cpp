// The transforms that keep the user's Python functions, to call them later.
#include "flat.h"
#include "lisse/collectives.h"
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
                  bool may_capture) {
  const auto on_arrays = [rule = HeldFunction(rule)](const Arrays& primals, const Arrays& tangents) {
    const auto [results, derivatives] = Caster<std::pair<Arrays, nb::list>>::load(rule(primals, tangents));
    return flat::Duals{results, to_tangents(derivatives, dtypes_of(results))};
  };
  return flat::custom_jvp(f, on_arrays, arguments, {name, may_capture});
}

Arrays custom_vjp(const flat::Function& f, nb::handle rule, const Arrays& arguments, const std::string& name,
                  bool may_capture) {
  const auto on_arrays = [rule = HeldFunction(rule)](const Arrays& primals) {
    const nb::tuple pass = to_tuple(rule(primals));
    const auto pull_back = [backward = HeldFunction(pass[2]), dtypes = dtypes_of(primals)](const Arrays& residuals,
                                                                                           const Arrays& cotangents) {
      return to_tangents(Caster<nb::list>::load(backward(residuals, cotangents)), dtypes);
    };
    return flat::ForwardPass{to_arrays(pass[0]), to_arrays(pass[1]), pull_back};
  };
  return flat::custom_vjp(f, on_arrays, arguments, {name, may_capture});
}

const Registration registration("flat", [](Scope& m) {
  constexpr const char* kCustomCall =
      "(f: Callable[[list[Array]], list[Array]], rule: Callable[..., Any], arguments: list[Array], name: str, "
      "may_capture: bool) -> list[Array]";
  m.def("custom_jvp", kCustomCall, "The results of f. rule(primals, tangents) gives them and their tangents.",
        custom_jvp);
  m.def("custom_vjp", kCustomCall, "The results of f. rule(primals) gives them, residuals, and the backward pass.",
        custom_vjp);

  constexpr const char* kReduction = "(x: ArrayLike, axis_name: str) -> Array";
  m.def("psum", kReduction, "The sum over a named axis.", lax::psum);
  m.def("pmean", kReduction, "The mean over a named axis.", lax::pmean);
  m.def("pmax", kReduction, "The maximum over a named axis.", lax::pmax);
  m.def("pmin", kReduction, "The minimum over a named axis.", lax::pmin);
  m.def("all_gather", "(x: ArrayLike, axis_name: str, axis: int, tiled: bool) -> Array", "The x of every example.",
        [](const ArrayLike& x, const std::string& name, int64_t axis, bool tiled) {
          return lax::all_gather(x, name, {axis, tiled});
        });
  m.def("axis_index", "(axis_name: str) -> Array", "The position along a named axis.", lax::axis_index);
  m.def("axis_size", "(axis_name: str) -> int", "The size of a named axis.", lax::axis_size);
});

}  // namespace
}  // namespace lisse::python
