// Lets the host's compiler build CUDA C. The threads of a block are fibres, which take turns at each barrier.
#pragma once

#include <math.h>
#include <ucontext.h>

#include <cstring>
#include <functional>
#include <utility>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __umulhi(a, b) (unsigned)(((unsigned long)(a) * (b)) >> 32)
#define __popcll __builtin_popcountll
#define __clzll(x) ((x) == 0 ? 64 : __builtin_clzll(x))

constexpr int kThreads = 256;
static struct {
  unsigned x;
} threadIdx, blockIdx;
static ucontext_t scheduler, fibres[kThreads];

static void __syncthreads() { swapcontext(&fibres[threadIdx.x], &scheduler); }

template <class T>
static T __shfl_down_sync(unsigned /*mask*/, T x, unsigned far) {
  static T offered[kThreads];
  offered[threadIdx.x] = x;
  __syncthreads();
  if (threadIdx.x % 32 + far < 32) x = offered[threadIdx.x + far];
  __syncthreads();
  return x;
}

static void run_block(const std::function<void()>& kernel) {
  static char stacks[kThreads][1 << 15];
  static const std::function<void()>* running;
  static int ended;
  running = &kernel;
  ended = 0;
  for (int i = 0; i < kThreads; ++i) {
    getcontext(&fibres[i]);
    fibres[i].uc_stack = {stacks[i], 0, sizeof stacks[i]};
    fibres[i].uc_link = &scheduler;
    makecontext(&fibres[i], [] { (*running)(), ++ended; }, 0);
  }
  while (ended == 0) {
    for (threadIdx.x = 0; threadIdx.x < kThreads; ++threadIdx.x) swapcontext(&scheduler, &fibres[threadIdx.x]);
  }
  if (ended != kThreads) abort();  // some missed a barrier
}

// Copies the arguments now, as the driver does.
template <class... Parameters>
static std::function<void()> bind_launch(void (*kernel)(Parameters...), void** arguments, unsigned blocks, bool waits) {
  const std::function<void()> thread = [&]<size_t... i>(std::index_sequence<i...>) {
    return std::bind(kernel, *static_cast<Parameters*>(arguments[i])...);
  }(std::index_sequence_for<Parameters...>());
  return [=] {
    for (blockIdx.x = 0; blockIdx.x < blocks; ++blockIdx.x) {
      if (waits) run_block(thread);
      for (threadIdx.x = 0; !waits && threadIdx.x < kThreads; ++threadIdx.x) thread();
    }
  };
}
