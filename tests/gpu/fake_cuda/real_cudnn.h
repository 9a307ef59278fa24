// The parts of the real cuDNN, which are in the folder FAKE_CUDA_CUDNN. They check descriptors without a GPU.
#pragma once

#include <cudnn.h>
#include <dlfcn.h>

#include <string>

#include "common.h"

inline void* real_function(const char* part, const char* name) {
  const std::string path = getenv("FAKE_CUDA_CUDNN") + ("/libcudnn_" + std::string(part) + ".so.9");
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_DEEPBIND);
  require(library != nullptr, "the real cuDNN can't be loaded");
  return dlsym(library, name);
}

#define REAL_IN(part, name) reinterpret_cast<decltype(&name)>(real_function(part, #name))
