// What Lisse uses of OpenCL 1.2 and of CLBlast. See library.h.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/gpu/library.h"

#define LISSE_OPENCL_CONSTANTS(X)                              \
  X(kAllocationFailure, CL_MEM_OBJECT_ALLOCATION_FAILURE, -4)  \
  X(kOutOfResources, CL_OUT_OF_RESOURCES, -5)                  \
  X(kOutOfHostMemory, CL_OUT_OF_HOST_MEMORY, -6)               \
  X(kInvalidBufferSize, CL_INVALID_BUFFER_SIZE, -61)           \
  X(kTypeCpu, CL_DEVICE_TYPE_CPU, 2)                           \
  X(kTypeGpu, CL_DEVICE_TYPE_GPU, 4)                           \
  X(kTypeAccelerator, CL_DEVICE_TYPE_ACCELERATOR, 8)           \
  X(kType, CL_DEVICE_TYPE, 0x1000)                             \
  X(kMostBlockThreads, CL_DEVICE_MAX_WORK_GROUP_SIZE, 0x1004)  \
  X(kLargestAllocation, CL_DEVICE_MAX_MEM_ALLOC_SIZE, 0x1010)  \
  X(kArgumentBytes, CL_DEVICE_MAX_PARAMETER_SIZE, 0x1017)      \
  X(kFloat32Features, CL_DEVICE_SINGLE_FP_CONFIG, 0x101B)      \
  X(kMemoryBytes, CL_DEVICE_GLOBAL_MEM_SIZE, 0x101F)           \
  X(kSharedMemoryBytes, CL_DEVICE_LOCAL_MEM_SIZE, 0x1023)      \
  X(kHasCompiler, CL_DEVICE_COMPILER_AVAILABLE, 0x1028)        \
  X(kName, CL_DEVICE_NAME, 0x102B)                             \
  X(kDriverVersion, CL_DRIVER_VERSION, 0x102D)                 \
  X(kVersion, CL_DEVICE_VERSION, 0x102F)                       \
  X(kExtensions, CL_DEVICE_EXTENSIONS, 0x1030)                 \
  X(kRoundsDivision, CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  X(kReadWrite, CL_MEM_READ_WRITE, 1)                          \
  X(kBinarySizes, CL_PROGRAM_BINARY_SIZES, 0x1165)             \
  X(kBinaries, CL_PROGRAM_BINARIES, 0x1166)                    \
  X(kBuildLog, CL_PROGRAM_BUILD_LOG, 0x1183)

#define LISSE_OPENCL_FUNCTIONS(X)                                                                                   \
  X(clGetPlatformIDs, int, unsigned, void**, unsigned*)                                                             \
  X(clGetDeviceIDs, int, void*, uint64_t, unsigned, void**, unsigned*)                                              \
  X(clGetDeviceInfo, int, void*, unsigned, size_t, void*, size_t*)                                                  \
  X(clCreateContext, void*, const intptr_t*, unsigned, void* const*, void*, void*, int*)                            \
  X(clCreateCommandQueue, void*, void*, void*, uint64_t, int*)                                                      \
  X(clCreateBuffer, void*, void*, uint64_t, size_t, void*, int*)                                                    \
  X(clReleaseMemObject, int, void*)                                                                                 \
  X(clEnqueueWriteBuffer, int, void*, void*, unsigned, size_t, size_t, const void*, unsigned, void* const*, void**) \
  X(clEnqueueReadBuffer, int, void*, void*, unsigned, size_t, size_t, void*, unsigned, void* const*, void**)        \
  X(clEnqueueCopyBuffer, int, void*, void*, void*, size_t, size_t, size_t, unsigned, void* const*, void**)          \
  X(clFlush, int, void*)                                                                                            \
  X(clFinish, int, void*)                                                                                           \
  X(clCreateProgramWithSource, void*, void*, unsigned, const char**, const size_t*, int*)                           \
  X(clCreateProgramWithBinary, void*, void*, unsigned, void* const*, const size_t*, const char**, int*, int*)       \
  X(clBuildProgram, int, void*, unsigned, void* const*, const char*, void*, void*)                                  \
  X(clGetProgramBuildInfo, int, void*, void*, unsigned, size_t, void*, size_t*)                                     \
  X(clGetProgramInfo, int, void*, unsigned, size_t, void*, size_t*)                                                 \
  X(clReleaseProgram, int, void*)                                                                                   \
  X(clCreateKernel, void*, void*, const char*, int*)                                                                \
  X(clSetKernelArg, int, void*, unsigned, size_t, const void*)                                                      \
  X(clEnqueueNDRangeKernel, int, void*, void*, unsigned, const size_t*, const size_t*, const size_t*, unsigned,     \
    void* const*, void**)

#define LISSE_CLBLAST_CONSTANTS(X)         \
  X(kRowMajor, CLBlastLayoutRowMajor, 101) \
  X(kAsItIs, CLBlastTransposeNo, 111)      \
  X(kTransposed, CLBlastTransposeYes, 112)

// Each matrix is a buffer, an offset, a leading dimension and the stride of the batch.
#define LISSE_CLBLAST_PRODUCT(X, name, T)                                                                              \
  X(name, int, int, int, int, size_t, size_t, size_t, T, void*, size_t, size_t, size_t, void*, size_t, size_t, size_t, \
    T, void*, size_t, size_t, size_t, size_t, void**, void**)
#define LISSE_CLBLAST_FUNCTIONS(X)                            \
  LISSE_CLBLAST_PRODUCT(X, CLBlastSgemmStridedBatched, float) \
  LISSE_CLBLAST_PRODUCT(X, CLBlastDgemmStridedBatched, double)

namespace lisse::gpu::opencl {

LISSE_OPENCL_CONSTANTS(LISSE_DECLARE_CONSTANT)
LISSE_CLBLAST_CONSTANTS(LISSE_DECLARE_CONSTANT)

// NOLINTBEGIN(readability-identifier-naming): the libraries' own names
struct Api {
  Library library{"the OpenCL loader", {"libOpenCL.so.1"}};
  LISSE_OPENCL_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};

struct BlasApi {
  Library library{"CLBlast", {"libclblast.so.1"}};
  LISSE_CLBLAST_FUNCTIONS(LISSE_DECLARE_FUNCTION)
};
// NOLINTEND(readability-identifier-naming)

}  // namespace lisse::gpu::opencl
