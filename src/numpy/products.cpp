#include "lisse/numpy/products.h"

#include <algorithm>

#include "lisse/indexing.h"
#include "lisse/numpy/creation.h"
#include "lisse/numpy/elementwise.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "numpy/contraction.h"

namespace lisse {
inline namespace numpy {
namespace {

ShapeError cannot_multiply(std::string_view operation, const Array& a, const Array& b, const ErrorNotes& notes) {
  return {fmt::format("{} cannot multiply {} by {}", operation, a.type(), b.type()), notes};
}

void require_same_length(std::string_view operation, const Array& a, int64_t a_axis, const Array& b, int64_t b_axis) {
  if (a.dim(a_axis) == b.dim(b_axis)) return;
  const bool fits_transposed = b.ndim() >= 2 && b_axis == b.ndim() - 2 && b.dim(-1) == a.dim(a_axis);
  throw cannot_multiply(
      operation, a, b,
      {.detail = fmt::format("axis {} of the left operand has size {}, but axis {} of the right one has size {}",
                             a_axis, a.dim(a_axis), b_axis, b.dim(b_axis)),
       .hint = fits_transposed
                   ? "the right operand fits with its last two axes swapped, so transpose it; or, if it is a batch and "
                     "this code is written for one example, as layers are, call the code through vmap"
                   : "check the sizes that the operands were made with"});
}

// Labels for `count` broadcast axes, which line up from the end. They are negative, to leave the rest free.
Ints batch_labels(int64_t count) { return axis_range(-count, 0); }

// A product over the trailing axes, which carry the given labels, broadcast over the others. Label 0 is summed.
Array batched_product(std::string_view operation, const Array& a, const Ints& a_core, const Array& b,
                      const Ints& b_core, OptionalDType dtype) {
  const int64_t a_batch = a.ndim() - static_cast<int64_t>(a_core.size());
  const int64_t b_batch = b.ndim() - static_cast<int64_t>(b_core.size());
  if (a_batch < 0 || b_batch < 0) throw cannot_multiply(operation, a, b, {.detail = "an operand has too few axes"});
  require_same_length(operation, a, a_batch + a_core.index_of(0), b, b_batch + b_core.index_of(0));
  for (int64_t back = 1; back <= std::min(a_batch, b_batch); ++back) {
    const Dim left = a.dim(a_batch - back), right = b.dim(b_batch - back);
    if (left != right && left != 1 && right != 1) {
      throw cannot_multiply(operation, a, b, {.detail = fmt::format("batch sizes {} and {} differ", left, right)});
    }
  }
  Ints wanted = batch_labels(std::max(a_batch, b_batch));
  for (const int64_t label : joined(a_core, b_core)) {
    if (label != 0) wanted.push_back(label);
  }
  const Labelled left{a, joined(batch_labels(a_batch), a_core)}, right{b, joined(batch_labels(b_batch), b_core)};
  return arranged(contract(left, right, wanted, dtype), wanted);
}

Array product_along(std::string_view operation, const ArrayLike& a, const ArrayLike& b, int64_t b_axis,
                    OptionalDType dtype) {
  if (a.ndim() == 0 || b.ndim() == 0) return dtype ? astype(a, *dtype) * astype(b, *dtype) : a * b;
  require_same_length(operation, a, a.ndim() - 1, b, b_axis);
  return promoted_dot(a, b, {{a.ndim() - 1}, {b_axis}}, dtype);
}

}  // namespace

Array matmul(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype) {
  if (a.ndim() == 0 || b.ndim() == 0) {
    throw cannot_multiply("matmul", a, b, {.detail = "an operand has no axes", .hint = "* multiplies by a number"});
  }
  if (b.ndim() <= 2) return product_along("matmul", a, b, 0, dtype);
  return batched_product("matmul", a, a.ndim() == 1 ? Ints{0} : Ints{1, 0}, b, {0, 2}, dtype);
}

Array dot(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype) {
  return product_along("dot", a, b, std::max<int64_t>(b.ndim() - 2, 0), dtype);
}

Array inner(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype) {
  return product_along("inner", a, b, b.ndim() - 1, dtype);
}

Array vdot(const ArrayLike& a, const ArrayLike& b, OptionalDType dtype) {
  if (a.size() != b.size()) throw cannot_multiply("vdot", a, b, {.detail = "their numbers of elements differ"});
  return dot(ravel(conj(a)), ravel(b), dtype);
}

Array vecdot(const ArrayLike& a, const ArrayLike& b, int64_t axis, OptionalDType dtype) {
  require_same_length("vecdot", a, normalize_axis(axis, a.type(), "vecdot"), b,
                      normalize_axis(axis, b.type(), "vecdot"));
  return batched_product("vecdot", moveaxis(conj(a), axis, -1), {0}, moveaxis(b, axis, -1), {0}, dtype);
}

Array vecmat(const ArrayLike& a, const ArrayLike& b) { return batched_product("vecmat", conj(a), {0}, b, {0, 1}, {}); }
Array matvec(const ArrayLike& a, const ArrayLike& b) { return batched_product("matvec", a, {1, 0}, b, {0}, {}); }
Array outer(const ArrayLike& a, const ArrayLike& b) { return reshape(a, {a.size(), 1}) * ravel(b); }

Array kron(const ArrayLike& a, const ArrayLike& b) {
  Shape left, right, result;
  for (int64_t back = std::max(a.ndim(), b.ndim()); back > 0; --back) {
    const Dim outer = back <= a.ndim() ? a.dim(-back) : 1, inner = back <= b.ndim() ? b.dim(-back) : 1;
    left.append({outer, 1});
    right.append({1, inner});
    result.push_back(outer * inner);
  }
  return reshape(reshape(a, left) * reshape(b, right), result);
}

Array tensordot(const ArrayLike& a, const ArrayLike& b, int64_t count, OptionalDType dtype) {
  if (count < 0 || count > std::min(a.ndim(), b.ndim())) {
    throw cannot_multiply("tensordot", a, b, {.detail = fmt::format("they don't have {} axes to sum over", count)});
  }
  return tensordot(a, b, axis_range(a.ndim() - count, a.ndim()), axis_range(0, count), dtype);
}

Array tensordot(const ArrayLike& a, const ArrayLike& b, const Axes& a_axes, const Axes& b_axes, OptionalDType dtype) {
  const Axes left = resolve_axes(a_axes, a.type(), "tensordot"), right = resolve_axes(b_axes, b.type(), "tensordot");
  if (pick(a.shape(), left) != pick(b.shape(), right)) {
    throw cannot_multiply("tensordot", a, b, {.detail = fmt::format("axes {} and {} differ in size", left, right)});
  }
  return promoted_dot(a, b, {left, right}, dtype);
}

Array cross(const ArrayLike& a, const ArrayLike& b, const CrossAxes& axes) {
  for (const Dim size : {a.dim(axes.a), b.dim(axes.b)}) {
    if (size != 2 && size != 3) throw cannot_multiply("cross", a, b, {.detail = "a vector must have 2 or 3 elements"});
  }
  return fuse(a, b, [&](const Array& a, const Array& b) {
    Arrays u = unstack(a, axes.a), v = unstack(b, axes.b);
    const Array z = u[0] * v[1] - u[1] * v[0];
    if (u.size() == 2 && v.size() == 2) return z;
    u.resize(3, zeros_like(u[0]));
    v.resize(3, zeros_like(v[0]));
    return stack({u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z}, axes.result);
  });
}

Array trace(const ArrayLike& x, int64_t offset, int64_t axis1, int64_t axis2, OptionalDType dtype) {
  require_min_ndim(x, 2, "trace");
  return sum(diagonal(x, offset, axis1, axis2), -1, {.dtype = dtype});
}

}  // namespace numpy
}  // namespace lisse
