#include <cmath>
#include <limits>

#include "compiler/simplify/passes.h"
#include "compiler/simplify/rewrite.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/rules.h"

namespace lisse {
namespace {

using enum ScalarOp;
using lax::select;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A complex array as two real ones.
struct Parts {
  Array re, im;

  static Parts of(const Array& z) { return {lax::real(z), lax::imag(z)}; }
  Array joined() const { return lax::complex(re, im); }
};

Parts operator-(const Parts& z) { return {-z.re, -z.im}; }
Parts operator+(const Parts& z, const Parts& w) { return {z.re + w.re, z.im + w.im}; }
Parts operator-(const Parts& z, const Parts& w) { return {z.re - w.re, z.im - w.im}; }
Parts operator*(const Parts& z, const Parts& w) { return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re}; }
Parts times_i(const Parts& z) { return {-z.im, z.re}; }
Parts over_i(const Parts& z) { return {z.im, -z.re}; }
Parts choose(const Array& condition, const Parts& z, const Parts& w) {
  return {select(condition, z.re, w.re), select(condition, z.im, w.im)};
}

Parts real_constant(double value, const Parts& like) {
  return {Array::scalar(value, {like.re.dtype()}), Array::scalar(0, {like.re.dtype()})};
}

Array is_zero(const Parts& z) { return (z.re == 0) & (z.im == 0); }
Array with_sign_of(const Array& magnitude, const Array& x) {
  return select(lax::bitcast_convert_type(x, signed_dtype(itemsize(x.dtype()))) < 0, -magnitude, magnitude);
}

// Smith's method, which doesn't square the divisor.
Parts operator/(const Parts& z, const Parts& w) {
  const Array is_wide = lax::abs(w.re) >= lax::abs(w.im);
  const Parts divisor = choose(is_wide, w, over_i(w)), dividend = choose(is_wide, z, over_i(z));
  const Array ratio = select(divisor.im == 0, 0, divisor.im / divisor.re), scale = divisor.re + divisor.im * ratio;
  return {(dividend.re + dividend.im * ratio) / scale, (dividend.im - dividend.re * ratio) / scale};
}

Array magnitude(const Parts& z) {
  const Array x = lax::abs(z.re), y = lax::abs(z.im), large = lax::max(x, y);
  const Array scaled = large * lax::sqrt(1 + lax::square(lax::min(x, y) / large));
  return select((x == kInfinity) | (y == kInfinity), kInfinity, select(large == 0, 0, scaled));
}

Parts exponential(const Parts& z) {
  const Array size = lax::exp(z.re);
  return {size * lax::cos(z.im), select(z.im == 0, z.im, size * lax::sin(z.im))};
}

Parts exponential_minus_one(const Parts& z) {
  return {lax::expm1(z.re) * lax::cos(z.im) - 2 * lax::square(lax::sin(0.5 * z.im)), exponential(z).im};
}

Parts logarithm(const Parts& z) { return {lax::log(magnitude(z)), lax::atan2(z.im, z.re)}; }

Parts logarithm_of_one_plus(const Parts& z) {
  const Parts far = logarithm({1 + z.re, z.im});
  return {select(magnitude(z) < 0.5, 0.5 * lax::log1p(z.re * (2 + z.re) + lax::square(z.im)), far.re), far.im};
}

// The larger part comes from a sum that doesn't cancel, and the smaller one from the larger.
Parts square_root(const Parts& z) {
  const Array large =
      select(lax::abs(z.im) == kInfinity, kInfinity, lax::sqrt(0.5 * lax::abs(z.re) + 0.5 * magnitude(z)));
  const Array small =
      select(lax::abs(z.im) == kInfinity, kInfinity, select(large == 0, 0, 0.5 * lax::abs(z.im) / large));
  return {select(z.re >= 0, large, small), with_sign_of(select(z.re >= 0, small, large), z.im)};
}

Parts hyperbolic_sine(const Parts& z) { return {lax::sinh(z.re) * lax::cos(z.im), lax::cosh(z.re) * lax::sin(z.im)}; }
Parts hyperbolic_cosine(const Parts& z) { return {lax::cosh(z.re) * lax::cos(z.im), lax::sinh(z.re) * lax::sin(z.im)}; }

// Through tanh and tan of the parts, which don't overflow.
Parts hyperbolic_tangent(const Parts& z) {
  const Array a = lax::tanh(z.re), b = lax::tan(z.im), scale = 1 + lax::square(a * b);
  return {a * (1 + lax::square(b)) / scale, b / lax::square(lax::cosh(z.re)) / scale};
}

// The inverse functions follow Kahan, "Branch cuts for complex elementary functions" (1987).
Parts arc_sine(const Parts& z) {
  const Parts a = square_root({1 - z.re, -z.im}), b = square_root({1 + z.re, z.im});
  return {lax::atan2(z.re, a.re * b.re - a.im * b.im), lax::asinh(a.re * b.im - a.im * b.re)};
}

Parts arc_cosine(const Parts& z) {
  const Parts a = square_root({1 - z.re, -z.im}), b = square_root({1 + z.re, z.im});
  return {2 * lax::atan2(a.re, b.re), lax::asinh(b.re * a.im - b.im * a.re)};
}

Parts hyperbolic_arc_cosine(const Parts& z) {
  const Parts a = square_root({z.re - 1, z.im}), b = square_root({z.re + 1, z.im});
  return {lax::asinh(a.re * b.re + a.im * b.im), 2 * lax::atan2(a.im, b.re)};
}

Parts hyperbolic_arc_tangent(const Parts& z) {
  const Parts twice = logarithm_of_one_plus(z) - logarithm_of_one_plus(-z);
  return {0.5 * twice.re, 0.5 * twice.im};
}

Parts power(const Parts& z, const Parts& w) {
  const Parts general = choose(is_zero(z) & (w.re > 0), real_constant(0, z), exponential(w * logarithm(z)));
  return choose(is_zero(w), real_constant(1, z), general);
}

// Complex numbers are ordered by real part and then by imaginary part, as in NumPy.
Array precedes(const Parts& z, const Parts& w) { return (z.re < w.re) | ((z.re == w.re) & (z.im < w.im)); }
Array equal(const Parts& z, const Parts& w) { return (z.re == w.re) & (z.im == w.im); }

Parts complex_result(ScalarOp op, const Parts& z, const Parts& w) {
  switch (op) {
    case kNeg: return -z;
    case kConj: return {z.re, -z.im};
    case kSign: return choose(is_zero(z), z, {z.re / magnitude(z), z.im / magnitude(z)});
    case kSquare: return z * z;
    case kSqrt: return square_root(z);
    case kRsqrt: return real_constant(1, z) / square_root(z);
    case kExp: return exponential(z);
    case kExpm1: return exponential_minus_one(z);
    case kLog: return logarithm(z);
    case kLog1p: return logarithm_of_one_plus(z);
    case kLogistic: return real_constant(1, z) / (real_constant(1, z) + exponential(-z));
    case kSin: return over_i(hyperbolic_sine(times_i(z)));
    case kCos: return hyperbolic_cosine(times_i(z));
    case kTan: return over_i(hyperbolic_tangent(times_i(z)));
    case kAsin: return arc_sine(z);
    case kAcos: return arc_cosine(z);
    case kAtan: return over_i(hyperbolic_arc_tangent(times_i(z)));
    case kSinh: return hyperbolic_sine(z);
    case kCosh: return hyperbolic_cosine(z);
    case kTanh: return hyperbolic_tangent(z);
    case kAsinh: return over_i(arc_sine(times_i(z)));
    case kAcosh: return hyperbolic_arc_cosine(z);
    case kAtanh: return hyperbolic_arc_tangent(z);
    case kAdd: return z + w;
    case kSub: return z - w;
    case kMul: return z * w;
    case kDiv: return z / w;
    case kPow: return power(z, w);
    case kMax: return choose(precedes(z, w) | ~equal(w, w), w, z);
    case kMin: return choose(precedes(w, z) | ~equal(w, w), w, z);
    default: throw DTypeError(fmt::format("{} doesn't take complex numbers", name_of(op)));
  }
}

Array expand_elementwise(ScalarOp op, Inputs in) {
  if (op == kSelect) return choose(in[0], Parts::of(in[1]), Parts::of(in[2])).joined();
  const Parts z = Parts::of(in[0]), w = Parts::of(in.back());
  switch (op) {
    case kAbs: return magnitude(z);
    case kEq: return equal(z, w);
    case kNe: return ~equal(z, w);
    case kLt: return precedes(z, w);
    case kLe: return precedes(z, w) | equal(z, w);
    default: return complex_result(op, z, w).joined();
  }
}

Array expand_convert(const Array& x, DType to) {
  const ElementType part{real_dtype(to)};
  if (!is_complex(x.dtype())) return lax::complex(cast(x, part), Array::scalar(0, part));
  const Parts z = Parts::of(x);
  if (to == bool_) return ~is_zero(z);
  return is_complex(to) ? lax::complex(cast(z.re, part), cast(z.im, part)) : cast(z.re, part);
}

// A sum is the sum of each part.
Array on_each_part(const Primitive& op, Inputs in) {
  Arrays re = in.to_vector(), im = re;
  for (size_t i = 0; i < in.size(); ++i) {
    if (!is_complex(in[i].dtype())) continue;
    re[i] = lax::real(in[i]);
    im[i] = lax::imag(in[i]);
  }
  return lax::complex(op.bind_one(re), op.bind_one(im));
}

// Combines the two halves of each axis until one element is left.
Array reduce_by_halving(const Reduce& reduce, Array x) {
  const Scalar identity = identity_of(reduce.op(), x.dtype());
  for (const int64_t axis : reduce.axes()) {
    for (int64_t length = x.shape()[axis].value(); length != 1; length = x.shape()[axis].value()) {
      const int64_t half = std::max<int64_t>((length + 1) / 2, 1);
      std::vector<lax::Padding> padding(x.ndim());
      padding[axis].high = 2 * half - length;
      x = lax::pad(x, identity, padding);
      x = Elementwise::of(reduce.op())
              .bind_one({lax::slice_in_dim(x, 0, half, 1, axis), lax::slice_in_dim(x, half, 2 * half, 1, axis)});
    }
  }
  return lax::squeeze(x, reduce.axes());
}

Array expand_product(const Primitive& dot, Inputs in) {
  const Parts z = Parts::of(in[0]), w = Parts::of(in[1]);
  return lax::complex(dot.bind_one({z.re, w.re}) - dot.bind_one({z.im, w.im}),
                      dot.bind_one({z.re, w.im}) + dot.bind_one({z.im, w.re}));
}

// Null for an operation that only moves complex numbers, or has none.
Array expanded(const Primitive& op, Inputs in) {
  if (const auto* convert = op.as<Convert>()) {
    const bool changes = convert->to() != in[0].dtype() && (is_complex(convert->to()) || is_complex(in[0].dtype()));
    return changes ? expand_convert(in[0], convert->to()) : Array();
  }
  if (const std::optional<ScalarOp> scalar = scalar_op_of(op)) {
    const bool computes =
        is_complex(in.back().dtype()) && scalar != kReal && scalar != kImag && scalar != kStopGradient;
    return computes ? expand_elementwise(*scalar, in) : Array();
  }
  if (in.empty() || !is_complex(in[0].dtype())) return {};
  if (op.lowering() == Lowering::kContraction) return expand_product(op, in);
  if (const auto* reduce = op.as<Reduce>())
    return op.is_linear() ? on_each_part(op, in) : reduce_by_halving(*reduce, in[0]);
  if (const auto* running = op.as<Cumulative>())
    return op.is_linear() ? on_each_part(op, in) : running->by_doubling(in[0]);
  return {};
}

std::optional<Arrays> expand_complex_node(Rewriter& /*graph*/, const Primitive& op, Inputs in) {
  const Array result = expanded(op, in);
  return result.is_null() ? std::nullopt : std::optional(Arrays{result});
}

}  // namespace

GraphPtr expand_complex(const GraphPtr& graph) {
  for (size_t value = 0; value < graph->value_count(); ++value) {
    if (is_complex(graph->type(static_cast<ValueId>(value)).dtype)) return rewrite(*graph, {expand_complex_node});
  }
  return graph;
}

}  // namespace lisse
