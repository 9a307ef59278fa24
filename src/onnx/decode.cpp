// Protobuf's wire format to the structs of model.h. The numbers of fields are those of onnx.proto.
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/format.h"
#include "io/formats.h"
#include "onnx/model.h"

namespace lisse::onnx::proto {
namespace {

enum WireType : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// What the readers of one file share.
struct Source {
  const Bytes& bytes;
  const std::string& name;
  int64_t structure_bytes = 0;
  int nesting = 0;

  [[noreturn]] void fail(const std::string& fault) const {
    const bool is_pointer = bytes.view.starts_with("version https://git-lfs");
    throw FileError(fmt::format("{} is not a sound ONNX model", name),
                    {.detail = fault, .hint = is_pointer ? "it only points to the real file: run git lfs pull" : ""});
  }

  // Two bytes of a file can stand for a struct a hundred times as large.
  template <class T>
  void append(std::vector<T>& items, T item) {
    structure_bytes += sizeof(T);
    if (structure_bytes > kMaxStructureBytes) {
      fail(fmt::format("its nodes and names would take over {} MiB", kMaxStructureBytes >> 20));
    }
    items.push_back(std::move(item));
  }
};

// The fields of one message, in turn.
class Fields {
 public:
  Fields(std::string_view message, Source& file)
      : source(file),
        message_(message),
        stream_(reinterpret_cast<const uint8_t*>(message.data()), static_cast<int>(message.size())) {}

  bool next() {
    if (at_end()) return false;
    const uint32_t tag = stream_.ReadTag();
    number_ = tag >> 3;
    if (number_ == 0) fail("a field has no number");
    read(tag & 7);
    return true;
  }
  uint32_t number() const { return number_; }

  int64_t integer() const { return static_cast<int64_t>(scalar(kVarint)); }
  float real() const { return std::bit_cast<float>(static_cast<uint32_t>(scalar(kFixed32))); }
  std::string_view bytes() const {
    require(kDelimited);
    return contents_;
  }
  std::string text() const { return std::string(bytes()); }
  Fields message() const { return {bytes(), source}; }

  // Visits the bits of each number in a repeated field, packed or not.
  template <class Visit>
  void each(WireType type, const Visit& visit) const {
    if (type_ != kDelimited) return visit(scalar(type));
    for (Fields packed = message(); !packed.at_end();) {
      packed.read(type);
      visit(packed.bits_);
    }
  }
  void append_integers(std::vector<int64_t>& values) const {
    each(kVarint, [&](uint64_t bits) { source.append(values, static_cast<int64_t>(bits)); });
  }

  Source& source;

 private:
  bool at_end() const { return static_cast<size_t>(stream_.CurrentPosition()) == message_.size(); }

  void read(uint32_t type) {
    type_ = type;
    if (type != kVarint && type != kFixed64 && type != kDelimited && type != kFixed32)
      fail("a field is of no known kind");
    uint32_t word = 0;
    const bool whole = type == kFixed32   ? stream_.ReadLittleEndian32(&word)
                       : type == kFixed64 ? stream_.ReadLittleEndian64(&bits_)
                                          : stream_.ReadVarint64(&bits_);
    if (!whole) fail("a number is cut short");
    if (type == kFixed32) bits_ = word;
    if (type != kDelimited) return;
    const std::string_view rest = message_.substr(stream_.CurrentPosition());
    if (bits_ > rest.size()) fail(fmt::format("a field of {} bytes has only {} left for it", bits_, rest.size()));
    contents_ = rest.substr(0, bits_);
    stream_.Skip(static_cast<int>(bits_));
  }

  void require(WireType type) const {
    if (type_ != type) fail(fmt::format("field {} is of the wrong kind", number_));
  }
  uint64_t scalar(WireType type) const {
    require(type);
    return bits_;
  }
  [[noreturn]] void fail(const std::string& fault) const {
    source.fail(
        fmt::format("near byte {}, {}", message_.data() - source.bytes.view.data() + stream_.CurrentPosition(), fault));
  }

  std::string_view message_;
  google::protobuf::io::CodedInputStream stream_;
  uint32_t number_ = 0, type_ = 0;
  uint64_t bits_ = 0;
  std::string_view contents_;
};

std::string domain_of(const Fields& field) { return field.bytes() == "ai.onnx" ? "" : field.text(); }

void check_rank(size_t rank, const Source& source) {
  if (rank > kMaxRank) source.fail(fmt::format("a tensor has more than {} axes", kMaxRank));
}

std::pair<std::string, std::string> read_entry(Fields field) {
  std::pair<std::string, std::string> entry;
  while (field.next()) {
    if (field.number() == 1) entry.first = field.text();
    if (field.number() == 2) entry.second = field.text();
  }
  return entry;
}

void read_external(const Fields& field, ExternalData& external) {
  const auto [key, value] = read_entry(field.message());
  if (key == "location") external.location = value;
  if (key != "offset" && key != "length") return;
  int64_t number = 0;
  const auto [end, fault] = std::from_chars(value.data(), value.data() + value.size(), number);
  if (fault != std::errc{} || end != value.data() + value.size() || number < 0) {
    field.source.fail(fmt::format("the {} of some external data is {}", key, io::quoted(value)));
  }
  (key == "offset" ? external.offset : external.length.emplace()) = number;
}

// The elements of a tensor that lists them as numbers. Types of under 8 bits are listed a byte at a time.
std::string listed_elements(Fields field, DataType type) {
  using enum DataType;
  const auto [number, wire] = type == kFloat || type == kComplex64     ? std::pair(4U, kFixed32)
                              : type == kDouble || type == kComplex128 ? std::pair(10U, kFixed64)
                              : type == kInt64                         ? std::pair(7U, kVarint)
                              : type == kUint32 || type == kUint64     ? std::pair(11U, kVarint)
                                                                       : std::pair(5U, kVarint);
  const size_t width = wire == kFixed32 ? 4 : wire == kFixed64 ? 8 : (bits_of(type) + 7) / 8;
  std::string elements;
  while (field.next()) {
    if (field.number() != number) continue;
    field.each(wire, [&](uint64_t bits) { elements.append(reinterpret_cast<const char*>(&bits), width); });
  }
  return elements;
}

Tensor read_tensor(const Fields& outer) {
  Source& source = outer.source;
  Tensor tensor;
  ExternalData external;
  bool is_raw = false, is_external = false;
  for (Fields field = outer.message(); field.next();) {
    switch (field.number()) {
      case 1: field.append_integers(tensor.dims); break;
      case 2: tensor.type = static_cast<DataType>(field.integer()); break;
      case 8: tensor.name = field.text(); break;
      case 9:
        tensor.data = {field.bytes(), source.bytes.owner};
        is_raw = true;
        break;
      case 13: read_external(field, external); break;
      case 14: is_external = field.integer() == 1; break;
      default: break;
    }
    check_rank(tensor.dims.size(), source);
  }
  const auto fail = [&](const std::string& fault) {
    source.fail(fmt::format("tensor {}, of {} and shape {}, {}", io::quoted(tensor.name), to_string(tensor.type),
                            Ints(tensor.dims.begin(), tensor.dims.end()), fault));
  };
  const std::optional<int64_t> size = tensor.byte_count();
  if (!size) fail("has an impossible size");
  if (is_external) {
    tensor.data = {};
    tensor.external = std::move(external);
  } else if (bits_of(tensor.type) > 0) {
    if (!is_raw) tensor.data = Bytes::holding(listed_elements(outer.message(), tensor.type));
    if (std::ssize(tensor.data.view) != size) {
      fail(fmt::format("needs {} bytes and has {}", size.value_or(0), tensor.data.view.size()));
    }
  }
  return tensor;
}

SparseTensor read_sparse_tensor(Fields field) {
  SparseTensor tensor;
  while (field.next()) {
    if (field.number() == 1) tensor.values = read_tensor(field);
    if (field.number() == 2) tensor.indices = read_tensor(field);
    if (field.number() == 3) field.append_integers(tensor.dims);
    check_rank(tensor.dims.size(), field.source);
  }
  return tensor;
}

std::vector<Dimension> read_shape(Fields field) {
  std::vector<Dimension> shape;
  while (field.next()) {
    if (field.number() != 1) continue;
    Dimension dimension;
    for (Fields part = field.message(); part.next();) {
      // Some exporters write -1 for a size that they don't know.
      if (part.number() == 1 && part.integer() >= 0) dimension = {.size = part.integer()};
      if (part.number() == 2) dimension = {.name = part.text()};
    }
    field.source.append(shape, std::move(dimension));
    check_rank(shape.size(), field.source);
  }
  return shape;
}

void read_type(Fields field, Type& type) {
  using enum Type::Container;
  if (type.containers.size() > kMaxNesting) field.source.fail(fmt::format("types nest over {} deep", kMaxNesting));
  while (field.next()) {
    const uint32_t kind = field.number();
    if (kind != 1 && kind != 4 && kind != 5 && kind != 8 && kind != 9) continue;
    if (kind != 1)
      type.containers.push_back(kind == 4 ? kSequence : kind == 5 ? kMap : kind == 8 ? kSparse : kOptional);
    for (Fields part = field.message(); part.next();) {
      if (kind == 1 && part.number() == 1) type.element = static_cast<DataType>(part.integer());
      if (kind == 1 && part.number() == 2) type.shape = read_shape(part.message());
      if ((kind == 4 || kind == 9) && part.number() == 1) read_type(part.message(), type);
    }
    return;
  }
}

ValueInfo read_value_info(Fields field) {
  ValueInfo info;
  while (field.next()) {
    if (field.number() == 1) info.name = field.text();
    if (field.number() == 2) read_type(field.message(), info.type);
  }
  return info;
}

Graph read_graph(Fields field);

template <class T>
std::vector<T>& list_in(Attribute::Value& value) {
  auto* list = std::get_if<std::vector<T>>(&value);
  return list != nullptr ? *list : value.emplace<std::vector<T>>();
}

// What an attribute of this AttributeType is if no field gives a value: writers may leave out zeros and empty lists.
Attribute::Value default_value(int64_t type) {
  switch (type) {
    case 1: return 0.0F;
    case 2: return int64_t{0};
    case 3: return std::string();
    case 6: return std::vector<float>();
    case 7: return std::vector<int64_t>();
    case 8: return std::vector<std::string>();
    default: return {};
  }
}

Attribute read_attribute(Fields field) {
  Source& source = field.source;
  Attribute attribute;
  Attribute::Value& value = attribute.value;
  int64_t type = 0;
  while (field.next()) {
    switch (field.number()) {
      case 1: attribute.name = field.text(); break;
      case 2: value = field.real(); break;
      case 3: value = field.integer(); break;
      case 4: value = field.text(); break;
      case 5: value = std::make_shared<const Tensor>(read_tensor(field)); break;
      case 6: value = std::make_shared<const Graph>(read_graph(field.message())); break;
      case 7:
        field.each(kFixed32, [&](uint32_t bits) { source.append(list_in<float>(value), std::bit_cast<float>(bits)); });
        break;
      case 8: field.append_integers(list_in<int64_t>(value)); break;
      case 9: source.append(list_in<std::string>(value), field.text()); break;
      case 20: type = field.integer(); break;
      case 21: attribute.reference = field.text(); break;
      case 22: value = std::make_shared<const SparseTensor>(read_sparse_tensor(field.message())); break;
      default: break;
    }
  }
  if (value.index() == 0) value = default_value(type);
  return attribute;
}

Node read_node(Fields field) {
  Source& source = field.source;
  Node node;
  while (field.next()) {
    switch (field.number()) {
      case 1: source.append(node.inputs, field.text()); break;
      case 2: source.append(node.outputs, field.text()); break;
      case 3: node.name = field.text(); break;
      case 4: node.op_type = field.text(); break;
      case 5: source.append(node.attributes, read_attribute(field.message())); break;
      case 7: node.domain = domain_of(field); break;
      case 8: node.overload = field.text(); break;
      default: break;
    }
  }
  return node;
}

Graph read_graph(Fields field) {
  Source& source = field.source;
  if (source.nesting++ > kMaxNesting) source.fail(fmt::format("its graphs nest over {} deep", kMaxNesting));
  Graph graph;
  while (field.next()) {
    switch (field.number()) {
      case 1: source.append(graph.nodes, read_node(field.message())); break;
      case 2: graph.name = field.text(); break;
      case 5: source.append(graph.initializers, read_tensor(field)); break;
      case 11: source.append(graph.inputs, read_value_info(field.message())); break;
      case 12: source.append(graph.outputs, read_value_info(field.message())); break;
      case 15: source.append(graph.sparse_initializers, read_sparse_tensor(field.message())); break;
      default: break;
    }
  }
  --source.nesting;
  return graph;
}

Opset read_opset(Fields field) {
  Opset opset;
  while (field.next()) {
    if (field.number() == 1) opset.domain = domain_of(field);
    if (field.number() == 2) opset.version = field.integer();
  }
  return opset;
}

Function read_function(Fields field) {
  Source& source = field.source;
  Function function;
  while (field.next()) {
    switch (field.number()) {
      case 1: function.name = field.text(); break;
      case 4: source.append(function.inputs, field.text()); break;
      case 5: source.append(function.outputs, field.text()); break;
      case 7: source.append(function.nodes, read_node(field.message())); break;
      case 9: source.append(function.opsets, read_opset(field.message())); break;
      case 10: function.domain = domain_of(field); break;
      case 11: source.append(function.defaults, read_attribute(field.message())); break;
      case 13: function.overload = field.text(); break;
      default: break;
    }
  }
  return function;
}

}  // namespace

Model decode(const Bytes& bytes, const std::string& source) {
  Source file{bytes, source};
  if (std::ssize(bytes.view) > kMaxFileBytes) file.fail("it is larger than the 2 GiB that protobuf allows");
  Model model;
  bool has_graph = false;
  for (Fields field(bytes.view, file); field.next();) {
    switch (field.number()) {
      case 1: model.ir_version = field.integer(); break;
      case 2: model.producer_name = field.text(); break;
      case 3: model.producer_version = field.text(); break;
      case 7:
        model.graph = read_graph(field.message());
        has_graph = true;
        break;
      case 8: file.append(model.opsets, read_opset(field.message())); break;
      case 14: file.append(model.metadata, read_entry(field.message())); break;
      case 25: file.append(model.functions, read_function(field.message())); break;
      default: break;
    }
  }
  if (!has_graph) file.fail(bytes.view.empty() ? "it is empty" : "it has no graph");
  return model;
}

}  // namespace lisse::onnx::proto
