// What the fuzzer does with each input, and the tests with each file of its corpus.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <string_view>

#include "lisse/error.h"
#include "lisse/io.h"

namespace lisse::fuzz {

// Whether the bytes are a sound file of arrays. Any failure but a FileError is a defect.
inline bool read_anything(std::string_view bytes) {
  static const int file = memfd_create("input", MFD_CLOEXEC);
  static const std::string path = "/proc/self/fd/" + std::to_string(file);
  if (ftruncate(file, 0) != 0 || pwrite(file, bytes.data(), bytes.size(), 0) < 0) std::abort();
  constexpr int64_t kMaxBytes = 1 << 20;
  try {
    if (bytes.starts_with('\0') || bytes.starts_with('\x1f')) {
      try {
        return !io::read_idx(path, {.max_bytes = kMaxBytes}).is_null();
      } catch (const FileError&) {  // a safetensors file can start so too
      }
    }
    const io::TensorFile tensors(path, {.max_bytes = kMaxBytes});
    for (const std::string& name : tensors.names()) {
      if (tensors.read(name).type() != tensors.type(name)) std::abort();
    }
    return true;
  } catch (const FileError&) {
    return false;
  }
}

}  // namespace lisse::fuzz
