// How a matrix product is shared out among threads. That changes no bits, so it may follow the thread count.
#pragma once

#include "runtime/matmul_step.h"

namespace lisse {

// A task computes one block of one matrix of the batch.
struct MatmulTasks {
  // A task that packs its own rhs must be large for that to be cheap. With the rhs packed ahead, it needn't be.
  MatmulTasks(const MatmulPlan& plan, bool rhs_is_packed);

  int64_t rows = 0, columns = 0;  // of one task
  int64_t row_blocks = 0, column_blocks = 0, count = 0;
  int64_t per_round = 0;  // what a thread does between looks for an interrupt
  bool parallel = false;
};

}  // namespace lisse
