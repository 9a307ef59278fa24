// Holds what Lisse declares of each driver and library against the real headers. It need only compile.
// Define WITH_CUDA or WITH_OPENCL.

#include <type_traits>

#ifdef WITH_CUDA
#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/cudnn_api.h"
// clang-format off
#include <cublasLt.h>
#include <cuda.h>
#include <cudnn.h>
#include <nccl.h>
#include <nvrtc.h>
// clang-format on
#else
#include "runtime/gpu/opencl_api.h"
#define CL_TARGET_OPENCL_VERSION 120
#include <clblast_c.h>
#endif

// Whether the two types are passed alike, and lead to data of one size. A pointer to void or to bytes stands for any
// handle or address.
template <class Ours, class Theirs>
constexpr bool is_alike() {
  using OurTarget = std::remove_cv_t<std::remove_pointer_t<Ours>>;
  using TheirTarget = std::remove_cv_t<std::remove_pointer_t<Theirs>>;
  if constexpr (sizeof(Ours) != sizeof(Theirs) || std::is_floating_point_v<Ours> != std::is_floating_point_v<Theirs>) {
    return false;
  } else if constexpr (!std::is_pointer_v<Ours>) {
    return !std::is_pointer_v<Theirs>;
  } else if constexpr (std::is_same_v<OurTarget, std::byte>) {
    return true;
  } else if constexpr (std::is_void_v<OurTarget>) {
    return std::is_pointer_v<Theirs>;
  } else {
    return std::is_pointer_v<Theirs> && is_alike<OurTarget, TheirTarget>();
  }
}

template <class OurResult, class... Ours, class TheirResult, class... Theirs>
constexpr bool agree(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  return is_alike<OurResult, TheirResult>() && (is_alike<Ours, Theirs>() && ...);
}

#define CHECK_CONSTANT(ours, theirs, value) static_assert(static_cast<long>(theirs) == (value), #theirs);
#define CHECK_FUNCTION(name, Result, ...) \
  static_assert(agree(static_cast<Result (*)(__VA_ARGS__)>(nullptr), &name), #name);

#ifdef WITH_CUDA
using lisse::gpu::cuda::Algorithm;
using lisse::gpu::cuda::Candidate;
using lisse::gpu::cuda::Heuristic;
LISSE_CUDA_CONSTANTS(CHECK_CONSTANT)
LISSE_CUBLAS_CONSTANTS(CHECK_CONSTANT)
LISSE_CUDNN_CONSTANTS(CHECK_CONSTANT)
LISSE_CUDNN_GRAPH_CONSTANTS(CHECK_CONSTANT)
LISSE_NCCL_CONSTANTS(CHECK_CONSTANT)
LISSE_CUDA_FUNCTIONS(CHECK_FUNCTION)
LISSE_NVRTC_FUNCTIONS(CHECK_FUNCTION)
LISSE_CUBLAS_FUNCTIONS(CHECK_FUNCTION)
LISSE_CUDNN_FUNCTIONS(CHECK_FUNCTION)
LISSE_NCCL_FUNCTIONS(CHECK_FUNCTION)
static_assert(offsetof(Heuristic, status) == offsetof(cublasLtMatmulHeuristicResult_t, state));
static_assert(offsetof(Candidate, determinism) == offsetof(cudnnConvolutionFwdAlgoPerf_t, determinism));
#else
LISSE_OPENCL_CONSTANTS(CHECK_CONSTANT)
LISSE_CLBLAST_CONSTANTS(CHECK_CONSTANT)
LISSE_OPENCL_FUNCTIONS(CHECK_FUNCTION)
LISSE_CLBLAST_FUNCTIONS(CHECK_FUNCTION)
#endif
