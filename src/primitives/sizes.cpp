#include "primitives/sizes.h"

#include "primitives/rules.h"

namespace lisse {
namespace {

// A size, as an int64 scalar.
class SizeValue final : public Primitive {
 public:
  explicit SizeValue(Shape size) : size_(std::move(size)) {
    if (size_.size() != 1) throw ValueError(fmt::format("size_value needs one size, but got {}", size_));
  }

  std::string_view name() const override { return "size_value"; }
  Attributes attributes() const override { return {{"size", size_}}; }
  DimRule dims(Types /*in*/) const override { return DimRule().result({}); }
  ElementType element(Types /*in*/) const override { return {int64}; }
  Lowering lowering() const override { return Lowering::kPointwise; }
  Expr lower(LoopBuilder& loops, Operands /*in*/, const Index& /*at*/, int /*result*/) const override {
    return loops.literal(size_[0].value(), int64);
  }

 private:
  Shape size_;
};

const RegisterPrimitives kSizesPrimitives({
    {"size_value", [](const Attributes& a) { return make_op<SizeValue>(a.shape("size")); }, 0, "size_value{size=[7]}"},
});

}  // namespace

ArrayLike size_operand(Dim size) {
  if (size.is_static()) return size.value();
  return cast(make_op<SizeValue>(Shape{size})->bind_one({}), {default_int(), true});
}

Array pad_along(const Array& x, const ArrayLike& value, int64_t axis, Dim low, Dim high, int64_t interior) {
  Shape before(x.ndim(), 0), after(x.ndim(), 0);
  Ints between(x.ndim(), 0);
  before[axis] = low;
  after[axis] = high;
  between[axis] = interior;
  return pad_by(x, value, before, after, between);
}

}  // namespace lisse
