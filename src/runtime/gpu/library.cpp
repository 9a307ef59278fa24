#include "runtime/gpu/library.h"

#include <dlfcn.h>

#include "base/format.h"
#include "runtime/gpu/settings.h"

namespace lisse::gpu {

Library::Library(const char* what, Span<const char*> files) {
  // NVIDIA's installer doesn't always tell the loader where the toolkit is.
  std::vector<std::string> folders{""};
  for (const std::string& toolkit :
       {environment("CUDA_HOME"), environment("CUDA_PATH"), std::string("/usr/local/cuda")}) {
    if (!toolkit.empty()) folders.push_back(toolkit + "/lib64/");
  }
  std::string first_failure;
  for (const char* file : files) {
    for (const std::string& folder : folders) {
      file_ = folder + file;
      // A driver may bring an LLVM of its own, whose symbols must stay out of everyone else's sight.
      handle_ = dlopen(file_.c_str(), RTLD_NOW | RTLD_LOCAL);
      if (handle_ != nullptr) return;
      if (const char* failure = dlerror(); first_failure.empty()) first_failure = failure;
    }
  }
  throw Missing{fmt::format("{} can't be loaded ({})", what, first_failure)};
}

void* Library::find(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) throw Missing{fmt::format("{} is too old: it has no {}", file_, symbol)};
  return address;
}

}  // namespace lisse::gpu
