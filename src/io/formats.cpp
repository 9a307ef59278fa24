#include "io/formats.h"

#include <algorithm>

#include "base/format.h"

namespace lisse::io {

std::string quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  std::string result = "'";
  for (const unsigned char c : text.substr(0, kLongest)) {
    result += c < ' ' || c == 0x7f ? fmt::format("\\x{:02x}", c) : std::string(1, static_cast<char>(c));
  }
  return result + (text.size() > kLongest ? "...'" : "'");
}

void TensorPlace::fail(const std::string& complaint, const std::string& hint) const {
  throw FileError(fmt::format("tensor {} in '{}' {}", io::quoted(name), path, complaint), {.hint = hint});
}

ArrayType TensorPlace::checked_type(DType dtype, const std::vector<uint64_t>& sizes) const {
  if (sizes.size() > kMaxAxes) fail(fmt::format("has {} axes, and the limit is {}", sizes.size(), kMaxAxes));
  ArrayType type{dtype};
  auto bytes = static_cast<int64_t>(itemsize(dtype));
  for (const uint64_t size : sizes) {
    // Empty axes count as 1, so that the strides of an empty array cannot overflow.
    if (__builtin_mul_overflow(bytes, std::max<uint64_t>(size, 1), &bytes)) {
      fail(fmt::format("is too large: its shape is [{}]",
                       join(sizes, ",", [](uint64_t n) { return std::to_string(n); })));
    }
    type.shape.push_back(static_cast<int64_t>(size));
  }
  return type;
}

}  // namespace lisse::io
