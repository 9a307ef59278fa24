// Index arithmetic, kept as sums of multiples.

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "loops/builder.h"

namespace lisse {
namespace {

// Index arithmetic on a value that is masked out may overflow, which must be harmless.
int64_t wrapping_multiply_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b) + static_cast<uint64_t>(c));
}

int64_t floor_divide(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }

}  // namespace

// constant + the sum of coefficient * term, where no term is itself such a sum.
class Affine {
 public:
  using Range = LoopBuilder::Range;

  explicit Affine(LoopBuilder& loops, int64_t constant = 0) : loops_(&loops), constant_(constant) {}

  Affine& add(Expr expr, int64_t scale = 1) {
    const ExprNode& node = loops_->nodes_[expr.id];
    if (node.kind != ExprKind::kAffine) return add_term(expr.id, scale);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      add_term(node.operands[i], wrapping_multiply_add(node.numbers[i], scale, 0));
    }
    constant_ = wrapping_multiply_add(node.numbers.back(), scale, constant_);
    return *this;
  }

  Expr expr() const {
    ExprNode node{.kind = ExprKind::kAffine};
    for (const auto& [id, coefficient] : terms_) {
      node.operands.push_back(id);
      node.numbers.push_back(coefficient);
    }
    node.numbers.push_back(constant_);
    return loops_->intern(std::move(node), range());
  }

  // this / divisor, with as little left to divide at run time as the ranges allow.
  Expr divided(int64_t divisor) const {
    auto [whole, rest] = separate(divisor);
    const std::optional<Range> range = rest.range();
    if (range && floor_divide(range->low, divisor) == floor_divide(range->high, divisor)) {
      whole.constant_ += floor_divide(range->low, divisor);
      return whole.expr();
    }
    // (64 a + b) / 512 is a / 8 if b < 64.
    for (const Term& term : terms_) {
      const int64_t step = std::gcd(term.coefficient, divisor);
      if (step == 1 || step == divisor) continue;
      const auto [coarse, fine] = separate(step);
      const std::optional<Range> slack = fine.range();
      if (slack && slack->low >= 0 && slack->high < step) return coarse.divided(divisor / step);
    }
    return range && range->low >= 0 ? whole.add(rest.quotient(divisor)).expr() : quotient(divisor);
  }

 private:
  struct Term {
    ExprId id;
    int64_t coefficient;
  };

  Affine& add_term(ExprId id, int64_t coefficient) {
    Term* term = std::find_if(terms_.begin(), terms_.end(), [&](const Term& other) { return other.id >= id; });
    if (term == terms_.end() || term->id != id) {
      if (coefficient != 0) terms_.insert(term, {id, coefficient});
    } else if (term->coefficient = wrapping_multiply_add(1, coefficient, term->coefficient); term->coefficient == 0) {
      terms_.erase(term);
    }
    return *this;
  }

  std::optional<Range> range() const {
    __int128 low = constant_, high = constant_;
    for (const auto& [id, coefficient] : terms_) {
      const std::optional<Range>& term = loops_->ranges_[id];
      if (!term) return std::nullopt;
      low += static_cast<__int128>(coefficient) * (coefficient > 0 ? term->low : term->high);
      high += static_cast<__int128>(coefficient) * (coefficient > 0 ? term->high : term->low);
      if (low < INT64_MIN || high > INT64_MAX) return std::nullopt;
    }
    return Range{static_cast<int64_t>(low), static_cast<int64_t>(high)};
  }

  // (a, b) such that this is step * a + b.
  std::pair<Affine, Affine> separate(int64_t step) const {
    Affine multiples(*loops_, floor_divide(constant_, step));
    Affine rest(*loops_, constant_ - step * multiples.constant_);
    for (const auto& [id, coefficient] : terms_) {
      if (coefficient % step == 0) {
        multiples.add_term(id, coefficient / step);
      } else {
        rest.add_term(id, coefficient);
      }
    }
    return {multiples, rest};
  }

  Expr quotient(int64_t divisor) const {
    std::optional<Range> bounds = range();
    if (bounds) bounds = Range{bounds->low / divisor, bounds->high / divisor};
    return loops_->intern({.kind = ExprKind::kQuotient, .operands = {expr().id}, .numbers = {divisor}}, bounds);
  }

  LoopBuilder* loops_;
  SmallVector<Term> terms_;  // in order of id
  int64_t constant_;
};

Expr operator+(Expr a, Expr b) { return Affine(*a.loops).add(a).add(b).expr(); }
Expr operator-(Expr a, Expr b) { return Affine(*a.loops).add(a).add(b, -1).expr(); }
Expr operator+(Expr a, int64_t b) { return Affine(*a.loops, b).add(a).expr(); }
Expr operator-(Expr a, int64_t b) { return a + -b; }
Expr operator*(Expr a, int64_t b) { return Affine(*a.loops).add(a, b).expr(); }
Expr operator/(Expr a, int64_t divisor) { return divisor == 1 ? a : Affine(*a.loops).add(a).divided(divisor); }

// Written through the quotient, so that (i / n) * n + i % n cancels to i.
Expr operator%(Expr a, int64_t divisor) { return Affine(*a.loops).add(a).add(a / divisor, -divisor).expr(); }

Expr LoopBuilder::linearize(const Index& at, const Ints& extents) {
  Affine offset(*this);
  int64_t stride = 1;
  for (size_t axis = at.size(); axis-- > 0;) {
    if (extents[axis] != 1) offset.add(at[axis], stride);
    stride = wrapping_multiply_add(stride, extents[axis], 0);
  }
  return offset.expr();
}

Index LoopBuilder::delinearize(Expr offset, const Ints& extents) {
  Index at(extents.size(), index(0));
  if (extents.contains(0)) return at;  // only ever read under a guard that is false
  int64_t stride = 1;
  for (const int64_t extent : extents) stride *= extent;
  Expr outer = index(0);
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (extents[axis] == 1) continue;
    stride /= extents[axis];
    const Expr steps = offset / stride;
    at[axis] = Affine(*this).add(steps).add(outer, -extents[axis]).expr();
    outer = steps;
  }
  return at;
}

}  // namespace lisse
