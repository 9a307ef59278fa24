// libFuzzer's entry point for the reader of ONNX files. tools/fuzz_onnx.sh runs it.
#include "read_onnx.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lisse::fuzz::read_onnx({reinterpret_cast<const char*>(data), size}, "build/fuzz/onnx");
  return 0;
}
