// Products of matrices and tensors.
#include "lisse/numpy/products.h"

#include "lisse/linalg.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "onnx/operator.h"

namespace lisse::onnx {
namespace {

Results gemm(const Use& use) {
  const auto matrix = [&](size_t input, const char* flag) {
    return use.flag(flag) ? transpose(use.with_rank(input, 2)) : use.with_rank(input, 2);
  };
  const auto scaled = [](const Array& x, double factor) { return factor == 1 ? x : x * factor; };
  const Array product = scaled(matmul(matrix(0, "transA"), matrix(1, "transB")), use.real("alpha", 1));
  const double beta = use.real("beta", 1);
  if (!use.has(2) || beta == 0) return cast_like(product, use[0]);
  use.require(broadcasts_to(use[2].shape(), product.shape()), "cannot add {} to the product, {}", use[2].type(),
              product.type());
  return cast_like(product + scaled(use[2], beta), use[0]);
}

constexpr Operator kProductsOperators[] = {
    {"Det", [](const Use& use) -> Results { return cast_like(linalg::det(widened(use[0])), use[0]); }},
    {"Einsum",
     [](const Use& use) -> Results {
       return cast_like(einsum(use.text("equation"), arrays_of(use.inputs())), use[0]);
     }},
    {"Gemm", gemm},
    {"MatMul", [](const Use& use) -> Results { return matmul(use[0], use[1]); }},
};

}  // namespace

Span<Operator> product_operators() { return {kProductsOperators, std::size(kProductsOperators)}; }

}  // namespace lisse::onnx
