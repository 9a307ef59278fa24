// Span, the parameter type of functions that take several arrays.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <vector>

#include "lisse/detail/small_vector.h"

namespace lisse {

// A read-only view of a sequence, for parameters. Unlike std::span it accepts a braced list.
template <class T>
class Span {
 public:
  Span() = default;
  Span(const T* data, size_t size) : data_(data), size_(size) {}
  Span(std::initializer_list<T> items) : Span(items.begin(), items.size()) {}
  Span(const std::vector<T>& items) : Span(items.data(), items.size()) {}
  template <size_t N>
  Span(const detail::vectors::SmallVector<T, N>& items) : Span(items.data(), items.size()) {}

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  const T& operator[](size_t i) const { return data_[i]; }
  const T& back() const { return data_[size_ - 1]; }
  Span first(size_t count) const { return {data_, count}; }
  Span from(size_t start) const { return {data_ + start, size_ - start}; }
  std::vector<T> to_vector() const { return {begin(), end()}; }

 private:
  const T* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace lisse
