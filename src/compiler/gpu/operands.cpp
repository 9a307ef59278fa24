#include "compiler/gpu/operands.h"

#include <cstdlib>

namespace lisse::gpu {
namespace {

MatrixOperand operand_of(const MatmulLaunch& matmul, const MatrixView& view, const std::optional<Kernel>& producer,
                         size_t array, int64_t free) {
  MatrixOperand operand{{}, static_cast<int>(array), free, matmul.shape.depth};
  operand.lies_along_depth = std::abs(view.depth.stride()) <= std::abs(view.free.stride());
  if (producer) {
    operand.kernel = *producer;
    operand.rows_are_free = operand.lies_along_depth;
    --operand.first_array;  // its buffer 0 is a block, which no GPU needs
    return operand;
  }
  Kernel& kernel = operand.kernel;
  ExprNode sum{.kind = ExprKind::kAffine};
  for (const Walk* walk : {&view.batch, &view.free, &view.depth}) {
    if (walk == &view.depth) kernel.row_axes = static_cast<int>(kernel.extents.size());
    for (size_t i = 0; i < walk->extents().size(); ++i) {
      kernel.extents.push_back(walk->extents()[i]);
      if (walk->strides()[i] == 0) continue;
      sum.operands.push_back(
          add_expr(kernel, {.kind = ExprKind::kAxis, .slot = static_cast<int>(kernel.extents.size()) - 1}));
      sum.numbers.push_back(walk->strides()[i]);
    }
  }
  sum.numbers.push_back(view.offset);
  const ExprId offset = add_expr(kernel, std::move(sum));
  kernel.stores = {
      {0, offset, add_expr(kernel, {.kind = ExprKind::kLoad, .dtype = matmul.dtype, .operands = {offset}})}};
  return operand;
}

}  // namespace

MatrixOperand lhs_of(const MatmulLaunch& matmul) {
  return operand_of(matmul, matmul.shape.lhs, matmul.lhs_producer, 0, matmul.shape.rows);
}

MatrixOperand rhs_of(const MatmulLaunch& matmul) {
  return operand_of(matmul, matmul.shape.rhs, matmul.rhs_producer, matmul.rhs_array, matmul.shape.columns);
}

ExprId add_offset(Kernel& kernel, int begin, int end) {
  ExprNode sum{.kind = ExprKind::kAffine, .numbers = {0}};
  int64_t stride = 1;
  for (int axis = end; axis-- > begin; stride *= kernel.extents[axis]) {
    sum.operands.insert(sum.operands.begin(), add_expr(kernel, {.kind = ExprKind::kAxis, .slot = axis}));
    sum.numbers.insert(sum.numbers.begin(), stride);
  }
  return add_expr(kernel, std::move(sum));
}

ExprId add_expr(Kernel& kernel, ExprNode node) {
  kernel.exprs.push_back(std::move(node));
  return static_cast<ExprId>(kernel.exprs.size() - 1);
}

}  // namespace lisse::gpu
