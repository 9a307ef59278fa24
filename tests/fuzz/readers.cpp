// libFuzzer's entry point for the readers of safetensors, .npy, .npz and IDX files. `make fuzz` runs it.
#include "read_anything.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lisse::fuzz::read_anything({reinterpret_cast<const char*>(data), size});
  return 0;
}
