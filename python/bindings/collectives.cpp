// lisse/collectives.h. lisse.lax maps these over trees.
#include "lisse/collectives.h"

#include "bind.h"

namespace lisse::python {

template <>
struct Caster<lax::AxisNames> {
  static lax::AxisNames load(nb::handle object) { return Caster<std::vector<std::string>>::load(object); }
};

namespace {

// Only None means the whole axis. An empty list is a mistake, and is reported as one empty group is.
lax::AxisIndexGroups to_axis_index_groups(nb::handle object) {
  if (object.is_none()) return {};
  lax::AxisIndexGroups groups;
  for (const nb::handle group : to_tuple(object)) groups.push_back(to_ints(group));
  if (groups.empty()) groups.emplace_back();
  return groups;
}

template <auto Reduction>
Array reduce_examples(const ArrayLike& x, const lax::AxisNames& names, nb::handle groups) {
  return Reduction(x, names, to_axis_index_groups(groups));
}

template <auto Collective>
Array with_gather_options(const ArrayLike& x, const lax::AxisNames& names, int64_t axis, bool tiled,
                          nb::handle groups) {
  return Collective(x, names, {axis, tiled, to_axis_index_groups(groups)});
}

const Registration collectives_registration("collectives", [](Scope& m) {
  constexpr const char* kReduction = "(x: ArrayLike, axis_name: list[str], axis_index_groups: Any) -> Array";
  m.def("psum", kReduction, "The sum over the examples.", reduce_examples<lax::psum>);
  m.def("pmean", kReduction, "The mean over the examples.", reduce_examples<lax::pmean>);
  m.def("pmax", kReduction, "The maximum over the examples.", reduce_examples<lax::pmax>);
  m.def("pmin", kReduction, "The minimum over the examples.", reduce_examples<lax::pmin>);

  constexpr const char* kGather =
      "(x: ArrayLike, axis_name: list[str], axis: int, tiled: bool, axis_index_groups: Any) -> Array";
  m.def("all_gather", kGather, "The x of every example.", with_gather_options<lax::all_gather>);
  m.def("all_gather_invariant", kGather, "The x of every example, known not to vary.",
        with_gather_options<lax::all_gather_invariant>);
  m.def("psum_scatter", kGather, "One part of the sum.", with_gather_options<lax::psum_scatter>);

  m.def("all_to_all",
        "(x: ArrayLike, axis_name: list[str], split_axis: int, concat_axis: int, tiled: bool, axis_index_groups: Any) "
        "-> Array",
        "One slice from each.",
        [](const ArrayLike& x, const lax::AxisNames& names, int64_t split_axis, int64_t concat_axis, bool tiled,
           nb::handle groups) {
          return lax::all_to_all(x, names, split_axis, concat_axis, tiled, to_axis_index_groups(groups));
        });
  m.def("ppermute", "(x: ArrayLike, axis_name: list[str], pairs: Iterable[tuple[int, int]]) -> Array", "Another's x.",
        lax::ppermute);
  m.def("pvary", "(x: ArrayLike, axis_name: list[str]) -> Array", "x, counted as varying.", lax::pvary);
  m.def("axis_index", "(axis_name: list[str]) -> Array", "This example's position.", lax::axis_index);
  m.def("axis_size", "(axis_name: list[str], axis_index_groups: Any) -> int", "The number of examples in a group.",
        [](const lax::AxisNames& names, nb::handle groups) {
          return lax::axis_size(names, to_axis_index_groups(groups));
        });
});

}  // namespace
}  // namespace lisse::python
