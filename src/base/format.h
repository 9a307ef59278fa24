// Lets fmt::format print Lisse's own types.
#pragma once

#include <fmt/core.h>

#include <string>

#include "base/array_types.h"
#include "lisse/error.h"
#include "lisse/scalar.h"

namespace lisse {

struct ToStringFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
  template <class T>
  auto format(const T& value, fmt::format_context& context) const {
    return fmt::format_to(context.out(), "{}", to_string(value));
  }
};

// The text of each item, with `separator` between them.
template <class Items, class Text>
std::string join(const Items& items, const char* separator, const Text& text_of) {
  std::string text;
  const char* before = "";
  for (const auto& item : items) {
    text.append(before).append(text_of(item));
    before = separator;
  }
  return text;
}

}  // namespace lisse

template <>
struct fmt::formatter<lisse::DType> : lisse::ToStringFormatter {};
template <>
struct fmt::formatter<lisse::Dim> : lisse::ToStringFormatter {};
template <>
struct fmt::formatter<lisse::Shape> : lisse::ToStringFormatter {};
template <>
struct fmt::formatter<lisse::Ints> : lisse::ToStringFormatter {};
template <>
struct fmt::formatter<lisse::ArrayType> : lisse::ToStringFormatter {};
template <>
struct fmt::formatter<lisse::Scalar> : lisse::ToStringFormatter {};
