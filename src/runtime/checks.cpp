#include "runtime/checks.h"

#include <cstring>

#include "base/elements_text.h"
#include "base/error.h"
#include "base/format.h"
#include "lisse/check_error.h"
#include "lisse/scalar.h"

namespace lisse {
namespace {

// Or -1.
int64_t first_failure(const std::byte* failed, int64_t places) {
  const auto* first = static_cast<const std::byte*>(std::memchr(failed, 1, places));
  return first == nullptr ? -1 : first - failed;
}

}  // namespace

void CheckRoutine::operator()(std::byte* const* data) const {
  const int64_t offset = first_failure(data[0], places);
  if (offset < 0) return;
  std::string text = summary;
  if (const size_t blank = text.find("{}"); blank != std::string::npos)
    text.replace(blank, 2, to_string(Scalar::load(culprit, data[1] + offset * itemsize(culprit))));
  throw_error(kind, text, {.hint = hint, .where = where});
}

void AssertRoutine::operator()(std::byte* const* data) const {
  const int64_t offset = first_failure(data[0], types[0].nbytes());
  if (offset < 0) return;
  const auto example_of = [&](const ArrayType& type) {
    return ArrayType{type.dtype, {type.shape.begin() + batch_axes, type.shape.end()}};
  };
  const Shape shape = example_of(types[0]).shape;
  const int64_t size = element_count(shape).value(), example = offset / size;
  const auto value_text = [&](size_t i, const std::string& spec) {
    const ArrayType type = example_of(types[i + 1]);
    if (type.shape == shape) return element_text(type.dtype, data[i + 1] + offset * itemsize(type.dtype), spec);
    return elements_text(type, data[i + 1] + example * type.nbytes(), spec);
  };
  std::string detail = shape.empty() ? "" : " at index " + position_text(shape, offset % size);
  if (batch_axes > 0) {
    const Shape batch(types[0].shape.begin(), types[0].shape.begin() + batch_axes);
    detail += " in example " + position_text(batch, example) + " of vmap";
  }
  throw CheckError(filled_message(message, types.size() - 1, value_text),
                   {.detail = detail.empty() ? "" : "it first failed" + detail, .where = where});
}

std::string filled_message(const std::string& message, size_t values,
                           const std::function<std::string(size_t, const std::string&)>& value_text) {
  if (values == 0) return message;
  std::string text;
  size_t fields = 0;
  for (size_t i = 0; i < message.size(); ++i) {
    const char c = message[i];
    const size_t end = c == '{' ? message.find('}', i) : std::string::npos;
    if ((c == '{' || c == '}') && message[i + 1] == c) {
      text += message[++i];
    } else if (end != std::string::npos && (end == i + 1 || message[i + 1] == ':')) {
      if (fields++ < values) text += value_text(fields - 1, end == i + 1 ? "" : message.substr(i + 2, end - i - 2));
      i = end;
    } else {
      text += c;
    }
  }
  if (fields != values)
    throw ValueError(fmt::format("check got {} values for the {} fields of \"{}\"", values, fields, message));
  return text;
}

}  // namespace lisse
