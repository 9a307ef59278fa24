// What the fuzzer of the ONNX reader does with each input, and the tests with each file of its corpus.
#pragma once

#include <string_view>

#include "lisse/error.h"
#include "lisse/onnx.h"

namespace lisse::fuzz {

// Whether the bytes are a model that Lisse can import. Any failure but the two that `parse` names is a defect.
inline bool read_onnx(std::string_view bytes) {
  try {
    onnx::parse(bytes);
    return true;
  } catch (const FileError&) {
    return false;
  } catch (const ValueError&) {
    return false;
  }
}

}  // namespace lisse::fuzz
