// A kernel: one nest of loops, with what it computes and stores.
#pragma once

#include <optional>
#include <string>

#include "loops/expr.h"

namespace lisse {

struct Store {
  int32_t buffer = 0;
  ExprId offset = kNoExpr;
  ExprId value = kNoExpr;
  ExprId guard = kNoExpr;
  // If set, the values are first combined over all the rows of a task.
  std::optional<ScalarOp> across_rows{};
};

// The leading axes number the rows, and the inner ones the elements of a row. A task runs a range of rows, and
// within them a range of the first inner axis. Offsets count elements.
struct Kernel {
  Ints extents;
  int row_axes = 0;
  // Rows run in order and may read what earlier ones stored, in buffer 0.
  bool ordered = false;
  std::vector<ExprNode> exprs;  // each after its operands
  std::vector<Store> stores;
  // The loads that cross the last row axis are made for a band of rows at a time, and transposed.
  bool in_bands = false;
  // The results are too large to stay in cache, so the stores go past it.
  bool streams = false;

  int64_t rows() const;
  int64_t row_length() const;
  // The extent of the first inner axis, or 1.
  int64_t columns() const { return static_cast<int>(extents.size()) > row_axes ? extents[row_axes] : 1; }
  // Roughly the instructions for one vector of elements.
  int64_t cost() const;

  // If the expression is a load that strides along the one inner axis, as in a transpose: the row axis along which it
  // is contiguous.
  std::optional<int> crossed_axis(const ExprNode& load) const;

  // All that the generated code depends on. Kernels with equal keys differ only in their parameters.
  std::string key() const;
  // The extents, then the `numbers` of every expression that isn't a literal.
  std::vector<int64_t> parameters() const;
  // Whether the stores to `output` may go to the memory of `input`.
  bool can_overwrite(int input, int output) const;
};

// Sixteen float32 fill a cache line.
inline constexpr int64_t kBandRows = 16;
// For a kernel whose rows may run in any order: if a load crosses a row axis, makes that the last and sets in_bands.
void arrange_in_bands(Kernel& kernel);

// Fills in kernel.exprs with those of `built` that the stores need, and renumbers the stores to match.
void keep_needed(const std::vector<ExprNode>& built, Kernel& kernel);

std::string to_string(const Kernel& kernel);

}  // namespace lisse
