// The operands of a matrix product as kernels, whether they lie in memory or are computed.
#pragma once

#include "compiler/program.h"

namespace lisse::gpu {

struct MatrixOperand {
  // Its one store has the elements, and a meaningless offset. Its rows go through the matrices of the batch.
  Kernel kernel;
  int first_array = 0;  // the launch's array that is its buffer 0
  int64_t free = 0, depth = 0;
  bool rows_are_free = true;     // and its columns are the depth; or the other way round
  bool lies_along_depth = true;  // in memory

  ExprId element() const { return kernel.stores[0].value; }
};

MatrixOperand lhs_of(const MatmulLaunch& matmul);
MatrixOperand rhs_of(const MatmulLaunch& matmul);

// The row-major offset over the kernel's axes from `begin` up to `end`, as a new expression.
ExprId add_offset(Kernel& kernel, int begin, int end);
ExprId add_expr(Kernel& kernel, ExprNode node);

}  // namespace lisse::gpu
