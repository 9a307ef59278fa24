// The transforms of lisse/flat.h, on Python functions from a list of arrays to a list of arrays.
#include "flat.h"

#include "lisse/jacobians.h"
#include "lisse/tree_util.h"
#include "sizes.h"

namespace lisse::python {

Arrays to_tangents(const nb::list& tangents, const std::vector<DType>& dtypes) {
  Arrays arrays;
  for (const nb::handle tangent : to_tuple(tangents)) {
    const size_t i = arrays.size();
    const bool adapts = is_number(tangent) && i < dtypes.size() && is_inexact(dtypes[i]);
    arrays.push_back(tangent.is_none() ? Array() : to_array(tangent, adapts ? std::optional(dtypes[i]) : std::nullopt));
  }
  return arrays;
}

std::vector<DType> dtypes_of(const Arrays& arrays) {
  std::vector<DType> dtypes;
  for (const Array& array : arrays) dtypes.push_back(array.dtype());
  return dtypes;
}

namespace {

struct LinearMap {
  std::function<Arrays(const Arrays& residuals, const Arrays& tangents)> apply;
  std::vector<DType> input_dtypes;
};

Arrays vmap(const flat::Function& f, const Arrays& arguments, std::vector<flat::MappedAxis> in_axes,
            nb::handle out_axes, std::optional<Size> axis_size, nb::handle argument_name,
            const std::string& axis_name) {
  return flat::vmap(f, arguments,
                    {.in_axes = std::move(in_axes),
                     .out_axes = [&] { return Caster<std::vector<flat::MappedAxis>>::load(out_axes()); },
                     .axis_size = axis_size,
                     .argument_name = [&](size_t i) { return to_text(argument_name(i)); },
                     .axis_name = axis_name});
}

const Registration flat_names("flat", [](Scope& m) {
  const nb::class_<LinearMap> type(m.object(), "LinearMap", "A derivative, as a function.");
  Scope(type).def("__call__", "(self, tangents: list[Any], residuals: Sequence[Array] = ()) -> list[Array]",
                  "None stands for zeros.",
                  [](const LinearMap& map, const nb::list& tangents, const Arrays& residuals) {
                    return map.apply(residuals, to_tangents(tangents, map.input_dtypes));
                  });

  m.def("jvp",
        "(f: Callable[[list[Array]], list[Array]], primals: list[Array], tangents: list[Any]) "
        "-> tuple[list[Array], list[Array]]",
        "The results and their tangents.",
        [](const flat::Function& f, const Arrays& primals, const nb::list& tangents) {
          flat::Duals result = flat::jvp(f, primals, to_tangents(tangents, dtypes_of(primals)));
          return std::pair(std::move(result.primals), std::move(result.tangents));
        });
  constexpr const char* kLinearization =
      "(f: Callable[[list[Array]], list[Array]], primals: list[Array]) -> tuple[list[Array], LinearMap, list[Array]]";
  m.def("linearize", kLinearization, "The results, the map from input tangents to output tangents, and its residuals.",
        [](const flat::Function& f, const Arrays& primals) {
          flat::Linearized result = flat::linearize(f, primals);
          return std::tuple(result.outputs, LinearMap{result.linear_at, dtypes_of(primals)}, result.residuals);
        });
  m.def("vjp", kLinearization, "The results, the map from output cotangents to input cotangents, and its residuals.",
        [](const flat::Function& f, const Arrays& primals) {
          flat::Linearized result = flat::vjp(f, primals);
          return std::tuple(result.outputs, LinearMap{result.linear_at, dtypes_of(result.outputs)}, result.residuals);
        });
  m.def("value_and_grad",
        "(f: Callable[[list[Array]], list[Array]], primals: list[Array], holomorphic: bool, allow_int: bool) "
        "-> tuple[list[Array], list[Array]]",
        "The results, and the gradients of the first.",
        [](const flat::Function& f, const Arrays& primals, bool holomorphic, bool allow_int) {
          flat::ValueAndGrad result = flat::value_and_grad(f, primals, {holomorphic, allow_int});
          return std::pair(std::move(result.outputs), std::move(result.gradients));
        });
  m.def("jacobian",
        "(f: Callable[[list[Array]], list[Array]], primals: list[Array], reverse: bool, holomorphic: bool, "
        "allow_int: bool, result_count: Callable[[], int]) -> tuple[list[Array], list[list[Array]]]",
        "The results, and for each of the first few its derivative by each input.",
        [](const flat::Function& f, const Arrays& primals, bool reverse, bool holomorphic, bool allow_int,
           nb::handle result_count) {
          const flat::JacobianOptions options{{holomorphic, allow_int}, [&] { return to_int(result_count()); }};
          flat::Jacobian result = (reverse ? flat::jacrev : flat::jacfwd)(f, primals, options);
          return std::pair(std::move(result.outputs), std::move(result.blocks));
        });
  m.def("linear_transpose", "(f: Callable[[list[Array]], list[Array]], arguments: list[Any]) -> LinearMap",
        "The transpose of f.", [](const flat::Function& f, const std::vector<ArrayType>& arguments) {
          flat::Transposed result = flat::linear_transpose(f, arguments);
          LinearMap map{[linear = std::move(result.linear)](const Arrays&, const Arrays& in) { return linear(in); },
                        {}};
          for (const ArrayType& type : result.output_types) map.input_dtypes.push_back(type.dtype);
          return map;
        });
  m.def("vmap",
        "(f: Callable[[list[Array]], list[Array]], arguments: list[Array], in_axes: list[int | None], "
        "out_axes: Callable[[], list[int | None]], axis_size: int | None, argument_name: Callable[[int], str], "
        "axis_name: str) -> list[Array]",
        "The results of f, mapped over an axis.", vmap);
  m.def("eval_shape",
        "(f: Callable[[list[Array]], list[Array]], arguments: list[Any]) -> list[tuple[tuple[int, ...], DType, bool]]",
        "The shape, dtype and weakness of each result.", flat::eval_shape);
  m.def("ravel", "(arrays: list[Array]) -> Array", "The arrays as one vector.", flat::ravel);
  m.def("unravel", "(vector: ArrayLike, types: list[Any]) -> list[Array]", "The inverse of ravel.", flat::unravel);
  m.def("graph_text", "(f: Callable[[list[Array]], list[Array]], arguments: list[Any]) -> str", "The graph of f.",
        flat::graph_text);
});

}  // namespace
}  // namespace lisse::python
