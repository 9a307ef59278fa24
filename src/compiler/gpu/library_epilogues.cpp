#include "compiler/gpu/library_epilogues.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "compiler/gpu/operands.h"

namespace lisse::gpu {
namespace {

using enum ScalarOp;
using Activation = Product::Activation;

bool is_product(const ExprNode& node) { return node.kind == ExprKind::kLoad && node.slot == 0; }
bool is_op(const ExprNode& node, ScalarOp op) { return node.kind == ExprKind::kScalar && node.op == op; }

TensorId array_of(const Launch& launch, int buffer) {
  return launch.arrays[std::get<MatmulLaunch>(launch.work).result_array - 1 + buffer];
}

// Whether the offset counts through the kernel's axes from `first_axis` on, in row-major order.
bool is_dense(const Kernel& kernel, ExprId offset, int first_axis = 0) {
  const ExprNode& sum = kernel.exprs[offset];
  if (sum.kind != ExprKind::kAffine || sum.numbers.back() != 0) return false;
  Ints strides(kernel.extents.size(), 0);
  for (size_t i = 0; i < sum.operands.size(); ++i) {
    if (kernel.exprs[sum.operands[i]].kind != ExprKind::kAxis) return false;
    strides[kernel.exprs[sum.operands[i]].slot] = sum.numbers[i];
  }
  int64_t step = 1;
  for (auto axis = static_cast<int>(strides.size()); axis-- > 0; step *= kernel.extents[axis]) {
    if (kernel.extents[axis] > 1 && strides[axis] != (axis < first_axis ? 0 : step)) return false;
  }
  return true;
}

// Finds activation(product + bias + residual), in which each part but the product is optional.
class Matcher {
 public:
  Matcher(const Kernel& kernel, DType dtype) : kernel_(kernel), dtype_(dtype) {}

  bool match(ExprId value) {
    sum = bare(value);
    if (const ExprId x = relu_operand(sum); x != kNoExpr) {
      activation = Activation::kRelu;
      sum = x;
    } else if (const ExprId y = gelu_operand(sum); y != kNoExpr && is_half(dtype_)) {  // its tanh may be a rough one
      activation = Activation::kGelu;
      sum = y;
    }
    return add_terms(sum) && has_product_;
  }

  // The library rounds to 16 bits only at the end.
  ExprId bare(ExprId id) const {
    const auto is_usual = [&](ExprId each) { return at(each).dtype == dtype_ || at(each).dtype == float32; };
    while (is_half(dtype_) && is_op(at(id), kConvert) && is_usual(id) && is_usual(at(id).operands[0]))
      id = at(id).operands[0];
    return id;
  }

  Activation activation = Activation::kNone;
  ExprId sum = kNoExpr;
  int bias = -1, residual = -1;  // buffers

 private:
  const ExprNode& at(ExprId id) const { return kernel_.exprs[id]; }
  ExprId operand(ExprId id, size_t number) const { return bare(at(id).operands[number]); }

  bool is_number(ExprId id, double number) const {
    const ExprNode& node = at(id);
    return (node.kind == ExprKind::kLiteral || node.kind == ExprKind::kParameter) &&
           std::abs(Scalar::load(node.dtype, node.numbers.data()).real() - number) <= 1e-7 * number;
  }

  // The other operand, if `id` is `op` of two and one of them passes the test.
  ExprId beside(ExprId id, ScalarOp op, const std::function<bool(ExprId)>& test) const {
    if (id == kNoExpr || !is_op(at(id), op)) return kNoExpr;
    return test(operand(id, 0)) ? operand(id, 1) : test(operand(id, 1)) ? operand(id, 0) : kNoExpr;
  }
  ExprId beside_number(ExprId id, ScalarOp op, double number) const {
    return beside(id, op, [&](ExprId each) { return is_number(each, number); });
  }

  // max(x, 0), or select(x <= 0, 0, x).
  ExprId relu_operand(ExprId id) const {
    if (!is_op(at(id), kSelect)) return beside_number(id, kMax, 0);
    const ExprId test = operand(id, 0), x = operand(id, 2);
    const bool fits = is_op(at(test), kLe) && operand(test, 0) == x && is_number(operand(test, 1), 0);
    return fits && is_number(operand(id, 1), 0) ? x : kNoExpr;
  }

  // x * logistic(x * (a + b * square(x))), as nn::gelu writes the approximation by tanh.
  ExprId gelu_operand(ExprId id) const {
    constexpr double kLinear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi, kCubic = 0.044715 * kLinear;
    const ExprId x = beside(id, kMul, [&](ExprId each) { return is_op(at(each), kLogistic); });
    const auto is_x = [&](ExprId each) { return each == x; };
    if (x == kNoExpr || !is_op(at(beside(id, kMul, is_x)), kLogistic)) return kNoExpr;
    const ExprId factor = beside(operand(beside(id, kMul, is_x), 0), kMul, is_x);
    const ExprId square = beside_number(beside_number(factor, kAdd, kLinear), kMul, kCubic);
    return square != kNoExpr && is_op(at(square), kSquare) && operand(square, 0) == x ? x : kNoExpr;
  }

  bool add_terms(ExprId id) {
    const ExprNode& node = at(id);
    if (is_op(node, kAdd)) return add_terms(operand(id, 0)) && add_terms(operand(id, 1));
    if (is_product(node)) return !std::exchange(has_product_, true);
    if (node.kind != ExprKind::kLoad || node.operands.size() != 1 || node.dtype != dtype_) return false;
    if (is_dense(kernel_, node.operands[0], kernel_.row_axes)) return std::exchange(bias, node.slot) < 0;
    return is_dense(kernel_, node.operands[0]) && std::exchange(residual, node.slot) < 0;
  }

  const Kernel& kernel_;
  const DType dtype_;
  bool has_product_ = false;
};

}  // namespace

std::optional<Ending> fused_ending(const Launch& launch, DType operands, const Program& program) {
  const auto& matmul = std::get<MatmulLaunch>(launch.work);
  if (!matmul.epilogue || matmul.epilogue->stores.size() > 2) return std::nullopt;
  const Kernel& kernel = *matmul.epilogue;
  const auto is_plain = [&](const Store& store) {
    return kernel.exprs[store.value].dtype == operands && store.guard == kNoExpr && is_dense(kernel, store.offset);
  };
  // Of two stores, the first is what the activation took, which a derivative needs.
  const Store &first = kernel.stores.front(), &last = kernel.stores.back();
  const bool keeps_sum = kernel.stores.size() == 2;
  Matcher found(kernel, operands);
  if (!is_plain(first) || !is_plain(last) || !found.match(last.value) ||
      (keeps_sum && (found.activation != Activation::kGelu || found.bare(first.value) != found.sum))) {
    return std::nullopt;
  }
  Ending ending{operands, {found.bias >= 0, found.residual >= 0, found.activation, keeps_sum}};
  const int64_t size = kernel.rows() * kernel.row_length();
  for (const int buffer : {last.buffer, found.bias, found.residual, keeps_sum ? first.buffer : -1}) {
    if (buffer < 0) continue;
    ending.arrays.push_back(array_of(launch, buffer));
    // The alignment of a part of an array isn't known.
    const Dim elements = element_count(program.tensors[ending.arrays.back()].type.shape);
    if (elements != (buffer == found.bias ? kernel.row_length() : size)) return std::nullopt;
  }
  return ending;
}

Ending plain_ending(const Launch& launch, DType operands, const Program& program) {
  const auto& matmul = std::get<MatmulLaunch>(launch.work);
  if (!matmul.epilogue) return {.dtype = matmul.dtype, .arrays = {array_of(launch, 1)}};
  Kernel kernel = *matmul.epilogue;
  auto product = static_cast<ExprId>(std::ranges::find_if(kernel.exprs, is_product) - kernel.exprs.begin());
  std::vector<ExprId> users;
  for (ExprId id = 0; id < std::ssize(kernel.exprs); ++id) {
    if (kernel.exprs[id].operands.contains(product)) users.push_back(id);
  }
  const bool is_stored = std::ranges::any_of(kernel.stores, [&](const Store& store) { return store.value == product; });
  if (!is_stored && users.size() == 1 && is_op(kernel.exprs[users[0]], kConvert) &&
      kernel.exprs[users[0]].dtype == operands)
    product = users[0];
  const DType dtype = kernel.exprs[product].dtype;
  // Where the program keeps the product, the library writes it there.
  Ending ending{dtype};
  const auto kept = std::ranges::find_if(kernel.stores, [&](const Store& store) {
    const TensorId array = array_of(launch, store.buffer);
    return store.value == product && store.guard == kNoExpr && is_dense(kernel, store.offset) &&
           element_count(program.tensors[array].type.shape) == kernel.rows() * kernel.row_length() &&
           std::ranges::count(launch.arrays, array) == 1;
  });
  if (kept != kernel.stores.end()) {
    ending.arrays = {array_of(launch, kept->buffer)};
    kernel.stores.erase(kept);
  }
  if (kernel.stores.empty()) return ending;
  const ExprId offset = add_offset(kernel, 0, static_cast<int>(kernel.extents.size()));
  kernel.exprs[product] = {.kind = ExprKind::kLoad, .dtype = dtype, .operands = {offset}};
  ending.rest = std::move(kernel);
  return ending;
}

}  // namespace lisse::gpu
