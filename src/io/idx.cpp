// An IDX file is two zero bytes, a dtype code, the number of axes, a 32-bit size for each axis, and the row-major
// elements. Sizes and elements are big-endian.
#include <algorithm>
#include <new>

#include "base/context.h"
#include "base/format.h"
#include "io/formats.h"
#include "io/input_file.h"
#include "lisse/io.h"

namespace lisse::io {
namespace {

std::optional<DType> dtype_of_code(uint8_t code) {
  switch (code) {
    case 0x08: return uint8;
    case 0x09: return int8;
    case 0x0b: return int16;
    case 0x0c: return int32;
    case 0x0d: return float32;
    case 0x0e: return float64;
    default: return std::nullopt;
  }
}

ArrayType read_idx_header(InputFile& file, const std::string& path) {
  uint8_t word[4];
  size_t offset = 0;
  const auto read_word = [&] {
    const size_t count = file.read(word, sizeof word);
    offset += count;
    if (count < sizeof word) {
      throw FileError(fmt::format("'{}' is truncated: it ends after {} bytes, inside the IDX header", path, offset));
    }
    return (uint32_t{word[0]} << 24) | (uint32_t{word[1]} << 16) | (uint32_t{word[2]} << 8) | word[3];
  };

  const uint32_t magic = read_word();
  const std::optional<DType> dtype = dtype_of_code(word[2]);
  if (magic >> 16 != 0 || !dtype) {
    throw FileError(fmt::format("'{}' is not an IDX file: it starts with 0x{:08x}", path, magic),
                    {.detail = "an IDX file starts with 0x0000, then one of the dtype codes 08, 09, 0b, 0c, 0d, 0e"});
  }
  const int ndim = word[3];
  if (ndim > kMaxAxes) throw FileError(fmt::format("'{}' has {} axes, and the limit is {}", path, ndim, kMaxAxes));
  ArrayType type{.dtype = *dtype};
  for (int axis = 0; axis < ndim; ++axis) type.shape.push_back(read_word());
  return type;
}

// Empty axes count as 1 toward the limit, so that the strides of an empty array cannot overflow.
size_t checked_size(const ArrayType& type, int64_t max_bytes, const std::string& path) {
  auto bytes = static_cast<int64_t>(itemsize(type.dtype));
  bool overflows = false;
  for (const Dim size : type.shape) {
    overflows |= __builtin_mul_overflow(bytes, std::max<int64_t>(size.value(), 1), &bytes);
  }
  if (overflows || bytes > max_bytes) {
    throw FileError(
        fmt::format("'{}' is too large: its header says {}, over the limit of {} bytes", path, type, max_bytes),
        {.hint = "if the header is right, raise max_bytes"});
  }
  return type.nbytes();
}

// Memory grows with the data that arrives, so a false header costs none.
std::vector<uint8_t> read_up_to(InputFile& file, size_t limit) {
  std::vector<uint8_t> bytes;
  while (bytes.size() < limit) {
    const size_t start = bytes.size();
    const size_t end = std::min(limit, std::max(2 * start, size_t{1} << 20));
    bytes.reserve(end);
    bytes.resize(end);
    bytes.resize(start + file.read(bytes.data() + start, end - start));
    if (bytes.size() < end) break;
  }
  return bytes;
}

std::vector<uint8_t> read_elements(InputFile& file, const ArrayType& type, size_t size, const std::string& path) {
  std::vector<uint8_t> bytes;
  try {
    bytes = read_up_to(file, size);
  } catch (const std::bad_alloc&) {
    throw MemoryError(fmt::format("there is no memory for the {} bytes of {} in '{}'", size, type, path));
  }
  if (bytes.size() < size) {
    throw FileError(
        fmt::format("'{}' is truncated", path),
        {.detail = fmt::format("its header says {}, which is {} bytes, but only {} follow", type, size, bytes.size())});
  }
  if (uint8_t extra = 0; file.read(&extra, 1) != 0) {
    throw FileError(fmt::format("'{}' has other data after its array", path),
                    {.detail = fmt::format("its header says {}, which is {} bytes, but more follow", type, size)});
  }
  if (file.ended_mid_stream()) {
    throw FileError(
        fmt::format("'{}' is truncated", path),
        {.detail = fmt::format("it has all {} bytes of {}, but not the end of its gzip stream", size, type)});
  }
  if (const size_t width = itemsize(type.dtype); width > 1) {
    for (size_t at = 0; at < size; at += width) std::reverse(bytes.data() + at, bytes.data() + at + width);
  }
  return bytes;
}

}  // namespace

Array read_idx(const std::string& path, const IdxOptions& options, Caller /*caller*/) {
  ArrayType type;
  std::vector<uint8_t> bytes;
  {
    const BlockingScope blocking;
    InputFile file(path);
    type = read_idx_header(file, path);
    bytes = read_elements(file, type, checked_size(type, options.max_bytes, path), path);
  }
  return Array::from_bytes(type, bytes.data());
}

}  // namespace lisse::io
