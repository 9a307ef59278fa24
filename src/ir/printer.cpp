#include "base/format.h"
#include "ir/literal.h"
#include "ir/stored.h"
#include "ir/text.h"

namespace lisse {
namespace {

std::string spell(const ArrayType& type) { return (type.weak ? "~" : "") + to_string(type); }

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (letter == '"' || letter == '\\') {
      escaped.append({'\\', letter});
    } else if (letter == '\n') {
      escaped += "\\n";
    } else if (code < ' ' || code == 0x7f) {
      escaped += fmt::format("\\x{:02x}", code);
    } else {
      escaped += letter;
    }
  }
  return escaped;
}

std::string spell(const Array& array) {
  const DType component = component_dtype(array.dtype());
  const std::byte* element = buffer_of(array).data();
  std::string text = spell(array.type()) + "(";
  for (int64_t i = 0, count = array.size().value(); i < count; ++i, element += itemsize(array.dtype())) {
    if (i > 0) text += ',';
    const std::string first = write_component(component, element);
    text += component == array.dtype()
                ? first
                : fmt::format("({},{})", first, write_component(component, element + itemsize(component)));
  }
  return text + ")";
}

// Prints one graph. A nested graph gets a printer, and so a numbering, of its own.
class Printer {
 public:
  Printer(const Graph& graph, PrintOptions options, std::string indent, std::string& text)
      : graph_(graph), options_(options), indent_(std::move(indent)), text_(text), numbers_(graph.value_count(), -1) {}

  void print() {
    text_ += "graph(" + define(graph_.inputs()) + ") {\n";
    for (const Node& node : graph_.nodes()) print_node(node);
    text_ += indent_ + "  return" + use(graph_.outputs()) + "\n" + indent_ + "}";
  }

 private:
  std::string define(Span<ValueId> values) {
    return join(values, ", ", [&](ValueId value) {
      numbers_[value] = defined_++;
      return fmt::format("%{}: {}", numbers_[value], spell(graph_.type(value)));
    });
  }

  // A broken graph must print too, since that is how its fault is found.
  std::string use(Span<ValueId> values) const {
    return join(values, "", [&](ValueId value) {
      const bool is_defined = static_cast<size_t>(value) < numbers_.size() && numbers_[value] >= 0;
      return is_defined ? fmt::format(" %{}", numbers_[value]) : std::string(" %undefined");
    });
  }

  void print_node(const Node& node) {
    const std::string operands = use(node.inputs);
    text_ += indent_ + "  ";
    if (!node.outputs.empty()) text_ += define(node.outputs) + " = ";
    text_ += node.op->name();
    const Attributes attributes = node.op->attributes();
    const char* before = "{";
    for (const Attribute& attribute : attributes.items()) {
      text_ += before + attribute.name + "=";
      std::visit([this](const auto& value) { this->print_value(value); }, attribute.value);
      before = ", ";
    }
    if (!attributes.items().empty()) text_ += '}';
    text_ += operands;
    if (options_.locations && node.where.file != nullptr) {
      text_ += fmt::format("  # {}:{}", escape(node.where.file), node.where.line);
    }
    text_ += '\n';
  }

  void print_value(int64_t integer) { text_ += std::to_string(integer); }
  void print_value(const Shape& sizes) { text_ += to_string(sizes); }
  void print_value(const std::string& text) { text_ += '"' + escape(text) + '"'; }
  // Text with locations is for people, who have no use for the gigabytes that a model's weights would take.
  void print_value(const Array& array) {
    constexpr int64_t kMostShownElements = 4096;
    const bool is_left_out = options_.locations && array.size().value() > kMostShownElements;
    text_ += is_left_out ? spell(array.type()) + "(...)" : spell(array);
  }
  void print_value(const GraphPtr& graph) { Printer(*graph, options_, indent_ + "  ", text_).print(); }

  const Graph& graph_;
  const PrintOptions options_;
  const std::string indent_;
  std::string& text_;
  // Inputs may have been added after nodes, so a value's id isn't its place in the text.
  std::vector<int32_t> numbers_;
  int32_t defined_ = 0;
};

}  // namespace

std::string to_string(const Graph& graph, PrintOptions options) {
  std::string text;
  Printer(graph, options, "", text).print();
  return text + "\n";
}

}  // namespace lisse
