// What Lisse uses of CUDA's driver, NVRTC, cuBLASLt and NCCL. See library.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/library.h"

#define LISSE_CUDA_CONSTANTS(X)                                      \
  X(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY, 2)                       \
  X(kNotReady, CUDA_ERROR_NOT_READY, 600)                            \
  X(kMajorVersion, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(kMinorVersion, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(kIndependentStream, CU_STREAM_NON_BLOCKING, 1)                   \
  X(kUntimedEvent, CU_EVENT_DISABLE_TIMING, 2)                       \
  X(kRelaxedCapture, CU_STREAM_CAPTURE_MODE_RELAXED, 2)

// An address on the device is an integer in the real declarations, which is passed just as a pointer is.
#define LISSE_CUDA_FUNCTIONS(X)                                                                                      \
  X(cuInit, int, unsigned)                                                                                           \
  X(cuGetErrorString, int, int, const char**)                                                                        \
  X(cuDriverGetVersion, int, int*)                                                                                   \
  X(cuDeviceGetCount, int, int*)                                                                                     \
  X(cuDeviceGet, int, int*, int)                                                                                     \
  X(cuDeviceGetName, int, char*, int, int)                                                                           \
  X(cuDeviceGetAttribute, int, int*, int, int)                                                                       \
  X(cuDeviceTotalMem_v2, int, size_t*, int)                                                                          \
  X(cuDevicePrimaryCtxRetain, int, void**, int)                                                                      \
  X(cuCtxPushCurrent_v2, int, void*)                                                                                 \
  X(cuCtxPopCurrent_v2, int, void**)                                                                                 \
  X(cuStreamCreateWithPriority, int, void**, unsigned, int)                                                          \
  X(cuStreamWaitEvent, int, void*, void*, unsigned)                                                                  \
  X(cuStreamSynchronize, int, void*)                                                                                 \
  X(cuEventCreate, int, void**, unsigned)                                                                            \
  X(cuEventRecord, int, void*, void*)                                                                                \
  X(cuEventQuery, int, void*)                                                                                        \
  X(cuEventDestroy_v2, int, void*)                                                                                   \
  X(cuEventSynchronize, int, void*)                                                                                  \
  X(cuMemAlloc_v2, int, std::byte**, size_t)                                                                         \
  X(cuMemFree_v2, int, std::byte*)                                                                                   \
  X(cuMemHostAlloc, int, std::byte**, size_t, unsigned)                                                              \
  X(cuMemcpyHtoDAsync_v2, int, std::byte*, const void*, size_t, void*)                                               \
  X(cuMemcpyDtoHAsync_v2, int, void*, const std::byte*, size_t, void*)                                               \
  X(cuMemcpyDtoDAsync_v2, int, std::byte*, const std::byte*, size_t, void*)                                          \
  X(cuMemsetD8Async, int, std::byte*, unsigned char, size_t, void*)                                                  \
  X(cuModuleLoadData, int, void**, const void*)                                                                      \
  X(cuModuleGetFunction, int, void**, void*, const char*)                                                            \
  X(cuLaunchKernel, int, void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*, void**, \
    void**)                                                                                                          \
  X(cuStreamBeginCapture_v2, int, void*, int)                                                                        \
  X(cuStreamEndCapture, int, void*, void**)                                                                          \
  X(cuGraphInstantiateWithFlags, int, void**, void*, uint64_t)                                                       \
  X(cuGraphLaunch, int, void*, void*)                                                                                \
  X(cuGraphDestroy, int, void*)                                                                                      \
  X(cuGraphExecDestroy, int, void*)

#define LISSE_NVRTC_FUNCTIONS(X)                                                                            \
  X(nvrtcVersion, int, int*, int*)                                                                          \
  X(nvrtcGetNumSupportedArchs, int, int*)                                                                   \
  X(nvrtcGetSupportedArchs, int, int*)                                                                      \
  X(nvrtcCreateProgram, int, void**, const char*, const char*, int, const char* const*, const char* const*) \
  X(nvrtcDestroyProgram, int, void**)                                                                       \
  X(nvrtcCompileProgram, int, void*, int, const char* const*)                                               \
  X(nvrtcGetProgramLogSize, int, void*, size_t*)                                                            \
  X(nvrtcGetProgramLog, int, void*, char*)                                                                  \
  X(nvrtcGetCUBINSize, int, void*, size_t*)                                                                 \
  X(nvrtcGetCUBIN, int, void*, char*)                                                                       \
  X(nvrtcGetPTXSize, int, void*, size_t*)                                                                   \
  X(nvrtcGetPTX, int, void*, char*)

#define LISSE_CUBLAS_CONSTANTS(X)                                        \
  X(kReal32, CUDA_R_32F, 0)                                              \
  X(kReal64, CUDA_R_64F, 1)                                              \
  X(kReal16, CUDA_R_16F, 2)                                              \
  X(kRealBrain16, CUDA_R_16BF, 14)                                       \
  X(kCompute32, CUBLAS_COMPUTE_32F, 68)                                  \
  X(kCompute64, CUBLAS_COMPUTE_64F, 70)                                  \
  X(kComputeTf32, CUBLAS_COMPUTE_32F_FAST_TF32, 77)                      \
  X(kAsItIs, CUBLAS_OP_N, 0)                                             \
  X(kTransposed, CUBLAS_OP_T, 1)                                         \
  X(kFormOfA, CUBLASLT_MATMUL_DESC_TRANSA, 3)                            \
  X(kFormOfB, CUBLASLT_MATMUL_DESC_TRANSB, 4)                            \
  X(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE, 7)                         \
  X(kBiasAddress, CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)                  \
  X(kAddsBias, CUBLASLT_EPILOGUE_BIAS, 4)                                \
  X(kRelu, CUBLASLT_EPILOGUE_RELU, 2)                                    \
  X(kGelu, CUBLASLT_EPILOGUE_GELU, 32)                                   \
  X(kGeluWithSum, CUBLASLT_EPILOGUE_GELU_AUX, 160)                       \
  X(kSumAddress, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, 11)          \
  X(kSumRowStride, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, 12)             \
  X(kSumBatchStride, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_BATCH_STRIDE, 13) \
  X(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)                  \
  X(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6)        \
  X(kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)         \
  X(kReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)          \
  X(kAlignmentOfA, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)        \
  X(kAlignmentOfB, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)        \
  X(kAlignmentOfC, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)        \
  X(kAlignmentOfD, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)        \
  X(kReducesApart, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

#define LISSE_CUBLAS_FUNCTIONS(X)                                                                                     \
  X(cublasLtCreate, int, void**)                                                                                      \
  X(cublasLtMatmulDescCreate, int, void**, int, int)                                                                  \
  X(cublasLtMatmulDescSetAttribute, int, void*, int, const void*, size_t)                                             \
  X(cublasLtMatmulDescDestroy, int, void*)                                                                            \
  X(cublasLtMatrixLayoutCreate, int, void**, int, uint64_t, uint64_t, int64_t)                                        \
  X(cublasLtMatrixLayoutSetAttribute, int, void*, int, const void*, size_t)                                           \
  X(cublasLtMatrixLayoutDestroy, int, void*)                                                                          \
  X(cublasLtMatmulPreferenceCreate, int, void**)                                                                      \
  X(cublasLtMatmulPreferenceSetAttribute, int, void*, int, const void*, size_t)                                       \
  X(cublasLtMatmulPreferenceDestroy, int, void*)                                                                      \
  X(cublasLtMatmulAlgoGetHeuristic, int, void*, void*, void*, void*, void*, void*, void*, int, Heuristic*, int*)      \
  X(cublasLtMatmul, int, void*, void*, const void*, const void*, void*, const void*, void*, const void*, const void*, \
    void*, void*, void*, const Algorithm*, void*, size_t, void*)

#define LISSE_NCCL_CONSTANTS(X) \
  X(kBytes, ncclUint8, 1)       \
  X(kInt32, ncclInt32, 2)       \
  X(kInt64, ncclInt64, 4)       \
  X(kFloat32, ncclFloat32, 7)   \
  X(kFloat64, ncclFloat64, 8)   \
  X(kSum, ncclSum, 0)

#define LISSE_NCCL_FUNCTIONS(X)                                                 \
  X(ncclGetErrorString, const char*, int)                                       \
  X(ncclCommInitAll, int, void**, int, const int*)                              \
  X(ncclAllReduce, int, const void*, void*, size_t, int, int, void*, void*)     \
  X(ncclReduceScatter, int, const void*, void*, size_t, int, int, void*, void*) \
  X(ncclAllGather, int, const void*, void*, size_t, int, void*, void*)          \
  X(ncclSend, int, const void*, size_t, int, int, void*, void*)                 \
  X(ncclRecv, int, void*, size_t, int, int, void*, void*)                       \
  X(ncclGroupStart, int)                                                        \
  X(ncclGroupEnd, int)

namespace lisse::gpu::cuda {

LISSE_CUDA_CONSTANTS(LISSE_DECLARE_CONSTANT)
LISSE_CUBLAS_CONSTANTS(LISSE_DECLARE_CONSTANT)
LISSE_NCCL_CONSTANTS(LISSE_DECLARE_CONSTANT)

struct Algorithm {
  uint64_t data[8];
};
struct Heuristic {
  Algorithm algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

// NOLINTBEGIN(readability-identifier-naming): the libraries' own names
struct Api {
  Library library{"NVIDIA's driver", {"libcuda.so.1"}};
  LISSE_CUDA_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};

// Each of these takes the newest release that the driver can serve. `major` is the driver's.
struct NvrtcApi {
  explicit NvrtcApi(int major)
      : library("NVRTC", {major >= 13 ? "libnvrtc.so.13" : "libnvrtc.so.12", "libnvrtc.so.12"}) {}
  Library library;
  LISSE_NVRTC_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};

struct BlasApi {
  explicit BlasApi(int major)
      : library("cuBLASLt", {major >= 13 ? "libcublasLt.so.13" : "libcublasLt.so.12", "libcublasLt.so.12"}) {}
  Library library;
  LISSE_CUBLAS_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};

struct NcclApi {
  Library library{"NCCL", {"libnccl.so.2"}};
  LISSE_NCCL_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};
// NOLINTEND(readability-identifier-naming)

}  // namespace lisse::gpu::cuda
