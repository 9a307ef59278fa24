// The structs of model.h to protobuf's wire format. The numbers of fields are those of onnx.proto.
#include <google/protobuf/io/coded_stream.h>

#include <bit>

#include "base/error.h"
#include "base/format.h"
#include "onnx/model.h"

namespace lisse::onnx::proto {
namespace {

using google::protobuf::io::CodedOutputStream;

// Writes fields, or, with nowhere to write, counts their bytes: a message is preceded by its size.
class Writer {
 public:
  explicit Writer(char* destination = nullptr) : destination_(reinterpret_cast<uint8_t*>(destination)) {}
  size_t size() const { return size_; }

  void integer(int number, int64_t value) {
    varint(number << 3);
    varint(value);
  }
  void real(int number, float value) {
    varint(number << 3 | 5);
    if (destination_ != nullptr) CodedOutputStream::WriteLittleEndian32ToArray(std::bit_cast<uint32_t>(value), end());
    size_ += sizeof value;
  }
  void bytes(int number, std::string_view value) {
    varint(number << 3 | 2);
    varint(value.size());
    if (destination_ != nullptr) std::copy(value.begin(), value.end(), end());
    size_ += value.size();
  }
  void text_if_any(int number, std::string_view value) {
    if (!value.empty()) bytes(number, value);
  }
  template <class WriteFields>
  void message(int number, const WriteFields& write_fields) {
    Writer counter;
    write_fields(counter);
    varint(number << 3 | 2);
    varint(counter.size_);
    if (destination_ != nullptr) {
      write_fields(*this);
    } else {
      size_ += counter.size_;
    }
  }
  void entry(int number, std::string_view key, std::string_view value) {
    message(number, [&](Writer& out) {
      out.bytes(1, key);
      out.bytes(2, value);
    });
  }

 private:
  uint8_t* end() const { return destination_ + size_; }
  void varint(uint64_t value) {
    if (destination_ != nullptr) CodedOutputStream::WriteVarint64ToArray(value, end());
    size_ += CodedOutputStream::VarintSize64(value);
  }

  uint8_t* destination_;
  size_t size_ = 0;
};

void write(Writer& outer, int number, const Graph& graph);

void write(Writer& outer, int number, const Tensor& tensor) {
  outer.message(number, [&](Writer& out) {
    for (const int64_t size : tensor.dims) out.integer(1, size);
    out.integer(2, static_cast<int32_t>(tensor.type));
    out.text_if_any(8, tensor.name);
    if (!tensor.external) return out.bytes(9, tensor.data.view);
    out.entry(13, "location", tensor.external->location);
    out.entry(13, "offset", std::to_string(tensor.external->offset));
    if (tensor.external->length) out.entry(13, "length", std::to_string(*tensor.external->length));
    out.integer(14, 1);
  });
}

void write(Writer& outer, int number, const SparseTensor& tensor) {
  outer.message(number, [&](Writer& out) {
    write(out, 1, tensor.values);
    write(out, 2, tensor.indices);
    for (const int64_t size : tensor.dims) out.integer(3, size);
  });
}

void write(Writer& outer, int number, const Dimension& dimension) {
  outer.message(number, [&](Writer& out) {
    if (dimension.size) return out.integer(1, *dimension.size);
    out.text_if_any(2, dimension.name);
  });
}

// The type, without its first `depth` containers.
void write_type(Writer& outer, int number, const Type& type, size_t depth) {
  outer.message(number, [&](Writer& out) {
    if (depth < type.containers.size()) {
      const Type::Container kind = type.containers[depth];
      ensure(kind == Type::Container::kSequence || kind == Type::Container::kOptional,
             "maps and sparse types aren't written");
      return out.message(kind == Type::Container::kSequence ? 4 : 9,
                         [&](Writer& inner) { write_type(inner, 1, type, depth + 1); });
    }
    out.message(1, [&](Writer& tensor) {
      tensor.integer(1, static_cast<int32_t>(type.element));
      if (!type.shape) return;
      tensor.message(2, [&](Writer& shape) {
        for (const Dimension& dimension : *type.shape) write(shape, 1, dimension);
      });
    });
  });
}

void write(Writer& outer, int number, const ValueInfo& info) {
  outer.message(number, [&](Writer& out) {
    out.bytes(1, info.name);
    if (info.type.element != DataType::kUndefined) write_type(out, 2, info.type, 0);
  });
}

// Writes the value of an attribute, and returns its AttributeType.
struct ValueWriter {
  Writer& out;

  int operator()(std::monostate /*none*/) const { throw_broken_invariant("an attribute that is written has a value"); }
  int operator()(float value) const {
    out.real(2, value);
    return 1;
  }
  int operator()(int64_t value) const {
    out.integer(3, value);
    return 2;
  }
  int operator()(const std::string& value) const {
    out.bytes(4, value);
    return 3;
  }
  int operator()(const std::shared_ptr<const Tensor>& value) const {
    write(out, 5, *value);
    return 4;
  }
  int operator()(const std::shared_ptr<const Graph>& value) const {
    write(out, 6, *value);
    return 5;
  }
  int operator()(const std::vector<float>& values) const {
    for (const float value : values) out.real(7, value);
    return 6;
  }
  int operator()(const std::vector<int64_t>& values) const {
    for (const int64_t value : values) out.integer(8, value);
    return 7;
  }
  int operator()(const std::vector<std::string>& values) const {
    for (const std::string& value : values) out.bytes(9, value);
    return 8;
  }
  int operator()(const std::shared_ptr<const SparseTensor>& value) const {
    write(out, 22, *value);
    return 11;
  }
};

void write(Writer& outer, int number, const Node& node) {
  outer.message(number, [&](Writer& out) {
    for (const std::string& input : node.inputs) out.bytes(1, input);
    for (const std::string& output : node.outputs) out.bytes(2, output);
    out.text_if_any(3, node.name);
    out.bytes(4, node.op_type);
    for (const Attribute& attribute : node.attributes) {
      out.message(5, [&](Writer& fields) {
        fields.bytes(1, attribute.name);
        fields.integer(20, std::visit(ValueWriter{fields}, attribute.value));
      });
    }
    out.text_if_any(7, node.domain);
    out.text_if_any(8, node.overload);
  });
}

void write(Writer& outer, int number, const Graph& graph) {
  outer.message(number, [&](Writer& out) {
    for (const Node& node : graph.nodes) write(out, 1, node);
    out.bytes(2, graph.name);
    for (const Tensor& tensor : graph.initializers) write(out, 5, tensor);
    for (const ValueInfo& input : graph.inputs) write(out, 11, input);
    for (const ValueInfo& output : graph.outputs) write(out, 12, output);
    for (const SparseTensor& tensor : graph.sparse_initializers) write(out, 15, tensor);
  });
}

size_t write_model(Writer out, const Model& model) {
  out.integer(1, model.ir_version);
  out.text_if_any(2, model.producer_name);
  out.text_if_any(3, model.producer_version);
  write(out, 7, model.graph);
  for (const Opset& opset : model.opsets) {
    out.message(8, [&](Writer& fields) {
      fields.bytes(1, opset.domain);
      fields.integer(2, opset.version);
    });
  }
  for (const auto& [key, value] : model.metadata) out.entry(14, key, value);
  return out.size();
}

}  // namespace

int64_t encoded_size(const Model& model) { return static_cast<int64_t>(write_model(Writer(), model)); }

std::string encode(const Model& model) {
  const int64_t size = encoded_size(model);
  if (size > kMaxFileBytes) {
    throw FileError(fmt::format("an ONNX file holds at most 2 GiB, and this model takes {} bytes", size));
  }
  std::string bytes(size, '\0');
  write_model(Writer(bytes.data()), model);
  return bytes;
}

}  // namespace lisse::onnx::proto
