// What optimizers compute on whole trees, each as one program.
#include <cmath>

#include "ir/array_lists.h"
#include "jit/fused.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/shapes.h"
#include "optim/rule.h"

namespace lisse::optim {
namespace {

// Takes the width of whatever is added to it.
Array weak_zero() { return ArrayLike(0.0); }

// f of each leaf and its partner in a tree of the same structure, in one program. `scalar` may be null.
Arrays zip(const Tree& x, const Tree& y, const Array& scalar,
           const std::function<Array(const Array&, const Array&, const Array& scalar)>& f) {
  const size_t count = x.leaves().size();
  Arrays arguments = joined(x.leaves(), y.leaves());
  if (!scalar.is_null()) arguments.push_back(scalar);
  return fused_all(arguments, [&](const Arrays& in) {
    Arrays results;
    for (size_t i = 0; i < count; ++i)
      results.push_back(f(in[i], in[count + i], scalar.is_null() ? scalar : in.back()));
    return results;
  });
}

Array floored_root(const Array& squared, const ArrayLike& least) {
  const Array is_small = sqrt(squared) <= least;
  return where(is_small, least, sqrt(where(is_small, 1, squared)));
}

}  // namespace

Array working(const Array& x) { return is_half(x.dtype()) ? cast(x, {float32}) : as_inexact(x); }

Array tree_norm(const Tree& tree, const TreeNormOptions& options, Caller) {
  const bool is_largest = std::isinf(options.ord) && options.ord > 0;
  if (options.ord != 1 && options.ord != 2 && !is_largest) {
    throw ValueError(fmt::format("the norm of a tree has the order 1, 2 or infinity, not {}", options.ord));
  }
  return fused(tree.leaves(), [&](const Arrays& leaves) {
    Array total = weak_zero();
    for (const Array& leaf : leaves) {
      const Array x = working(leaf);
      total = is_largest ? maximum(total, max(abs(x), {}, {.initial = 0}))
                         : total + sum(options.ord == 1 ? abs(x) : abs_sq(x));
    }
    if (options.ord == 2) return options.squared ? total : sqrt(total);
    return options.squared ? square(total) : total;
  });
}

Array tree_vdot(const Tree& x, const Tree& y, Caller) {
  const size_t count = x.leaves().size();
  return fused(joined(x.leaves(), part_like(x, y, "tree_vdot", "the trees").leaves()), [&](const Arrays& in) {
    Array total = weak_zero();
    for (size_t i = 0; i < count; ++i) {
      const Array &a = in[i], &b = in[count + i];
      if (a.shape() != b.shape()) throw ShapeError(fmt::format("tree_vdot cannot pair {} with {}", a.type(), b.type()));
      total += sum(conj(working(a)) * working(b));
    }
    return total;
  });
}

Tree scaled(const Tree& x, const Array& factor) {
  return map_leaves(x, [&](const Array& leaf) { return cast_like(factor, leaf) * leaf; });
}

Tree add_scaled(const Tree& x, const Array& factor, const Tree& y) {
  return x.with_leaves(
      zip(x, y, factor, [](const Array& a, const Array& b, const Array& c) { return cast_like(a + c * b, a); }));
}

Tree apply_updates(const Tree& params, const Tree& updates, Caller) {
  constexpr const char* kName = "apply_updates";
  const Arrays sums = zip(part_like(updates, params, kName, kUpdatesAndParams), updates, {},
                          [](const Array& param, const Array& update, const Array& /*scalar*/) {
                            return cast(param + update, param.type().element());
                          });
  return merged(params, updates.with_leaves(sums), kName, kUpdatesAndParams);
}

Tree incremental_update(const Tree& fresh, const Tree& old, const ArrayLike& step_size) {
  return fresh.with_leaves(zip(fresh, part_like(fresh, old, "incremental_update", "the trees"), step_size,
                               [&](const Array& x, const Array& average, const Array& given) {
                                 if (!is_inexact(x.dtype())) return x;
                                 const ArrayLike share = x.dtype() == float64 ? step_size : ArrayLike(given);
                                 return cast(share * working(x) + one_minus(share) * working(average),
                                             common_element(x, average));
                               }));
}

Tree periodic_update(const Tree& fresh, const Tree& old, const ArrayLike& steps, const ArrayLike& update_period) {
  return fresh.with_leaves(
      zip(fresh, part_like(fresh, old, "periodic_update", "the trees"), steps % update_period == 0,
          [](const Array& x, const Array& y, const Array& is_due) { return where(is_due, x, y); }));
}

std::pair<Tree, Array> per_example_global_norm_clip(const Tree& grads, const ArrayLike& l2_norm_clip) {
  for (const Array& leaf : grads.leaves()) {
    require_min_ndim(leaf, 1, "per_example_global_norm_clip");
    if (leaf.dim(0) == grads.leaves()[0].dim(0)) continue;
    throw ShapeError(fmt::format("per_example_global_norm_clip needs one number of examples, but got {} and {}",
                                 grads.leaves()[0].type(), leaf.type()));
  }
  Arrays results = fused_all(grads.leaves(), [&](const Arrays& leaves) {
    Array squared = weak_zero();
    for (const Array& leaf : leaves) squared += sum(abs_sq(working(leaf)), axis_range(1, leaf.ndim()));
    const Array is_large = sqrt(squared) > l2_norm_clip;
    const Array factor = where(is_large, l2_norm_clip / sqrt(where(is_large, squared, 1)), 1);
    Arrays sums;
    for (const Array& leaf : leaves) sums.push_back(cast_like(tensordot(factor, working(leaf), 1), as_inexact(leaf)));
    sums.push_back(sum(is_large));
    return sums;
  });
  const Array clipped = results.back();
  results.pop_back();
  return {grads.with_leaves(std::move(results)), clipped};
}

Array safe_increment(const ArrayLike& count) {
  return fuse(count, [](const Array& n) {
    return where(n < Array::scalar(Scalar::highest(n.dtype()), {n.dtype(), n.weak()}), n + 1, n);
  });
}

Array safe_norm(const ArrayLike& x, const ArrayLike& least) {
  return fuse(x, [&](const Array& y) { return floored_root(sum(abs_sq(working(y))), least); });
}

Array safe_root_mean_squares(const ArrayLike& x, const ArrayLike& least) {
  return fuse(x, [&](const Array& y) { return floored_root(mean(abs_sq(working(y))), least); });
}

}  // namespace lisse::optim
