// Files of arrays. lisse/save.h stores whole trees in them.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "lisse/array.h"

namespace lisse::io {

using Metadata = std::map<std::string, std::string>;
using NamedArrays = std::vector<std::pair<std::string, Array>>;

struct ReadOptions {
  // Whether arrays read the file's pages in place. By default those of a large file do, provided that the system will
  // give notice of a write to it, so that they can be copied first. If true, they do even without that promise.
  std::optional<bool> mmap{};
  int64_t max_bytes = int64_t{16} << 30;  // of a .npz file's compressed arrays together, once decompressed
};

// An open safetensors, .npy or .npz file, whatever its suffix. Opening reads and checks the headers alone. Arrays keep
// the file's dtypes, and may outlive this object. Every fault is a FileError that names the file and the tensor.
class TensorFile {
 public:
  explicit TensorFile(const std::string& path, const ReadOptions& options = {}, Caller = {});

  const std::string& path() const;
  std::string format() const;  // "safetensors", "npy" or "npz"
  const Metadata& metadata() const;
  // In the order of their data. A .npy file has just "array".
  const std::vector<std::string>& names() const;
  bool contains(const std::string& name) const;
  const ArrayType& type(const std::string& name, Caller = {}) const;
  // One array. Throws FileError if there is none of that name.
  Array read(const std::string& name, Caller = {}) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

// Writes a safetensors file. It is on the disk when this returns; after a failure or a crash, `path` is as it was.
void write_safetensors(const std::string& path, const NamedArrays& tensors, const Metadata& metadata = {}, Caller = {});

// Writes a picture of shape [height, width], or [height, width, channels] with 1 (grey), 3 (RGB) or 4 (RGBA) channels.
// Its values are uint8, or floats that are clipped to [0, 1].
void write_png(const std::string& path, const ArrayLike& image);

struct IdxOptions {
  int64_t max_bytes = int64_t{16} << 30;  // of the array, once decompressed
};

// Reads an IDX file, the format of MNIST, plain or compressed with gzip. The array has the file's dtype: uint8, int8,
// int16, int32, float32 or float64. Throws FileError if the file is missing or damaged, holds less or more than its
// header says, or has more than 64 axes or `max_bytes`.
Array read_idx(const std::string& path, const IdxOptions& options = {}, Caller = {});

}  // namespace lisse::io
