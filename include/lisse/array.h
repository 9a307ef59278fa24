// Array, the one kind of value that Lisse computes with.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/location.h"
#include "lisse/scalar.h"
#include "lisse/shape.h"

namespace lisse {

class Trace;

// What an Array points to: stored data, or a tracer. Only Lisse derives from it.
class ArrayState {
 public:
  ArrayState(ArrayType type, Trace* trace) : type_(std::move(type)), trace_(trace) {}
  ArrayState(const ArrayState&) = delete;
  ArrayState& operator=(const ArrayState&) = delete;
  virtual ~ArrayState() = default;

  const ArrayType& type() const { return type_; }
  Trace* trace() const { return trace_; }  // null for stored data

 private:
  friend class Array;
  std::atomic<int32_t> handles_{1};
  ArrayType type_;
  Trace* trace_;
};

// The dtype of a C++ arithmetic type.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  if (std::is_same_v<T, bool>) return bool_;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? float32 : float64;
  if (std::is_signed_v<T>) return sizeof(T) == 1 ? int8 : sizeof(T) == 2 ? int16 : sizeof(T) == 4 ? int32 : int64;
  return sizeof(T) == 1 ? uint8 : sizeof(T) == 2 ? uint16 : sizeof(T) == 4 ? uint32 : uint64;
}

class Indexer;

// A cheap handle to an immutable n-dimensional value. Inside a transform it may be a tracer, which has a type but
// perhaps no data yet. A default-constructed Array is null: it can only be assigned to or asked `is_null()`.
class Array {
 public:
  Array() = default;
  // Takes ownership of a new state.
  explicit Array(ArrayState* state) noexcept : state_(state) {}
  Array(const Array& other) noexcept : state_(other.state_) {
    if (state_ != nullptr) state_->handles_.fetch_add(1, std::memory_order_relaxed);
  }
  Array(Array&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Array& operator=(Array other) noexcept {
    std::swap(state_, other.state_);
    return *this;
  }
  ~Array() {
    if (state_ != nullptr) release();
  }

  // Copies row-major elements in.
  static Array from_bytes(const ArrayType& type, const void* data, Caller = {});
  // A vector of `values`, or an array of `shape`, in the dtype of T.
  template <class T>
  static Array from_vector(const std::vector<T>& values, const std::optional<Shape>& shape = {}, Caller = {}) {
    const ArrayType type = type_for_values(dtype_of<T>(), values.size(), shape);
    if constexpr (std::is_same_v<T, bool>) {
      return from_bytes(type, std::vector<uint8_t>(values.begin(), values.end()).data(), {nullptr});
    } else {
      return from_bytes(type, values.data(), {nullptr});
    }
  }
  // A 0-d array. Throws OverflowError if the number doesn't fit.
  static Array scalar(const Scalar& value, ElementType element, Caller = {});

  bool is_null() const { return state_ == nullptr; }
  bool is_tracer() const { return state_ != nullptr && state_->trace() != nullptr; }
  // Whether a jitted call has taken its memory, after which only its type can be asked for.
  bool is_donated() const;

  const ArrayType& type() const {
    if (state_ == nullptr) throw_null();
    return state_->type();
  }
  DType dtype() const { return type().dtype; }
  bool weak() const { return type().weak; }
  const Shape& shape() const { return type().shape; }
  int64_t ndim() const { return type().ndim(); }
  Dim size() const { return detail::element_count(shape()); }
  // The size of one axis, which may count from the end.
  Dim dim(int64_t axis) const;

  // The readers below throw ConcretizationError where the value isn't known, as under jit or vmap.

  // The row-major elements, valid while this array lives and isn't donated.
  const void* data(Caller = {}) const;
  // The only element.
  Scalar item(Caller = {}) const;
  template <class T>
  T item(Caller = {}) const {
    T value;
    item({nullptr}).store(dtype_of<T>(), &value);
    return value;
  }
  // All the elements, converted to T.
  template <class T>
  std::vector<T> to_vector(Caller = {}) const {
    std::vector<std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>> values(size().value());
    copy_to(dtype_of<T>(), values.data());
    return {values.begin(), values.end()};
  }

  // NumPy's indexing: `x[3]`, `x[rows]`, `x[{Slice{}, 0}]`. Indexer is in lisse/indexing.h.
  Array operator[](const Indexer& index) const;

  // For Lisse's own use.
  ArrayState* state() const { return state_; }

 private:
  static ArrayType type_for_values(DType dtype, size_t count, const std::optional<Shape>& shape);
  [[noreturn]] static void throw_null();
  void copy_to(DType dtype, void* destination) const;
  void release() noexcept;

  ArrayState* state_ = nullptr;
};

using Arrays = std::vector<Array>;

// The parameter type of array functions: an Array, or a bare number, which is weakly typed.
// Making one notes the user's line, which is how even `a + b` knows where it was written.
class ArrayLike : public Array {
 public:
  ArrayLike(Array array, const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE) noexcept
      : Array(std::move(array)) {
    Caller(file, line);
  }
  template <class T>
    requires std::is_arithmetic_v<T> || std::is_same_v<T, Scalar>
  ArrayLike(T number, const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE) {
    Caller(file, line);
    hold(number);
  }

  // The number at full precision, if this is one: 0.1 must not pass through float32 on its way to float64.
  const std::optional<Scalar>& number() const { return number_; }

 private:
  void hold(const Scalar& number);

  std::optional<Scalar> number_;
};

}  // namespace lisse
