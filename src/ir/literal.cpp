#include "ir/literal.h"

#include <charconv>
#include <cstring>
#include <optional>

#include "base/format.h"

namespace lisse {
namespace {

template <class T, class... Base>
std::optional<Scalar> read_number(std::string_view text, Base... base) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, base...);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

std::optional<Scalar> read_scalar(DType dtype, std::string_view text) {
  if (dtype == bool_) return text == "true" || text == "false" ? std::optional<Scalar>(text == "true") : std::nullopt;
  if (is_signed(dtype)) return read_number<int64_t>(text);
  if (is_unsigned(dtype)) return read_number<uint64_t>(text);
  return dtype == float32 ? read_number<float>(text) : read_number<double>(text);
}

}  // namespace

DType component_dtype(DType dtype) { return dtype == DType::key ? uint32 : real_dtype(dtype); }

std::string write_component(DType dtype, const std::byte* source) {
  const Scalar number = Scalar::load(dtype, source);
  if (!is_floating(dtype)) return to_string(number);
  std::string text = dtype == float64 ? to_string(number) : fmt::format("{}", static_cast<float>(number.real()));
  std::byte read_back[sizeof(double)];
  if (read_component(dtype, text, read_back) && std::memcmp(read_back, source, itemsize(dtype)) == 0) return text;
  return fmt::format("{:#x}", Scalar::load(unsigned_dtype(itemsize(dtype)), source).to_uint64());
}

bool read_component(DType dtype, std::string_view text, std::byte* destination) {
  const bool is_bits = is_floating(dtype) && text.starts_with("0x");
  const DType stored = is_bits ? unsigned_dtype(itemsize(dtype)) : dtype;
  const auto number = is_bits ? read_number<uint64_t>(text.substr(2), 16) : read_scalar(dtype, text);
  if (!number || !number->fits(stored)) return false;
  number->store(stored, destination);
  return true;
}

}  // namespace lisse
