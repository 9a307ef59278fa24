// How the axes of an operation's operands and results correspond.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/array_types.h"
#include "lisse/shape.h"

namespace lisse {

using Types = Span<ArrayType>;

// Labels each axis with a factor, as einsum does: a matmul is (i,k),(k,j) -> (i,j). Axes that share a factor have
// the same size and are walked in step. An axis that an operation slices, reverses or stretches has a factor of its
// own. Shape checks and the fusion pass's view of which elements an operation reads both follow from this.
class DimRule {
 public:
  using Factors = Ints;

  // A factor that takes its size from the operands.
  int64_t factor();
  Factors factors(int64_t count);
  // A factor of a known size.
  int64_t factor(Dim size);
  Factors factors(const Shape& sizes);

  DimRule& operand(Factors factors);
  DimRule& result(Factors factors);

  // NumPy's broadcasting of all the operands, to `results` results of one shape.
  static DimRule broadcasting(Types in, std::string_view operation, int results = 1);

  const std::vector<Factors>& operands() const { return operands_; }
  const std::vector<Factors>& results() const { return results_; }

  // Checks the operands against the rule. Throws a ShapeError that names `operation`.
  std::vector<Shape> result_shapes(Types in, std::string_view operation) const;

 private:
  SmallVector<std::optional<Dim>, 8> sizes_;
  std::vector<Factors> operands_, results_;
};

// "f32[2,3] and i32[3]", for errors.
std::string describe(Types types);

}  // namespace lisse
