#include "lisse/shape.h"

#include "base/format.h"
#include "base/hash.h"

namespace lisse {

Dim detail::element_count(const Shape& shape) {
  if (shape.contains(0)) return 0;
  Dim count = 1;
  for (const Dim size : shape) count = count * size;
  return count;
}

Ints static_sizes(const Shape& shape) {
  Ints sizes;
  for (const Dim size : shape) sizes.push_back(size.value());
  return sizes;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  const Shape& shorter = a.size() < b.size() ? a : b;
  Shape result = a.size() < b.size() ? b : a;
  Dim* size = result.end() - shorter.size();
  for (const Dim other : shorter) {
    if (*size == 1) {
      *size = other;
    } else if (other != 1 && other != *size) {
      throw ShapeError(fmt::format("shapes {} and {} cannot be broadcast together", a, b),
                       {.detail = fmt::format("sizes {} and {} differ, and neither is 1", *size, other)});
    }
    ++size;
  }
  return result;
}

std::string to_string(const Shape& shape) {
  return "[" + join(shape, ",", [](Dim size) { return to_string(size); }) + "]";
}

std::string to_string(const Ints& values) {
  return "[" + join(values, ",", [](int64_t value) { return std::to_string(value); }) + "]";
}

int64_t ArrayType::nbytes() const {
  if (shape.contains(0)) return 0;
  auto bytes = static_cast<int64_t>(itemsize(dtype));
  for (const Dim size : shape) {
    if (__builtin_mul_overflow(bytes, size.value(), &bytes)) {
      throw MemoryError(fmt::format("{} is too large: its size in bytes doesn't fit in 63 bits", *this));
    }
  }
  return bytes;
}

size_t ArrayType::hash() const {
  size_t hash = static_cast<size_t>(dtype) * 2 + static_cast<size_t>(weak);
  for (const Dim size : shape) hash = hash_combine(hash, size.hash() << 8);
  return hash;
}

std::string to_string(const ArrayType& type) { return std::string(short_name(type.dtype)) + to_string(type.shape); }

}  // namespace lisse
