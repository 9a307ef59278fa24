// What the fuzzer of the ONNX reader does with each input, and the tests with each file of its corpus.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "lisse/error.h"
#include "lisse/onnx.h"

namespace lisse::fuzz {

// Whether the bytes are a model that Lisse can import. Any failure but the two that `load` names is a defect.
// One that may have external data is written into `folder`, beside a file called "data".
inline bool read_onnx(std::string_view bytes, const std::filesystem::path& folder) {
  try {
    if (bytes.find("location") == std::string_view::npos) {
      onnx::parse(bytes);
      return true;
    }
    if (!exists(folder / "data")) std::ofstream(folder / "data") << std::string(256, '\1');
    std::ofstream(folder / "model.onnx", std::ios::binary) << bytes;
    onnx::load(folder / "model.onnx");
    return true;
  } catch (const FileError&) {
    return false;
  } catch (const ValueError&) {
    return false;
  }
}

}  // namespace lisse::fuzz
