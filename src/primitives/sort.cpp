// Sorting. Generated code turns keys of any dtype into unsigned integers in the same order, one routine orders
// those, and a gather moves the values, which gives sorting its derivative too.

#include "primitives/indexing.h"
#include "primitives/rules.h"
#include "runtime/sorting.h"

namespace lisse {
namespace {

// The int64 positions that sort uint64 keys along their last axis.
class SortOrder final : public Primitive {
 public:
  std::string_view name() const override { return "sort_order"; }

  DimRule dims(Types in) const override {
    normalize_axis(-1, in[0], name());
    DimRule rule;
    Ints factors = rule.factors(in[0].ndim());
    for (size_t i = 0; i < in.size(); ++i) rule.operand(factors);
    factors.back() = rule.factor(in[0].shape.back());
    return rule.result(factors);
  }

  ElementType element(Types in) const override {
    if (common_element(in, name()).dtype != uint64) {
      throw DTypeError(fmt::format("sort_order needs uint64 keys, but got {}", describe(in)));
    }
    return {int64};
  }

  Op batched(Dim /*size*/) const override { return shared_from_this(); }
  Lowering lowering() const override { return Lowering::kHost; }

  HostRoutine host_routine(Types in, Location /*where*/) const override {
    const int64_t length = in[0].shape.back().value();
    const int64_t rows = length == 0 ? 0 : element_count(in[0].shape).value() / length;
    return SortRoutine{in.size(), rows, length};
  }
};

// Unsigned integers in the order of x, with both zeros equal and every NaN last. They use no more bits than they
// need, since the sort skips those that never vary.
Array ordered_bits(const Array& x) {
  if (x.dtype() == bool_ || is_unsigned(x.dtype())) return x;
  const size_t bytes = is_half(x.dtype()) ? 4 : itemsize(x.dtype());
  const DType dtype = unsigned_dtype(bytes);
  const Array sign = Array::scalar(uint64_t{1} << (8 * bytes - 1), {dtype});
  if (is_signed(x.dtype())) return lax::bitcast_convert_type(x, dtype) ^ sign;
  const Array wide = lax::convert_element_type(x, bytes == 4 ? float32 : float64);
  const Array bits = lax::bitcast_convert_type(wide, dtype), ordered = lax::select(wide < 0, ~bits, bits | sign);
  return lax::select(wide != wide, Array::scalar(Scalar::highest(dtype), {dtype}),
                     lax::select(wide == 0, sign, ordered));
}

const RegisterPrimitives kSortPrimitives({
    {"sort_order", [](const Attributes&) { return make_op<SortOrder>(); }, PrimitiveEntry::kSomeOperands,
     "sort_order u64[2,5] u64[2,5]"},
});

}  // namespace

Array sort_order(Span<Array> keys, DType index_dtype) {
  if (keys.empty()) throw ValueError("sorting needs at least one key");
  Arrays bits;
  for (const Array& key : keys) {
    const Array fixed = lax::stop_gradient(key);
    bits.push_back(ordered_bits(is_complex(key.dtype()) ? lax::real(fixed) : fixed));
    if (is_complex(key.dtype())) bits.push_back(ordered_bits(lax::imag(fixed)));
  }
  for (Array& key : bits) key = lax::convert_element_type(key, uint64);
  return lax::convert_element_type(make_op<SortOrder>()->bind_one(bits), index_dtype);
}

Arrays lax::sort(Span<Array> operands, int64_t axis, int64_t num_keys, Caller /*caller*/) {
  if (num_keys < 1 || num_keys > std::ssize(operands)) {
    throw ValueError(fmt::format("sort cannot take {} keys from {} operands", num_keys, operands.size()));
  }
  const Shape& shape = operands[0].shape();
  const int64_t last = operands[0].ndim() - 1;
  axis = normalize_axis(axis, operands[0].type(), "sort");
  Arrays rows;
  for (const Array& operand : operands) {
    if (operand.shape() != shape) {
      throw ShapeError(fmt::format("sort needs operands of one shape, but got {}", describe(types_of(operands))));
    }
    rows.push_back(move_axis(operand, axis, last));
  }
  if (shape.contains(0)) return operands.to_vector();
  const Array order = sort_order(Inputs(rows).first(num_keys), int64);
  for (Array& row : rows) {
    row = move_axis(reshape(gather(row, {order}, {{last}, {1}, last}), row.shape()), last, axis);
  }
  return rows;
}

}  // namespace lisse
