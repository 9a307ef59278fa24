// Arithmetic and reasoning on sizes that have names in them. A name stands for an integer of at least 1.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/array_types.h"

namespace lisse {

// Sizes that are known not to be negative.
using Constraints = std::vector<Dim>;
// Numbers a list of constraints; 0 is the empty one. A name carries its scope, so that what was traced under some
// constraints is never found in a cache under others.
using SizeScope = int64_t;
SizeScope scope_of(const Constraints& constraints);
// Those of all the names in `size`, which are themselves written without a scope.
Constraints constraints_on(Dim size);

// A name, or a function of two sizes that no polynomial expresses.
struct Factor {
  enum class Kind : uint8_t { kName, kFloorDiv, kMin, kMax };
  Kind kind = Kind::kName;
  std::string name;  // of the size, or of the function
  SizeScope scope = 0;
  Dim left{}, right{};
};
struct SizeTerm {
  int64_t coefficient;
  std::vector<Factor> factors;
};
std::vector<SizeTerm> terms_of(Dim size);

Dim named_size(std::string_view name, SizeScope scope);
// As Python's // and %.
Dim floor_div(Dim a, Dim b);
Dim floor_mod(Dim a, Dim b);
Dim min_size(Dim a, Dim b);
Dim max_size(Dim a, Dim b);

// Whether a >= b, if that is the same for all values of the names and simple reasoning shows it.
std::optional<bool> is_at_least(Dim a, Dim b);

// `size` with each name replaced.
Dim with_names(Dim size, const std::function<Dim(const Factor& name)>& replace);
using Sizes = std::map<std::string, Dim>;
// The same, for the names that are in `sizes`.
Dim substituted(Dim size, const Sizes& sizes);
// In order, and each once.
std::vector<std::string> names_in(Dim size);

// Reads integers, names, + - * // % ^, brackets, and floordiv, mod, min and max.
Dim parse_size(std::string_view text, SizeScope scope);
// Reads "batch, 3, 2*n", with or without brackets round it. `_` is the size of that axis of `like`, and a final `...`
// is the rest of them.
Shape parse_shape(std::string_view text, SizeScope scope, const std::optional<Shape>& like);
// Reads "a >= 4", "a <= b" or "a == 2*b".
Constraints parse_constraint(std::string_view text);

}  // namespace lisse
