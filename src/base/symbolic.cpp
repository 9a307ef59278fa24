#include "base/symbolic.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <set>

#include "base/fork.h"
#include "base/format.h"
#include "base/polynomial.h"

namespace lisse {
namespace {

using Kind = Factor::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Scopes {
  std::mutex& mutex = fork_safe_mutex();
  std::deque<Constraints> lists{1};
};

Scopes& scopes() {
  static Scopes& instance = *new Scopes;
  return instance;
}

void for_each_name(Dim size, const std::function<void(const Factor&)>& visit) {
  for (const SizeTerm& term : terms_of(size)) {
    for (const Factor& factor : term.factors) {
      if (factor.kind == Kind::kName) {
        visit(factor);
      } else {
        for_each_name(factor.left, visit);
        for_each_name(factor.right, visit);
      }
    }
  }
}

struct Interval {
  double low, high;
};

Interval product(Interval a, Interval b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [low, high] =
      std::minmax({times(a.low, b.low), times(a.low, b.high), times(a.high, b.low), times(a.high, b.high)});
  return {low, high};
}

// A constraint bounds a name if it has no other in it.
Interval range_of_name(const std::string& name, const Constraints& constraints) {
  Interval range{1, kInfinity};
  for (const Dim constraint : constraints) {
    const std::vector<SizeTerm> terms = terms_of(constraint);
    if (terms.empty() || terms[0].factors.size() != 1 || terms[0].factors[0].kind != Kind::kName) continue;
    const Dim rest = constraint - terms[0].coefficient * Dim::named(name);
    if (!rest.is_static()) continue;
    const double edge = -static_cast<double>(rest.value()) / static_cast<double>(terms[0].coefficient);
    if (terms[0].coefficient > 0) range.low = std::max(range.low, std::ceil(edge));
    if (terms[0].coefficient < 0) range.high = std::min(range.high, std::floor(edge));
  }
  return range;
}

Interval range_of(Dim size, const Constraints& constraints);

Interval range_of(const Factor& factor, const Constraints& constraints) {
  if (factor.kind == Kind::kName) return range_of_name(factor.name, constraints);
  const Interval a = range_of(factor.left, constraints), b = range_of(factor.right, constraints);
  if (factor.kind == Kind::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  if (factor.kind == Kind::kMax) return {std::max(a.low, b.low), std::max(a.high, b.high)};
  if (b.low < 1) return {-kInfinity, kInfinity};
  return {std::floor(a.low / (a.low < 0 ? b.low : b.high)), std::floor(std::max(a.high, 0.0) / b.low)};
}

Interval range_of(Dim size, const Constraints& constraints) {
  Interval sum{0, 0};
  for (const SizeTerm& term : terms_of(size)) {
    Interval part{static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
    for (const Factor& factor : term.factors) part = product(part, range_of(factor, constraints));
    sum = {sum.low + part.low, sum.high + part.high};
  }
  return sum;
}

bool is_never_negative(Dim size, const Constraints& constraints) {
  const auto follows_from = [&](Dim known) { return range_of(size - known, constraints).low >= 0; };
  return follows_from(0) || std::any_of(constraints.begin(), constraints.end(), follows_from);
}

Dim extreme(Kind kind, Dim a, Dim b) {
  const bool is_max = kind == Kind::kMax;
  if (is_at_least(a, b) == true) return is_max ? a : b;
  if (is_at_least(b, a) == true) return is_max ? b : a;
  if (to_string(b) < to_string(a)) std::swap(a, b);
  return Polynomial::of({.kind = kind, .name = is_max ? "max" : "min", .left = a, .right = b});
}

}  // namespace

SizeScope scope_of(const Constraints& constraints) {
  Scopes& known = scopes();
  const std::lock_guard lock(known.mutex);
  const SizeScope scope = std::find(known.lists.begin(), known.lists.end(), constraints) - known.lists.begin();
  if (scope == std::ssize(known.lists)) known.lists.push_back(constraints);
  return scope;
}

Constraints constraints_on(Dim size) {
  std::set<SizeScope> used;
  for_each_name(size, [&](const Factor& name) { used.insert(name.scope); });
  Constraints all;
  Scopes& known = scopes();
  const std::lock_guard lock(known.mutex);
  for (const SizeScope scope : used) all.insert(all.end(), known.lists[scope].begin(), known.lists[scope].end());
  return all;
}

std::vector<SizeTerm> terms_of(Dim size) {
  std::vector<SizeTerm> terms;
  for (const auto& [keys, coefficient] : Polynomial::terms_of(size)) {
    terms.push_back({coefficient.value(), {}});
    for (const std::string& key : keys) terms.back().factors.push_back(Polynomial::factor(key));
  }
  return terms;
}

Dim floor_div(Dim a, Dim b) {
  if (a.is_static() && b.is_static()) return a / b;
  if (const std::optional<Dim> quotient = Polynomial::exact_quotient(a, b)) return *quotient;
  Dim whole = 0;
  if (b.is_static()) {
    if (b.value() < 0) return floor_div(0 - a, 0 - b);
    // Multiples of the divisor come out, so that (n - 3) // 2 + 1 and (n - 1) // 2 are one size.
    for (const auto& [keys, coefficient] : Polynomial::terms_of(a)) {
      if (const Dim times = coefficient / b; times != 0) whole = whole + Polynomial::intern({{keys, times}});
    }
    a = a - whole * b;
    if (a.is_static()) return whole;
  }
  return whole + Polynomial::of({.kind = Kind::kFloorDiv, .name = "floordiv", .left = a, .right = b});
}

Dim floor_mod(Dim a, Dim b) { return a - b * floor_div(a, b); }
Dim min_size(Dim a, Dim b) { return extreme(Kind::kMin, a, b); }
Dim max_size(Dim a, Dim b) { return extreme(Kind::kMax, a, b); }

std::optional<bool> is_at_least(Dim a, Dim b) {
  const Dim excess = a - b;
  if (excess.is_static()) return excess.value() >= 0;
  const Constraints constraints = constraints_on(excess);
  const Dim plain =
      constraints.empty() ? excess : with_names(excess, [](const Factor& f) { return Dim::named(f.name); });
  if (is_never_negative(plain, constraints)) return true;
  if (is_never_negative(-1 - plain, constraints)) return false;
  return std::nullopt;
}

Dim with_names(Dim size, const std::function<Dim(const Factor&)>& replace) {
  if (size.is_static()) return size;
  Dim sum = 0;
  for (const SizeTerm& term : terms_of(size)) {
    Dim part = term.coefficient;
    for (const Factor& factor : term.factors) {
      const Dim a = with_names(factor.left, replace), b = with_names(factor.right, replace);
      part = part * (factor.kind == Kind::kName       ? replace(factor)
                     : factor.kind == Kind::kFloorDiv ? floor_div(a, b)
                                                      : extreme(factor.kind, a, b));
    }
    sum = sum + part;
  }
  return sum;
}

Dim substituted(Dim size, const Sizes& sizes) {
  return with_names(size, [&](const Factor& name) {
    const auto found = sizes.find(name.name);
    return found != sizes.end() ? found->second : Polynomial::of(name);
  });
}

Dim Dim::substitute(std::string_view name, Dim size) const { return substituted(*this, {{std::string(name), size}}); }

std::vector<std::string> names_in(Dim size) {
  std::set<std::string> names;
  for_each_name(size, [&](const Factor& name) { names.insert(name.name); });
  return {names.begin(), names.end()};
}

}  // namespace lisse
