#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "base/format.h"
#include "ir/literal.h"
#include "ir/text.h"
#include "ir/verifier.h"

namespace lisse {
namespace {

constexpr int kDeepestNesting = 256;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word_part(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_number_part(char c) { return is_word_part(c) || c == '.' || c == '-' || c == '+'; }

// Walks the text, passing over spaces and comments, and words the errors.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {
    if (text_.starts_with("\xef\xbb\xbf")) text_.remove_prefix(3);
  }

  // Where the next token starts.
  size_t position() {
    while (skip_to_token_or_line_end() == '\n') ++at_;
    return at_;
  }
  bool at_end() { return position() == text_.size(); }
  char peek() { return at_end() ? '\0' : text_[at_]; }
  char peek_on_line() { return skip_to_token_or_line_end(); }

  bool accept(char symbol) {
    const bool found = peek() == symbol;
    if (found) ++at_;
    return found;
  }
  bool accept_word(std::string_view word) {
    const size_t start = position();
    const bool found = take(is_word_part) == word;
    if (!found) at_ = start;
    return found;
  }
  void expect(char symbol) {
    if (!accept(symbol)) fail_expecting(fmt::format("'{}'", symbol));
  }
  // One or more letters for which `belongs` holds.
  std::string_view expect(bool (*belongs)(char), const char* what) {
    const std::string_view token = take(belongs);
    if (token.empty()) fail_expecting(what);
    return token;
  }

  // The text of a size, such as floordiv(n+1,2): up to the next comma or bracket that isn't its own.
  std::string_view expect_size() {
    const size_t start = position();
    for (int depth = 0; at_ < text_.size(); ++at_) {
      const char c = text_[at_];
      if (!is_word_part(c) && std::string_view(depth > 0 ? "*+- (,)" : "*+- (").find(c) == std::string_view::npos)
        break;
      depth += c == '(' ? 1 : c == ')' ? -1 : 0;
    }
    if (at_ == start) fail_expecting("a size");
    return text_.substr(start, at_ - start);
  }

  std::string expect_string() {
    const size_t start = position();
    expect('"');
    std::string value;
    while (at_ < text_.size() && text_[at_] != '\n') {
      const char letter = text_[at_++];
      if (letter == '"') return value;
      value += letter == '\\' ? take_escape() : letter;
    }
    fail(start, "this string has no closing quote");
  }

  [[noreturn]] void fail(size_t position, const std::string& fault) const {
    const std::string_view before = text_.substr(0, position);
    const size_t line = 1 + std::count(before.begin(), before.end(), '\n'), line_start = before.rfind('\n') + 1;
    throw ValueError(
        fmt::format("cannot read the graph at line {}, column {}: {}", line, position - line_start + 1, fault));
  }

  [[noreturn]] void fail_expecting(const std::string& what) {
    const size_t start = position();
    if (at_end()) fail(start, fmt::format("expected {}, but the text ends", what));
    const auto code = static_cast<unsigned char>(text_[start]);
    const bool is_printable = code >= ' ' && code < 0x7f;
    const std::string found = is_printable ? fmt::format("'{}'", text_[start]) : fmt::format("byte {:#04x}", code);
    fail(start, fmt::format("expected {}, but found {}", what, found));
  }

 private:
  char skip_to_token_or_line_end() {
    at_ = std::min(text_.find_first_not_of(" \t\r", at_), text_.size());
    if (at_ < text_.size() && text_[at_] == '#') at_ = std::min(text_.find('\n', at_), text_.size());
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  std::string_view take(bool (*belongs)(char)) {
    const size_t start = position();
    while (at_ < text_.size() && belongs(text_[at_])) ++at_;
    return text_.substr(start, at_ - start);
  }

  char take_escape() {
    const std::string_view rest = text_.substr(at_);
    if (rest.starts_with('"') || rest.starts_with('\\') || rest.starts_with('n')) {
      ++at_;
      return rest[0] == 'n' ? '\n' : rest[0];
    }
    uint8_t code = 0;
    if (rest.size() < 3 || rest[0] != 'x' ||
        std::from_chars(&rest[1], rest.data() + 3, code, 16).ptr != rest.data() + 3) {
      fail(at_ - 1, R"(the escapes are \", \\, \n, and \x with two hexadecimal digits)");
    }
    at_ += 3;
    return static_cast<char>(code);
  }

  std::string_view text_;
  size_t at_ = 0;
};

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Graph whole_graph() {
    if (!in_.accept_word("graph")) in_.fail_expecting("'graph'");
    Graph graph = graph_after_keyword();
    if (!in_.at_end()) in_.fail_expecting("nothing after the graph");
    return graph;
  }

  Example whole_example() {
    Example example{.op = operation(), .operands = {}};
    while (!in_.at_end()) example.operands.push_back(array_type());
    return example;
  }

 private:
  using Scope = std::unordered_map<std::string_view, ValueId>;
  struct Definition {
    size_t position;
    std::string_view name;
    ArrayType type;
  };

  // Items with commas between them, then `close`.
  template <class Item>
  void list_until(char close, const Item& item) {
    if (in_.accept(close)) return;
    do {
      item();
    } while (in_.accept(','));
    in_.expect(close);
  }

  // Gives the errors of `make` a place in the text.
  template <class Make>
  auto located(size_t position, const Make& make) {
    try {
      return make();
    } catch (const Error& error) {
      in_.fail(position, error.what());
    }
  }

  Graph graph_after_keyword() {
    if (++depth_ > kDeepestNesting) {
      in_.fail(in_.position(), fmt::format("graphs may be nested only {} deep", kDeepestNesting));
    }
    Graph graph;
    Scope scope;
    in_.expect('(');
    list_until(')', [&] {
      const Definition input = definition();
      declare(scope, input, graph.add_input(input.type));
    });
    in_.expect('{');
    while (!in_.accept_word("return")) node(graph, scope);
    const ValueIds outputs = uses(scope);
    graph.set_outputs({outputs.begin(), outputs.end()});
    in_.expect('}');
    --depth_;
    return graph;
  }

  void node(Graph& graph, Scope& scope) {
    std::vector<Definition> results;
    if (in_.peek() == '%') list_until('=', [&] { results.push_back(definition()); });
    std::vector<ArrayType> types;
    for (const Definition& result : results) types.push_back(result.type);

    const size_t start = in_.position();
    Op op = operation();
    ValueIds operands = uses(scope);
    const std::string fault = find_type_fault(*op, graph.types(operands), types);
    if (!fault.empty()) in_.fail(start, fault);
    const Node& added = graph.add_node(std::move(op), std::move(operands), types, {});
    for (size_t i = 0; i < results.size(); ++i) declare(scope, results[i], added.outputs[i]);
  }

  std::string_view value_name() {
    in_.expect('%');
    return in_.expect(is_word_part, "the name of a value");
  }

  Definition definition() {
    const size_t start = in_.position();
    const std::string_view name = value_name();
    in_.expect(':');
    return {start, name, array_type()};
  }

  void declare(Scope& scope, const Definition& definition, ValueId value) const {
    if (!scope.emplace(definition.name, value).second) {
      in_.fail(definition.position, fmt::format("%{} is defined twice", definition.name));
    }
  }

  // The values named on the rest of this line.
  ValueIds uses(const Scope& scope) {
    ValueIds values;
    while (in_.peek_on_line() == '%') {
      const size_t start = in_.position();
      const std::string_view name = value_name();
      const auto found = scope.find(name);
      if (found == scope.end()) in_.fail(start, fmt::format("%{} isn't defined", name));
      values.push_back(found->second);
    }
    return values;
  }

  Op operation() {
    const size_t start = in_.position();
    const std::string_view name = in_.expect(is_word_part, "an operation or 'return'");
    const PrimitiveEntry* entry = find_primitive(name);
    if (entry == nullptr) in_.fail(start, fmt::format("there is no operation called {}", name));
    Attributes attributes;
    if (in_.peek_on_line() == '{') {
      in_.expect('{');
      list_until('}', [&] { attributes.add(attribute()); });
    }
    Op op = located(start, [&] { return entry->make(attributes); });
    // A misspelt or repeated attribute would otherwise be dropped in silence.
    const Attributes known = op->attributes();
    for (const Attribute& given : attributes.items()) {
      const auto count_in = [&](const Attributes& list) {
        return std::count_if(list.items().begin(), list.items().end(),
                             [&](const Attribute& other) { return other.name == given.name; });
      };
      if (count_in(known) == 0) in_.fail(start, fmt::format("{} has no attribute called {}", name, given.name));
      if (count_in(attributes) > 1) in_.fail(start, fmt::format("the attribute {} is given twice", given.name));
    }
    return op;
  }

  Attribute attribute() {
    std::string name(in_.expect(is_word_part, "the name of an attribute"));
    in_.expect('=');
    return {std::move(name), attribute_value()};
  }

  Attribute::Value attribute_value() {
    const char next = in_.peek();
    if (next == '"') return in_.expect_string();
    if (next == '[') return sizes();
    if (next == '-' || is_digit(next)) {
      int64_t integer = 0;
      component(int64, reinterpret_cast<std::byte*>(&integer));
      return integer;
    }
    if (in_.accept_word("graph")) return std::make_shared<const Graph>(graph_after_keyword());
    return array();
  }

  Shape sizes() {
    Shape shape;
    in_.expect('[');
    list_until(']', [&] {
      const size_t start = in_.position();
      const std::string_view text = in_.expect_size();
      shape.push_back(located(start, [&] { return Dim::parse(text); }));
    });
    return shape;
  }

  ArrayType array_type() {
    const bool weak = in_.accept('~');
    const size_t start = in_.position();
    const std::string_view name = in_.expect(is_word_part, "a dtype");
    const std::optional<DType> dtype = parse_dtype(name);
    if (!dtype) in_.fail(start, fmt::format("there is no dtype called {}", name));
    ArrayType type{*dtype, sizes(), weak};
    for (const Dim size : type.shape) {
      if (size.is_static() && size.value() < 0) in_.fail(start, fmt::format("{} has a negative size", type));
    }
    return type;
  }

  void component(DType dtype, std::byte* destination) {
    const size_t start = in_.position();
    const std::string_view text = in_.expect(is_number_part, "a number");
    if (!read_component(dtype, text, destination)) in_.fail(start, fmt::format("{} is not a value of {}", text, dtype));
  }

  // Memory grows with the elements that are really there, not with what the type claims.
  Array array() {
    const size_t start = in_.position();
    const ArrayType type = array_type();
    const DType part = component_dtype(type.dtype);
    const size_t element_bytes = itemsize(type.dtype);
    std::vector<std::byte> data;
    in_.expect('(');
    list_until(')', [&] {
      data.resize(data.size() + element_bytes);
      std::byte* element = &data[data.size() - element_bytes];
      if (part == type.dtype) return component(part, element);
      in_.expect('(');
      component(part, element);
      in_.expect(',');
      component(part, element + itemsize(part));
      in_.expect(')');
    });
    const auto needed = static_cast<size_t>(located(start, [&] { return type.nbytes(); }));
    if (data.size() != needed) {
      in_.fail(start, fmt::format("{} has {} elements, but the list has {}", type, needed / element_bytes,
                                  data.size() / element_bytes));
    }
    return Array::from_bytes(type, data.data());
  }

  Scanner in_;
  int depth_ = 0;
};

}  // namespace

Graph parse_graph(std::string_view text) { return Parser(text).whole_graph(); }

Example parse_example(std::string_view text) { return Parser(text).whole_example(); }

}  // namespace lisse
