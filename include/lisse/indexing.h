// NumPy's indexing, for reading and for functional updates.
//
//   x[3]                              x[3]
//   x[{Slice{}, -1}]                  x[:, -1]
//   x[{ellipsis, Slice{.step = -1}}]  x[..., ::-1]
//   x[{rows, newaxis, Slice{1, 4}}]   x[rows, None, 1:4]
//   at(x, {rows, 0}).add(y)           x.at[rows, 0].add(y)
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "lisse/numpy/arguments.h"

namespace lisse {
inline namespace numpy {

struct Slice {
  std::optional<Dim> start{}, stop{};
  int64_t step = 1;
};
inline constexpr struct NewAxis {
} newaxis;
inline constexpr struct Ellipsis {
} ellipsis;

// One item between the brackets.
struct Subscript {
  enum class Kind : uint8_t { kInteger, kSlice, kArray, kNewAxis, kEllipsis };

  Subscript(int64_t integer) : kind(Kind::kInteger), integer(integer) {}
  Subscript(const Slice& slice) : kind(Kind::kSlice), slice(slice) {}
  Subscript(Array array) : kind(Kind::kArray), array(std::move(array)) {}  // of integers, or a mask
  Subscript(NewAxis) : kind(Kind::kNewAxis) {}
  Subscript(Ellipsis) : kind(Kind::kEllipsis) {}

  Kind kind;
  int64_t integer = 0;
  Slice slice;
  Array array;
};

}  // namespace numpy

// All that is between the brackets.
class Indexer {
 public:
  Indexer(std::vector<Subscript> items, const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE)
      : items_(std::move(items)) {
    Caller(file, line);
  }
  Indexer(std::initializer_list<Subscript> items, const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE)
      : Indexer(std::vector<Subscript>(items), file, line) {}
  template <class Item>
    requires std::is_convertible_v<Item, Subscript>
  Indexer(const Item& item, const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE)
      : Indexer(std::vector<Subscript>(1, item), file, line) {}

  const std::vector<Subscript>& items() const { return items_; }

 private:
  std::vector<Subscript> items_;
};

inline namespace numpy {

// What an index out of range does. A negative index is first counted from the end.
enum class OutOfBounds : uint8_t {
  kDefault,  // throws IndexError, unless config::index_mode() says otherwise
  kClip,     // moves to the nearest end
  kFill,     // a read gives `fill_value`, and a write is dropped
  kDrop = kFill,
  kWrap,             // is taken modulo the size
  kPromiseInBounds,  // isn't checked: a read is clipped, and a write is dropped
};

struct IndexOptions {
  OutOfBounds mode = OutOfBounds::kDefault;
  // By default NaN, the least signed or the greatest unsigned integer, or true. Giving one implies kFill.
  ArrayLike fill_value = none;
  bool wrap_negative_indices = true;  // if not, a negative index is out of range
};

// Some elements of an array. The updates return a new array of the same type. `values` is broadcast to the shape that
// `get` has. Where an index repeats, every update is applied, and the last `set` wins.
class Selection {
 public:
  Selection(Array array, Indexer index) : array_(std::move(array)), index_(std::move(index)) {}

  Array get(const IndexOptions& options = {}) const;
  Array set(const ArrayLike& values, const IndexOptions& options = {}) const;
  Array add(const ArrayLike& values, const IndexOptions& options = {}) const;
  Array subtract(const ArrayLike& values, const IndexOptions& options = {}) const;
  Array multiply(const ArrayLike& values, const IndexOptions& options = {}) const;
  Array min(const ArrayLike& values, const IndexOptions& options = {}) const;
  Array max(const ArrayLike& values, const IndexOptions& options = {}) const;
  // These two promote, as `divide` and `power` do.
  Array divide(const ArrayLike& values, const IndexOptions& options = {}) const;
  Array power(const ArrayLike& values, const IndexOptions& options = {}) const;
  // Applies an elementwise function, once to each selected element.
  Array apply(const std::function<Array(const Array&)>& function, const IndexOptions& options = {}) const;

 private:
  Array array_;
  Indexer index_;
};
// The elements x[index], to be read or updated.
inline Selection at(Array x, Indexer index) { return {std::move(x), std::move(index)}; }

// With `std::nullopt` for the axis, these work on the flattened array.
Array take(const ArrayLike& x, const ArrayLike& indices, OptionalAxis axis = {}, const IndexOptions& options = {});
// `indices` has as many axes as x, and broadcasts against it along all but `axis`.
Array take_along_axis(const ArrayLike& x, const ArrayLike& indices, OptionalAxis axis = -1,
                      const IndexOptions& options = {});
// x with `values` at the positions that take_along_axis reads.
Array put_along_axis(const ArrayLike& x, const ArrayLike& indices, const ArrayLike& values, OptionalAxis axis,
                     const IndexOptions& options = {});

}  // namespace numpy
}  // namespace lisse
