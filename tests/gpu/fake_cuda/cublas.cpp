// cuBLASLt.

#include <cublasLt.h>

#include <cmath>
#include <map>
#include <set>

#include "common.h"
#include "elements.h"

namespace {

struct Descriptor {
  std::map<int, int64_t> attributes;
  cudaDataType type{};
  int64_t rows = 0, columns = 0, leading = 0;

  int64_t operator[](int attribute) const { return attributes.contains(attribute) ? attributes.at(attribute) : 0; }
  char* address(const void* data, int64_t batch, int64_t row, int64_t column) const {
    return (char*)data +
           (batch * (*this)[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] + column * leading + row) * bytes_of(type);
  }
  double read(void* x) const { return read_element(type, x); }
  void write(void* x, double value) const { write_element(type, x, value); }
};

class Epilogue {
 public:
  Epilogue(const Descriptor& operation, const Descriptor& result)
      : kind_(operation[CUBLASLT_MATMUL_DESC_EPILOGUE]),
        bias_((void*)operation[CUBLASLT_MATMUL_DESC_BIAS_POINTER]),
        kept_((void*)operation[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER]),
        layout_(result) {
    layout_.leading = operation[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD];
    layout_.attributes[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET] =
        operation[CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE];
    require(!is(CUBLASLT_EPILOGUE_GELU_AUX) || (layout_.leading % 8 == 0 && layout_.leading >= result.rows),
            "what a GELU took has a bad leading dimension");
  }

  // The documentation leaves open what a ReLU makes of NaN. Here float16's drops it.
  double finish(double x, int64_t batch, int64_t row, int64_t column) const {
    if (kind_ & CUBLASLT_EPILOGUE_BIAS) x += layout_.read(layout_.address(bias_, 0, row, 0));
    if (is(CUBLASLT_EPILOGUE_GELU_AUX)) layout_.write(layout_.address(kept_, batch, row, column), x);
    if (is(CUBLASLT_EPILOGUE_RELU)) return layout_.type == CUDA_R_16F ? fmax(x, 0.0) : x < 0 ? 0 : x;
    if (is(CUBLASLT_EPILOGUE_GELU) || is(CUBLASLT_EPILOGUE_GELU_AUX))
      return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
    require(is(0) || is(CUBLASLT_EPILOGUE_DEFAULT), "an epilogue is unknown");
    return x;
  }

 private:
  bool is(int kind) const { return (kind_ & ~CUBLASLT_EPILOGUE_BIAS) == kind; }

  int64_t kind_;
  void *bias_, *kept_;
  Descriptor layout_;
};

Descriptor& of(void* handle) { return *static_cast<Descriptor*>(handle); }

template <class Handle>
cublasStatus_t create(Handle* handle, const Descriptor& descriptor = {}) {
  return give<cublasStatus_t>(handle, static_cast<void*>(new Descriptor(descriptor)));
}
cublasStatus_t destroy(void* handle) { return delete &of(handle), CUBLAS_STATUS_SUCCESS; }

cublasStatus_t set(void* handle, int attribute, const void* value, size_t bytes, std::set<int> wide_ones) {
  require(bytes == (wide_ones.contains(attribute) ? 8 : 4), "an attribute has the wrong size");
  memcpy(&(of(handle).attributes[attribute] = 0), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) { return in_context(), create(handle); }
cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return create(handle, {{{CUBLASLT_MATMUL_DESC_COMPUTE_TYPE, compute}}, scale});
}
cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t leading) {
  require(leading >= int64_t(rows), "a leading dimension is too small");
  return create(handle, {{}, type, int64_t(rows), int64_t(columns), leading});
}
cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* handle) { return create(handle); }
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t handle) { return destroy(handle); }
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle, cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, size_t bytes) {
  return set(handle, attribute, value, bytes,
             {CUBLASLT_MATMUL_DESC_BIAS_POINTER, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
              CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE});
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t attribute, const void* value,
                                                size_t bytes) {
  return set(handle, attribute, value, bytes, {CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET});
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t attribute, const void* value,
                                                    size_t bytes) {
  return set(handle, attribute, value, bytes, {CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES});
}

// The algorithm holds the alignments that were promised.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t best[], int* found) {
  for (int i = 0; i < 4; ++i) best->algo.data[i] = of(preference)[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + i];
  return give<cublasStatus_t>(found, 1);
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algorithm, void*, size_t,
                              cudaStream_t stream) {
  const Descriptor op = of(operation), A = of(a_layout), B = of(b_layout), C = of(c_layout), D = of(d_layout);
  const bool turns_a = op[CUBLASLT_MATMUL_DESC_TRANSA] == CUBLAS_OP_T,
             turns_b = op[CUBLASLT_MATMUL_DESC_TRANSB] == CUBLAS_OP_T;
  const int64_t depth = turns_a ? A.rows : A.columns;
  require(D.rows == (turns_a ? A.columns : A.rows) && D.columns == (turns_b ? B.rows : B.columns) &&
              depth == (turns_b ? B.columns : B.rows),
          "the shapes of a product don't fit");
  require(op.read((void*)alpha) == 1, "a product is scaled");
  const void* const matrices[] = {a, b, c, d};
  for (int i = 0; i < 4; ++i)
    require(size_t(matrices[i]) % algorithm->data[i] == 0, "a matrix is less aligned than was promised");
  const double share_of_c = op.read((void*)beta);
  const Epilogue epilogue(op, D);
  // TF32 keeps 11 significant bits.
  const auto factor = [is_tf32 = op[CUBLASLT_MATMUL_DESC_COMPUTE_TYPE] == CUBLAS_COMPUTE_32F_FAST_TF32](double x) {
    int exponent = 0;
    const double digits = std::round(std::ldexp(std::frexp(x, &exponent), 11));
    return is_tf32 ? std::ldexp(digits, exponent - 11) : x;
  };
  queue(stream, [=] {
    for (int64_t element = 0;
         element < std::max<int64_t>(D[CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT], 1) * D.rows * D.columns; ++element) {
      const int64_t i = element % D.rows, j = element / D.rows % D.columns, n = element / D.rows / D.columns;
      double sum = share_of_c == 0 ? 0 : share_of_c * C.read(C.address(c, n, i, j));
      for (int64_t k = 0; k < depth; ++k)
        sum += factor(A.read(turns_a ? A.address(a, n, k, i) : A.address(a, n, i, k))) *
               factor(B.read(turns_b ? B.address(b, n, j, k) : B.address(b, n, k, j)));
      D.write(D.address(d, n, i, j), epilogue.finish(sum, n, i, j));
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}
