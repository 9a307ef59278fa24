// lisse.optim.tree, lisse.optim.projections, and the functions that are used for their derivatives.
#include "lisse/optim/derivatives.h"
#include "lisse/optim/projections.h"
#include "lisse/optim/tree_utils.h"
#include "norms.h"
#include "optim/casters.h"

namespace lisse::python {

template <>
struct Caster<optim::BoxSide> {
  static optim::BoxSide load(nb::handle object) {
    const bool is_for_all = is_array_like(object) || nb::hasattr(object, "__array__");
    return is_for_all ? optim::BoxSide(to_array_like(object)) : optim::BoxSide(arrays_of(object));
  }
};

namespace {

using optim::Tree;

using TreeIn = const Tree&;
using NumberIn = const ArrayLike&;
// Naming its type picks the overload that isn't a template.
using OfTree = Tree (*)(TreeIn, Caller);
using OfTwoTrees = Tree (*)(TreeIn, TreeIn, Caller);
using OfTreeAndNumber = Tree (*)(TreeIn, NumberIn);

void bind_tree_arithmetic(Scope& m) {
  m.def("add", "(tree_x: PyTree, tree_y: PyTree, *other_trees: PyTree) -> PyTree", "The sum of the trees.",
        [](TreeIn x, TreeIn y, const std::vector<Tree>& others) {
          Tree total = optim::tree_add(x, y);
          for (TreeIn other : others) total = optim::tree_add(total, other);
          return total;
        });
  constexpr const char* kTwo = "(tree_x: PyTree, tree_y: PyTree) -> PyTree";
  m.def("sub", kTwo, "x - y.", OfTwoTrees{optim::tree_sub});
  m.def("mul", kTwo, "x * y.", OfTwoTrees{optim::tree_mul});
  m.def("div", kTwo, "x / y.", OfTwoTrees{optim::tree_div});
  m.def("scale", "(scalar: ArrayLike, tree: PyTree) -> PyTree", "scalar * tree.",
        [](NumberIn scalar, TreeIn tree) { return optim::tree_scale(scalar, tree); });
  m.def("add_scale", "(tree_x: PyTree, scalar: ArrayLike, tree_y: PyTree) -> PyTree", "x + scalar * y.",
        [](TreeIn x, NumberIn scalar, TreeIn y) { return optim::tree_add_scale(x, scalar, y); });
  m.def("conj", "(tree: PyTree) -> PyTree", "The conjugate of each leaf.", OfTree{optim::tree_conj});
  m.def("real", "(tree: PyTree) -> PyTree", "The real part of each leaf.", OfTree{optim::tree_real});
  m.def("clip", "(tree: PyTree, min_value: ArrayLike | None = None, max_value: ArrayLike | None = None) -> PyTree",
        "Each leaf, clipped.", [](TreeIn tree, const ArrayOrNone& low, const ArrayOrNone& high) {
          return optim::tree_clip(tree, low.value, high.value);
        });
  m.def("where", "(condition: ArrayLike, tree_x: PyTree, tree_y: PyTree) -> PyTree",
        "x if the condition holds, else y.",
        [](NumberIn condition, TreeIn x, TreeIn y) { return optim::tree_where(condition, x, y); });
  m.def("batch_shape", "(tree: PyTree, shape: Shape = ()) -> PyTree", "Each leaf, repeated along new leading axes.",
        [](TreeIn tree, const Shape& shape) { return optim::tree_batch_shape(tree, shape); });
}

void bind_tree_totals(Scope& m) {
  m.def("norm", "(tree: PyTree, ord: float | str | None = None, squared: bool = False) -> Array",
        "The norm, of order 1, 2 or \"inf\", of all the leaves as one vector, in at least float32.",
        [](TreeIn tree, nb::handle ord, bool squared) {
          return optim::tree_norm(tree, {ord.is_none() ? 2 : to_double(checked(PyNumber_Float(ord.ptr()))), squared});
        });
  m.def("vdot", "(tree_x: PyTree, tree_y: PyTree) -> Array",
        "The inner product of two trees, with the first conjugated, in at least float32.",
        [](TreeIn x, TreeIn y) { return optim::tree_vdot(x, y); });
  m.def("sum", "(tree: PyTree, associative_reduction: bool = False) -> Array",
        "The sum of all elements. The leaves are always added in order.",
        [](TreeIn tree, Ignored) { return optim::tree_sum(tree); });
  m.def("max", "(tree: PyTree) -> Array", "The largest element, or -inf.",
        [](TreeIn tree) { return optim::tree_max(tree); });
  m.def("min", "(tree: PyTree) -> Array", "The smallest element, or inf.",
        [](TreeIn tree) { return optim::tree_min(tree); });
  m.def("allclose",
        "(a: PyTree, b: PyTree, rtol: ArrayLike = 1e-5, atol: ArrayLike = 1e-8, equal_nan: bool = False) -> Array",
        "Whether all leaves are close.", [](TreeIn a, TreeIn b, NumberIn rtol, NumberIn atol, bool equal_nan) {
          return optim::tree_allclose(a, b, {rtol, atol, equal_nan});
        });
  m.def("dtype", "(tree: PyTree, mixed_dtype_handler: str | None = None) -> DType",
        "The dtype of all the leaves. If they differ: the \"lowest\", the \"highest\", or the one they \"promote\" to.",
        [](TreeIn tree, nb::handle handler) {
          const size_t mixed = handler.is_none()
                                   ? 0
                                   : 1 + choice_among(handler, "mixed_dtype_handler", {"promote", "highest", "lowest"});
          return optim::tree_dtype(tree, static_cast<optim::MixedDTypes>(mixed));
        });
}

void bind_tree_moments(Scope& m) {
  using Update = Tree (*)(TreeIn, TreeIn, NumberIn, NumberIn);
  constexpr const char* kOfOrder = "(updates: PyTree, moments: PyTree, decay: ArrayLike, order: ArrayLike) -> PyTree";
  m.def("update_moment", kOfOrder, "One step of the moving average of updates**order.", Update{optim::update_moment});
  m.def("update_moment_per_elem_norm", kOfOrder, "`update_moment`, of the magnitudes of complex updates.",
        Update{optim::update_moment_per_elem_norm});
  m.def("update_infinity_moment", "(updates: PyTree, moments: PyTree, decay: ArrayLike, eps: ArrayLike) -> PyTree",
        "One step of the decaying maximum of the magnitudes.", Update{optim::update_infinity_moment});
  m.def("bias_correction", "(moment: PyTree, decay: ArrayLike, count: ArrayLike) -> PyTree",
        "Corrects a moving average of `count` terms for having started from 0.",
        [](TreeIn moment, NumberIn decay, NumberIn count) { return optim::bias_correction(moment, decay, count); });
}

const Registration trees_names("optim_tree", [](Scope& m) {
  bind_tree_arithmetic(m);
  bind_tree_totals(m);
  bind_tree_moments(m);
});

const Registration trees_projections("optim_projections", [](Scope& m) {
  using Side = const optim::BoxSide&;
  m.def("projection_non_negative", "(tree: PyTree) -> PyTree", "Onto x >= 0.", OfTree{optim::projection_non_negative});
  m.def("projection_box", "(tree: PyTree, lower: Any, upper: Any) -> PyTree",
        "Onto lower <= x <= upper. A bound is a tree like x, or one value for all leaves.",
        [](TreeIn tree, Side lower, Side upper) { return optim::projection_box(tree, lower, upper); });
  m.def("projection_hypercube", "(tree: PyTree, scale: Any = 1) -> PyTree", "Onto 0 <= x <= scale.",
        [](TreeIn tree, Side scale) { return optim::projection_hypercube(tree, scale); });
  constexpr const char* kScaled = "(tree: PyTree, scale: ArrayLike = 1) -> PyTree";
  m.def("projection_linf_ball", kScaled, "Onto max |x| <= scale.", OfTreeAndNumber{optim::projection_linf_ball});
  m.def("projection_simplex", kScaled, "Onto x >= 0 with sum(x) = scale.", OfTreeAndNumber{optim::projection_simplex});
  m.def("projection_l1_sphere", kScaled, "Onto sum |x| = scale.", OfTreeAndNumber{optim::projection_l1_sphere});
  m.def("projection_l1_ball", kScaled, "Onto sum |x| <= scale.", OfTreeAndNumber{optim::projection_l1_ball});
  m.def("projection_l2_sphere", kScaled, "Onto |x| = scale.", OfTreeAndNumber{optim::projection_l2_sphere});
  m.def("projection_l2_ball", kScaled, "Onto |x| <= scale.", OfTreeAndNumber{optim::projection_l2_ball});
  m.def("projection_vector", "(x: PyTree, a: PyTree) -> PyTree", "Onto the multiples of a.",
        OfTwoTrees{optim::projection_vector});
  using OntoPlane = Tree (*)(TreeIn, TreeIn, NumberIn);
  constexpr const char* kPlane = "(x: PyTree, a: PyTree, b: ArrayLike) -> PyTree";
  m.def("projection_hyperplane", kPlane, "Onto a . x = b.", OntoPlane{optim::projection_hyperplane});
  m.def("projection_halfspace", kPlane, "Onto a . x <= b.", OntoPlane{optim::projection_halfspace});
});

const Registration trees_norm("optim", [](Scope& m) {
  m.def("safe_norm",
        "(x: ArrayLike, min_norm: ArrayLike, ord: float | str | None = None, axis: Axis = None, keepdims: bool = "
        "False) -> Array",
        "`linalg.norm`, but at least `min_norm`, with a finite derivative at 0.",
        [](NumberIn x, NumberIn least, nb::handle ord, const AxisSet& axis, bool keepdims) {
          return optim::safe_norm(x, least, axis, norm_over(x, ord, axis, keepdims));
        });
});

const Registration trees_support("optim_support", [](Scope& m) {
  m.def("scale_gradient", "(x: Array, scale: ArrayLike) -> Array", "See lisse.optim.scale_gradient.",
        [](const Array& x, NumberIn scale) { return optim::scale_gradient(x, scale); });
});

}  // namespace
}  // namespace lisse::python
