#include "lisse/numpy/products.h"

#include <algorithm>
#include <cmath>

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
       .hint = fits_transposed ? "the right operand fits with its last two axes swapped" : ""});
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

// The root of a total that may be 0, where the derivative is taken to be 0 rather than 0 * infinity.
Array root_of(const Array& total, double degree) {
  const Array is_zero = total == 0;
  return where(is_zero, 0, power(where(is_zero, 1, total), 1 / degree));
}

Array norm_of_vectors(const Array& x, const Axes& axes, double ord, bool keepdims) {
  const ReduceOptions options{.keepdims = keepdims};
  if (ord == 2) {
    return root_of(sum(is_complex(x.dtype()) ? square(real(x)) + square(imag(x)) : square(x), axes, options), 2);
  }
  const Array magnitude = abs(x);
  if (ord == 0) return sum(cast_like(x != 0, magnitude), axes, options);
  if (ord == 1) return sum(magnitude, axes, options);
  if (ord == INFINITY)
    return max(magnitude, axes, {.keepdims = keepdims, .initial = x.size() == 0 ? ArrayLike(0) : none});
  if (ord == -INFINITY) return min(magnitude, axes, options);
  const Array total = sum(power(magnitude, ord), axes, options);
  return ord > 0 ? root_of(total, ord) : power(total, 1 / ord);
}

// The greatest or least sum of magnitudes along a column (1) or a row (infinity).
Array norm_of_matrices(const Array& x, const Axes& axes, double ord, bool keepdims) {
  if (std::abs(ord) != 1 && !std::isinf(ord)) {
    throw ValueError(fmt::format("norm cannot take a matrix norm of order {}", ord),
                     {.detail = "the orders are 1, -1, inf, -inf, and Frobenius's by default"});
  }
  const Array sums = sum(abs(x), axes[std::isinf(ord) ? 1 : 0], {.keepdims = true});
  return norm_of_vectors(sums, axes, ord > 0 ? INFINITY : -INFINITY, keepdims);
}

Array measured(const Array& x, const Axes& axes, const linalg::NormOptions& options,
               Array (*norm)(const Array&, const Axes&, double, bool)) {
  return fuse(as_inexact(x), [&](const Array& x) {
    return astype(norm(widened(x), axes, options.ord.value_or(2), options.keepdims), real_dtype(x.dtype()));
  });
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

Array linalg::norm(const ArrayLike& x, const AxisSet& axis, const NormOptions& options) {
  const Axes axes = resolve_axes(axis, x.type(), "norm");
  const bool is_flattened = !axis.listed() && !options.ord;
  if (!is_flattened && axes.size() != 1 && axes.size() != 2) {
    throw ShapeError(fmt::format("norm needs one axis or two, but got axes {} of {}", axes, x.type()),
                     {.hint = "vector_norm takes any number"});
  }
  return measured(x, axes, options, axes.size() == 2 && options.ord ? norm_of_matrices : norm_of_vectors);
}

Array linalg::vector_norm(const ArrayLike& x, const AxisSet& axis, const NormOptions& options) {
  return measured(x, resolve_axes(axis, x.type(), "vector_norm"), options, norm_of_vectors);
}

}  // namespace numpy
}  // namespace lisse
