// Reading sizes, shapes and constraints.
#include <algorithm>
#include <charconv>

#include "base/format.h"
#include "base/polynomial.h"

namespace lisse {
namespace {

constexpr int kDeepestNesting = 64;
constexpr int64_t kHighestPower = 62;

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_name(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_name_part);
}

std::string_view trimmed(std::string_view text) {
  const size_t first = std::min(text.find_first_not_of(" \t\r\n"), text.size());
  return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

class SizeReader {
 public:
  SizeReader(std::string_view text, SizeScope scope) : text_(text), rest_(trimmed(text)), scope_(scope) {}

  Dim whole() {
    const Dim size = sum();
    if (!rest_.empty()) fail();
    return size;
  }

 private:
  [[noreturn]] void fail() const {
    throw ValueError(fmt::format("cannot read \"{}\" as a size", text_.substr(0, 200)),
                     {.hint = "write a sum of products of integers and names, such as 2*batch*n+3"});
  }

  bool accept(std::string_view symbol) {
    const bool found = rest_.starts_with(symbol);
    if (found) rest_ = trimmed(rest_.substr(symbol.size()));
    return found;
  }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) fail();
  }

  Dim sum() {
    if (++depth_ > kDeepestNesting) fail();
    Dim total = product(accept("-") ? -1 : 1);
    for (bool adds = accept("+"); adds || accept("-"); adds = accept("+"))
      total = adds ? total + product(1) : total - product(1);
    --depth_;
    return total;
  }

  Dim product(int64_t sign) {
    Dim total = sign * power();
    while (true) {
      if (accept("*")) {
        total = total * power();
      } else if (accept("//")) {
        total = floor_div(total, power());
      } else if (accept("%")) {
        total = floor_mod(total, power());
      } else {
        return total;
      }
    }
  }

  Dim power() {
    const Dim base = operand();
    if (!accept("^")) return base;
    const Dim exponent = operand();
    if (!exponent.is_static() || exponent.value() < 0 || exponent.value() > kHighestPower) fail();
    Dim total = 1;
    for (int64_t i = 0; i < exponent.value(); ++i) total = total * base;
    return total;
  }

  Dim operand() {
    if (accept("(")) {
      const Dim inside = sum();
      expect(")");
      return inside;
    }
    const std::string_view word(rest_.begin(), std::find_if_not(rest_.begin(), rest_.end(), is_name_part));
    accept(word);
    if (is_name(word)) return accept("(") ? call(word) : named_size(word, scope_);
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
    if (error != std::errc() || end != word.data() + word.size()) fail();
    return number;
  }

  Dim call(std::string_view function) {
    const Dim a = sum();
    expect(",");
    const Dim b = sum();
    expect(")");
    if (function == "floordiv") return floor_div(a, b);
    if (function == "mod") return floor_mod(a, b);
    if (function == "min") return min_size(a, b);
    if (function == "max") return max_size(a, b);
    fail();
  }

  std::string_view text_, rest_;
  SizeScope scope_;
  int depth_ = 0;
};

// The parts between the commas that no bracket encloses. A last comma starts none.
std::vector<std::string_view> items_of(std::string_view text) {
  std::vector<std::string_view> items;
  size_t start = 0;
  for (size_t i = 0, depth = 0; i < text.size(); ++i) {
    if (text[i] == '(') ++depth;
    if (text[i] == ')' && --depth == 0 && text[0] == '(' && start == 0 && i + 1 == text.size())
      return items_of(trimmed(text.substr(1, i - 1)));
    if (text[i] != ',' || depth > 0) continue;
    items.push_back(trimmed(text.substr(start, i - start)));
    start = i + 1;
  }
  if (start < text.size()) items.push_back(trimmed(text.substr(start)));
  return items;
}

}  // namespace

Dim named_size(std::string_view name, SizeScope scope) {
  if (!is_name(name)) {
    throw ValueError(fmt::format("\"{}\" cannot name a size", name),
                     {.hint = "use letters, digits and underscores, and don't start with a digit"});
  }
  return Polynomial::of({.name = std::string(name), .scope = scope});
}

Dim Dim::named(std::string_view name) { return named_size(name, 0); }
Dim Dim::parse(std::string_view text) { return parse_size(text, 0); }
Dim parse_size(std::string_view text, SizeScope scope) { return SizeReader(text, scope).whole(); }

Shape parse_shape(std::string_view text, SizeScope scope, const std::optional<Shape>& like) {
  constexpr size_t kLongestText = 4096;
  if (text.size() > kLongestText) throw ValueError(fmt::format("a shape's text has at most {} letters", kLongestText));
  const auto misfit = [&] {
    return ShapeError(like ? fmt::format("the shape \"{}\" doesn't describe {}", text, *like)
                           : fmt::format("the shape \"{}\" leaves sizes open, so it needs `like`", text));
  };
  const std::vector<std::string_view> items = items_of(trimmed(text));
  Shape shape;
  for (const std::string_view& item : items) {
    const bool has_model = like && shape.size() < like->size();
    if (item == "..." && &item == &items.back()) {
      if (!like || shape.size() > like->size()) throw misfit();
      shape.insert(shape.end(), like->begin() + shape.size(), like->end());
      break;
    }
    if (item == "_" && !has_model) throw misfit();
    const Dim size = item == "_" ? (*like)[shape.size()] : parse_size(item, scope);
    if (size.is_static() && size.value() < 0)
      throw ShapeError(fmt::format("the shape \"{}\" has a negative size", text));
    if (has_model && size.is_static() && size != (*like)[shape.size()]) throw misfit();
    shape.push_back(size);
  }
  if (like && shape.size() != like->size()) throw misfit();
  return shape;
}

Constraints parse_constraint(std::string_view text) {
  const size_t at = text.find_first_of("<>=");
  if (at == std::string_view::npos || text.substr(at + 1, 1) != "=") {
    throw ValueError(fmt::format("cannot read \"{}\" as a constraint", text),
                     {.hint = "compare two sizes with >=, <= or ==, as in \"length <= 512\""});
  }
  const Dim excess = Dim::parse(text.substr(0, at)) - Dim::parse(text.substr(at + 2));
  if (text[at] == '=') return {excess, 0 - excess};
  return {text[at] == '>' ? excess : 0 - excess};
}

}  // namespace lisse
