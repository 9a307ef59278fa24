#include "base/elements_text.h"

#include <algorithm>

#include "base/format.h"

namespace lisse {

std::string position_text(const Shape& shape, int64_t offset) {
  Ints position(shape.size(), 0);
  for (size_t axis = shape.size(); axis-- > 0;) {
    position[axis] = offset % shape[axis].value();
    offset /= shape[axis].value();
  }
  return "[" + join(position, ", ", [](int64_t index) { return std::to_string(index); }) + "]";
}

std::string element_text(DType dtype, const std::byte* element, const std::string& spec) {
  if (dtype == DType::key) return "a key";
  const Scalar number = Scalar::load(dtype, element);
  if (is_complex(dtype) || (spec.empty() && dtype != float32)) return to_string(number);
  try {
    const std::string format = "{:" + spec + "}";
    const double real = number.real();
    const auto narrow = static_cast<float>(real);  // so that 0.1f shows as 0.1
    if (dtype == float32) return fmt::vformat(format, fmt::make_format_args(narrow));
    if (is_inexact(dtype) || spec.find_first_of("efgEFG") != std::string::npos)
      return fmt::vformat(format, fmt::make_format_args(real));
    const int64_t whole = number.to_int64();
    return fmt::vformat(format, fmt::make_format_args(whole));
  } catch (const std::runtime_error& error) {
    throw ValueError(fmt::format("cannot show a {} with the format `{}`: {}", dtype, spec, error.what()));
  }
}

std::string elements_text(const ArrayType& type, const std::byte* data, const std::string& spec) {
  constexpr int64_t kMostShown = 8;
  if (type.ndim() == 0) return element_text(type.dtype, data, spec);
  const int64_t size = element_count(type.shape).value();
  std::string text = "[";
  for (int64_t i = 0; i < std::min(size, kMostShown); ++i)
    text += (i > 0 ? " " : "") + element_text(type.dtype, data + i * itemsize(type.dtype), spec);
  return text + (size > kMostShown ? " ...]" : "]");
}

}  // namespace lisse
