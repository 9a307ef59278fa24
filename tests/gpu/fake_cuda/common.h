// A stand-in for NVIDIA's driver, NVRTC, cuBLASLt, cuDNN and NCCL, written against their headers, with two devices. It
// lets the CUDA back end run where there is no GPU. It proves that Lisse agrees with our reading of the documentation,
// and nothing about real hardware.
#pragma once

#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>

inline void require(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "fake CUDA: %s\n", what);
  abort();
}

// Aborts unless this thread has a context.
CUresult in_context();
// Work runs only once the host, or another stream, waits for it. So a missing wait shows.
CUresult queue(CUstream stream, std::function<void()> work);

template <class Status = CUresult, class T, class Value>
Status give(T* to, Value value) {
  *to = static_cast<T>(value);
  return Status{};
}
