#include "primitives/assemble.h"

#include "base/symbolic.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse {

DimRule Concatenate::dims(Types in) const {
  require_axes({axis_}, in[0].ndim(), name());
  DimRule rule;
  Ints factors = rule.factors(in[0].ndim());
  Dim length = 0;
  for (const ArrayType& piece : in) {
    factors[axis_] = rule.factor();
    rule.operand(factors);
    if (axis_ < piece.ndim()) length = length + piece.shape[axis_];
  }
  factors[axis_] = rule.factor(length);
  return rule.result(factors);
}

ElementType Concatenate::element(Types in) const { return common_element(in, name()); }

Arrays Concatenate::transpose(Inputs cotangents, Inputs known, Types in) const {
  Arrays pieces(in.size());
  Dim start = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    const Dim end = start + in[i].shape[axis_];
    if (known[i].is_null()) pieces[i] = lax::slice_in_dim(cotangents[0], start, end, 1, axis_);
    start = end;
  }
  return pieces;
}

Expr Concatenate::lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const {
  Expr chosen;
  int64_t start = 0;
  for (const Operand& piece : in) {
    const int64_t end = start + piece.extents()[axis_];
    const Expr inside = loops.within(at[axis_], start, end);
    Index source = at;
    source[axis_] = at[axis_] - start;
    const Expr element = loops.guarded(inside, [&] { return piece.load(source); });
    chosen = chosen.is_null() ? element : loops.select(inside, element, chosen);
    start = end;
  }
  return chosen;
}

namespace {

class Iota final : public Primitive {
 public:
  Iota(DType dtype, Shape shape, int64_t axis) : dtype_(dtype), shape_(std::move(shape)), axis_(axis) {}

  std::string_view name() const override { return "iota"; }
  Attributes attributes() const override { return {{"dtype", dtype_}, {"shape", shape_}, {"axis", axis_}}; }

  DimRule dims(Types /*in*/) const override {
    require_axes({axis_}, static_cast<int64_t>(shape_.size()), name());
    DimRule rule;
    return rule.result(rule.factors(shape_));
  }

  ElementType element(Types /*in*/) const override {
    if (!is_integer(dtype_) && !is_floating(dtype_)) throw DTypeError(fmt::format("iota cannot count in {}", dtype_));
    return {dtype_};
  }

  Lowering lowering() const override { return Lowering::kPointwise; }
  Expr lower(LoopBuilder& loops, Operands /*in*/, const Index& at, int /*result*/) const override {
    // Through 32 bits where that is exact: vector units are slow to convert 64-bit integers.
    const bool narrow = !is_integer(dtype_) && Scalar(shape_[axis_].value()).fits(int32);
    return loops.convert(narrow ? loops.convert(at[axis_], int32) : at[axis_], dtype_);
  }

 private:
  DType dtype_;
  Shape shape_;
  int64_t axis_;
};

// Puts operand 1, a scalar, before, after and between the elements of operand 0. Under vmap there is a scalar for
// each position along the leading axes.
class Pad final : public Primitive, public Permutable {
 public:
  Pad(Shape low, Shape high, Ints interior)
      : low_(std::move(low)), high_(std::move(high)), interior_(std::move(interior)) {}

  std::string_view name() const override { return "pad"; }
  Attributes attributes() const override { return {{"low", low_}, {"high", high_}, {"interior", interior_}}; }

  DimRule dims(Types in) const override {
    const Shape& shape = in[0].shape;
    bool fits = low_.size() == shape.size() && high_.size() == shape.size() && interior_.size() == shape.size();
    for (size_t axis = 0; fits && axis < shape.size(); ++axis) fits = interior_[axis] >= 0;
    if (!fits || in[1].ndim() > in[0].ndim()) {
      throw ShapeError(fmt::format("cannot pad {} with {}, by {} before, {} after and {} between", in[0], in[1], low_,
                                   high_, interior_));
    }
    DimRule rule;
    const Ints operand = rule.factors(shape);
    Ints result = operand;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (low_[axis] == 0 && high_[axis] == 0 && interior_[axis] == 0) continue;
      result[axis] = rule.factor(spread(shape[axis], axis) + low_[axis] + high_[axis]);
    }
    return rule.operand(operand).operand({result.begin(), result.begin() + in[1].ndim()}).result(result);
  }

  ElementType element(Types in) const override { return common_element(in, name()); }
  bool is_linear() const override { return true; }

  Arrays transpose(Inputs cotangents, Inputs known, Types in) const override {
    const Array& cotangent = cotangents[0];
    Arrays results(2);
    if (known[0].is_null() && element_count(in[0].shape) == 0) {
      results[0] = zeros_of(in[0]);
    } else if (known[0].is_null()) {
      // Slicing undoes padding, and padding undoes cropping.
      Shape before, after, starts, limits;
      Ints strides;
      for (size_t axis = 0; axis < low_.size(); ++axis) {
        // A symbolic amount may have either sign, and its opposite undoes both.
        before.push_back(low_[axis].is_static() ? std::max<int64_t>(-low_[axis].value(), 0) : 0 - low_[axis]);
        after.push_back(high_[axis].is_static() ? std::max<int64_t>(-high_[axis].value(), 0) : 0 - high_[axis]);
        starts.push_back(low_[axis] + before.back());
        limits.push_back(starts.back() + spread(in[0].shape[axis], axis));
        strides.push_back(interior_[axis] + 1);
      }
      results[0] = lax::slice(pad_by(cotangent, 0, before, after, Ints(low_.size(), 0)), starts, limits, strides);
    }
    if (known[1].is_null()) {
      const Array is_padding = bind_one({lax::full(in[0].shape, false, bool_), lax::full(in[1].shape, true, bool_)});
      results[1] = lax::reduce_sum(lax::select(is_padding, cotangent, 0), axis_range(in[1].ndim(), in[0].ndim()));
    }
    return results;
  }

  Op batched(Dim /*size*/) const override {
    return make_op<Pad>(with_leading(0, low_), with_leading(0, high_), joined(Ints{0}, interior_));
  }
  Op permuted(const Axes& order) const override {
    return make_op<Pad>(pick(low_, order), pick(high_, order), pick(interior_, order));
  }

  Lowering lowering() const override { return Lowering::kPointwise; }
  int cost() const override { return 4; }

  Expr lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const override {
    Expr inside = loops.literal(true, bool_);
    Index source = at;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      if (low_[axis] == 0 && high_[axis] == 0 && interior_[axis] == 0) continue;
      const Expr position = at[axis] - low_[axis].value();
      const int64_t step = interior_[axis] + 1;
      inside = loops.both(inside, loops.within(position, 0, spread(in[0].type().shape[axis], axis).value()));
      if (step > 1) inside = loops.both(inside, loops.within(position % step, 0, 1));
      source[axis] = position / step;
    }
    const Expr element = loops.guarded(inside, [&] { return in[0].load(source); });
    return loops.select(inside, element, in[1].load({at.begin(), at.begin() + in[1].type().ndim()}));
  }

 private:
  // The length of an axis once its interior is padded. It is negative where a symbolic size has turned out to be 0, so
  // that the result still has the size that was traced.
  Dim spread(Dim size, size_t axis) const { return size + (size - 1) * interior_[axis]; }

  Shape low_, high_;
  Ints interior_;
};

const RegisterPrimitives kAssemblePrimitives({
    {"iota", [](const Attributes& a) { return make_op<Iota>(a.dtype("dtype"), a.shape("shape"), a.integer("axis")); },
     0, R"(iota{dtype="f32", shape=[2,3], axis=1})"},
    {"pad", [](const Attributes& a) { return make_op<Pad>(a.shape("low"), a.shape("high"), a.ints("interior")); }, 2,
     "pad{low=[1,-1], high=[0,2], interior=[0,1]} f32[2,3] f32[]"},
    {"concatenate", [](const Attributes& a) { return make_op<Concatenate>(a.integer("axis")); },
     PrimitiveEntry::kSomeOperands, "concatenate{axis=1} f32[2,3] f32[2,1]"},
});

}  // namespace

Array pad_by(const Array& x, const ArrayLike& value, const Shape& low, const Shape& high, const Ints& interior) {
  if (value.ndim() != 0) throw ShapeError(fmt::format("pad needs a scalar to pad with, but got {}", value.type()));
  const Shape none(x.ndim(), 0);
  Ints gaps = interior;
  for (size_t axis = 0; axis < std::min(gaps.size(), none.size()); ++axis) {
    if (x.shape()[axis] == 0 && gaps[axis] > 0) gaps[axis] = 0;
  }
  if (low == none && high == none && gaps == Ints(x.ndim(), 0)) return x;
  return make_op<Pad>(low, high, gaps)->bind_one({x, value.weak() ? cast(value, x.type().element()) : Array(value)});
}

Array pad_any_size(const Array& x, const ArrayLike& value, const Shape& low, Shape high, const Ints& interior) {
  for (size_t axis = 0; axis < std::min(high.size(), x.shape().size()); ++axis) {
    const Dim size = x.shape()[axis];
    if (!size.is_static() && interior[axis] > 0) high[axis] = high[axis] + interior[axis] * (1 - min_size(size, 1));
  }
  return pad_by(x, value, low, high, interior);
}

namespace lax {

Array iota(DType dtype, Dim size, Caller /*caller*/) { return broadcasted_iota(dtype, {size}, 0); }

Array broadcasted_iota(DType dtype, const Shape& shape, int64_t axis, Caller /*caller*/) {
  if (is_complex(dtype)) return convert_element_type(broadcasted_iota(real_dtype(dtype), shape, axis), dtype);
  return make_op<Iota>(dtype, shape, axis)->bind_one({});
}

Array pad(const ArrayLike& x, const ArrayLike& value, Span<Padding> padding) {
  Shape low, high;
  Ints interior;
  for (const Padding& amount : padding) {
    low.push_back(amount.low);
    high.push_back(amount.high);
    interior.push_back(amount.interior);
  }
  return pad_any_size(x, value, low, high, interior);
}

Array concatenate(Span<Array> pieces, int64_t axis, Caller /*caller*/) {
  if (pieces.empty()) throw ValueError("concatenate needs at least one array");
  axis = normalize_axis(axis, pieces[0].type(), "concatenate");
  return pieces.size() == 1 ? pieces[0] : make_op<Concatenate>(axis)->bind_one(pieces);
}

}  // namespace lax
}  // namespace lisse
