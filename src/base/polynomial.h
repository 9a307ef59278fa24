// What a symbolic Dim is made of. Others use base/symbolic.h.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/symbolic.h"

namespace lisse {

// The keys of the factors that a term multiplies, sorted, with repeats for powers.
using Monomial = std::vector<std::string>;

// Higher degrees first, then alphabetical. Multiplying by a monomial keeps this order, which division relies on.
struct LeadingFirst {
  bool operator()(const Monomial& a, const Monomial& b) const {
    return a.size() != b.size() ? a.size() > b.size() : a < b;
  }
};

// The coefficients are static and never zero.
using Terms = std::map<Monomial, Dim, LeadingFirst>;

// Goes between a Dim and its terms. Each distinct polynomial is kept once, for the life of the process.
class Polynomial {
 public:
  static Terms terms_of(Dim dim);
  static Dim intern(Terms terms);
  static Dim of(const Factor& factor);
  static const Factor& factor(const std::string& key);
  // Nothing if something is left over.
  static std::optional<Dim> exact_quotient(Dim a, Dim b);
};

}  // namespace lisse
