#include "onnx/tensors.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "base/format.h"
#include "io/formats.h"
#include "ir/stored.h"

namespace lisse::onnx {
namespace {

namespace fs = std::filesystem;
using proto::DataType;

bool is_inside(const fs::path& path, const fs::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first == folder.end();
}

// The first element of a byte is in its lowest bits.
Array unpacked(const Buffer& packed, DataType type, const Shape& shape) {
  const bool has_sign = type == DataType::kInt4 || type == DataType::kInt2;
  const ArrayType wide{has_sign ? int8 : uint8, shape};
  Buffer elements = allocate_for(wide);
  const int bits = bits_of(type);
  for (size_t i = 0; i < elements.size(); ++i) {
    const int element = (std::to_integer<int>(packed.data()[i * bits / 8]) >> (i * bits % 8)) & ((1 << bits) - 1);
    elements.data()[i] =
        static_cast<std::byte>(has_sign && element >= 1 << (bits - 1) ? element - (1 << bits) : element);
  }
  return stored_array(wide, std::move(elements));
}

}  // namespace

bool is_narrow_integer(DataType type) {
  return type == DataType::kInt4 || type == DataType::kUint4 || type == DataType::kInt2 || type == DataType::kUint2;
}

void TensorReader::fail(const proto::Tensor& tensor, const std::string& complaint, const std::string& hint) const {
  throw FileError(fmt::format("tensor {} of {} {}", io::quoted(tensor.name), source_, complaint), {.hint = hint});
}

std::string TensorReader::resolve(const proto::Tensor& tensor, const std::string& location) const {
  const std::string place = "has its data in " + io::quoted(location);
  if (path_.empty()) fail(tensor, place, "load the model from its file, so that the data can be found beside it");
  const auto refuse = [&] {
    fail(tensor, place + ", which is not in the model's folder",
         "keep external data beside the model, or in a folder below it");
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (location.empty() || location.find('\0') != std::string::npos || relative.is_absolute() ||
      *relative.begin() == "..")
    refuse();
  const auto real_path = [&](const fs::path& path) {
    std::error_code fault;
    fs::path real = fs::canonical(path, fault);
    if (fault) fail(tensor, fmt::format("{}, which cannot be opened: {}", place, fault.message()));
    return real;
  };
  const fs::path folder = real_path((fs::path(".") / path_).parent_path()), file = real_path(folder / relative);
  // In the cache of a model hub, the model and its data are both links into one other folder.
  if (!is_inside(file, folder) && file.parent_path() != real_path(path_).parent_path()) refuse();
  return file;
}

Buffer TensorReader::read_external(const proto::Tensor& tensor, const proto::ExternalData& external, uint64_t size) {
  const io::Descriptor file(resolve(tensor, external.location), O_RDONLY | O_NOFOLLOW);
  const uint64_t offset = external.offset, file_size = file.size();
  if (external.length && *external.length != 0 && static_cast<uint64_t>(*external.length) != size) {
    fail(tensor, fmt::format("needs {} bytes, and its external data has a length of {}", size, *external.length));
  }
  if (offset > file_size || size > file_size - offset) {
    fail(tensor,
         fmt::format("needs {} bytes from byte {} of '{}', which has {}", size, offset, file.path(), file_size));
  }
  if ((external_bytes_[file.path()] += size) > kMaxExternalReuse * file_size) {
    fail(tensor, fmt::format("and others take over {} times the size of '{}'", kMaxExternalReuse, file.path()));
  }
  Buffer buffer(size);
  file.read(offset, buffer.data(), size);
  return buffer;
}

Array TensorReader::read(const proto::Tensor& tensor) {
  Buffer buffer = tensor.external ? read_external(tensor, *tensor.external, tensor.byte_count().value_or(0))
                                  : Buffer(tensor.data.view.size());
  std::copy(tensor.data.view.begin(), tensor.data.view.end(), reinterpret_cast<char*>(buffer.data()));
  const Shape shape(tensor.dims.begin(), tensor.dims.end());
  const std::optional<DType> dtype = dtype_of(tensor.type);
  if (!dtype) return unpacked(buffer, tensor.type, shape);
  // Kernels rely on true being 1.
  for (size_t i = 0; dtype == bool_ && i < buffer.size(); ++i)
    buffer.data()[i] = std::byte{buffer.data()[i] != std::byte{0}};
  return stored_array({*dtype, shape}, std::move(buffer));
}

Array TensorReader::read(const proto::SparseTensor& tensor) {
  const proto::Tensor &values = tensor.values, &indices = tensor.indices;
  const std::optional<int64_t> size = proto::Tensor{.type = DataType::kUint8, .dims = tensor.dims}.byte_count();
  const Array elements = read(values);
  const auto width = static_cast<int64_t>(itemsize(elements.dtype()));
  if (!size || *size > (kMaxDensifiedBytes - densified_bytes_) / width) {
    fail(values, fmt::format("is sparse, and such tensors may take only {} MiB once dense", kMaxDensifiedBytes >> 20));
  }
  densified_bytes_ += *size * width;

  // An index is an offset, or a row of coordinates.
  const std::vector<int64_t> limits = indices.dims.size() == 1 ? std::vector{*size} : tensor.dims;
  if (indices.type != DataType::kInt64 || values.dims.size() != 1 ||
      (indices.dims != values.dims && indices.dims != std::vector<int64_t>{values.dims[0], std::ssize(limits)})) {
    fail(values, "is sparse, and its indices don't suit its values");
  }
  const Array all_coordinates = read(indices);
  const auto* coordinate = static_cast<const int64_t*>(all_coordinates.data());
  const ArrayType type{elements.dtype(), {tensor.dims.begin(), tensor.dims.end()}};
  Buffer dense = allocate_for(type);
  std::fill_n(dense.data(), dense.size(), std::byte{0});
  for (int64_t i = 0; i < values.dims[0]; ++i) {
    int64_t offset = 0;
    for (const int64_t limit : limits) {
      if (*coordinate < 0 || *coordinate >= limit) fail(values, "is sparse, and has an index out of range");
      offset = offset * limit + *coordinate++;
    }
    std::memcpy(dense.data() + offset * width, static_cast<const std::byte*>(elements.data()) + i * width, width);
  }
  return stored_array(type, std::move(dense));
}

}  // namespace lisse::onnx
