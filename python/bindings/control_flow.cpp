// The control flow of lisse/control_flow.h, on Python functions from a list of arrays to a list of arrays.
#include "lisse/control_flow.h"

#include "flat.h"
#include "sizes.h"

namespace lisse::python {
namespace {

// This borrows the Python function, which outlives the call that is given it.
flat::LeafPath paths(nb::handle function) {
  return [function](size_t leaf) { return to_text(function(leaf)); };
}

const Registration control_flow_names("flat", [](Scope& m) {
  m.def("cond",
        "(pred: ArrayLike, if_true: Callable[[list[Array]], list[Array]], "
        "if_false: Callable[[list[Array]], list[Array]], operands: list[Array], path: Callable[[int], str]) "
        "-> list[Array]",
        "The results of one of two functions.",
        [](const Array& pred, const flat::Function& if_true, const flat::Function& if_false, const Arrays& operands,
           nb::handle path) { return flat::cond(pred, if_true, if_false, operands, paths(path)); });
  m.def("switch",
        "(index: ArrayLike, branches: Sequence[Callable[[list[Array]], list[Array]]], operands: list[Array], "
        "path: Callable[[int], str]) -> list[Array]",
        "The results of one of many functions.",
        [](const Array& index, const std::vector<flat::Function>& branches, const Arrays& operands, nb::handle path) {
          return flat::switch_(index, branches, operands, paths(path));
        });
  m.def("while_loop",
        "(test: Callable[[list[Array]], Array], body: Callable[[list[Array]], list[Array]], init: list[Array], "
        "path: Callable[[int], str]) -> list[Array]",
        "The first carry that fails the test.",
        [](nb::handle test, const flat::Function& body, const Arrays& init, nb::handle path) {
          const auto verdict = [&](const Arrays& carry) { return to_array(test(to_list(carry))); };
          return flat::while_loop(verdict, body, init, paths(path));
        });
  m.def("fori_loop",
        "(lower: ArrayLike, upper: ArrayLike, body: Callable[[Array, list[Array]], list[Array]], init: list[Array], "
        "path: Callable[[int], str]) -> list[Array]",
        "The last carry.",
        [](const ArrayLike& lower, const ArrayLike& upper, nb::handle body, const Arrays& init, nb::handle path) {
          const auto step = [&](const Array& i, const Arrays& carry) {
            return to_arrays(body(wrap(i), to_list(carry)));
          };
          return flat::fori_loop(lower, upper, step, init, paths(path));
        });
  m.def("scan",
        "(body: Callable[[list[Array]], list[Array]], init: list[Array], xs: list[Array], length: int | None, "
        "reverse: bool, carry_path: Callable[[int], str], xs_path: Callable[[int], str]) -> list[Array]",
        "The last carry, and then the stacked results.",
        [](const flat::Function& body, const Arrays& init, const Arrays& xs, std::optional<Size> length, bool reverse,
           nb::handle carry_path, nb::handle xs_path) {
          return flat::scan(body, init, xs, {length, reverse}, paths(carry_path), paths(xs_path));
        });
  m.def("map",
        "(f: Callable[[list[Array]], list[Array]], xs: list[Array], batch_size: int | None, "
        "path: Callable[[int], str]) -> list[Array]",
        "The stacked results.",
        [](const flat::Function& f, const Arrays& xs, std::optional<int64_t> batch_size, nb::handle path) {
          return flat::map(f, xs, batch_size, paths(path));
        });
  m.def("associative_scan",
        "(combine: Callable[[list[Array], list[Array]], list[Array]], elements: list[Array], reverse: bool, axis: int, "
        "path: Callable[[int], str]) -> list[Array]",
        "The running combinations.",
        [](nb::handle combine, const Arrays& elements, bool reverse, int64_t axis, nb::handle path) {
          const auto both = [&](const Arrays& a, const Arrays& b) {
            return to_arrays(combine(to_list(a), to_list(b)));
          };
          return flat::associative_scan(both, elements, {reverse, axis}, paths(path));
        });
  m.def("require_same_structure", "(expected: Any, actual: Any, what: str) -> None",
        "Raises a TreeError that names the first place where two PyTreeDefs differ.",
        [](const TreeDef& expected, const TreeDef& actual, const std::string& what) {
          detail::require_same_structure(expected, actual, what.c_str());
        });
});

}  // namespace
}  // namespace lisse::python
