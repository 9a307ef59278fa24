#include "compiler/cpu/target.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <unistd.h>

namespace lisse::cpu {
namespace {

std::string take(char* message) {
  std::string text = message;
  LLVMDisposeMessage(message);
  return text;
}

Target detect() {
  constexpr int64_t kUsualL2 = int64_t{512} << 10;
  Target target{take(LLVMGetDefaultTargetTriple()), take(LLVMGetHostCPUName()), take(LLVMGetHostCPUFeatures())};
  const auto has = [&](const char* feature) { return (target.features + ",").find(feature) != std::string::npos; };
  target.vector_bytes = has("+avx512vl,") ? 64 : has("+avx2,") ? 32 : 16;
  target.vector_registers = has("+avx512vl,") || target.triple.starts_with("aarch64") ? 32 : 16;
  const int64_t l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
  target.l2_bytes = l2 > 0 ? l2 : kUsualL2;
  return target;
}

}  // namespace

const Target& host_target() {
  static const Target& kHost = *new Target(detect());
  return kHost;
}

}  // namespace lisse::cpu
