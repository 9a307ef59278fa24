// Compiling CUDA C.

#include <algorithm>

#include "base/format.h"
#include "runtime/gpu/cuda.h"

namespace lisse::gpu::cuda {
namespace {

const NvrtcApi& nvrtc() {
  static const NvrtcApi& functions = *new NvrtcApi(driver_major_version());
  return functions;
}

std::string output_of(void* program, int (*get_size)(void*, size_t*), int (*get)(void*, char*)) {
  size_t size = 0;
  get_size(program, &size);
  std::string output(size, '\0');
  get(program, output.data());
  return output;
}

}  // namespace

Target::Target(int capability) {
  int major = 0, minor = 0, count = 0;
  nvrtc().nvrtcVersion(&major, &minor);
  version = fmt::format("{}.{}", major, minor);
  nvrtc().nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc().nvrtcGetSupportedArchs(known.data());
  std::erase_if(known, [&](int each) { return each > capability; });
  if (known.empty())
    throw Missing{
        fmt::format("NVRTC {} can't compile for compute capability {}.{}", version, capability / 10, capability % 10)};
  const int nearest = *std::max_element(known.begin(), known.end());
  is_native = nearest == capability;
  // Division and square roots are correctly rounded by default. tools/check_cuda_kernels.py has these options too.
  options = {fmt::format("--gpu-architecture={}_{}", is_native ? "sm" : "compute", nearest), "--fmad=false",
             "--ftz=true"};
}

std::string Target::compile(const std::string& source) const {
  void* program = nullptr;
  if (nvrtc().nvrtcCreateProgram(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr) != 0)
    throw MemoryError("NVRTC has no room for a program");
  const std::unique_ptr<void*, int (*)(void**)> owner(&program, nvrtc().nvrtcDestroyProgram);
  std::vector<const char*> arguments;
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());
  if (nvrtc().nvrtcCompileProgram(program, static_cast<int>(arguments.size()), arguments.data()) != 0) {
    const std::string log = output_of(program, nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog);
    throw InternalError(fmt::format("NVRTC {} refused a kernel", version), {.detail = log.substr(0, log.find('\0'))});
  }
  return is_native ? output_of(program, nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN)
                   : output_of(program, nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX);
}

}  // namespace lisse::gpu::cuda
