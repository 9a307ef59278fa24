#include "primitives/windows.h"

#include <algorithm>
#include <cmath>

#include "base/symbolic.h"
#include "primitives/elementwise.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"

namespace lisse {
namespace {

using enum ScalarOp;

Attributes attributes_of(const Windows& windows) {
  return {{"axes", windows.axes}, {"sizes", windows.sizes}, {"batch_axes", windows.batch_axes}};
}

Windows parse_windows(const Attributes& a) { return {a.ints("axes"), a.shape("sizes"), a.integer("batch_axes")}; }

Windows with_batch_axis(const Windows& windows) {
  return {shifted(windows.axes, 1), windows.sizes, windows.batch_axes + 1};
}

// The factors of the array, of each array of starts, and of the windows.
struct WindowFactors {
  Ints array, starts, windows;
};

WindowFactors label(DimRule& rule, const Windows& windows, const ArrayType& x, Types starts,
                    std::string_view operation) {
  require_axes(windows.axes, x.ndim(), operation);
  bool fits = !starts.empty() && starts.size() == windows.axes.size() && starts.size() == windows.sizes.size() &&
              windows.batch_axes >= 0 && windows.batch_axes <= starts[0].ndim();
  for (size_t i = 0; fits && i < starts.size(); ++i) {
    if (!is_integer(starts[i].dtype)) throw DTypeError(fmt::format("indices must be integers, but got {}", starts[i]));
    const Dim room = x.shape[windows.axes[i]] - windows.sizes[i];
    fits = windows.axes[i] >= windows.batch_axes && (!room.is_static() || room.value() >= 0);
  }
  if (!fits) {
    throw ShapeError(fmt::format("{} cannot place windows of sizes {} along the axes {} of {}, at {}", operation,
                                 windows.sizes, windows.axes, x, describe(starts)));
  }
  WindowFactors factors{.array = rule.factors(x.ndim()), .starts = rule.factors(starts[0].ndim()), .windows = {}};
  std::copy_n(factors.array.begin(), windows.batch_axes, factors.starts.begin());
  Ints window = factors.array;
  for (size_t i = 0; i < starts.size(); ++i) window[windows.axes[i]] = rule.factor(windows.sizes[i]);
  factors.windows = joined(factors.starts, {window.begin() + windows.batch_axes, window.end()});
  return factors;
}

// Where position `at` of the windows lies in x. `place` sees each start, with the greatest that fits.
template <class Place>
Index position_in_array(const Windows& windows, const Operand& x, Operands starts, const Index& at,
                        const Place& place) {
  const Index which(at.begin(), at.begin() + starts[0].type().ndim());
  Index position = joined(Index(at.begin(), at.begin() + windows.batch_axes), {at.begin() + which.size(), at.end()});
  for (size_t i = 0; i < starts.size(); ++i) {
    const int64_t axis = windows.axes[i];
    const Expr start = starts[i].load(which);
    position[axis] =
        position[axis] + place(start.loops->convert(start, int64), x.extents()[axis] - windows.sizes[i].value());
  }
  return position;
}

Array clamp_start(const Array& start, Dim last) {
  if (!last.is_static()) return cast(lax::clamp(0, cast(start, {int64}), size_operand(last)), start.type().element());
  if (Scalar(last.value()).fits(start.dtype())) return lax::clamp(0, start, last.value());
  return lax::max(start, 0);
}

// The windows of x, with zeros for those that a scatter would drop.
Array gather_or_zero(const Array& x, Inputs starts, const Windows& windows) {
  const Array gathered = gather(x, starts, windows);
  Array inside;
  for (size_t i = 0; i < starts.size(); ++i) {
    const Array fits = clamp_start(starts[i], x.shape()[windows.axes[i]] - windows.sizes[i]) == starts[i];
    inside = inside.is_null() ? fits : inside & fits;
  }
  return lax::select(lax::expand_dims(inside, axis_range(inside.ndim(), gathered.ndim())), gathered, 0);
}

// An update reads what earlier ones wrote, so the pass that expands complex arithmetic can't take it apart.
Expr combined(LoopBuilder& loops, ScalarOp op, Expr old, Expr update) {
  if (!is_complex(old.dtype())) return loops.apply(op, {old, update});
  const auto on = [&](ScalarOp part_op, Expr x, Expr y) { return loops.apply(part_op, {x, y}); };
  const Expr a = loops.apply(kReal, {old}), b = loops.apply(kImag, {old});
  const Expr c = loops.apply(kReal, {update}), d = loops.apply(kImag, {update});
  if (op == kAdd) return on(kComplex, on(kAdd, a, c), on(kAdd, b, d));
  if (op == kMul)
    return on(kComplex, on(kSub, on(kMul, a, c), on(kMul, b, d)), on(kAdd, on(kMul, a, d), on(kMul, b, c)));
  const auto loses = [&](Expr x, Expr y) { return op == kMax ? on(kLt, x, y) : on(kLt, y, x); };
  const Expr is_nan = on(kOr, on(kNe, c, c), on(kNe, d, d));
  const Expr replaces = on(kOr, is_nan, on(kOr, loses(a, c), on(kAnd, on(kEq, a, c), loses(b, d))));
  return on(kComplex, loops.select(replaces, c, a), loops.select(replaces, d, b));
}

Op parse_scatter(const Attributes& a) {
  const std::string& combine = a.text("combine");
  return make_op<Scatter>(parse_windows(a), combine == "set" ? std::nullopt : std::optional(scalar_op_named(combine)));
}

const RegisterPrimitives kWindowsPrimitives({
    {"gather", [](const Attributes& a) { return make_op<Gather>(parse_windows(a)); }, PrimitiveEntry::kSomeOperands,
     "gather{axes=[1], sizes=[2], batch_axes=1} f32[2,5,3] i32[2,4]"},
    {"scatter", parse_scatter, PrimitiveEntry::kSomeOperands,
     R"(scatter{axes=[0], sizes=[2], batch_axes=0, combine="set"} f32[5,3] f32[4,2,3] i32[4])"},
});

// One window over all the axes that it doesn't cover whole, with starts that count from the end made plain.
std::pair<Windows, Arrays> single_window(const Array& x, Inputs starts, const Shape& sizes, const char* operation) {
  bool fits = starts.size() == x.shape().size() && sizes.size() == x.shape().size();
  for (size_t axis = 0; fits && axis < sizes.size(); ++axis) {
    fits = starts[axis].ndim() == 0 && is_at_least(x.shape()[axis], sizes[axis]) != false;
  }
  if (!fits) {
    throw ShapeError(fmt::format("{} cannot place a window of shape {} in {} at {}", operation, sizes, x.type(),
                                 describe(types_of(starts))),
                     {.detail = "it needs one scalar start for each axis, and a window no larger than the array"});
  }
  std::pair<Windows, Arrays> window;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!is_integer(starts[axis].dtype())) {
      throw DTypeError(fmt::format("{} needs integer starts, but got {}", operation, starts[axis].type()));
    }
    if (sizes[axis] == x.shape()[axis]) continue;
    const Array start = lax::convert_element_type(starts[axis], int64);
    window.first.axes.push_back(static_cast<int64_t>(axis));
    window.first.sizes.push_back(sizes[axis]);
    window.second.push_back(clamp_start(lax::select(start < 0, start + size_operand(x.shape()[axis]), start),
                                        x.shape()[axis] - sizes[axis]));
  }
  return window;
}

// For each element of windows of this shape, which window it is in.
Array window_numbers(const Shape& count, const Shape& shape) {
  const DType counter = is_at_least(INT32_MAX, element_count(count)) == true ? int32 : int64;
  return lax::broadcast_in_dim(lax::reshape(lax::iota(counter, element_count(count)), count), shape,
                               axis_range(0, std::ssize(count)));
}

// The places of x at which a scatter's updates meet. Each function gives a value for every update.
struct Places {
  const Array& x;
  Inputs starts;
  const Windows& windows;

  Array combined(const Array& initial, const Array& parts, ScalarOp op) const {
    return gather(scatter(initial, starts, parts, windows, op), starts, windows);
  }
  Array sum_of_others(const Array& parts) const {
    return combined(zeros_of({parts.dtype(), x.shape()}), parts, kAdd) - parts;
  }
  // True for one update at each place: that of the greatest key, and among those of the greatest rank.
  Array is_greatest(const Array& key, const Array& rank) const {
    const int64_t least = rank.dtype() == int32 ? INT32_MIN : INT64_MIN;
    const Array is_tied = key == combined(lax::full(x.shape(), -HUGE_VAL, key.dtype()), key, kMax);
    return rank == combined(lax::full(x.shape(), least, rank.dtype()), lax::select(is_tied, rank, least), kMax);
  }

  // The whole product over each update's own factor, but with no division by zero or infinity.
  Array quotient(const Array& updates) const {
    const Array is_zero = updates == 0, is_infinite = lax::abs(updates) == HUGE_VAL;
    const Array regular = lax::select(is_zero, 1, lax::select(is_infinite, lax::sign(updates), updates));
    const Array zeros = sum_of_others(cast(is_zero, {int32}));
    // A lone zero among the others stays a factor, since the second derivative comes from it.
    const Array factor = lax::select(zeros == 1, sum_of_others(lax::select(is_zero, updates, 0)), 1);
    const Array finite = lax::select(zeros <= 1, combined(x, regular, kMul) / regular * factor, 0);
    return finite * lax::select(sum_of_others(cast(is_infinite, {int32})) > 0, HUGE_VAL, lax::full_like(finite, 1));
  }

  // The whole product may be out of range where that of the others isn't, so the least and the greatest factor are
  // kept out of it.
  Array product_of_others(const Array& updates) const {
    const Array magnitude = lax::abs(lax::stop_gradient(updates));
    const Array size = lax::select(lax::is_finite(magnitude), magnitude, HUGE_VAL);
    const Array numbers = window_numbers(starts[0].shape(), updates.shape());
    const Array least = is_greatest(-size, -numbers), greatest = is_greatest(size, numbers);
    const auto factor = [&](const Array& is_end) {
      const Array zeros = zeros_of({updates.dtype(), x.shape()});
      return lax::select(is_end, 1, combined(zeros, lax::select(is_end, updates, 0), kAdd));
    };
    return quotient(lax::select(least | greatest, 1, updates)) * (factor(least) * factor(greatest));
  }
};

}  // namespace

Attributes Gather::attributes() const { return attributes_of(windows_); }

DimRule Gather::dims(Types in) const {
  DimRule rule;
  const WindowFactors factors = label(rule, windows_, in[0], in.from(1), name());
  rule.operand(factors.array);
  for (size_t i = 1; i < in.size(); ++i) rule.operand(factors.starts);
  return rule.result(factors.windows);
}

Arrays Gather::transpose(Inputs cotangents, Inputs known, Types in) const {
  Arrays starts, results(in.size());
  for (size_t i = 0; i < windows_.axes.size(); ++i) {
    starts.push_back(clamp_start(known[i + 1], in[0].shape[windows_.axes[i]] - windows_.sizes[i]));
  }
  results[0] = scatter(zeros_of(in[0]), starts, cotangents[0], windows_, kAdd);
  return results;
}

Op Gather::batched(Dim /*size*/) const { return make_op<Gather>(with_batch_axis(windows_)); }

// Many lookups in one table are one lookup with more starts.
std::optional<Batched> Gather::batch(Inputs in, const Mask& mapped, Dim size) const {
  if (mapped[0] || windows_.batch_axes > 0) return std::nullopt;
  Arrays operands = in.to_vector();
  for (size_t i = 1; i < in.size(); ++i) {
    if (!mapped[i]) operands[i] = lax::broadcast(in[i], {size});
  }
  return Batched{bind(operands), {true}};
}

Expr Gather::lower(LoopBuilder& loops, Operands in, const Index& at, int /*result*/) const {
  const auto clamped = [&](Expr start, int64_t last) { return loops.clamp(start, 0, last); };
  return in[0].load(position_in_array(windows_, in[0], in.from(1), at, clamped));
}

Attributes Scatter::attributes() const {
  Attributes attributes = attributes_of(windows_);
  attributes.add({"combine", std::string(combine_ ? name_of(*combine_) : "set")});
  return attributes;
}

DimRule Scatter::dims(Types in) const {
  DimRule rule;
  const WindowFactors factors = label(rule, windows_, in[0], in.from(std::min<size_t>(2, in.size())), name());
  rule.operand(factors.array).operand(factors.windows);
  for (size_t i = 2; i < in.size(); ++i) rule.operand(factors.starts);
  return rule.result(factors.array);
}

ElementType Scatter::element(Types in) const {
  if (!combine_) return common_element(in.first(2), name());
  if (combine_ != kAdd && combine_ != kMul && combine_ != kMin && combine_ != kMax) {
    throw ValueError(fmt::format("scatter cannot combine by {}", name_of(*combine_)));
  }
  return Elementwise::of(*combine_).element(in.first(2));
}

Array Scatter::tangent(Inputs primals, Inputs tangents, const Array& result) const {
  return combine_ == kMul ? product_tangent(primals, tangents) : extreme_tangent(primals, tangents, result);
}

Array Scatter::product_tangent(Inputs primals, Inputs tangents) const {
  const Array &x = primals[0], &updates = primals[1];
  const Inputs starts = primals.from(2);
  Array total;
  if (!tangents[0].is_null()) total = tangents[0] * scatter(lax::full_like(x, 1), starts, updates, windows_, kMul);
  if (tangents[1].is_null()) return total;
  const Array slopes = Places{x, starts, windows_}.product_of_others(updates);
  return scatter(or_zeros(total, x.type()), starts, tangents[1] * slopes, windows_, kAdd);
}

// Equal extremes share the derivative, and a NaN counts as one. The losers' is selected away, since it may be infinite.
Array Scatter::extreme_tangent(Inputs primals, Inputs tangents, const Array& result) const {
  const Inputs starts = primals.from(2);
  const auto is_extreme = [](const Array& x, const Array& extreme) { return (x == extreme) | (x != x); };
  const Array kept = is_extreme(primals[0], result), taken = is_extreme(primals[1], gather(result, starts, windows_));
  Array total = tangents[0].is_null() ? zeros_of(result.type()) : lax::select(kept, tangents[0], 0);
  if (!tangents[1].is_null()) total = scatter(total, starts, lax::select(taken, tangents[1], 0), windows_, kAdd);
  const ElementType element = result.type().element();
  return total / scatter(cast(kept, element), starts, cast(taken, element), windows_, kAdd);
}

Arrays Scatter::transpose(Inputs cotangents, Inputs known, Types in) const {
  if (!is_linear()) return Primitive::transpose(cotangents, known, in);
  const Array& cotangent = cotangents[0];
  const Inputs starts = known.from(2);
  Arrays results(in.size());
  if (known[0].is_null()) results[0] = combine_ ? cotangent : scatter(cotangent, starts, zeros_of(in[1]), windows_);
  if (!known[1].is_null()) return results;
  results[1] = gather_or_zero(cotangent, starts, windows_);
  const Shape& count = in[2].shape;
  if (!combine_ && element_count({count.begin() + windows_.batch_axes, count.end()}) != 1) {
    // Of several writes to one place, only the last counts. Writing each window's number shows which that is.
    const Array numbers = window_numbers(count, in[1].shape);
    const Array winners = scatter(lax::full(in[0].shape, -1, numbers.dtype()), starts, numbers, windows_);
    results[1] = lax::select(gather(winners, starts, windows_) == numbers, results[1], 0);
  }
  return results;
}

Op Scatter::batched(Dim /*size*/) const { return make_op<Scatter>(with_batch_axis(windows_), combine_); }

UpdateDomain Scatter::update_domain(Types in) const { return {static_sizes(in[1].shape), in[2].ndim()}; }

Update Scatter::lower_update(LoopBuilder& loops, Operands in, const Index& at) const {
  Expr inside = loops.literal(true, bool_);
  const Index position = position_in_array(windows_, in[0], in.from(2), at, [&](Expr start, int64_t last) {
    inside = loops.both(inside, loops.within(start, 0, last + 1));
    return loops.clamp(start, 0, last);
  });
  const Expr update = in[1].load(at);
  return {position, combine_ ? combined(loops, *combine_, in[0].load(position), update) : update, inside};
}

Array gather(const Array& x, Span<Array> starts, const Windows& windows) {
  Arrays operands{x};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return make_op<Gather>(windows)->bind_one(operands);
}

Array scatter(const Array& x, Span<Array> starts, const Array& updates, const Windows& windows,
              std::optional<ScalarOp> combine) {
  Arrays operands{x, updates};
  operands.insert(operands.end(), starts.begin(), starts.end());
  return make_op<Scatter>(windows, combine)->bind_one(operands);
}

Array lax::dynamic_slice(const ArrayLike& x, Span<Array> starts, const Shape& sizes) {
  const auto [windows, positions] = single_window(x, starts, sizes, "dynamic_slice");
  return positions.empty() ? Array(x) : gather(x, positions, windows);
}

Array lax::dynamic_update_slice(const ArrayLike& x, const ArrayLike& update, Span<Array> starts) {
  const auto [windows, positions] = single_window(x, starts, update.shape(), "dynamic_update_slice");
  const Array value = update.weak() ? cast(update, x.type().element()) : Array(update);
  const ElementType element = common_element({x.type(), value.type()}, "dynamic_update_slice");
  return positions.empty() ? cast(value, element) : scatter(x, positions, value, windows);
}

}  // namespace lisse
