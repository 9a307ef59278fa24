// Stands in front of the OpenCL loader that REAL_OPENCL names, as a driver that forgives less than PoCL. It keeps a
// thread_local object, as Oclgrind does, and has no double precision, as many of Intel's GPUs don't.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "runtime/gpu/opencl_api.h"

namespace {

thread_local bool has_ended = false;
bool is_busy = false;

struct OfThread {
  ~OfThread() { has_ended = true; }
};

void require(bool condition, const char* what) {
  if (condition) return;
  fprintf(stderr, "strict OpenCL: %s\n", what);
  abort();
}

// Each argument is an integer or a pointer, and so is passed as a long is.
long pass_on(const char* name, const long (&x)[9]) {
  require(!has_ended, "a thread made a call after its objects were destroyed");
  thread_local OfThread of_thread;
  static void* const loader = dlopen(getenv("REAL_OPENCL"), RTLD_NOW);
  const auto real = reinterpret_cast<long (*)(...)>(dlsym(loader, name));
  const long result = real(x[0], x[1], x[2], x[3], x[4], x[5], x[6], x[7], x[8]);

  // It is made after Lisse has opened the device, as a driver's compiler's objects are.
  if (strstr(name, "Enqueue") != nullptr) {
    static struct OfProcess {
      ~OfProcess() { require(!is_busy, "work was still queued when static objects were destroyed"); }
    } of_process;
    is_busy = true;
  }
  if (strcmp(name, "clFinish") == 0) is_busy = false;
  if (strcmp(name, "clGetDeviceInfo") == 0 && static_cast<int>(x[1]) == lisse::gpu::opencl::kExtensions && x[3] != 0)
    *reinterpret_cast<char*>(x[3]) = '\0';
  if (strcmp(name, "clCreateProgramWithSource") == 0)
    require(strstr(*reinterpret_cast<char**>(x[2]), "double") == nullptr, "a kernel has double precision");
  return result;
}

}  // namespace

#define PASS_ON(name, ...)                                                                       \
  extern "C" long name(long a, long b, long c, long d, long e, long f, long g, long h, long i) { \
    return pass_on(#name, {a, b, c, d, e, f, g, h, i});                                          \
  }
LISSE_OPENCL_FUNCTIONS(PASS_ON)
