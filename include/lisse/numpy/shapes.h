// Rearranging, joining and splitting arrays. Axes may count from the end.
#pragma once

#include <utility>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

// One size may be -1, for whatever is left.
Array reshape(const ArrayLike& x, const Shape& shape);
// All the elements, as a vector.
Array ravel(const ArrayLike& x);
// With no axes given, reverses them.
Array transpose(const ArrayLike& x, const AxisSet& axes = {});
// Exchanges the last two axes.
Array matrix_transpose(const ArrayLike& x);
Array swapaxes(const ArrayLike& x, int64_t axis1, int64_t axis2);
// The other axes keep their order.
Array moveaxis(const ArrayLike& x, const AxisSet& source, const AxisSet& destination);
Array rollaxis(const ArrayLike& x, int64_t axis, int64_t start = 0);
// These add axes of size 1, or drop them.
Array expand_dims(const ArrayLike& x, const AxisSet& axis);
Array squeeze(const ArrayLike& x, const AxisSet& axis = {});
Array atleast_1d(const ArrayLike& x);
Array atleast_2d(const ArrayLike& x);
Array atleast_3d(const ArrayLike& x);
// By NumPy's rule: to a shape, or to the arrays' common one.
Array broadcast_to(const ArrayLike& x, const Shape& shape);
Arrays broadcast_arrays(Span<Array> arrays, Caller = {});

// Reverses the given axes, the second, or the first.
Array flip(const ArrayLike& x, const AxisSet& axis = {});
Array fliplr(const ArrayLike& x);
Array flipud(const ArrayLike& x);
// Quarter turns, from the first of two axes toward the second.
Array rot90(const ArrayLike& x, int64_t turns = 1, const Axes& axes = {0, 1});
// `shift` is one integer or one for each axis, and may be traced. With no axis, rolls the flattened array.
Array roll(const ArrayLike& x, const ArrayLike& shift, const AxisSet& axis = {});

// With `std::nullopt` for the axis, the arrays are flattened first.
Array concatenate(Span<Array> arrays, OptionalAxis axis = 0, OptionalDType dtype = {}, Caller = {});
// Joins arrays of one shape along a new axis.
Array stack(Span<Array> arrays, int64_t axis = 0, OptionalDType dtype = {}, Caller = {});
// Join along the second axis (or a vector's only one), the first, and the third.
Array hstack(Span<Array> arrays, OptionalDType dtype = {}, Caller = {});
Array vstack(Span<Array> arrays, OptionalDType dtype = {}, Caller = {});
Array dstack(Span<Array> arrays, OptionalDType dtype = {}, Caller = {});
Array column_stack(Span<Array> arrays, Caller = {});
// x and then `values`. With no axis, both are flattened.
Array append(const ArrayLike& x, const ArrayLike& values, OptionalAxis axis = {});

// Where to cut an axis: into a number of parts, `3`, or at positions, `{2, 5}`.
class Sections {
 public:
  Sections(int64_t count) : count_(count) {}
  Sections(std::initializer_list<int64_t> positions) : positions_(positions) {}
  Sections(Ints positions) : positions_(std::move(positions)) {}

  const std::optional<int64_t>& count() const { return count_; }
  const Ints& positions() const { return positions_; }

 private:
  std::optional<int64_t> count_;
  Ints positions_;
};
// A number of parts must divide the axis.
Arrays split(const ArrayLike& x, const Sections& sections, int64_t axis = 0);
// Allows parts of unequal size; the first ones are longer.
Arrays array_split(const ArrayLike& x, const Sections& sections, int64_t axis = 0);
Arrays hsplit(const ArrayLike& x, const Sections& sections);
Arrays vsplit(const ArrayLike& x, const Sections& sections);
Arrays dsplit(const ArrayLike& x, const Sections& sections);
// The slices along an axis, without it.
Arrays unstack(const ArrayLike& x, int64_t axis = 0);

// Repeats the whole array along each axis.
Array tile(const ArrayLike& x, const Shape& repetitions);
// `repeats` is one count or one for each element. It may be traced if `total_repeat_length` is given.
Array repeat(const ArrayLike& x, const ArrayLike& repeats, OptionalAxis axis = {},
             std::optional<int64_t> total_repeat_length = {});
// Repeats the flattened elements until they fill `shape`.
Array resize(const ArrayLike& x, const Shape& shape);

struct PadWidth {
  int64_t before = 0, after = 0;
};
enum class PadMode : uint8_t {
  kConstant,
  kEdge,
  kReflect,    // mirrors about the edge element
  kSymmetric,  // mirrors, and repeats the edge element
  kWrap,
  kLinearRamp,
  kMaximum,
  kMinimum,
  kMean,
  kMedian,
};
struct PadOptions {
  PadMode mode = PadMode::kConstant;
  // The constants, or the ends of the ramps: 0 by default. Broadcast to [ndim, 2], as is `stat_length`.
  ArrayLike values = none;
  ArrayLike stat_length = none;  // how many elements at each end a statistic is taken over
  bool odd = false;              // whether to mirror values too, about the edge's
};
// Takes one width for all axes, or one for each: `pad(x, {{1, 1}, {0, 2}})`.
Array pad(const ArrayLike& x, Span<PadWidth> widths, const PadOptions& options = {});

}  // namespace numpy
}  // namespace lisse
