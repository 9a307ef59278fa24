#include <filesystem>

#include "export/onnx/writer.h"
#include "io/atomic_file.h"

namespace lisse {
namespace {

// Moves the large tensors to a file of their own, each at the start of a page so that a runtime can map it.
void save_weights_apart(onnx::proto::Model& model, const std::string& path) {
  constexpr int64_t kPageBytes = 4096;
  io::write_atomically(path, [&](const io::Descriptor& file) {
    int64_t offset = 0;
    for (onnx::proto::Tensor& tensor : model.graph.initializers) {
      const auto length = static_cast<int64_t>(tensor.data.view.size());
      if (length < kPageBytes) continue;
      const std::string gap(-length & (kPageBytes - 1), '\0');
      file.write(tensor.data.view);
      file.write(gap);
      tensor.external = {std::filesystem::path(path).filename(), offset, length};
      tensor.data = {};
      offset += length + std::ssize(gap);
    }
  });
}

}  // namespace

void Exported::save_onnx(const std::string& path) const {
  onnx::proto::Model model = exporting::to_onnx(*state_);
  if (encoded_size(model) > onnx::proto::kMaxFileBytes) save_weights_apart(model, path + ".data");
  const std::string bytes = encode(model);
  io::write_atomically(path, [&](const io::Descriptor& file) { file.write(bytes); });
}

}  // namespace lisse
