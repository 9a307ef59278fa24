#include <algorithm>
#include <charconv>
#include <deque>
#include <map>
#include <vector>

#include "base/fork.h"
#include "base/format.h"
#include "lisse/shape.h"

namespace lisse {
namespace {

// The names that a term multiplies, sorted, with repeats for powers.
using Monomial = std::vector<std::string>;

// Higher degrees first, then alphabetical. Multiplying by a monomial keeps this order, which division relies on.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  }
};

// The coefficients are static and never zero.
using Terms = std::map<Monomial, Dim, LeadingFirst>;

void add_term(Terms& terms, const Monomial& monomial, Dim coefficient) {
  const auto term = terms.try_emplace(monomial).first;
  term->second = term->second + coefficient;
  if (term->second == 0) terms.erase(term);
}

// sum += terms * monomial * coefficient
void add_product(Terms& sum, const Terms& terms, const Monomial& monomial, Dim coefficient) {
  for (const auto& [names, factor] : terms) {
    Monomial product;
    std::merge(names.begin(), names.end(), monomial.begin(), monomial.end(), std::back_inserter(product));
    add_term(sum, product, factor * coefficient);
  }
}

std::string spell(const Terms& terms) {
  std::string text;
  for (const auto& [names, coefficient] : terms) {
    const int64_t magnitude = std::abs(coefficient.value());
    text += coefficient.value() < 0 ? "-" : text.empty() ? "" : "+";
    if (magnitude != 1 || names.empty()) text += std::to_string(magnitude) + (names.empty() ? "" : "*");
    text += join(names, "*", [](const std::string& name) { return name; });
  }
  return text;
}

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_part(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }
bool is_name(std::string_view text) {
  return !text.empty() && !is_digit(text[0]) && std::all_of(text.begin(), text.end(), is_name_part);
}

[[noreturn]] void throw_overflow(Dim a, char operation, Dim b) {
  throw OverflowError(fmt::format("the size {} {} {} doesn't fit in 64 bits", a, operation, b));
}

[[noreturn]] void throw_unreadable(std::string_view text) {
  throw ValueError(fmt::format("cannot read \"{}\" as a size", text),
                   {.hint = "write a sum of products of integers and names, such as 2*batch*n+3"});
}

}  // namespace

// Goes between a Dim and its terms. Each distinct polynomial is kept once, for the life of the process.
class Polynomial {
 public:
  static Terms terms_of(Dim dim) {
    if (dim.is_static()) return dim == 0 ? Terms{} : Terms{{Monomial{}, dim}};
    Table& known = table();
    const std::lock_guard lock(known.mutex);
    return known.polynomials[Dim::kLeastStatic - 1 - dim.code_];
  }

  static Dim intern(Terms terms) {
    if (terms.empty()) return 0;
    if (terms.begin()->first.empty()) return terms.begin()->second;
    std::string text = spell(terms);
    Table& known = table();
    const std::lock_guard lock(known.mutex);
    const auto [entry, is_new] = known.numbers.try_emplace(std::move(text), known.polynomials.size());
    if (is_new) known.polynomials.push_back(std::move(terms));
    Dim dim;
    dim.code_ = Dim::kLeastStatic - 1 - entry->second;
    return dim;
  }

  // The arithmetic is kept out of line, so that static sizes pay nothing for it.

  // a + b * scale
  [[gnu::noinline]] static Dim add(Dim a, Dim b, int64_t scale) {
    Terms sum = terms_of(a);
    add_product(sum, terms_of(b), {}, scale);
    return intern(std::move(sum));
  }

  [[gnu::noinline]] static Dim multiply(Dim a, Dim b) {
    const Terms left = terms_of(a);
    Terms product;
    for (const auto& [names, coefficient] : terms_of(b)) add_product(product, left, names, coefficient);
    return intern(std::move(product));
  }

  // Long division, which must leave nothing over.
  [[gnu::noinline]] static Dim divide(Dim a, Dim b) {
    if (b == 0) throw ShapeError(fmt::format("cannot divide the size {} by 0", a));
    const Terms divisor = terms_of(b);
    const auto& [divisor_names, divisor_coefficient] = *divisor.begin();
    Terms rest = terms_of(a), quotient;
    while (!rest.empty()) {
      const auto& [names, coefficient] = *rest.begin();
      if (!std::includes(names.begin(), names.end(), divisor_names.begin(), divisor_names.end()) ||
          coefficient.value() % divisor_coefficient.value() != 0) {
        throw ShapeError(fmt::format("the size {} is not a multiple of {}", a, b));
      }
      Monomial left_over;
      std::set_difference(names.begin(), names.end(), divisor_names.begin(), divisor_names.end(),
                          std::back_inserter(left_over));
      const Dim ratio = coefficient / divisor_coefficient;
      add_term(quotient, left_over, ratio);
      add_product(rest, divisor, left_over, 0 - ratio);
    }
    return intern(std::move(quotient));
  }

 private:
  struct Table {
    std::mutex& mutex = fork_safe_mutex();
    std::deque<Terms> polynomials;
    std::map<std::string, int64_t> numbers;
  };

  static Table& table() {
    static Table& instance = *new Table;
    return instance;
  }
};

Dim Dim::named(std::string_view name) {
  if (!is_name(name)) {
    throw ValueError(fmt::format("\"{}\" cannot name a size", name),
                     {.hint = "use letters, digits and underscores, and don't start with a digit"});
  }
  return Polynomial::intern({{Monomial{std::string(name)}, 1}});
}

Dim Dim::parse(std::string_view text) {
  size_t at = 0;
  const auto skip_spaces = [&] {
    while (at < text.size() && text[at] == ' ') ++at;
  };
  const auto accept = [&](char symbol) {
    skip_spaces();
    const bool found = at < text.size() && text[at] == symbol;
    if (found) ++at;
    return found;
  };
  Terms terms;
  bool negative = accept('-');
  do {
    Monomial names;
    Dim coefficient = negative ? -1 : 1;
    do {
      skip_spaces();
      const size_t start = at;
      while (at < text.size() && is_name_part(text[at])) ++at;
      const std::string_view word = text.substr(start, at - start);
      if (is_name(word)) {
        names.emplace_back(word);
      } else {
        int64_t number = 0;
        const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
        if (error != std::errc() || end != word.data() + word.size()) throw_unreadable(text);
        coefficient = coefficient * number;
      }
    } while (accept('*'));
    std::sort(names.begin(), names.end());
    add_term(terms, names, coefficient);
    negative = accept('-');
  } while (negative || accept('+'));
  if (at != text.size()) throw_unreadable(text);
  return Polynomial::intern(std::move(terms));
}

Dim Dim::substitute(std::string_view name, Dim size) const {
  if (is_static()) return *this;
  Dim sum = 0;
  for (const auto& [names, coefficient] : Polynomial::terms_of(*this)) {
    Dim term = coefficient;
    for (const std::string& factor : names) term = term * (factor == name ? size : named(factor));
    sum = sum + term;
  }
  return sum;
}

void Dim::throw_out_of_range(int64_t size) {
  throw OverflowError(fmt::format("{} is too far below zero for a size", size),
                      {.detail = fmt::format("the least is {}", kLeastStatic)});
}

void Dim::throw_symbolic() const {
  throw ShapeError(fmt::format("the size {} is symbolic, but an integer is needed here", *this));
}

Dim operator+(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static()) return Polynomial::add(a, b, 1);
  int64_t sum = 0;
  if (__builtin_add_overflow(a.code_, b.code_, &sum)) throw_overflow(a, '+', b);
  return sum;
}

Dim operator-(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static()) return Polynomial::add(a, b, -1);
  int64_t difference = 0;
  if (__builtin_sub_overflow(a.code_, b.code_, &difference)) throw_overflow(a, '-', b);
  return difference;
}

Dim operator*(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static()) return Polynomial::multiply(a, b);
  int64_t product = 0;
  if (__builtin_mul_overflow(a.code_, b.code_, &product)) throw_overflow(a, '*', b);
  return product;
}

Dim operator/(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static() || b == 0) return Polynomial::divide(a, b);
  const bool rounded_up = a.code_ % b.code_ != 0 && (a.code_ < 0) != (b.code_ < 0);
  return a.code_ / b.code_ - (rounded_up ? 1 : 0);
}

std::string to_string(Dim dim) {
  return dim.is_static() ? std::to_string(dim.code_) : spell(Polynomial::terms_of(dim));
}

}  // namespace lisse
