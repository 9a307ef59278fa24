#include "onnx/model.h"

#include <algorithm>
#include <array>

#include "base/array_types.h"

namespace lisse::onnx::proto {
namespace {

struct TypeRow {
  const char* name;
  int bits;
  std::optional<DType> dtype{};
};

// In the order of DataType.
constexpr std::array<TypeRow, 27> kTypes{{
    {"UNDEFINED", 0},
    {"FLOAT", 32, float32},
    {"UINT8", 8, uint8},
    {"INT8", 8, int8},
    {"UINT16", 16, uint16},
    {"INT16", 16, int16},
    {"INT32", 32, int32},
    {"INT64", 64, int64},
    {"STRING", 0},
    {"BOOL", 8, bool_},
    {"FLOAT16", 16, float16},
    {"DOUBLE", 64, float64},
    {"UINT32", 32, uint32},
    {"UINT64", 64, uint64},
    {"COMPLEX64", 64, complex64},
    {"COMPLEX128", 128, complex128},
    {"BFLOAT16", 16, bfloat16},
    {"FLOAT8E4M3FN", 8},
    {"FLOAT8E4M3FNUZ", 8},
    {"FLOAT8E5M2", 8},
    {"FLOAT8E5M2FNUZ", 8},
    {"UINT4", 4},
    {"INT4", 4},
    {"FLOAT4E2M1", 4},
    {"FLOAT8E8M0", 8},
    {"UINT2", 2},
    {"INT2", 2},
}};

bool is_known(DataType type) { return static_cast<size_t>(type) < kTypes.size(); }
const TypeRow& row_of(DataType type) { return kTypes[is_known(type) ? static_cast<size_t>(type) : 0]; }

}  // namespace

std::string to_string(DataType type) {
  return is_known(type) ? row_of(type).name : "number " + std::to_string(static_cast<int32_t>(type));
}

int bits_of(DataType type) { return row_of(type).bits; }

std::optional<DType> dtype_of(DataType type) { return row_of(type).dtype; }

DataType data_type_of(DType dtype) {
  const auto* row = std::ranges::find(kTypes, dtype, &TypeRow::dtype);
  return row == kTypes.end() ? DataType::kUndefined : static_cast<DataType>(row - kTypes.begin());
}

Bytes Bytes::holding(std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {*owner, owner};
}

Tensor Tensor::of(std::string name, const Array& array) {
  const Ints sizes = static_sizes(array.shape());
  const std::string_view bytes(static_cast<const char*>(array.data()), array.type().nbytes());
  return {std::move(name),
          data_type_of(array.dtype()),
          {sizes.begin(), sizes.end()},
          {bytes, std::make_shared<const Array>(array)}};
}

std::optional<int64_t> Tensor::byte_count() const {
  // Sizes beside a zero are bounded too, since strides are their products.
  int64_t bits = std::max(bits_of(type), 8);
  for (const int64_t size : dims) {
    if (size < 0 || __builtin_mul_overflow(bits, std::max<int64_t>(size, 1), &bits)) return {};
  }
  bits = bits_of(type);
  for (const int64_t size : dims) bits *= size;
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

}  // namespace lisse::onnx::proto
