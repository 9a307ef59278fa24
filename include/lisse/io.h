// Reading arrays from files.
#pragma once

#include <cstdint>
#include <string>

#include "lisse/array.h"

namespace lisse::io {

struct IdxOptions {
  int64_t max_bytes = int64_t{16} << 30;  // of the array, once decompressed
};

// Reads an IDX file, the format of MNIST, plain or compressed with gzip. The array has the file's dtype: uint8, int8,
// int16, int32, float32 or float64. Throws FileError if the file is missing or damaged, holds less or more than its
// header says, or has more than 64 axes or `max_bytes`.
Array read_idx(const std::string& path, const IdxOptions& options = {}, Caller = {});

}  // namespace lisse::io
