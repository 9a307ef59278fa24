// lisse.optim.lbfgs and its line searches.
#include "lisse/optim/lbfgs.h"
#include "optim/casters.h"

namespace lisse::python {
namespace {

using Number = ArrayLike;
using optim::Tree;

void refuse_verbose(bool verbose) {
  if (verbose) throw ValueError("a line search prints nothing", {.hint = "the `info` in its state says how it went"});
}

Optimizer zoom(const Number& steps, const ArrayOrNone& most, const Number& tol, const Number& increase,
               const Number& slope, const Number& curvature, const ArrayOrNone& approximate, const Number& precision,
               nb::handle guess, bool verbose) {
  refuse_verbose(verbose);
  const bool from_one = choice_among(guess, "initial_guess_strategy", {"keep", "one"}) == 1;
  return optim::scale_by_zoom_linesearch(
      {steps, most, tol, increase, slope, curvature, approximate, precision, from_one});
}

Optimizer backtracking(const Number& steps, const Number& slope, const Number& decrease, const Number& increase,
                       const Number& most, const Number& atol, const Number& rtol, bool store_grad, bool verbose) {
  refuse_verbose(verbose);
  return optim::scale_by_backtracking_linesearch({steps, slope, decrease, increase, most, atol, rtol, store_grad});
}

Optimizer lbfgs(const optim::Schedule& rate, int64_t memory_size, bool scale_init_precond, nb::handle linesearch) {
  optim::LbfgsOptions options{rate, memory_size, scale_init_precond};
  if (PyUnicode_Check(linesearch.ptr())) {
    choice_among(linesearch, "a string for linesearch", {"zoom"});
  } else {
    options.linesearch = Caster<std::optional<Optimizer>>::load(linesearch);
  }
  return optim::lbfgs(options);
}

std::pair<Array, Tree> from_state(nb::handle f, const Tree& params, const ArrayOrNone& value, const Tree& grad) {
  return optim::value_and_grad_from_state([&](const Tree& at) { return to_array(f(Caster<Tree>::dump(at))); }, params,
                                          value.value, grad);
}

const Registration lbfgs_names("optim", [](Scope& m) {
  m.def("scale_by_lbfgs", "(memory_size: int = 10, scale_init_precond: bool = True) -> Optimizer",
        "Multiplies by an estimate of the inverse Hessian, made from the last steps.", optim::scale_by_lbfgs);
  m.def("scale_by_zoom_linesearch",
        "(max_linesearch_steps: ArrayLike, max_learning_rate: ArrayLike | None = None, tol: ArrayLike = 0.0, "
        "increase_factor: ArrayLike = 2.0, slope_rtol: ArrayLike = 1e-4, curv_rtol: ArrayLike = 0.9, approx_dec_rtol: "
        "ArrayLike | None = 1e-6, stepsize_precision: ArrayLike = 1e-5, initial_guess_strategy: str = 'keep', verbose: "
        "bool = False) -> Optimizer",
        "Finds a step that meets the strong Wolfe conditions. Its update needs `value=`, `grad=` and `value_fn=`.",
        zoom);
  m.def("scale_by_backtracking_linesearch",
        "(max_backtracking_steps: ArrayLike, slope_rtol: ArrayLike = 1e-4, decrease_factor: ArrayLike = 0.8, "
        "increase_factor: ArrayLike = 1.5, max_learning_rate: ArrayLike = 1.0, atol: ArrayLike = 0.0, rtol: ArrayLike "
        "= 0.0, store_grad: bool = False, verbose: bool = False) -> Optimizer",
        "Shrinks the step until the loss falls enough. Its update needs `value=`, `grad=` and `value_fn=`.",
        backtracking);
  m.def("lbfgs",
        "(learning_rate: ScalarOrSchedule | None = None, memory_size: int = 10, scale_init_precond: bool = True, "
        "linesearch: Any = 'zoom') -> Optimizer",
        "L-BFGS. Unless `linesearch` is None, its update needs `value=`, `grad=` and `value_fn=`.", lbfgs);
});

const Registration lbfgs_support("optim_support", [](Scope& m) {
  m.def("from_state",
        "(f: Callable[..., Any], params: PyTree, value: ArrayLike | None, grad: PyTree) -> tuple[Array, PyTree]",
        "See lisse.optim.value_and_grad_from_state.", from_state);
});

}  // namespace
}  // namespace lisse::python
