// A model's tensors as arrays, wherever their elements lie.
#pragma once

#include <map>
#include <string>

#include "onnx/model.h"
#include "runtime/buffer.h"

namespace lisse::onnx {

// What all the sparse tensors of a model may take once they are dense.
inline constexpr int64_t kMaxDensifiedBytes = int64_t{256} << 20;
// Tensors may share external data, as long as they take no more than this many times its file's size.
inline constexpr int64_t kMaxExternalReuse = 4;

// Integers of 2 and 4 bits, which are read as int8 or uint8.
bool is_narrow_integer(proto::DataType type);

// Every failure is a FileError.
class TensorReader {
 public:
  // `source` names the model in errors. `path` is its file, or empty.
  TensorReader(std::string source, std::string path) : source_(std::move(source)), path_(std::move(path)) {}

  // The type must have a dtype, or be a narrow integer.
  Array read(const proto::Tensor& tensor);
  Array read(const proto::SparseTensor& tensor);

 private:
  Buffer read_external(const proto::Tensor& tensor, const proto::ExternalData& external, uint64_t size);
  std::string resolve(const proto::Tensor& tensor, const std::string& location) const;
  [[noreturn]] void fail(const proto::Tensor& tensor, const std::string& complaint, const std::string& hint = {}) const;

  std::string source_, path_;
  std::map<std::string, uint64_t> external_bytes_;  // by file
  int64_t densified_bytes_ = 0;
};

}  // namespace lisse::onnx
