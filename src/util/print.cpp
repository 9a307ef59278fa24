#include "lisse/print.h"

#include <ostream>

#include "base/elements_text.h"
#include "ir/concrete.h"

namespace lisse {
namespace {

constexpr int64_t kMostPrintedWhole = 1000, kPrintedAtEachEnd = 3;

// `count` is the number of elements in the part that starts at `data`.
std::string part_text(const ArrayType& type, int64_t axis, const std::byte* data, int64_t count, bool is_abridged) {
  if (axis == type.ndim()) return element_text(type.dtype, data);
  const int64_t size = type.shape[axis].value();
  std::string text = "[";
  for (int64_t i = 0; i < size; ++i) {
    if (is_abridged && i == kPrintedAtEachEnd && size > 2 * kPrintedAtEachEnd) {
      text += " ...";
      i = size - kPrintedAtEachEnd;
    }
    if (i > 0) text += ' ';
    text += part_text(type, axis + 1, data + i * (count / size) * itemsize(type.dtype), count / size, is_abridged);
  }
  return text + "]";
}

}  // namespace

std::string to_string(const Array& x) {
  if (x.is_null()) return "null";
  const Array value = concrete_value_or_null(x, "printing");
  if (value.is_null()) return "traced " + to_string(x.type());
  const int64_t count = value.size().value();
  if (count == 0) return "[]";
  const auto* data = static_cast<const std::byte*>(value.data({nullptr}));
  return part_text(value.type(), 0, data, count, count > kMostPrintedWhole);
}

std::ostream& operator<<(std::ostream& stream, const Array& x) { return stream << to_string(x); }

}  // namespace lisse
