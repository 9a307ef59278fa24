// Products by cuBLASLt. Its matrices are column-major, so it is asked for the transpose: A is the rhs, and B the lhs.

#include <numeric>

#include "base/format.h"
#include "runtime/gpu/cuda.h"
#include "runtime/gpu/settings.h"

namespace lisse::gpu::cuda {
namespace {

// What NVIDIA recommends for Hopper, and more than earlier devices use.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;
constexpr int64_t kBestAlignment = 16;
// In elements, of the rows of what a GELU took.
constexpr int64_t kSumAlignment = 8;

int code_of(DType dtype) {
  return dtype == float64 ? kReal64 : dtype == float32 ? kReal32 : dtype == float16 ? kReal16 : kRealBrain16;
}

void require(int status, const char* call) {
  if (status != 0) throw InternalError(fmt::format("{} failed, with the status {}", call, status));
}

// The attribute's type must be the one that the library documents.
template <class T>
void set(int (*setter)(void*, int, const void*, size_t), const Handle& descriptor, int attribute, T value) {
  require(setter(descriptor.get(), attribute, static_cast<const void*>(&value), sizeof value),
          "setting an attribute of cuBLASLt");
}

// All products share one workspace, since they run in turn.
class Blas {
 public:
  explicit Blas(const Context& context) : context_(context), blas_(driver_major_version()) {
    const Context::Scope scope(context);
    require(blas_.cublasLtCreate(&handle_), "cublasLtCreate");
    check(api().cuMemAlloc_v2(&workspace_, kWorkspaceBytes), "cuMemAlloc");
  }

  Routine plan(const Product& product) {
    if (std::max({product.batch, product.rows, product.columns, product.depth}) > INT32_MAX) return {};
    const Context::Scope scope(context_);
    const Product::Operand dense{0, product.rows * product.columns, product.columns, 1, kBestAlignment};
    const Product::Epilogue epilogue = product.epilogue;
    if (epilogue.keeps_sum && product.columns % kSumAlignment != 0) return {};
    const Handle operation = operation_of(product);
    const Handle a = layout_of(product.operands, product.rhs, product.batch, product.depth, product.columns);
    const Handle b = layout_of(product.operands, product.lhs, product.batch, product.rows, product.depth);
    const Handle d = layout_of(product.result, dense, product.batch, product.rows, product.columns);
    Heuristic best{};
    int found = 0;
    const int status =
        blas_.cublasLtMatmulAlgoGetHeuristic(handle_, operation.get(), a.get(), b.get(), d.get(), d.get(),
                                             preference_of(product, dense).get(), 1, &best, &found);
    if (status != 0 || found == 0 || best.status != 0) return {};

    return [=, this](std::byte* const* data) {
      const auto turn = context_.take_turn();  // for the operation too, which holds the bias's and the sum's addresses
      const Context::Scope running(context_);
      std::byte* const* further = data + 3;
      if (epilogue.adds_bias) set<void*>(blas_.cublasLtMatmulDescSetAttribute, operation, kBiasAddress, *further++);
      const std::byte* residual = epilogue.adds_residual ? *further++ : data[2];
      if (epilogue.keeps_sum) set<void*>(blas_.cublasLtMatmulDescSetAttribute, operation, kSumAddress, *further);
      const size_t bytes = itemsize(product.operands);
      require(
          blas_.cublasLtMatmul(handle_, operation.get(), scale_for(product.operands, 1),
                               data[1] + product.rhs.offset * bytes, a.get(), data[0] + product.lhs.offset * bytes,
                               b.get(), scale_for(product.operands, epilogue.adds_residual ? 1 : 0), residual, d.get(),
                               data[2], d.get(), &best.algorithm, workspace_, kWorkspaceBytes, context_.stream()),
          "cublasLtMatmul");
    };
  }

 private:
  Handle operation_of(const Product& product) const {
    const bool is_wide = product.operands == float64;
    const bool is_tf32 = product.operands == float32 && allows_tf32();
    void* made = nullptr;
    require(blas_.cublasLtMatmulDescCreate(&made,
                                           is_wide   ? kCompute64
                                           : is_tf32 ? kComputeTf32
                                                     : kCompute32,
                                           is_wide ? kReal64 : kReal32),
            "cublasLtMatmulDescCreate");
    Handle operation = own(made, blas_.cublasLtMatmulDescDestroy);
    const auto setter = blas_.cublasLtMatmulDescSetAttribute;
    set<int32_t>(setter, operation, kFormOfA, product.rhs.column_stride == 1 ? kAsItIs : kTransposed);
    set<int32_t>(setter, operation, kFormOfB, product.lhs.column_stride == 1 ? kAsItIs : kTransposed);
    const Product::Epilogue& epilogue = product.epilogue;
    const uint32_t flags =
        (epilogue.adds_bias ? kAddsBias : 0) | (epilogue.activation == Product::Activation::kRelu ? kRelu : 0) |
        (epilogue.activation == Product::Activation::kGelu ? kGelu : 0) | (epilogue.keeps_sum ? kGeluWithSum : 0);
    if (flags != 0) set(setter, operation, kEpilogue, flags);
    // The search looks only at the alignment of these addresses.
    std::byte* aligned =
        workspace_ + std::gcd(kBestAlignment, product.columns * static_cast<int64_t>(itemsize(product.result)));
    if (epilogue.adds_bias) set<void*>(setter, operation, kBiasAddress, aligned);
    if (!epilogue.keeps_sum) return operation;
    set<void*>(setter, operation, kSumAddress, aligned);
    set<int64_t>(setter, operation, kSumRowStride, product.columns);
    if (product.batch > 1) set<int64_t>(setter, operation, kSumBatchStride, product.rows * product.columns);
    return operation;
  }

  // Of the matrix as it lies in memory, where the library's rows are the index that has a stride of 1.
  Handle layout_of(DType dtype, const Product::Operand& matrix, int64_t batch, int64_t rows, int64_t columns) const {
    const bool is_row_major = matrix.column_stride == 1;
    void* made = nullptr;
    require(blas_.cublasLtMatrixLayoutCreate(&made, code_of(dtype), is_row_major ? columns : rows,
                                             is_row_major ? rows : columns,
                                             is_row_major ? matrix.row_stride : matrix.column_stride),
            "cublasLtMatrixLayoutCreate");
    Handle layout = own(made, blas_.cublasLtMatrixLayoutDestroy);
    if (batch == 1) return layout;
    set(blas_.cublasLtMatrixLayoutSetAttribute, layout, kBatchCount, static_cast<int32_t>(batch));
    set<int64_t>(blas_.cublasLtMatrixLayoutSetAttribute, layout, kBatchStride, matrix.batch_stride);
    return layout;
  }

  Handle preference_of(const Product& product, const Product::Operand& result) const {
    void* made = nullptr;
    require(blas_.cublasLtMatmulPreferenceCreate(&made), "cublasLtMatmulPreferenceCreate");
    Handle preference = own(made, blas_.cublasLtMatmulPreferenceDestroy);
    const auto setter = blas_.cublasLtMatmulPreferenceSetAttribute;
    const auto alignment_of = [](const Product::Operand& matrix, DType dtype) {
      const int64_t elements =
          std::gcd(std::gcd(matrix.offset, matrix.batch_stride), std::max(matrix.row_stride, matrix.column_stride));
      return static_cast<uint32_t>(std::gcd(matrix.alignment, elements * static_cast<int64_t>(itemsize(dtype))));
    };
    set<uint64_t>(setter, preference, kMostWorkspace, kWorkspaceBytes);
    // Partial sums stay as wide as the sum, and are added in a step of their own.
    set<uint32_t>(setter, preference, kReductions, kReducesApart);
    set<uint32_t>(setter, preference, kAlignmentOfA, alignment_of(product.rhs, product.operands));
    set<uint32_t>(setter, preference, kAlignmentOfB, alignment_of(product.lhs, product.operands));
    set<uint32_t>(setter, preference, kAlignmentOfC, alignment_of(result, product.result));
    set<uint32_t>(setter, preference, kAlignmentOfD, alignment_of(result, product.result));
    return preference;
  }

  const Context& context_;
  const BlasApi blas_;
  void* handle_ = nullptr;
  std::byte* workspace_ = nullptr;
};

}  // namespace

std::function<Routine(const Product&)> product_planner(const Context& context) {
  try {
    return [blas = std::make_shared<Blas>(context)](const Product& product) { return blas->plan(product); };
  } catch (const Missing&) {
    return {};
  }
}

}  // namespace lisse::gpu::cuda
