// Where in its loops each expression of a kernel is computed.
#pragma once

#include <vector>

#include "loops/kernel.h"

namespace lisse::cpu {

// An expression is computed in the outermost loop that it can be: its level.
inline constexpr int kTaskLevel = 0;
inline constexpr int kRunLevel = 1;  // a run is the rows that differ only along the last row axis
inline constexpr int kRowLevel = 2;
inline constexpr int kFirstInnerLevel = 3;  // and one more for each further inner axis

// An array that the kernel reads or writes from end to end.
struct Stream {
  int buffer;
  ExprId offset;
  DType dtype;
};

// One sweep along a row. A reduction that needs another's result waits for a later sweep; the last sweep stores.
struct Sweep {
  std::vector<ExprId> exprs;       // those below the row level, operands first
  std::vector<ExprId> reductions;  // finished by this sweep
  std::vector<ExprId> saved;       // kept in scratch memory for later sweeps
  std::vector<ExprId> restored;    // read back from there
  std::vector<Stream> prefetched;
  int cost = 0;       // of its arithmetic
  int registers = 1;  // how many vectors one step handles
};

struct Schedule {
  explicit Schedule(const Kernel& kernel);

  int vector_level = 0;    // that of the last axis, or past every level if no axis is inner
  std::vector<int> level;  // of each expression
  std::vector<int> wait;   // of each expression: how many sweeps must end before it is known
  std::vector<Sweep> sweeps;
  // Scratch memory has arrays as long as a task's row: one for each saved expression, one for each store across rows,
  // and then those of the expressions that keep something from one row for the next.
  std::vector<ExprId> saved;
  std::vector<std::pair<ExprId, int>> kept;  // a running value or a load in bands, and its first array
  int scratch_arrays = 0;
};

// The lanes that a scratch row is padded to, and the bytes given to each of its elements.
inline constexpr int64_t kScratchPadding = 64;
inline constexpr int64_t kScratchElementBytes = 8;

// The scratch memory of a task that takes `columns` steps along the first inner axis.
size_t scratch_bytes(const Kernel& kernel, int64_t columns);

}  // namespace lisse::cpu
