// Large products, through cuBLASLt or CLBlast. What the library can't fuse gets a kernel before it or after it.

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/axes.h"
#include "compiler/gpu/library_epilogues.h"
#include "compiler/gpu/operands.h"
#include "compiler/gpu/plan.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/program.h"
#include "runtime/gpu/settings.h"

namespace lisse::gpu {
namespace {

// A smaller product is over sooner in one generated kernel.
constexpr double kLeastProductWork = 1 << 22;
// The windows of a convolution are many times its input. Past this, the generated kernel reads them in place.
constexpr int64_t kLargestCopy = int64_t{1} << 30;
// As far as the libraries' fastest kernels care.
constexpr int64_t kBestAlignment = 16;

bool is_conversion(const ExprNode& node) { return node.kind == ExprKind::kScalar && node.op == ScalarOp::kConvert; }

DType source_dtype(const MatrixOperand& operand) {
  const ExprNode& element = operand.kernel.exprs[operand.element()];
  return operand.kernel.exprs[is_conversion(element) ? element.operands[0] : operand.element()].dtype;
}

struct InMemory {
  TensorId tensor = kNoTensor;
  Product::Operand strides;  // rows are the free index, and columns the depth
};

// The operand where it lies, if one stride serves each of its three indices.
std::optional<InMemory> in_place(const MatrixOperand& operand, int64_t batch, const Launch& launch) {
  const Kernel& kernel = operand.kernel;
  const ExprNode& load = kernel.exprs[operand.element()];
  if (load.kind != ExprKind::kLoad || load.operands.size() > 1) return std::nullopt;
  const ExprNode& sum = kernel.exprs[load.operands[0]];
  Ints strides(kernel.extents.size(), 0);
  for (size_t i = 0; i < sum.operands.size(); ++i) {
    const ExprNode& term = kernel.exprs[sum.operands[i]];
    if (term.kind != ExprKind::kAxis || sum.numbers[i] < 0) return std::nullopt;
    strides[term.slot] = sum.numbers[i];
  }
  Walk matrices, rows, columns;
  int64_t covered = 1;
  for (int axis = 0; axis < std::ssize(strides); covered *= kernel.extents[axis++]) {
    const int64_t extent = kernel.extents[axis];
    // One axis may run through both the matrices and their rows.
    const int64_t of_batch = axis < kernel.row_axes ? std::min(extent, std::max<int64_t>(batch / covered, 1)) : 1;
    if (extent % of_batch != 0 || (covered < batch && batch % covered != 0)) return std::nullopt;
    matrices.append(of_batch, strides[axis] * (extent / of_batch));
    (axis < kernel.row_axes ? rows : columns).append(extent / of_batch, strides[axis]);
  }
  if (!matrices.is_even() || !rows.is_even() || !columns.is_even()) return std::nullopt;
  const int64_t free = (operand.rows_are_free ? rows : columns).stride(),
                depth = (operand.rows_are_free ? columns : rows).stride();
  if (!(depth == 1 && free >= operand.depth) && !(free == 1 && depth >= operand.free)) return std::nullopt;
  return InMemory{launch.arrays[operand.first_array + load.slot], {sum.numbers.back(), matrices.stride(), free, depth}};
}

// As add_copy leaves it, in a tensor that doesn't exist yet.
InMemory as_copy(const MatrixOperand& operand) {
  const bool by_free = operand.rows_are_free;
  return {kNoTensor, {0, operand.free * operand.depth, by_free ? operand.depth : 1, by_free ? 1 : operand.free}};
}

TensorId add_copy(const MatrixOperand& operand, const Launch& launch, const Properties& device, Plan& plan) {
  Kernel kernel = operand.kernel;
  const int axes = static_cast<int>(kernel.extents.size());
  const TensorId copy = plan.new_tensor(kernel.exprs[operand.element()].dtype, kernel.rows() * kernel.row_length());
  std::vector<TensorId> arrays = launch.arrays;
  arrays.push_back(copy);
  for (ExprNode& node : kernel.exprs) {
    if (node.kind == ExprKind::kLoad) node.slot += operand.first_array;
  }
  kernel.stores = {{static_cast<int32_t>(arrays.size()) - 1, add_offset(kernel, 0, axes), operand.element()}};
  kernel.row_axes = axes - 1;
  arrange_in_bands(kernel);
  Launch like = launch;
  like.description = {"copy",
                      "for dot_general",
                      launch.description.shapes,
                      launch.description.lines,
                      0,
                      2 * static_cast<double>(plan.program.tensors[copy].type.nbytes()),
                      launch.description.scope};
  plan.add_loops(like, std::move(kernel), {}, arrays, device);
  return copy;
}

// The library doesn't say what its ReLU makes of NaN, so the routine is tried. `arrays` are its epilogue's.
bool keeps_nan(const Routine& routine, const Product& product, const std::vector<TensorId>& arrays, const Plan& plan,
               Gpu& gpu) {
  const size_t bytes = itemsize(product.operands);
  const auto span_of = [&](const Product::Operand& x, int64_t rows, int64_t columns) {
    return x.offset + (product.batch - 1) * x.batch_stride + (rows - 1) * x.row_stride +
           (columns - 1) * x.column_stride + 1;
  };
  const Ints operands{span_of(product.lhs, product.rows, product.depth),
                      span_of(product.rhs, product.depth, product.columns)};
  std::vector<Buffer> buffers;
  std::vector<std::byte*> data;
  try {
    for (const int64_t size : joined(operands, plan.sizes_of(arrays)))
      data.push_back(buffers.emplace_back(allocate(gpu, size * bytes)).data());
  } catch (const MemoryError&) {
    return false;  // a program that is too large to run can still be explained
  }
  std::array<std::byte, sizeof(double)> element{};
  Scalar(NAN).store(product.operands, element.data());
  gpu.upload(data[0] + product.lhs.offset * bytes, element.data(), bytes);
  routine(data.data());
  gpu.download(element.data(), data[2], bytes);
  return std::isnan(Scalar::load(product.result, element.data()).real());
}

bool wants_library(const MatmulLaunch& matmul, const Properties& device) {
  const bool suits = !device.is_cpu && matmul.shape.multiplications() >= kLeastProductWork;
  return is_floating(matmul.dtype) && uses_library(suits);
}

}  // namespace

bool add_library_product(const Launch& launch, Gpu& gpu, Plan& plan) {
  const auto& matmul = std::get<MatmulLaunch>(launch.work);
  if (!wants_library(matmul, gpu.properties())) return false;
  const MatmulShape& shape = matmul.shape;
  std::array operands{lhs_of(matmul), rhs_of(matmul)};
  // Two operands that were widened from one 16-bit dtype go to the tensor cores as they are.
  const DType source = source_dtype(operands[0]);
  const bool is_narrow = matmul.dtype == float32 && is_half(source) && source_dtype(operands[1]) == source;
  Product product{
      is_narrow ? source : matmul.dtype, matmul.dtype, shape.batch, shape.rows, shape.columns, shape.depth, {}, {}};
  const auto bytes = static_cast<int64_t>(itemsize(product.operands));

  std::array<InMemory, 2> places;
  for (size_t i = 0; i < 2; ++i) {
    MatrixOperand& operand = operands[i];
    if (is_narrow) operand.kernel.stores[0].value = operand.kernel.exprs[operand.element()].operands[0];
    places[i] = in_place(operand, shape.batch, launch).value_or(as_copy(operand));
    const bool is_copied = places[i].tensor == kNoTensor;
    if (is_copied && shape.batch * operand.free * operand.depth > kLargestCopy / bytes) return false;
    places[i].strides.alignment =
        is_copied ? kBestAlignment : std::gcd(kBestAlignment, plan.program.tensors[places[i].tensor].type.nbytes());
  }
  product.lhs = places[0].strides;
  product.rhs = places[1].strides;
  std::swap(product.rhs.row_stride, product.rhs.column_stride);

  const auto routine_for = [&](const Ending& ending) {
    product.result = ending.dtype;
    product.epilogue = ending.epilogue;
    const Routine routine = gpu.driver().plan_product(product);
    const bool is_doubtful = routine && ending.epilogue.activation == Product::Activation::kRelu;
    return !is_doubtful || keeps_nan(routine, product, ending.arrays, plan, gpu) ? routine : Routine();
  };
  const std::optional<Ending> fused = fused_ending(launch, product.operands, plan.program);
  Routine routine = fused ? routine_for(*fused) : Routine();
  Ending ending = fused && routine ? *fused : plain_ending(launch, product.operands, plan.program);
  if (!routine) routine = routine_for(ending);
  if (!routine) return false;

  Launch call{HostLaunch{"library product", {}}, {}, launch.description, launch.nodes};
  call.description.kind += " by library";
  for (size_t i = 0; i < 2; ++i)
    call.arrays.push_back(places[i].tensor != kNoTensor ? places[i].tensor
                                                        : add_copy(operands[i], launch, gpu.properties(), plan));
  if (ending.arrays.empty()) ending.arrays = {plan.new_tensor(ending.dtype, shape.batch * shape.rows * shape.columns)};
  if (ending.rest) call.description.operations.clear();
  call.arrays.insert(call.arrays.end(), ending.arrays.begin(), ending.arrays.end());
  plan.add(std::move(call), {.routine = library_routine(std::move(routine))});
  if (!ending.rest) return true;

  std::vector<TensorId> arrays(launch.arrays.begin() + static_cast<int64_t>(matmul.result_array), launch.arrays.end());
  arrays.insert(arrays.begin(), ending.arrays[0]);
  Launch after = launch;
  after.description.kind = "loops";
  after.description.flops = 0;
  plan.add_loops(after, std::move(*ending.rest), {}, arrays, gpu.properties());
  return true;
}

}  // namespace lisse::gpu
