// A PNG file is a signature and chunks, each with its length, tag, data and CRC. Numbers are big-endian.
#include <zlib.h>

#include <algorithm>
#include <cmath>

#include "base/context.h"
#include "base/format.h"
#include "io/atomic_file.h"
#include "lisse/io.h"

namespace lisse::io {
namespace {

constexpr int64_t kMostValues = int64_t{1} << 30;  // so that the pixels fit in one chunk

std::string big_endian(uint32_t number) {
  const uint32_t swapped = __builtin_bswap32(number);
  return {reinterpret_cast<const char*>(&swapped), sizeof swapped};
}

std::string chunk(const std::string& tag, const std::string& data) {
  const std::string body = tag + data;
  return big_endian(data.size()) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()));
}

std::string compressed(const std::vector<uint8_t>& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string result(size, '\0');
  if (compress(reinterpret_cast<Bytef*>(result.data()), &size, bytes.data(), bytes.size()) != Z_OK) {
    throw MemoryError("there is no memory to compress a picture");
  }
  result.resize(size);
  return result;
}

std::vector<uint8_t> levels_of(const Array& image) {
  if (image.dtype() == uint8) return image.to_vector<uint8_t>({nullptr});
  if (!is_floating(image.dtype())) {
    throw DTypeError(fmt::format("write_png needs uint8 or floats from 0 to 1, but got {}", image.type()));
  }
  std::vector<uint8_t> levels;
  for (const double value : image.to_vector<double>({nullptr})) {
    if (std::isnan(value)) throw ValueError("write_png was given a picture that holds NaN");
    levels.push_back(std::lround(255 * std::clamp(value, 0.0, 1.0)));
  }
  return levels;
}

}  // namespace

void write_png(const std::string& path, const ArrayLike& image) {
  const Ints sizes = static_sizes(image.shape());
  const int64_t channels = sizes.size() == 2 ? 1 : sizes.size() == 3 ? sizes[2] : 0;
  if ((channels != 1 && channels != 3 && channels != 4) || image.size() == 0 || image.size().value() > kMostValues) {
    throw ShapeError(fmt::format("write_png cannot write {}", image.type()),
                     {.detail = "a picture is [height,width] or [height,width,channels], with 1, 3 or 4 channels and "
                                "from 1 to 2^30 values"});
  }
  const std::vector<uint8_t> levels = levels_of(image);

  const BlockingScope blocking;
  std::vector<uint8_t> rows;
  for (auto row = levels.begin(); row != levels.end(); row += sizes[1] * channels) {
    rows.push_back(0);  // no filter
    rows.insert(rows.end(), row, row + sizes[1] * channels);
  }
  const char bits = 8, colour_type = channels == 1 ? 0 : channels == 3 ? 2 : 6;
  const std::string header = big_endian(sizes[1]) + big_endian(sizes[0]) + std::string{bits, colour_type, 0, 0, 0};
  const std::string bytes =
      "\x89PNG\r\n\x1a\n" + chunk("IHDR", header) + chunk("IDAT", compressed(rows)) + chunk("IEND", "");
  write_atomically(path, [&](const Descriptor& file) { file.write(bytes); });
}

}  // namespace lisse::io
