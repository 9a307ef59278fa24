// Powers with a fixed whole exponent, by repeated squaring.

#include "primitives/rules.h"

namespace lisse {
namespace {

using enum ScalarOp;

// x to the power |exponent|, which isn't 0.
template <class T, class Multiply, class Square>
T multiplied_out(T x, int64_t exponent, const Multiply& multiply, const Square& square) {
  T product;
  const auto bits = static_cast<uint64_t>(exponent);
  for (uint64_t rest = exponent < 0 ? -bits : bits; rest > 0; rest /= 2) {
    if (rest % 2 == 1) product = product.is_null() ? x : multiply(product, x);
    if (rest > 1) x = square(x);
  }
  return product;
}

// 1 / x^n for floats. It is one operation for the sake of its derivative: by the quotient rule that would pass through
// x^2n, which leaves the range of the dtype long before the derivative does.
class InversePower final : public Primitive {
 public:
  explicit InversePower(int64_t exponent) : exponent_(exponent) {}

  std::string_view name() const override { return "inverse_power"; }
  Attributes attributes() const override { return {{"exponent", exponent_}}; }
  DimRule dims(Types in) const override { return DimRule::broadcasting(in, name()); }

  ElementType element(Types in) const override {
    if (!is_floating(in[0].dtype) || exponent_ >= 0) {
      throw DTypeError(
          fmt::format("{} needs floats and a negative exponent, but got {} and {}", name(), in[0], exponent_));
    }
    return in[0].element();
  }

  Array tangent(Inputs primals, Inputs tangents, const Array& result) const override {
    return tangents[0] * (static_cast<double>(exponent_) * (result / primals[0]));
  }

  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Lowering lowering() const override { return Lowering::kPointwise; }
  int cost() const override { return cost_of(kDiv) + 2; }

  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const override {
    const DType dtype = in[0].type().dtype, working = is_half(dtype) ? float32 : dtype;
    const Expr power = multiplied_out(
        loops.convert(in[0].load(at), working), exponent_, [&](Expr a, Expr b) { return loops.apply(kMul, {a, b}); },
        [&](Expr a) { return loops.apply(kSquare, {a}); });
    return loops.convert(loops.apply(kDiv, {loops.literal(1, working), power}), dtype);
  }

 private:
  int64_t exponent_;
};

const RegisterPrimitives kIntegerPowPrimitives({
    {"inverse_power", [](const Attributes& a) { return make_op<InversePower>(a.integer("exponent")); }, 1,
     "inverse_power{exponent=-3} f32[2,3]"},
});

}  // namespace

Array lax::integer_pow(const ArrayLike& x, int64_t exponent) {
  if (exponent < 0 && !is_inexact(x.dtype())) {
    throw ValueError(fmt::format("cannot raise the integers {} to the negative power {}", x.type(), exponent));
  }
  if (exponent == 0) return full_like(x, 1);
  if (exponent < -1 && is_floating(x.dtype())) return make_op<InversePower>(exponent)->bind_one({x});
  const Array power = multiplied_out<Array>(x, exponent, mul, square);
  return exponent < 0 ? 1 / power : power;
}

}  // namespace lisse
