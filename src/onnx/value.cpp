#include "onnx/value.h"

#include <algorithm>
#include <cmath>

#include "base/format.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "primitives/sizes.h"

namespace lisse::onnx {

Value Value::of_sizes(const ArrayType& type, Dims elements) {
  Value value;
  if (!std::ranges::all_of(elements, &Dim::is_static)) {
    value.content_ = std::make_shared<const Sizes>(Sizes{type, std::move(elements)});
    return value;
  }
  const size_t width = itemsize(type.dtype);
  std::vector<std::byte> bytes(elements.size() * width);
  for (size_t i = 0; i < elements.size(); ++i) Scalar(elements[i].value()).store(type.dtype, &bytes[i * width]);
  return Array::from_bytes(type, bytes.data());
}

Value Value::sequence(Values items) {
  Value value;
  value.content_ = std::make_shared<const Values>(std::move(items));
  return value;
}

bool Value::is_known() const {
  const auto* array = std::get_if<Array>(&content_);
  return array != nullptr ? !array->is_tracer() : is_symbolic();
}

const Values& Value::items() const {
  if (!is_sequence())
    throw DTypeError(fmt::format("a sequence is needed, but got {}", is_absent() ? "nothing" : "a tensor"));
  return *std::get<Sequence>(content_);
}

const ArrayType& Value::type() const {
  if (!is_tensor())
    throw DTypeError(fmt::format("a tensor is needed, but got {}", is_absent() ? "nothing" : "a sequence"));
  return is_symbolic() ? std::get<Symbolic>(content_)->type : std::get<Array>(content_).type();
}

Array Value::array() const {
  const ArrayType& whole = type();
  if (!is_symbolic()) return std::get<Array>(content_);
  Arrays elements;
  for (const Dim size : std::get<Symbolic>(content_)->elements) {
    elements.push_back(lax::reshape(cast(size_operand(size), {whole.dtype}), {1}));
  }
  return lax::reshape(lax::concatenate(elements, 0), whole.shape);
}

std::optional<Dims> Value::sizes() const {
  if (is_symbolic()) return std::get<Symbolic>(content_)->elements;
  if (!is_known() || is_complex(type().dtype)) return {};
  const auto& stored = std::get<Array>(content_);
  if (stored.size().value() > kMostSizes) return {};
  const auto* bytes = static_cast<const std::byte*>(stored.data());
  Dims elements;
  for (int64_t i = 0; i < stored.size().value(); ++i) {
    const Scalar element = Scalar::load(stored.dtype(), bytes + i * itemsize(stored.dtype()));
    if (element.real() != std::floor(element.real()) || std::abs(element.real()) > 0x1p61) return {};
    elements.emplace_back(element.to_int64());
  }
  return elements;
}

Arrays arrays_of(Span<Value> values) {
  Arrays arrays;
  for (const Value& value : values) arrays.push_back(value.array());
  return arrays;
}

}  // namespace lisse::onnx
