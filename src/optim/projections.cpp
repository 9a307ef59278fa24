#include "lisse/optim/projections.h"

#include "lisse/numpy/shapes.h"
#include "lisse/numpy/sorting.h"
#include "lisse/optim/tree_utils.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

// The bound of each leaf, which is null where there is none.
std::vector<ArrayLike> bounds_of(const Tree& tree, const BoxSide& side) {
  std::vector<ArrayLike> bounds(tree.leaves().size(), side.for_all);
  const std::vector<size_t> places = match_leaves(tree, side.for_each, "projection_box", "the tree and its bounds");
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] != kAbsent) bounds[i] = side.for_each.leaves()[places[i]];
  }
  return bounds;
}

// Unlike `maximum`, it passes on the whole derivative at 0.
Array positive_part(const Array& x) { return where(x < 0, 0, x); }

// A leaf keeps its width, but an integer can't hold its projection.
Array in_place_of(const Array& leaf, const Array& projected) {
  return astype(projected, inexact_element(leaf.type().element()).dtype);
}

Tree stretched(const Tree& tree, const Array& factor) {
  return map_leaves(tree, [&](const Array& x) { return in_place_of(x, factor * x); });
}

}  // namespace

Tree projection_non_negative(const Tree& tree, Caller) { return map_leaves(tree, positive_part); }

Tree projection_box(const Tree& tree, const BoxSide& lower, const BoxSide& upper, Caller) {
  const std::vector<ArrayLike> lows = bounds_of(tree, lower), highs = bounds_of(tree, upper);
  Arrays leaves = tree.leaves();
  for (size_t i = 0; i < leaves.size(); ++i) leaves[i] = numpy::clip(leaves[i], lows[i], highs[i]);
  return tree.with_leaves(std::move(leaves));
}

Tree projection_hypercube(const Tree& tree, const BoxSide& scale, Caller) { return projection_box(tree, 0, scale); }

Tree projection_linf_ball(const Tree& tree, const ArrayLike& scale) {
  return tree_clip(tree, is_inexact(scale.dtype()) ? negated(scale) : ArrayLike(-scale), scale);
}

Tree projection_simplex(const Tree& tree, const ArrayLike& scale) {
  if (tree_size(tree) == 0) return tree;
  const Array falling = flip(sort(concatenate(map_leaves(tree, working).leaves(), std::nullopt)));
  // If the k largest stay positive, each must lose shifts[k - 1]. The true shift is the largest of these.
  const Array shift = max((cumsum(falling) - scale) / (positions(falling.size()) + 1));
  return map_leaves(tree, [&](const Array& x) { return in_place_of(x, positive_part(working(x) - shift)); });
}

Tree projection_l1_sphere(const Tree& tree, const ArrayLike& scale) {
  const Tree sizes = projection_simplex(map_leaves(tree, numpy::abs), scale);
  return map_pairs(tree, sizes, "projection_l1_sphere",
                   [](const Array& x, const Array& size) { return sign(x) * size; });
}

Tree projection_l1_ball(const Tree& tree, const ArrayLike& scale) {
  return tree_where(tree_norm(tree, {.ord = 1}) <= scale, tree, projection_l1_sphere(tree, scale));
}

Tree projection_l2_sphere(const Tree& tree, const ArrayLike& scale) { return stretched(tree, scale / tree_norm(tree)); }

Tree projection_l2_ball(const Tree& tree, const ArrayLike& scale) {
  const Array squared = tree_norm(tree, {.squared = true});
  const Array is_outside = squared > square(cast_like(scale, squared));
  return stretched(tree, where(is_outside, scale / sqrt(where(is_outside, squared, 1)), 1));
}

Tree projection_vector(const Tree& x, const Tree& a, Caller) {
  return tree_scale(tree_vdot(x, a) / tree_vdot(a, a), part_like(x, a, "projection_vector", "the trees"));
}

Tree projection_hyperplane(const Tree& x, const Tree& a, const ArrayLike& b) {
  return tree_add_scale(x, (b - tree_vdot(x, a)) / tree_vdot(a, a), a);
}

Tree projection_halfspace(const Tree& x, const Tree& a, const ArrayLike& b) {
  return tree_add_scale(x, minimum(b - tree_vdot(x, a), 0) / tree_vdot(a, a), a);
}

}  // namespace lisse::optim
