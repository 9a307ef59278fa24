// What Shape, Ints and Axes are. Its members are part of the API under those names; its own name is not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <new>
#include <type_traits>

#include "lisse/dtype.h"

// A namespace of its own, lest a call with a Shape find the rest of `detail`.
namespace lisse::detail::vectors {

// A vector of plain values that keeps its first `N` in place. Shapes and axis lists are made for every operation.
// The last parameter only lets argument-dependent lookup find the functions of namespace lisse, such as to_string.
template <class T, size_t N = 6, class = DType>
class SmallVector {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): `{}` must not zero the storage
  SmallVector(std::initializer_list<T> items) { append(items.begin(), items.size()); }
  SmallVector(size_t count, const T& item) { resize(count, item); }
  template <class Iterator>
    requires(!std::is_integral_v<Iterator>)
  SmallVector(Iterator first, Iterator last) {
    for (; first != last; ++first) push_back(*first);
  }
  SmallVector(const SmallVector& other) { append(other.data_, other.size_); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other.data_, other.size_);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~SmallVector() { release(); }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t i) { return data_[i]; }
  const T& operator[](size_t i) const { return data_[i]; }
  const T& front() const { return data_[0]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  bool contains(const T& item) const { return index_of(item) >= 0; }
  // The position of the first `item`, or -1.
  int64_t index_of(const T& item) const {
    for (size_t i = 0; i < size_; ++i) {
      if (data_[i] == item) return static_cast<int64_t>(i);
    }
    return -1;
  }

  void clear() { size_ = 0; }
  void pop_back() { --size_; }
  void push_back(T item) {
    reserve(size_ + 1);
    data_[size_++] = item;
  }
  void resize(size_t count, T item = T()) {
    reserve(count);
    for (size_t i = size_; i < count; ++i) data_[i] = item;
    size_ = static_cast<uint32_t>(count);
  }
  void insert(const T* position, T item) { insert(position, &item, &item + 1); }
  // The inserted range must not lie in this vector.
  void insert(const T* position, const T* first, const T* last) {
    const size_t at = position - data_, count = last - first;
    reserve(size_ + count);
    for (size_t i = size_; i > at; --i) data_[i - 1 + count] = data_[i - 1];
    for (size_t i = 0; i < count; ++i) data_[at + i] = first[i];
    size_ += static_cast<uint32_t>(count);
  }
  void append(const SmallVector& other) { append(other.data_, other.size_); }
  void erase(const T* position) {
    for (size_t i = position - data_; i + 1 < size_; ++i) data_[i] = data_[i + 1];
    --size_;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {
      if (!(a.data_[i] == b.data_[i])) return false;
    }
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(storage_); }
  void append(const T* items, size_t count) {
    reserve(size_ + count);
    for (size_t i = 0; i < count; ++i) data_[size_ + i] = items[i];
    size_ += static_cast<uint32_t>(count);
  }
  void reserve(size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(2 * count);
    }
  }
  [[gnu::noinline]] void grow(size_t capacity) {
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));
    std::memcpy(static_cast<void*>(larger), data_, size_ * sizeof(T));
    release();
    data_ = larger;
    capacity_ = static_cast<uint32_t>(capacity);
  }
  void release() {
    if (capacity_ > N) ::operator delete(data_);
  }
  void take(SmallVector& other) {
    size_ = other.size_;
    capacity_ = other.capacity_;
    data_ = capacity_ > N ? other.data_ : local();
    for (size_t i = 0; capacity_ == N && i < size_; ++i) data_[i] = other.data_[i];
    other.data_ = other.local();
    other.size_ = 0;
    other.capacity_ = N;
  }

  T* data_ = local();
  uint32_t size_ = 0;
  uint32_t capacity_ = N;
  alignas(T) std::byte storage_[N * sizeof(T)];
};

}  // namespace lisse::detail::vectors
