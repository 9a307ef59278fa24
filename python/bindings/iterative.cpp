// The forms on lists of arrays of lisse.lax.custom_linear_solve, lisse.lax.custom_root and lisse.scipy.sparse.linalg.
#include "lisse/linalg/implicit.h"
#include "lisse/linalg/root.h"
#include "lisse/scipy/sparse.h"
#include "numpy_arguments.h"

namespace lisse::python {
namespace {

namespace sparse = scipy::sparse::linalg;

// None gives an empty function. The callable must outlive the result.
flat::Function on_lists(nb::handle callable) {
  if (callable.is_none()) return {};
  return [callable](const Arrays& arrays) { return to_arrays(callable(to_list(arrays))); };
}

template <Arrays (*Method)(const flat::Function&, const Arrays&, const sparse::IterativeOptions&, Caller)>
Arrays iterate(nb::handle a, const Arrays& b, const Arrays& x0, const ArrayLike& tol, const ArrayLike& atol,
               ArrayOrNone maxiter, nb::handle preconditioner) {
  return Method(on_lists(a), b, {x0, tol, atol, maxiter, on_lists(preconditioner)}, {});
}

const Registration iterative_names("iterative", [](Scope& m) {
  m.def("custom_linear_solve",
        "(matvec: Any, b: list[Array], solve: Any, solve_transposed: Any, solve_first: Any) -> list[Array]",
        "The solution, and whatever else solve_first returns.",
        [](nb::handle matvec, const Arrays& b, nb::handle solve, nb::handle transposed, nb::handle first) {
          return flat::custom_linear_solve(on_lists(matvec), b,
                                           {on_lists(solve), on_lists(transposed), on_lists(first)});
        });
  m.def("custom_root", "(f: Any, guess: list[Array], solve: Any, solve_linearised: Any) -> list[Array]",
        "The root, and whatever else solve returns.",
        [](nb::handle f, const Arrays& guess, nb::handle solve, nb::handle linearised) {
          return flat::custom_root(on_lists(f), guess, on_lists(solve), on_lists(linearised));
        });
  constexpr const char* kIterative =
      "(A: Any, b: list[Array], x0: list[Array], tol: ArrayLike, atol: ArrayLike, maxiter: ArrayLike | None, M: Any) "
      "-> list[Array]";
  m.def("cg", kIterative, "The solution by conjugate gradients.", iterate<sparse::cg>);
  m.def("bicgstab", kIterative, "The solution by stabilised biconjugate gradients.", iterate<sparse::bicgstab>);
});

}  // namespace
}  // namespace lisse::python
