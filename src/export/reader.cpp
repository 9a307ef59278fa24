// Nothing is allocated for what the file only claims: each item of a list takes at least a byte.
#include <algorithm>

#include "base/format.h"
#include "export/format.h"
#include "export/vocabulary.h"

namespace lisse::exporting {
namespace {

// Results take no room in the file, so nodes that each have many could otherwise fill memory.
constexpr size_t kMostValuesPerByte = 4;

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes), values_left_(bytes.size() * kMostValuesPerByte) {}

  Contents read() {
    Contents contents;
    contents.name = text();
    list([&] { contents.parameters.emplace_back(text()); });
    contents.arguments = outline();
    contents.result = outline();
    list([&] { contents.constraints.push_back(size()); });
    contents.graph = graph(0);
    if (!rest_.empty()) throw ValueError("there are bytes after the graph");
    return contents;
  }

 private:
  std::string_view take(uint64_t bytes) {
    if (bytes > rest_.size())
      throw ValueError(fmt::format("{} bytes are needed, but {} are left", bytes, rest_.size()));
    const std::string_view taken = rest_.substr(0, bytes);
    rest_.remove_prefix(bytes);
    return taken;
  }

  uint64_t count() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
      const auto byte = static_cast<uint8_t>(take(1)[0]);
      value |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw ValueError("a number has over 64 bits");
  }
  uint64_t count_below(uint64_t limit, const char* what) {
    const uint64_t value = count();
    if (value >= limit) throw ValueError(fmt::format("{} is {}, but must be below {}", what, value, limit));
    return value;
  }
  int64_t integer() {
    const uint64_t folded = count();
    return static_cast<int64_t>((folded >> 1) ^ -(folded & 1));
  }
  Tag tag() { return static_cast<Tag>(count_below(static_cast<uint64_t>(Tag::kGraph) + 1, "a tag")); }
  std::string_view text() { return take(count()); }
  template <class Read>
  void list(const Read& read_item) {
    for (uint64_t left = count_below(rest_.size(), "the length of a list"); left > 0; --left) read_item();
  }

  Dim size() {
    constexpr size_t kLongestSize = 2000;
    if (tag() == Tag::kInteger) return integer();
    return Dim::parse(take(count_below(kLongestSize + 1, "the length of a size")));
  }
  Shape sizes() {
    Shape shape;
    for (uint64_t left = count_below(kMostAxes + 1, "the number of axes"); left > 0; --left) shape.push_back(size());
    return shape;
  }
  ArrayType type() {
    const std::optional<DType> dtype = parse_dtype(text());
    if (!dtype) throw ValueError("a dtype is unknown");
    const bool weak = count_below(2, "a flag") == 1;
    if (weak && (dtype == bool_ || dtype == DType::key)) throw ValueError(fmt::format("{} cannot be weak", *dtype));
    ArrayType result{*dtype, sizes(), weak};
    require_sound(result);
    return result;
  }

  Outline outline() {
    using Form = OutlineNode::Form;
    Outline nodes;
    list([&] {
      nodes.push_back({.form = static_cast<Form>(count_below(static_cast<uint64_t>(Form::kObject) + 1, "a form")),
                       .step = std::string(text()),
                       .text = std::string(text()),
                       .children = count(),
                       .source = static_cast<int64_t>(count_below(INT32_MAX, "a source")) - 1});
    });
    return nodes;
  }

  Array array() {
    const uint64_t number = count_below(arrays_.size() + 1, "the number of an array");
    if (number < arrays_.size()) return arrays_[number];
    const ArrayType stated = type();
    static_sizes(stated.shape);
    const std::string_view data = take(stated.nbytes());
    if (stated.dtype == bool_ && std::ranges::any_of(data, [](char byte) { return byte != 0 && byte != 1; }))
      throw ValueError("a bool is neither 0 nor 1");
    return arrays_.emplace_back(Array::from_bytes(stated, data.data(), {nullptr}));
  }

  Attribute::Value attribute_value(int depth) {
    switch (tag()) {
      case Tag::kInteger: return integer();
      case Tag::kSizes: return sizes();
      case Tag::kText: return std::string(text());
      case Tag::kArray: return array();
      case Tag::kGraph: break;
    }
    return graph(depth + 1);
  }

  ValueIds uses(const Graph& graph) {
    ValueIds values;
    list([&] { values.push_back(static_cast<ValueId>(count_below(graph.value_count(), "the number of a value"))); });
    return values;
  }

  void node(Graph& graph, int depth) {
    const std::string_view name = text();
    Attributes attributes;
    for (uint64_t left = count_below(kMostAttributes + 1, "the number of attributes"); left > 0; --left) {
      std::string attribute(text());
      attributes.add({std::move(attribute), attribute_value(depth)});
    }
    Op op = make_operation(name, attributes);
    ValueIds operands = uses(graph);
    const std::vector<ArrayType> results = checked_results(*op, graph.types(operands));
    if (results.size() > values_left_ || graph.value_count() + results.size() > INT32_MAX)
      throw ValueError("the graph has too many values");
    values_left_ -= results.size();
    graph.add_node(std::move(op), std::move(operands), results, {});
  }

  GraphPtr graph(int depth) {
    if (depth > kDeepestNesting) throw ValueError(fmt::format("graphs may be nested only {} deep", kDeepestNesting));
    Graph result;
    list([&] { result.add_input(type()); });
    list([&] { node(result, depth); });
    const ValueIds outputs = uses(result);
    result.set_outputs({outputs.begin(), outputs.end()});
    return std::make_shared<const Graph>(std::move(result));
  }

  std::string_view rest_;
  size_t values_left_;
  Arrays arrays_;
};

}  // namespace

Contents read_body(std::string_view body) { return Reader(body).read(); }

}  // namespace lisse::exporting
