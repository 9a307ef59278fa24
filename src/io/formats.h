// What the readers of safetensors, .npy and .npz find in a file's headers.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/descriptor.h"
#include "io/zip.h"
#include "lisse/io.h"

namespace lisse::io {

inline constexpr int64_t kMaxAxes = 64;
// The name of an array that is a whole tree, or a whole file.
inline constexpr std::string_view kOnlyArray = "array";

// A tensor whose type.nbytes() are known to lie inside the file.
struct StoredTensor {
  std::string name;
  ArrayType type;
  uint64_t offset = 0;  // in the file, or in the member
  std::optional<ZipMember> member{};
  bool big_endian = false;
  bool column_major = false;
};

struct Contents {
  std::vector<StoredTensor> tensors;
  Metadata metadata{};
};

Contents list_safetensors(const Descriptor& file);
Contents list_npy(const Descriptor& file);
Contents list_npz(const Descriptor& file, int64_t max_bytes);

// Text from a file, fit for a message: in quotes, without control characters, and cut short if it is long.
std::string quoted(std::string_view text);

// Where a fault lies.
struct TensorPlace {
  const std::string& path;
  const std::string& name;

  // "tensor 'NAME' in 'PATH' COMPLAINT"
  [[noreturn]] void fail(const std::string& complaint, const std::string& hint = {}) const;
  // Refuses too many axes, and a size that overflows.
  ArrayType checked_type(DType dtype, const std::vector<uint64_t>& sizes) const;
};

}  // namespace lisse::io
