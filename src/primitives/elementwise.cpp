#include "primitives/elementwise.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "primitives/rules.h"

namespace lisse {

// The kinds of dtype that an operation takes.
enum Kinds : uint8_t {
  kBool = 1,
  kInt = 2,
  kFloat = 4,
  kComplexKind = 8,
  kKey = 16,
  kBits = kBool | kInt,
  kInexact = kFloat | kComplexKind,
  kReals = kInt | kFloat,
  kNumbers = kInt | kInexact,
  kOrdered = kBool | kNumbers,
  kAny = kOrdered | kKey,
};

// What a derivative rule sees: the first two operands, the result, and the tangent t of the operand `wrt`.
struct Slope {
  const Array &x, &y, &out, &t;
  size_t wrt;
};

// What a transpose rule sees: the operands, of which `wrt` is null, and the result's cotangent.
struct Pullback {
  const Array &x, &y, &ct;
  size_t wrt;
};

struct ElementwiseRow {
  ScalarOp op;
  Kinds kinds;
  // The share of the result's tangent that comes from one operand. Null where the derivative is zero.
  Array (*slope)(const Slope&) = nullptr;
  // Only for operations that can be linear.
  Array (*pullback)(const Pullback&) = nullptr;
};

namespace {

using enum ScalarOp;
using S = const Slope&;
using P = const Pullback&;

Array zero_like(const Array& x) { return Array::scalar(0, x.type().element()); }
Array one_like(const Array& x) { return Array::scalar(1, x.type().element()); }
Array one_where_zero(const Array& x) { return lax::select(x == 0, one_like(x), x); }

Array abs_slope(S s) {
  if (is_complex(s.x.dtype())) return lax::real(s.t * lax::conj(s.x)) / one_where_zero(s.out);
  return lax::select(s.x >= 0, s.t, -s.t);
}

// Equal operands share the derivative. The loser's is selected away and not multiplied by 0, since it may be infinite,
// as in sqrt(max(x, 0)).
Array extreme_slope(S s, ScalarOp op) {
  const Array &own = s.wrt == 0 ? s.x : s.y, &other = s.wrt == 0 ? s.y : s.x;
  const Array share = lax::select(own == other, Array::scalar(0.5, s.out.type().element()), one_like(s.out));
  return lax::select(op == kMax ? own < other : own > other, zero_like(s.t), s.t * share);
}

// Neither 0 * inf at x = y = 0, nor 0 * log(0) at x = 0.
Array pow_slope(S s) {
  if (s.wrt == 1) return s.t * (s.out * lax::log(one_where_zero(s.x)));
  return s.t * (s.y * lax::pow(s.x, lax::select((s.x == 0) & (s.y == 0), one_like(s.y), s.y - 1)));
}

// Two equal infinities count as equal numbers.
Array logaddexp_slope(S s) {
  const Array gap = s.wrt == 0 ? s.x - s.y : s.y - s.x;
  return s.t * lax::logistic(lax::select((s.x == s.y) & (gap != gap), zero_like(gap), gap));
}

Array whole_quotient(const Array& x, const Array& y) { return lax::round((x - lax::rem(x, y)) / y); }
Array gaussian(const Array& x) { return M_2_SQRTPI * lax::exp(-lax::square(x)); }
Array one_minus_square(const Array& x) { return (1 - x) * (1 + x); }

// Factors that don't depend on the tangent are multiplied first, so that reverse mode saves one array, not several.
constexpr ElementwiseRow kRows[] = {
    {kNeg, kNumbers, [](S s) { return -s.t; }, [](P p) { return -p.ct; }},
    {kAbs, kNumbers, abs_slope},
    {kSign, kNumbers},
    {kSquare, kNumbers, [](S s) { return s.t * (2 * s.x); }},
    {kFloor, kFloat},
    {kCeil, kFloat},
    {kRound, kFloat},
    {kSqrt, kInexact, [](S s) { return s.t * (0.5 / s.out); }},
    {kRsqrt, kInexact, [](S s) { return s.t * (-0.5 * s.out / s.x); }},
    {kCbrt, kFloat, [](S s) { return s.t / (3 * lax::square(s.out)); }},
    {kExp, kInexact, [](S s) { return s.t * s.out; }},
    {kExpm1, kInexact, [](S s) { return s.t * lax::exp(s.x); }},
    {kLog, kInexact, [](S s) { return s.t / s.x; }},
    {kLog1p, kInexact, [](S s) { return s.t / (1 + s.x); }},
    {kLogistic, kInexact, [](S s) { return s.t * (s.out * (1 - s.out)); }},
    {kSin, kInexact, [](S s) { return s.t * lax::cos(s.x); }},
    {kCos, kInexact, [](S s) { return s.t * -lax::sin(s.x); }},
    {kTan, kInexact, [](S s) { return s.t * (1 + lax::square(s.out)); }},
    {kAsin, kInexact, [](S s) { return s.t * lax::rsqrt(one_minus_square(s.x)); }},
    {kAcos, kInexact, [](S s) { return s.t * -lax::rsqrt(one_minus_square(s.x)); }},
    {kAtan, kInexact, [](S s) { return s.t / (1 + lax::square(s.x)); }},
    {kSinh, kInexact, [](S s) { return s.t * lax::cosh(s.x); }},
    {kCosh, kInexact, [](S s) { return s.t * lax::sinh(s.x); }},
    {kTanh, kInexact, [](S s) { return s.t * one_minus_square(s.out); }},
    {kAsinh, kInexact, [](S s) { return s.t / lax::cosh(s.out); }},
    {kAcosh, kInexact, [](S s) { return s.t * (lax::rsqrt(s.x - 1) * lax::rsqrt(s.x + 1)); }},
    {kAtanh, kInexact, [](S s) { return s.t / one_minus_square(s.x); }},
    {kErf, kFloat, [](S s) { return s.t * gaussian(s.x); }},
    {kErfc, kFloat, [](S s) { return s.t * -gaussian(s.x); }},
    {kErfInv, kFloat, [](S s) { return s.t / gaussian(s.out); }},
    {kNot, kBits},
    {kPopulationCount, kInt},
    {kClz, kInt},
    {kReal, kComplexKind, [](S s) { return lax::real(s.t); }, [](P p) { return lax::complex(p.ct, zero_like(p.ct)); }},
    {kImag, kComplexKind, [](S s) { return lax::imag(s.t); }, [](P p) { return lax::complex(zero_like(p.ct), -p.ct); }},
    {kConj, kComplexKind, [](S s) { return lax::conj(s.t); }, [](P p) { return lax::conj(p.ct); }},
    {kStopGradient, kAny, nullptr, [](P p) { return p.ct; }},
    {kAdd, kNumbers, [](S s) { return s.t; }, [](P p) { return p.ct; }},
    {kSub, kNumbers, [](S s) { return s.wrt == 0 ? s.t : -s.t; }, [](P p) { return p.wrt == 0 ? p.ct : -p.ct; }},
    {kMul, kNumbers, [](S s) { return s.t * (s.wrt == 0 ? s.y : s.x); },
     [](P p) { return p.ct * (p.wrt == 0 ? p.y : p.x); }},
    // A divisor is often broadcast, as in softmax, and then this order divides once for each row.
    {kDiv, kNumbers, [](S s) { return s.wrt == 0 ? s.t / s.y : -s.t / s.y * s.out; }, [](P p) { return p.ct / p.y; }},
    {kRem, kReals, [](S s) { return s.wrt == 0 ? s.t : s.t * -whole_quotient(s.x, s.y); }},
    {kPow, kInexact, pow_slope},
    {kAtan2, kFloat, [](S s) { return s.t * ((s.wrt == 0 ? s.y : -s.x) / (lax::square(s.x) + lax::square(s.y))); }},
    {kLogAddExp, kFloat, logaddexp_slope},
    {kMax, kOrdered, [](S s) { return extreme_slope(s, kMax); }},
    {kMin, kOrdered, [](S s) { return extreme_slope(s, kMin); }},
    {kAnd, kBits},
    {kOr, kBits},
    {kXor, kBits},
    {kShiftLeft, kInt},
    {kShiftRightLogical, kInt},
    {kShiftRightArithmetic, kInt},
    {kEq, kAny},
    {kNe, kAny},
    {kLt, kOrdered},
    {kLe, kOrdered},
    {kComplex, kFloat,
     [](S s) { return s.wrt == 0 ? lax::complex(s.t, zero_like(s.t)) : lax::complex(zero_like(s.t), s.t); },
     [](P p) { return p.wrt == 0 ? lax::real(p.ct) : -lax::imag(p.ct); }},
    {kSelect, kAny,
     [](S s) { return s.wrt == 1 ? lax::select(s.x, s.t, zero_like(s.t)) : lax::select(s.x, zero_like(s.t), s.t); },
     [](P p) {
       return p.wrt == 1 ? lax::select(p.x, p.ct, zero_like(p.ct)) : lax::select(p.x, zero_like(p.ct), p.ct);
     }},
};

Kinds kind_of(DType dtype) {
  if (dtype == bool_) return kBool;
  return is_integer(dtype) ? kInt : is_floating(dtype) ? kFloat : is_complex(dtype) ? kComplexKind : kKey;
}

std::vector<PrimitiveEntry> entries() {
  std::vector<PrimitiveEntry> entries;
  for (const ElementwiseRow& row : kRows) {
    const char* dtype = (row.kinds & kFloat) != 0 ? "f32" : (row.kinds & kInt) != 0 ? "i32" : "c64";
    std::string example = fmt::format("{}{} {}[2,3]", name_of(row.op), row.op == kSelect ? " bool[2,1]" : "", dtype);
    if (arity_of(row.op) > 1) example += fmt::format(" {}[3]", dtype);
    const auto make = [op = row.op](const Attributes&) { return Elementwise::of(op).shared_from_this(); };
    entries.push_back({std::string(name_of(row.op)), make, arity_of(row.op), example});
  }
  const auto convert = [](const Attributes& a) {
    return make_op<Convert>(ElementType{a.dtype("to"), a.integer("weak") != 0}, false);
  };
  const auto bitcast = [](const Attributes& a) { return make_op<Convert>(ElementType{a.dtype("to")}, true); };
  entries.push_back({"convert", convert, 1, R"(convert{to="f64", weak=0} f32[2,3])"});
  entries.push_back({"bitcast", bitcast, 1, R"(bitcast{to="i32"} f32[2,3])"});
  return entries;
}

const RegisterPrimitives kElementwisePrimitives(entries());

}  // namespace

const Primitive& Elementwise::of(ScalarOp op) {
  static const auto& kInstances = *[] {
    auto* instances = new std::array<Op, kScalarOpCount>;
    for (const ElementwiseRow& row : kRows) (*instances)[static_cast<int>(row.op)] = make_op<Elementwise>(row);
    return instances;
  }();
  return *kInstances[static_cast<int>(op)];
}

ScalarOp Elementwise::op() const { return row_.op; }

ElementType Elementwise::element(Types in) const {
  if (op() == kSelect && in[0].dtype != bool_) {
    throw DTypeError(fmt::format("select needs a boolean condition, but got {}", in[0]));
  }
  const ElementType element = common_element(op() == kSelect ? in.from(1) : in, name());
  if ((row_.kinds & kind_of(element.dtype)) == 0 || (op() == kComplex && is_half(element.dtype))) {
    throw DTypeError(fmt::format("{} doesn't take {} operands, but got {}", name(), element.dtype, describe(in)));
  }
  if (op() >= kEq && op() <= kLe) return {bool_};
  if (op() == kAbs || op() == kReal || op() == kImag) return {real_dtype(element.dtype), element.weak};
  return op() == kComplex ? ElementType{complex_dtype(element.dtype), element.weak} : element;
}

// Most nodes are elementwise, and most of those have operands of one shape, or scalars, which needs no DimRule.
std::vector<ArrayType> Elementwise::infer(Types in) const {
  const Shape* shape = &in[0].shape;
  for (const ArrayType& operand : in.from(1)) {
    if (shape->empty()) shape = &operand.shape;
    if (!operand.shape.empty() && operand.shape != *shape) return Primitive::infer(in);
  }
  const ElementType result = element(in);
  return {{result.dtype, *shape, result.weak}};
}

Array Elementwise::tangent(Inputs primals, Inputs tangents, const Array& result) const {
  if (row_.slope == nullptr) return {};
  const Array &x = primals[0], &y = primals[primals.size() > 1 ? 1 : 0];
  if (op() == kSelect && !tangents[1].is_null() && !tangents[2].is_null())
    return bind_one({x, tangents[1], tangents[2]});
  Array total;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].is_null()) total = add_tangents(total, row_.slope({x, y, result, tangents[i], i}));
  }
  return broadcast_to_shape(total, result.shape());
}

Arrays Elementwise::transpose(Inputs cotangents, Inputs known, Types in) const {
  const bool multiplies_tangents = op() == kMul && known[0].is_null() && known[1].is_null();
  if (row_.pullback == nullptr || multiplies_tangents || (op() == kDiv && known[1].is_null())) {
    return Primitive::transpose(cotangents, known, in);
  }
  Arrays results(in.size());
  for (size_t i = 0; i < in.size(); ++i) {
    if (!known[i].is_null()) continue;
    results[i] = sum_to_shape(row_.pullback({known[0], known.back(), cotangents[0], i}), in[i].shape);
  }
  return results;
}

std::optional<Batched> Elementwise::batch(Inputs in, const Mask& mapped, Dim /*size*/) const {
  return batch_broadcasting(*this, in, mapped);
}

Expr Elementwise::lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const {
  SmallVector<Expr> elements;
  for (const Operand& operand : in) elements.push_back(operand.load_broadcast(at));
  return op() == kStopGradient ? elements[0] : loops.apply(op(), elements);
}

Attributes Convert::attributes() const {
  if (bitcast_) return {{"to", to_.dtype}};
  return {{"to", to_.dtype}, {"weak", int64_t{to_.weak}}};
}

ElementType Convert::element(Types in) const {
  const DType from = in[0].dtype;
  if (bitcast_ && (itemsize(from) != itemsize(to_.dtype) || ((kind_of(from) | kind_of(to_.dtype)) & ~kReals) != 0)) {
    throw DTypeError(fmt::format("bitcast needs integers or floats of one width, but got {} to {}", in[0], to_.dtype));
  }
  if ((from == DType::key) != (to_.dtype == DType::key)) {
    throw DTypeError(fmt::format("cannot convert {} to {}", in[0], to_.dtype),
                     {.hint = "random.key_data and random.wrap_key_data go between keys and their words"});
  }
  return to_;
}

Array Convert::tangent(Inputs /*primals*/, Inputs tangents, const Array& /*result*/) const {
  return bitcast_ ? Array() : bind_one(tangents);
}

Arrays Convert::transpose(Inputs cotangents, Inputs /*known*/, Types in) const {
  return {cast(cotangents[0], in[0].element())};
}

Expr Convert::lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const {
  const Expr x = in[0].load(at);
  return bitcast_ ? loops.apply(kBitcast, {x}, to_.dtype) : loops.convert(x, to_.dtype);
}

std::optional<ScalarOp> scalar_op_of(const Primitive& op) {
  const auto* elementwise = op.as<Elementwise>();
  return elementwise == nullptr ? std::nullopt : std::optional(elementwise->op());
}

}  // namespace lisse
