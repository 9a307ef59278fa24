#include <algorithm>
#include <deque>

#include "base/fork.h"
#include "base/format.h"
#include "base/polynomial.h"

namespace lisse {
namespace {

// Far above what shapes need. They keep a product of sums, or a size inside itself, from growing without end.
constexpr size_t kMostTerms = 64, kLongestSpelling = 2000;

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
  return text.empty() ? "0" : text;
}

[[noreturn]] void throw_overflow(Dim a, char operation, Dim b) {
  throw OverflowError(fmt::format("the size {} {} {} doesn't fit in 64 bits", a, operation, b));
}

struct Table {
  std::mutex& mutex = fork_safe_mutex();
  std::deque<Terms> polynomials;
  std::map<std::string, int64_t> numbers;
  std::map<std::string, Factor> factors;
};

Table& table() {
  static Table& instance = *new Table;
  return instance;
}

// The arithmetic is kept out of line, so that static sizes pay nothing for it.

// a + b * scale
[[gnu::noinline]] Dim add(Dim a, Dim b, int64_t scale) {
  Terms sum = Polynomial::terms_of(a);
  add_product(sum, Polynomial::terms_of(b), {}, scale);
  return Polynomial::intern(std::move(sum));
}

[[gnu::noinline]] Dim multiply(Dim a, Dim b) {
  const Terms left = Polynomial::terms_of(a);
  Terms product;
  for (const auto& [names, coefficient] : Polynomial::terms_of(b)) add_product(product, left, names, coefficient);
  return Polynomial::intern(std::move(product));
}

[[gnu::noinline]] Dim divide(Dim a, Dim b) {
  if (const std::optional<Dim> quotient = Polynomial::exact_quotient(a, b)) return *quotient;
  throw ShapeError(fmt::format("the size {} is not a multiple of {}", a, b));
}

}  // namespace

Terms Polynomial::terms_of(Dim dim) {
  if (dim.is_static()) return dim == 0 ? Terms{} : Terms{{Monomial{}, dim}};
  Table& known = table();
  const std::lock_guard lock(known.mutex);
  return known.polynomials[Dim::kLeastStatic - 1 - dim.code_];
}

Dim Polynomial::intern(Terms terms) {
  if (terms.empty()) return 0;
  if (terms.begin()->first.empty()) return terms.begin()->second;
  std::string text = spell(terms);
  if (terms.size() > kMostTerms || text.size() > kLongestSpelling) {
    throw ShapeError(fmt::format("the size {:.60}... is too long a formula", text),
                     {.detail = fmt::format("the most is {} terms and {} letters", kMostTerms, kLongestSpelling)});
  }
  Table& known = table();
  const std::lock_guard lock(known.mutex);
  const auto [entry, is_new] = known.numbers.try_emplace(std::move(text), known.polynomials.size());
  if (is_new) known.polynomials.push_back(std::move(terms));
  Dim dim;
  dim.code_ = Dim::kLeastStatic - 1 - entry->second;
  return dim;
}

Dim Polynomial::of(const Factor& factor) {
  const std::string key =
      factor.kind != Factor::Kind::kName
          ? fmt::format("{}({},{})", factor.name, spell(terms_of(factor.left)), spell(terms_of(factor.right)))
      : factor.scope == 0 ? factor.name
                          : fmt::format("{}@{}", factor.name, factor.scope);
  const Dim dim = intern({{Monomial{key}, 1}});
  Table& known = table();
  const std::lock_guard lock(known.mutex);
  known.factors.try_emplace(key, factor);
  return dim;
}

const Factor& Polynomial::factor(const std::string& key) {
  Table& known = table();
  const std::lock_guard lock(known.mutex);
  return known.factors.at(key);
}

// Long division.
std::optional<Dim> Polynomial::exact_quotient(Dim a, Dim b) {
  if (b == 0) throw ShapeError(fmt::format("cannot divide the size {} by 0", a));
  const Terms divisor = terms_of(b);
  const auto& [divisor_names, divisor_coefficient] = *divisor.begin();
  Terms rest = terms_of(a), quotient;
  while (!rest.empty()) {
    const auto& [names, coefficient] = *rest.begin();
    if (!std::includes(names.begin(), names.end(), divisor_names.begin(), divisor_names.end()) ||
        coefficient.value() % divisor_coefficient.value() != 0 || quotient.size() > kMostTerms) {
      return std::nullopt;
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

void Dim::throw_out_of_range(int64_t size) {
  throw OverflowError(fmt::format("{} is too far below zero for a size", size),
                      {.detail = fmt::format("the least is {}", kLeastStatic)});
}

void Dim::throw_symbolic() const {
  throw ShapeError(fmt::format("the size {} is symbolic, but an integer is needed here", *this),
                   {.hint = "export with an integer for this size, or compute with it as an array"});
}

Dim operator+(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static()) return add(a, b, 1);
  int64_t sum = 0;
  if (__builtin_add_overflow(a.code_, b.code_, &sum)) throw_overflow(a, '+', b);
  return sum;
}

Dim operator-(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static()) return add(a, b, -1);
  int64_t difference = 0;
  if (__builtin_sub_overflow(a.code_, b.code_, &difference)) throw_overflow(a, '-', b);
  return difference;
}

Dim operator*(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static()) return multiply(a, b);
  int64_t product = 0;
  if (__builtin_mul_overflow(a.code_, b.code_, &product)) throw_overflow(a, '*', b);
  return product;
}

Dim operator/(Dim a, Dim b) {
  if (!a.is_static() || !b.is_static() || b == 0) return divide(a, b);
  const bool rounded_up = a.code_ % b.code_ != 0 && (a.code_ < 0) != (b.code_ < 0);
  return a.code_ / b.code_ - (rounded_up ? 1 : 0);
}

std::string to_string(Dim dim) {
  if (dim.is_static()) return std::to_string(dim.code_);
  std::string text = spell(Polynomial::terms_of(dim));
  // The scope of a name isn't shown.
  for (size_t at = text.find('@'); at != std::string::npos; at = text.find('@', at))
    text.erase(at, text.find_first_not_of("0123456789", at + 1) - at);
  return text;
}

}  // namespace lisse
