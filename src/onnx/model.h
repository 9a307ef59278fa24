// An ONNX file as plain structs: the messages of onnx.proto, with the fields that bear on what a model computes.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "lisse/array.h"

namespace lisse::onnx::proto {

// Numbered as in TensorProto.DataType. A file may hold any other number.
enum class DataType : int32_t {
  kUndefined,
  kFloat,
  kUint8,
  kInt8,
  kUint16,
  kInt16,
  kInt32,
  kInt64,
  kString,
  kBool,
  kFloat16,
  kDouble,
  kUint32,
  kUint64,
  kComplex64,
  kComplex128,
  kBfloat16,
  kFloat8E4M3FN,
  kFloat8E4M3FNUZ,
  kFloat8E5M2,
  kFloat8E5M2FNUZ,
  kUint4,
  kInt4,
  kFloat4E2M1,
  kFloat8E8M0,
  kUint2,
  kInt2,
};

// ONNX's name for it, such as "FLOAT16".
std::string to_string(DataType type);
// The size of an element: 0 for strings and unknown types.
int bits_of(DataType type);
// Empty for a type that Lisse's arrays can't have.
std::optional<DType> dtype_of(DataType type);
// kUndefined for keys.
DataType data_type_of(DType dtype);

// Memory that `owner` keeps alive, so that weights aren't copied on their way from or to a file.
struct Bytes {
  std::string_view view{};
  std::shared_ptr<const void> owner{};

  static Bytes holding(std::string bytes);
};

// Where the elements of a tensor lie, if not in the model's own file.
struct ExternalData {
  std::string location;  // relative to the model's folder
  int64_t offset = 0;
  std::optional<int64_t> length{};
};

struct Tensor {
  std::string name{};
  DataType type = DataType::kUndefined;
  std::vector<int64_t> dims{};
  // Laid out as `raw_data` is, whichever field held them. Decoding checks that they are as many as `dims` say.
  Bytes data{};
  std::optional<ExternalData> external{};

  // Shares the array's memory.
  static Tensor of(std::string name, const Array& array);
  // What `data` must hold. Empty if a size is negative or the count overflows.
  std::optional<int64_t> byte_count() const;
};

// Zeros, but for `values` at `indices`.
struct SparseTensor {
  Tensor values, indices;
  std::vector<int64_t> dims{};
};

// With neither a size nor a name, it is unknown.
struct Dimension {
  std::optional<int64_t> size{};
  std::string name{};
};

struct Type {
  enum class Container : uint8_t { kSequence, kOptional, kMap, kSparse };

  DataType element = DataType::kUndefined;
  std::optional<std::vector<Dimension>> shape{};  // empty if even the rank is unknown
  std::vector<Container> containers{};            // outermost first; none for a plain tensor
};

struct ValueInfo {
  std::string name;
  Type type{};
};

struct Graph;

struct Attribute {
  // No value stands for the kinds that no operator of ours reads: types, and lists of tensors or graphs.
  using Value = std::variant<std::monostate, float, int64_t, std::string, std::vector<float>, std::vector<int64_t>,
                             std::vector<std::string>, std::shared_ptr<const Tensor>,
                             std::shared_ptr<const SparseTensor>, std::shared_ptr<const Graph>>;

  std::string name;
  Value value{};
  // In a function: the attribute of the calling node that gives the value. It isn't encoded.
  std::string reference{};
};

struct Node {
  std::string op_type;
  std::vector<std::string> inputs{}, outputs{};  // an empty name is one left out
  std::vector<Attribute> attributes{};
  std::string name{}, domain{}, overload{};
};

struct Graph {
  std::string name{};
  std::vector<Node> nodes{};
  std::vector<Tensor> initializers{};
  std::vector<SparseTensor> sparse_initializers{};
  std::vector<ValueInfo> inputs{}, outputs{};
};

struct Opset {
  std::string domain;  // empty for ONNX's own, which is how "ai.onnx" is decoded too
  int64_t version = 0;
};

struct Function {
  std::string name{}, domain{}, overload{};
  std::vector<std::string> inputs{}, outputs{};
  std::vector<Attribute> defaults{};
  std::vector<Node> nodes{};
  std::vector<Opset> opsets{};
};

struct Model {
  int64_t ir_version = 0;
  std::vector<Opset> opsets{};
  Graph graph{};
  std::string producer_name{}, producer_version{};
  std::vector<std::pair<std::string, std::string>> metadata{};
  std::vector<Function> functions{};  // they aren't encoded
};

// Protobuf's own limit. A larger model keeps its weights in external data.
inline constexpr int64_t kMaxFileBytes = INT32_MAX;
// Graphs within graphs.
inline constexpr int kMaxNesting = 32;
inline constexpr int kMaxRank = 64;
// What the structs may take, apart from the elements of tensors: about half a million nodes.
inline constexpr int64_t kMaxStructureBytes = int64_t{256} << 20;

// Tensors point into `bytes`. Throws FileError, which calls them `source`, if they are damaged or past a limit.
Model decode(const Bytes& bytes, const std::string& source);

int64_t encoded_size(const Model& model);
// Throws FileError past kMaxFileBytes.
std::string encode(const Model& model);

}  // namespace lisse::onnx::proto
