#include "lisse/folds.h"

#include <limits>

#include "base/symbolic.h"
#include "ir/stored.h"
#include "jit/fused.h"
#include "lax/monoid.h"
#include "lisse/flat.h"
#include "primitives/elementwise.h"
#include "primitives/indexing.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse::lax {
namespace {

// `combine` on each position of matrices of one shape.
Arrays combine_all(const Combiner& combine, const Arrays& earlier, const Arrays& later) {
  const auto count = std::ssize(earlier);
  Arrays pairs;
  for (const Arrays* side : {&earlier, &later}) {
    for (const Array& x : *side) pairs.push_back(reshape(x, {x.size()}));
  }
  const auto on_scalars = [&](const Arrays& in) {
    return combine({in.begin(), in.begin() + count}, {in.begin() + count, in.end()});
  };
  Arrays results =
      flat::vmap(on_scalars, pairs, {.in_axes = std::vector<flat::MappedAxis>(pairs.size(), 0), .out_axes = {}});
  bool fits = std::ssize(results) == count;
  for (int64_t i = 0; fits && i < count; ++i) fits = results[i].ndim() == 1 && results[i].dtype() == earlier[i].dtype();
  if (!fits) {
    throw DTypeError(fmt::format(
        "reduce needs a function that returns a scalar for each operand, in its dtype; it turned {} into {}",
        describe(types_of(Inputs(pairs).first(count))), describe(types_of(results))));
  }
  for (Array& result : results) result = reshape(result, earlier[0].shape());
  return results;
}

Arrays rows_of(Arrays matrices, int64_t start, int64_t limit, int64_t stride) {
  for (Array& x : matrices) x = slice_in_dim(x, start, limit, stride);
  return matrices;
}

}  // namespace

ScalarOp scalar_op_for(Monoid monoid, DType dtype) {
  using enum ScalarOp;
  const ScalarOp ops[] = {dtype == bool_ ? kOr : kAdd, dtype == bool_ ? kAnd : kMul, kMax, kMin, kAnd, kOr, kXor};
  return ops[static_cast<int>(monoid)];
}

Array initial_value(const ArrayLike& init, const Array& x) {
  if (init.ndim() != 0)
    throw ShapeError(fmt::format("a reduction needs a scalar to start from, but got {}", init.type()));
  if (!init.weak()) common_element({x.type(), init.type()}, "a reduction");
  return cast(init, x.type().element());
}

Array with_initial(ScalarOp op, const Array& reduced, const Array& init) {
  if (!init.is_tracer() &&
      to_string(init.item()) == to_string(Array::scalar(identity_of(op, init.dtype()), {init.dtype()}).item()))
    return reduced;
  return Elementwise::of(op).bind_one({init, reduced});
}

Array reduce(const ArrayLike& x, const ArrayLike& init, Monoid monoid, const Axes& axes) {
  require_axes(axes, x.ndim(), "reduce");
  const Array start = initial_value(init, x);
  if (x.size() == 0) return broadcast(start, pick(x.shape(), other_axes(axes, x.ndim())));
  const ScalarOp op = scalar_op_for(monoid, x.dtype());
  return with_initial(op, reduce_by(op, x, axes), start);
}

// Neighbours are combined in pairs until one row is left, which keeps the order and takes log(n) steps.
Arrays reduce(Span<Array> operands, Span<Array> inits, const Combiner& combine, const Axes& axes, Caller /*caller*/) {
  bool fits = !operands.empty() && operands.size() == inits.size();
  for (const Array& x : operands) fits = fits && x.shape() == operands[0].shape();
  if (!fits) {
    throw ShapeError(
        fmt::format("reduce needs operands of one shape and a start for each, but got {}, and the starts {}",
                    describe(types_of(operands)), describe(types_of(inits))));
  }
  const Shape& shape = operands[0].shape();
  require_axes(axes, operands[0].ndim(), "reduce");
  const Axes kept = other_axes(axes, operands[0].ndim());
  const Dim width = element_count(pick(shape, kept));
  Arrays rows;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Array matrix =
        reshape(transpose(operands[i], joined(sorted(axes), kept)), {element_count(pick(shape, axes)), width});
    rows.push_back(concatenate({broadcast(initial_value(inits[i], operands[i]), {1, width}), matrix}, 0));
  }
  for (int64_t count = rows[0].dim(0).value(); count > 1; count = (count + 1) / 2) {
    const int64_t paired = count / 2 * 2;
    const Arrays merged = combine_all(combine, rows_of(rows, 0, paired, 2), rows_of(rows, 1, paired, 2));
    for (size_t i = 0; i < rows.size(); ++i)
      rows[i] = concatenate({merged[i], slice_in_dim(rows[i], paired, count)}, 0);
  }
  for (Array& row : rows) row = reshape(row, pick(shape, kept));
  return rows;
}

Array cumlogsumexp(const ArrayLike& x, int64_t axis, bool reverse) {
  axis = normalize_axis(axis, x.type(), "cumlogsumexp");
  if (!is_inexact(x.dtype())) throw DTypeError(fmt::format("cumlogsumexp needs floats, but got {}", x.type()));
  return fused({x}, [&](const Arrays& in) {
    Array total = in[0];
    std::vector<Padding> shift(total.ndim());
    for (int64_t distance = 1; distance < total.dim(axis).value(); distance *= 2) {
      shift[axis] = reverse ? Padding{-distance, distance} : Padding{distance, -distance};
      total = logaddexp(total, pad(total, -std::numeric_limits<double>::infinity(), shift));
    }
    return total;
  });
}

std::pair<Array, Array> top_k(const ArrayLike& x, int64_t k, int64_t axis) {
  axis = normalize_axis(axis, x.type(), "top_k");
  const Dim length = x.dim(axis);
  const int64_t last = x.ndim() - 1;
  if (k < 0 || is_at_least(length, k) == false)
    throw ValueError(fmt::format("top_k cannot take {} elements along axis {} of {}", k, axis, x.type()));
  const Arrays results = fused_all({x}, [&](const Arrays& in) -> Arrays {
    const Array rows = move_axis(in[0], axis, last);
    // A stable rising sort of the reversed row, read backwards, puts the first of equal elements first.
    const Array order =
        slice_in_dim(rev(size_operand(length - 1) - sort_order({rev(rows, {last})}, int32), {last}), 0, k, 1, last);
    const Array values = k == 0 ? slice_in_dim(rows, 0, 0, 1, last)
                                : squeeze(lisse::gather(rows, {order}, {{last}, {1}, last}), {last + 1});
    return {move_axis(values, last, axis), move_axis(order, last, axis)};
  });
  return {results[0], results[1]};
}

Array select_n(const ArrayLike& which, Span<Array> cases) {
  if (cases.empty()) throw ValueError("select_n needs at least one case");
  if (which.dtype() == bool_ ? cases.size() > 2 : !is_integer(which.dtype())) {
    throw DTypeError(fmt::format("select_n cannot choose among {} cases by {}", cases.size(), which.type()));
  }
  Array chosen = cases[0];
  for (size_t i = 1; i < cases.size(); ++i) chosen = select(which >= i, cases[i], chosen);
  return chosen;
}

}  // namespace lisse::lax
