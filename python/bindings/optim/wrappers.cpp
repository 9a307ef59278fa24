// The optimizers that are made of others, and arithmetic on trees.
#include "lisse/optim/wrappers.h"
#include "optim/casters.h"

namespace lisse::python {
namespace {

using optim::Tree;
using Trees = Caster<Tree>;

std::string label_text(nb::handle label) { return to_text(nb::str(label)); }

Optimizer partition(nb::handle transforms, nb::handle labels) {
  std::map<std::string, Optimizer> by_label;
  for (const auto& [label, inner] : Caster<std::vector<std::pair<nb::object, Optimizer>>>::load(transforms)) {
    if (!by_label.emplace(label_text(label), inner).second) {
      throw ValueError("partition has two labels that both read '" + label_text(label) + "'");
    }
  }
  return optim::partition(by_label, to_per_leaf<std::string>(labels, label_text));
}

template <auto Wrap>
Optimizer conditionally(const Optimizer& inner, const nb::object& condition, bool forward_extra_args) {
  return Wrap(inner, [=](const Array& step, const optim::ExtraArgs& extra) {
    return to_array(condition(wrap(step), **(forward_extra_args ? keywords_of(extra) : nb::dict())));
  });
}

Optimizer multi_steps(const Optimizer& inner, const optim::Schedule& every_k, bool use_grad_mean,
                      const nb::object& should_skip, OptionalDType dtype) {
  optim::MultiStepsOptions options{.use_grad_mean = use_grad_mean, .accumulator_dtype = dtype};
  if (!should_skip.is_none()) {
    options.should_skip_update_fn = [=](const Tree& updates, const Array& step, const Tree& params) {
      return Caster<optim::Skip>::load(should_skip(Trees::dump(updates), wrap(step), Trees::dump(params)));
    };
  }
  return optim::multi_steps(inner, every_k, options);
}

Optimizer inject(const nb::object& factory, const nb::dict& hyperparams, OptionalDType dtype) {
  std::map<std::string, optim::Schedule> schedules;
  for (const auto& [name, value] : hyperparams) schedules[to_text(name)] = Caster<optim::Schedule>::load(value);
  const auto make = [factory](const optim::Hyperparams& values) {
    nb::dict keywords;
    for (const auto& [name, value] : values) keywords[name.c_str()] = wrap(value);
    return Caster<Optimizer>::load(factory(**keywords));
  };
  return optim::inject_hyperparams(make, schedules, dtype);
}

const Registration wrappers_names("optim", [](Scope& m) {
  m.def("chain", "(*args: GradientTransformation) -> Optimizer",
        "Each transformation changes the updates of the one before. The state is a tuple of theirs.", optim::chain);
  m.def("named_chain", "(*args: Any) -> Optimizer", "A chain of (name, transformation) pairs, whose state is a dict.",
        optim::named_chain);
  m.def("freeze", "(mask: MaskOrFn) -> Optimizer", "Zeroes the updates that the mask picks.", optim::freeze);
  m.def("flatten", "(inner: GradientTransformation) -> Optimizer", "Shows `inner` all the leaves as one vector.",
        optim::flatten);
  m.def("apply_if_finite", "(inner: GradientTransformation, max_consecutive_errors: ArrayLike) -> Optimizer",
        "Skips a step whose gradients aren't all finite, unless more than so many in a row weren't.",
        optim::apply_if_finite);
  m.def("conditionally_transform",
        "(inner: GradientTransformation, should_transform_fn: Callable[..., Any], forward_extra_args: bool = False) -> "
        "Optimizer",
        "Applies `inner` at the steps that the function picks, and passes the updates on at the others.",
        conditionally<optim::conditionally_transform>);
  m.def("conditionally_mask",
        "(inner: GradientTransformation, should_transform_fn: Callable[..., Any], forward_extra_args: bool = False) -> "
        "Optimizer",
        "Applies `inner` at the steps that the function picks, and zeroes the updates at the others.",
        conditionally<optim::conditionally_mask>);
  m.def("lookahead",
        "(fast_optimizer: GradientTransformation, sync_period: int, slow_step_size: ArrayLike, reset_state: bool = "
        "False) -> Optimizer",
        "Moves slow weights towards fast ones every so often. Its parameters are LookaheadParams.", optim::lookahead);
  m.def("skip_not_finite", "(updates: PyTree, gradient_step: Any, params: PyTree) -> tuple[Array, PyTree]",
        "For MultiSteps: leaves out gradients that aren't all finite.",
        [](const Tree& updates, Ignored, Ignored) { return optim::skip_not_finite(updates); });
  m.def("skip_large_updates",
        "(updates: PyTree, gradient_step: Any, params: PyTree, max_squared_norm: ArrayLike) -> tuple[Array, PyTree]",
        "For MultiSteps: leaves out gradients that are too large.",
        [](const Tree& updates, Ignored, Ignored, const ArrayLike& most) {
          return optim::skip_large_updates(updates, most);
        });
  m.def("apply_updates", "(params: PyTree, updates: PyTree) -> PyTree",
        "Adds each update to its parameter, which keeps its dtype. None changes nothing.",
        [](const Tree& params, const Tree& updates) { return optim::apply_updates(params, updates); });
  m.def("incremental_update", "(new_tensors: PyTree, old_tensors: PyTree, step_size: ArrayLike) -> PyTree",
        "step_size * new + (1 - step_size) * old: a moving average of a model.",
        [](const Tree& fresh, const Tree& old, const ArrayLike& step) {
          return optim::incremental_update(fresh, old, step);
        });
  m.def("periodic_update",
        "(new_tensors: PyTree, old_tensors: PyTree, steps: ArrayLike, update_period: ArrayLike) -> PyTree",
        "The new tree when `steps` is a multiple of the period, else the old.",
        [](const Tree& fresh, const Tree& old, const ArrayLike& steps, const ArrayLike& period) {
          return optim::periodic_update(fresh, old, steps, period);
        });
  m.def("per_example_global_norm_clip", "(grads: PyTree, l2_norm_clip: ArrayLike) -> tuple[PyTree, Array]",
        "The sum of the examples' gradients, each clipped to that norm, and how many were clipped.",
        optim::per_example_global_norm_clip);
  m.def("safe_increment", "(count: ArrayLike) -> Array", "count + 1, unless that would overflow.",
        optim::safe_increment);
  m.alias("safe_int32_increment", "safe_increment");
  m.def("safe_root_mean_squares", "(x: ArrayLike, min_rms: ArrayLike) -> Array",
        "The root mean square, but at least `min_rms`, with a finite derivative at 0.", optim::safe_root_mean_squares);
});

const Registration wrappers_support("optim_support", [](Scope& m) {
  m.def("masked", "(inner: GradientTransformation, mask: MaskOrFn) -> Optimizer", "See lisse.optim.masked.",
        optim::masked);
  m.def("partition", "(transforms: Any, labels: Any) -> Optimizer", "See lisse.optim.partition.", partition);
  m.def("multi_steps",
        "(inner: GradientTransformation, every_k: ScalarOrSchedule, use_grad_mean: bool, should_skip: Any, dtype: "
        "DTypeLike | None) -> Optimizer",
        "See lisse.optim.MultiSteps.", multi_steps);
  m.def("has_updated", "(state: PyTree) -> Array", "See lisse.optim.MultiSteps.", optim::has_updated);
  m.def("inject", "(factory: Callable[..., Any], hyperparams: Any, dtype: DTypeLike | None) -> Optimizer",
        "See lisse.optim.inject_hyperparams.", inject);
});

}  // namespace
}  // namespace lisse::python
