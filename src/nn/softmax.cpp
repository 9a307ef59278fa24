// The functions of nn that work along axes: softmax and its relatives, standardize and one_hot.
#include <limits>

#include "base/axes.h"
#include "base/format.h"
#include "jit/fused.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/numpy/shapes.h"
#include "lisse/operators.h"
#include "numpy/formula.h"
#include "primitives/sizes.h"

namespace lisse::nn {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The axes that a function reduces, and the elements that take part. Reductions keep their axes, with a size of 1.
class Rows {
 public:
  // A null `mask` keeps every element.
  Rows(std::string_view function, const ArrayType& type, const AxisSet& axis, const Array& mask)
      : axes_(sorted(resolve_axes(axis, type, function))) {
    if (mask.is_null()) return;
    if (mask.dtype() != bool_) {
      throw DTypeError(fmt::format("{} needs a boolean `where`, but got {}", function, mask.type()));
    }
    if (!broadcasts_to(mask.shape(), type.shape)) {
      throw ShapeError(fmt::format("{} cannot broadcast `where`, {}, to {}", function, mask.type(), type));
    }
    mask_ = broadcast_to(mask, type.shape);
  }

  bool is_masked() const { return !mask_.is_null(); }
  Array masked(const Array& x, double fill) const { return is_masked() ? lax::select(mask_, x, fill) : x; }
  Array dropping_axes(const Array& x) const { return lax::squeeze(x, axes_); }
  Array sum(const Array& x) const { return lax::expand_dims(lax::reduce_sum(x, axes_), axes_); }

  // How many elements of each row of x take part, in x's dtype.
  Array count(const Array& x) const {
    if (is_masked()) return cast(sum(cast(mask_, {default_int()})), {x.dtype()});
    return cast(size_operand(element_count(pick(x.shape(), axes_))), {x.dtype()});
  }

  // What to take from each row so that exp can't overflow. It cancels in the result, so it needs no derivative.
  Array peak(const Array& x) const {
    const Array values = lax::stop_gradient(is_complex(x.dtype()) ? lax::real(x) : x);
    return lax::expand_dims(lax::reduce_max(values, axes_), axes_);
  }

 private:
  Axes axes_;
  Array mask_;
};

// The steps that softmax and log_softmax share.
struct Exponentials {
  Exponentials(const Rows& rows, const Array& x) {
    const Array kept = rows.masked(x, -kInfinity), peak = rows.peak(kept);
    // A row with nothing kept would give inf - inf here, and 0 / 0 later.
    const Array empty = rows.is_masked() ? peak == -kInfinity : Array();
    shifted = kept - (empty.is_null() ? peak : lax::select(empty, 0, peak));
    terms = lax::exp(shifted);
    total = empty.is_null() ? rows.sum(terms) : lax::select(empty, 1, rows.sum(terms));
  }

  Array shifted, terms, total;
};

Array normalized(std::string_view function, const ArrayLike& x, const AxisSet& axis, const ArrayLike& where,
                 Array (*finish)(const Rows&, const Exponentials&)) {
  const ElementType result = inexact_element(function, {x});
  return fuse_list({x, where}, [&](const Arrays& in) {
    const Rows rows(function, in[0].type(), axis, in[1]);
    if (in[0].size() == 0) return cast(in[0], result);
    return cast(finish(rows, {rows, cast(in[0], {working_dtype(result.dtype)})}), result);
  });
}

// sum(weights * exp(x)) as total * exp(peak).
struct ScaledSum {
  // Null `weights` are ones.
  ScaledSum(const Rows& rows, const Array& x, const Array& weights) {
    const Array kept = rows.masked(x, -kInfinity);
    if (x.size() == 0) {
      total = rows.sum(x);
      peak = lax::full_like(total, 0);
      return;
    }
    peak = rows.peak(weights.is_null() ? kept : lax::select(weights == 0, -kInfinity, kept));
    peak = lax::select(lax::is_finite(peak), peak, 0);
    const Array shifted = kept - peak;
    if (weights.is_null()) {
      total = rows.sum(lax::exp(shifted));
      return;
    }
    // A term of weight 0 stays in, for the derivative by that weight, unless it would be 0 * inf.
    const Array ignored = (weights == 0) & ~lax::is_finite(lax::abs(lax::exp(lax::stop_gradient(shifted))));
    total = rows.sum(rows.masked(weights, 0) * lax::exp(lax::select(ignored, -kInfinity, shifted)));
  }

  // log(magnitude) + peak. An empty sum gives -inf, with a gradient of 0.
  Array logarithm(const Array& magnitude) const {
    const Array empty = magnitude == 0;
    return lax::select(empty, -kInfinity, lax::log(lax::select(empty, 1, magnitude)) + peak);
  }

  Array peak, total;
};

Arrays log_of_sum(const ArrayLike& a, const AxisSet& axis, const LogSumExpOptions& options, bool with_sign) {
  const ElementType result = inexact_element("logsumexp", {a, options.b});
  return fused_nullable({a, options.b, options.where}, [&](const Arrays& in) {
    const Shape shape = in[1].is_null() ? in[0].shape() : broadcast_shapes(in[0].shape(), in[1].shape());
    const auto operand = [&](const Array& x) {
      return x.is_null() ? x : broadcast_to(cast(x, {working_dtype(result.dtype)}), shape);
    };
    const Rows rows("logsumexp", {in[0].dtype(), shape}, axis, in[2]);
    const ScaledSum sum(rows, operand(in[0]), operand(in[1]));
    Arrays results{cast(sum.logarithm(with_sign ? lax::abs(sum.total) : sum.total),
                        {with_sign ? real_dtype(result.dtype) : result.dtype, result.weak})};
    if (with_sign) results.push_back(cast(lax::sign(sum.total), result));
    if (!options.keepdims) {
      for (Array& each : results) each = rows.dropping_axes(each);
    }
    return results;
  });
}

}  // namespace

Array softmax(const ArrayLike& x, const AxisSet& axis, const ArrayLike& where) {
  return normalized("softmax", x, axis, where,
                    [](const Rows& rows, const Exponentials& e) { return rows.masked(e.terms * (1 / e.total), 0); });
}

Array log_softmax(const ArrayLike& x, const AxisSet& axis, const ArrayLike& where) {
  return normalized("log_softmax", x, axis, where, [](const Rows& rows, const Exponentials& e) {
    return rows.masked(e.shifted - lax::log(e.total), -kInfinity);
  });
}

Array logsumexp(const ArrayLike& a, const AxisSet& axis, const LogSumExpOptions& options) {
  return log_of_sum(a, axis, options, false)[0];
}

std::pair<Array, Array> logsumexp_with_sign(const ArrayLike& a, const AxisSet& axis, const LogSumExpOptions& options) {
  const Arrays results = log_of_sum(a, axis, options, true);
  return {results[0], results[1]};
}

Array logmeanexp(const ArrayLike& x, const AxisSet& axis, const ArrayLike& where, bool keepdims) {
  const ElementType result = inexact_element("logmeanexp", {x});
  return fuse_list({x, where}, [&](const Arrays& in) {
    const Rows rows("logmeanexp", in[0].type(), axis, in[1]);
    const Array values = cast(in[0], {working_dtype(result.dtype)});
    const ScaledSum sum(rows, values, {});
    const Array means = cast(sum.logarithm(sum.total / rows.count(values)), result);
    return keepdims ? means : rows.dropping_axes(means);
  });
}

Array standardize(const ArrayLike& x, const AxisSet& axis, const StandardizeOptions& options) {
  const ElementType result = inexact_element("standardize", {x, options.mean, options.variance, options.epsilon});
  const ElementType working{working_dtype(result.dtype)};
  const Arrays arguments{x, options.mean, options.variance, cast(options.epsilon, working), options.where};
  return fuse_list(arguments, [&](const Arrays& in) {
    const Rows rows("standardize", in[0].type(), axis, in[4]);
    const Array values = cast(in[0], working), count = rows.count(values);
    const Array centered = values - (in[1].is_null() ? rows.sum(rows.masked(values, 0)) / count : cast(in[1], working));
    // Centering first keeps the variance's digits when the mean is large.
    const Array variance =
        in[2].is_null() ? rows.sum(lax::square(rows.masked(centered, 0))) / count : cast(in[2], working);
    return cast(centered * lax::rsqrt(variance + in[3]), result);
  });
}

Array one_hot(const ArrayLike& x, Dim num_classes, OptionalDType dtype, int64_t axis) {
  if (num_classes.is_static() && num_classes.value() < 0) {
    throw ValueError(fmt::format("one_hot got a negative number of classes, {}", num_classes));
  }
  if (is_complex(x.dtype()) || x.dtype() == DType::key) {
    throw DTypeError(fmt::format("one_hot needs integers, but got {}", x.type()));
  }
  const int64_t rank = x.ndim() + 1;
  if (axis < -rank || axis >= rank) {
    throw ShapeError(fmt::format("one_hot cannot add axis {} to {}: the result has {} axes", axis, x.type(), rank));
  }
  if (axis < 0) axis += rank;
  return fused({x}, [&](const Arrays& in) {
    // A narrow dtype might not hold the number of every class.
    const DType compared = itemsize(x.dtype()) >= 4 ? x.dtype() : is_floating(x.dtype()) ? float32 : int32;
    Shape shape(rank, 1);
    shape[axis] = num_classes;
    const Array hot = lax::expand_dims(cast(in[0], {compared}), {axis}) == lax::broadcasted_iota(compared, shape, axis);
    return cast(hot, {dtype.value_or(default_float())});
  });
}

}  // namespace lisse::nn
