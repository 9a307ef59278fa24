// What Lisse uses of cuDNN. See library.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/library.h"

#define LISSE_CUDNN_CONSTANTS(X)              \
  X(kDnn32, CUDNN_DATA_FLOAT, 0)              \
  X(kDnn64, CUDNN_DATA_DOUBLE, 1)             \
  X(kDnn16, CUDNN_DATA_HALF, 2)               \
  X(kDnnBrain16, CUDNN_DATA_BFLOAT16, 9)      \
  X(kChannelsLast, CUDNN_TENSOR_NHWC, 1)      \
  X(kCorrelation, CUDNN_CROSS_CORRELATION, 1) \
  X(kTensorCores, CUDNN_TENSOR_OP_MATH, 1)    \
  X(kNoTensorCores, CUDNN_FMA_MATH, 3)        \
  X(kDeterministic, CUDNN_DETERMINISTIC, 1)

// Its graphs of operations, in which each kind of descriptor is followed by its attributes.
#define LISSE_CUDNN_GRAPH_CONSTANTS(X)                                     \
  X(kDnnInt32, CUDNN_DATA_INT32, 4)                                        \
  X(kDnnBool, CUDNN_DATA_BOOLEAN, 11)                                      \
  X(kOfHandles, CUDNN_TYPE_HANDLE, 0)                                      \
  X(kOfDataTypes, CUDNN_TYPE_DATA_TYPE, 1)                                 \
  X(kOfBools, CUDNN_TYPE_BOOLEAN, 2)                                       \
  X(kOfIntegers, CUDNN_TYPE_INT64, 3)                                      \
  X(kOfAddresses, CUDNN_TYPE_VOID_PTR, 6)                                  \
  X(kOfSearchModes, CUDNN_TYPE_HEUR_MODE, 8)                               \
  X(kOfNotes, CUDNN_TYPE_NUMERICAL_NOTE, 11)                               \
  X(kOfPointwiseModes, CUDNN_TYPE_POINTWISE_MODE, 14)                      \
  X(kOfDescriptors, CUDNN_TYPE_BACKEND_DESCRIPTOR, 15)                     \
  X(kOfReductionModes, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 18)             \
  X(kTensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR, 17)                          \
  X(kTensorAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, 900)               \
  X(kTensorType, CUDNN_ATTR_TENSOR_DATA_TYPE, 901)                         \
  X(kTensorSizes, CUDNN_ATTR_TENSOR_DIMENSIONS, 902)                       \
  X(kTensorStrides, CUDNN_ATTR_TENSOR_STRIDES, 903)                        \
  X(kTensorNumber, CUDNN_ATTR_TENSOR_UNIQUE_ID, 906)                       \
  X(kTensorIsVirtual, CUDNN_ATTR_TENSOR_IS_VIRTUAL, 907)                   \
  X(kTensorIsOnHost, CUDNN_ATTR_TENSOR_IS_BY_VALUE, 908)                   \
  X(kPointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR, 0)                     \
  X(kPointwiseMode, CUDNN_ATTR_POINTWISE_MODE, 0)                          \
  X(kPointwiseType, CUDNN_ATTR_POINTWISE_MATH_PREC, 1)                     \
  X(kPointwiseAxis, CUDNN_ATTR_POINTWISE_AXIS, 9)                          \
  X(kPointwiseStep, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, 13)      \
  X(kPointwiseSettings, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, 750) \
  X(kPointwiseFirst, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, 751)            \
  X(kPointwiseSecond, CUDNN_ATTR_OPERATION_POINTWISE_BDESC, 752)           \
  X(kPointwiseTest, CUDNN_ATTR_OPERATION_POINTWISE_TDESC, 758)             \
  X(kPointwiseResult, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, 753)           \
  X(kPlus, CUDNN_POINTWISE_ADD, 0)                                         \
  X(kTimes, CUDNN_POINTWISE_MUL, 1)                                        \
  X(kOver, CUDNN_POINTWISE_DIV, 6)                                         \
  X(kMinus, CUDNN_POINTWISE_SUB, 9)                                        \
  X(kExponential, CUDNN_POINTWISE_EXP, 13)                                 \
  X(kLogarithm, CUDNN_POINTWISE_LOG, 15)                                   \
  X(kAbove, CUDNN_POINTWISE_CMP_GT, 302)                                   \
  X(kAtLeast, CUDNN_POINTWISE_CMP_GE, 303)                                 \
  X(kPosition, CUDNN_POINTWISE_GEN_INDEX, 501)                             \
  X(kChoice, CUDNN_POINTWISE_BINARY_SELECT, 601)                           \
  X(kMatmul, CUDNN_BACKEND_MATMUL_DESCRIPTOR, 18)                          \
  X(kMatmulType, CUDNN_ATTR_MATMUL_COMP_TYPE, 1500)                        \
  X(kMatmulStep, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, 19)            \
  X(kMatmulLeft, CUDNN_ATTR_OPERATION_MATMUL_ADESC, 1520)                  \
  X(kMatmulRight, CUDNN_ATTR_OPERATION_MATMUL_BDESC, 1521)                 \
  X(kMatmulResult, CUDNN_ATTR_OPERATION_MATMUL_CDESC, 1522)                \
  X(kMatmulSettings, CUDNN_ATTR_OPERATION_MATMUL_DESC, 1523)               \
  X(kReduction, CUDNN_BACKEND_REDUCTION_DESCRIPTOR, 21)                    \
  X(kReductionMode, CUDNN_ATTR_REDUCTION_OPERATOR, 1600)                   \
  X(kReductionType, CUDNN_ATTR_REDUCTION_COMP_TYPE, 1601)                  \
  X(kReductionStep, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, 22)      \
  X(kReductionOperand, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, 1610)         \
  X(kReductionResult, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, 1611)          \
  X(kReductionSettings, CUDNN_ATTR_OPERATION_REDUCTION_DESC, 1612)         \
  X(kTotalOf, CUDNN_REDUCE_TENSOR_ADD, 0)                                  \
  X(kLargestOf, CUDNN_REDUCE_TENSOR_MAX, 3)                                \
  X(kViewStep, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, 31)             \
  X(kViewOperand, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, 2200)                \
  X(kViewResult, CUDNN_ATTR_OPERATION_RESHAPE_YDESC, 2201)                 \
  X(kGraph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, 15)                   \
  X(kGraphHandle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, 800)                   \
  X(kGraphSteps, CUDNN_ATTR_OPERATIONGRAPH_OPS, 801)                       \
  X(kSearch, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, 4)                       \
  X(kSearchMode, CUDNN_ATTR_ENGINEHEUR_MODE, 200)                          \
  X(kSearchGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, 201)              \
  X(kSearchResults, CUDNN_ATTR_ENGINEHEUR_RESULTS, 202)                    \
  X(kUsualSearch, CUDNN_HEUR_MODE_A, 3)                                    \
  X(kConfiguration, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, 3)                 \
  X(kConfigurationEngine, CUDNN_ATTR_ENGINECFG_ENGINE, 300)                \
  X(kEngine, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 2)                           \
  X(kEngineNotes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, 1303)                  \
  X(kNotDeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, 4)           \
  X(kPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, 5)                     \
  X(kPlanHandle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, 400)                    \
  X(kPlanConfiguration, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, 401)      \
  X(kPlanWorkspace, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, 402)         \
  X(kArguments, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR, 16)                 \
  X(kArgumentNumbers, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, 1000)            \
  X(kArgumentAddresses, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, 1001)       \
  X(kArgumentWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, 1003)

#define LISSE_CUDNN_FUNCTIONS(X)                                                                                 \
  X(cudnnGetErrorString, const char*, int)                                                                       \
  X(cudnnGetVersion, size_t)                                                                                     \
  X(cudnnBackendCreateDescriptor, int, int, void**)                                                              \
  X(cudnnBackendDestroyDescriptor, int, void*)                                                                   \
  X(cudnnBackendSetAttribute, int, void*, int, int, int64_t, const void*)                                        \
  X(cudnnBackendGetAttribute, int, void*, int, int, int64_t, int64_t*, void*)                                    \
  X(cudnnBackendFinalize, int, void*)                                                                            \
  X(cudnnBackendExecute, int, void*, void*, void*)                                                               \
  X(cudnnCreate, int, void**)                                                                                    \
  X(cudnnSetStream, int, void*, void*)                                                                           \
  X(cudnnCreateTensorDescriptor, int, void**)                                                                    \
  X(cudnnSetTensor4dDescriptor, int, void*, int, int, int, int, int, int)                                        \
  X(cudnnDestroyTensorDescriptor, int, void*)                                                                    \
  X(cudnnCreateFilterDescriptor, int, void**)                                                                    \
  X(cudnnSetFilter4dDescriptor, int, void*, int, int, int, int, int, int)                                        \
  X(cudnnDestroyFilterDescriptor, int, void*)                                                                    \
  X(cudnnCreateConvolutionDescriptor, int, void**)                                                               \
  X(cudnnSetConvolution2dDescriptor, int, void*, int, int, int, int, int, int, int, int)                         \
  X(cudnnSetConvolutionGroupCount, int, void*, int)                                                              \
  X(cudnnSetConvolutionMathType, int, void*, int)                                                                \
  X(cudnnDestroyConvolutionDescriptor, int, void*)                                                               \
  X(cudnnGetConvolutionForwardAlgorithm_v7, int, void*, void*, void*, void*, void*, int, int*, Candidate*)       \
  X(cudnnGetConvolutionForwardWorkspaceSize, int, void*, void*, void*, void*, void*, int, size_t*)               \
  X(cudnnConvolutionForward, int, void*, const void*, void*, const void*, void*, const void*, void*, int, void*, \
    size_t, const void*, void*, void*)

namespace lisse::gpu::cuda {

LISSE_CUDNN_CONSTANTS(LISSE_DECLARE_CONSTANT)
LISSE_CUDNN_GRAPH_CONSTANTS(LISSE_DECLARE_CONSTANT)

struct Candidate {
  int algorithm, status;
  float milliseconds;
  size_t workspace_bytes;
  int determinism, mathematics;
  int reserved[3];
};

// NOLINTBEGIN(readability-identifier-naming): the libraries' own names
struct DnnApi {
  Library library{"cuDNN", {"libcudnn.so.9"}};
  LISSE_CUDNN_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};
// NOLINTEND(readability-identifier-naming)

}  // namespace lisse::gpu::cuda
