// Floats of any width, as doubles.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

inline long bytes_of(cudaDataType type) { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }

inline double read_element(cudaDataType type, const void* x) {
  return type == CUDA_R_64F   ? *(double*)x
         : type == CUDA_R_32F ? *(float*)x
         : type == CUDA_R_16F ? float(*(__half*)x)
                              : float(*(__nv_bfloat16*)x);
}

inline void write_element(cudaDataType type, void* x, double value) {
  if (type == CUDA_R_64F) *(double*)x = value;
  if (type == CUDA_R_32F) *(float*)x = value;
  if (type == CUDA_R_16F) *(__half*)x = value;
  if (type == CUDA_R_16BF) *(__nv_bfloat16*)x = value;
}
