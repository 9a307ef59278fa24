#include "compiler/cpu/target.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "base/format.h"
#include "compiler/cpu/ahead_of_time.h"
#include "compiler/cpu/llvm.h"
#include "lisse/error.h"

namespace lisse::cpu {
namespace {

constexpr int64_t kUsualL2 = int64_t{512} << 10;

bool has_feature(const Target& target, const std::string& feature) {
  return (target.features + ",").find(feature + ",") != std::string::npos;
}

Target with_registers(Target target) {
  const bool is_wide = has_feature(target, "+avx512vl");
  target.vector_bytes = is_wide ? 64 : has_feature(target, "+avx2") ? 32 : 16;
  target.vector_registers = is_wide || target.triple.starts_with("aarch64") ? 32 : 16;
  target.l2_bytes = kUsualL2;
  return target;
}

std::string architecture(const Target& target) { return target.triple.substr(0, target.triple.find('-')); }

bool can_run(const Target& host, const Target& target) {
  bool runs = architecture(target) == architecture(host);
  std::istringstream features(target.features);
  for (std::string feature; std::getline(features, feature, ',');) runs = runs && has_feature(host, feature);
  return runs;
}

Target restricted(const Target& host, std::string_view name) {
  if (name == "16-lanes") return {host.triple, host.cpu, host.features, 64, 32};
  Target target = named_target(name);
  if (!can_run(host, target))
    throw ValueError(fmt::format("LISSE_TARGET is '{}', which this processor, {}, cannot run", name, host.cpu));
  target.triple = host.triple;
  return target;
}

Target detect() {
  Target target = with_registers({take_message(LLVMGetDefaultTargetTriple()), take_message(LLVMGetHostCPUName()),
                                  take_message(LLVMGetHostCPUFeatures())});
  // LLVM would split VNNI's multiply-add in two for a shorter latency, but our tiles are bound by throughput.
  if (has_feature(target, "+avx512vnni") || has_feature(target, "+avxvnni")) target.features += ",+fast-dpwssd";
  if (const char* name = std::getenv("LISSE_TARGET"); name != nullptr && *name != '\0')
    target = restricted(target, name);
  const int64_t l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
  target.l2_bytes = l2 > 0 ? l2 : kUsualL2;
  return target;
}

}  // namespace

Target named_target(std::string_view name) {
  const std::string x86 = "x86_64-pc-linux-gnu", avx2 = "+avx2,+fma,+f16c,+bmi2";
  if (name == "sse") return with_registers({x86, "x86-64-v2", "+sse4.2"});
  if (name == "avx2") return with_registers({x86, "x86-64-v3", avx2});
  if (name == "avx512") return with_registers({x86, "x86-64-v4", avx2 + ",+avx512f,+avx512vl,+avx512bw,+avx512dq"});
  if (name == "neon") return with_registers({"aarch64-unknown-linux-gnu", "generic", "+neon"});
  throw ValueError(fmt::format("there is no target '{}'", name),
                   {.hint = "the targets are sse, avx2, avx512 and neon; LISSE_TARGET may also be 16-lanes"});
}

std::string_view best_target_name() {
  for (const std::string_view name : {"neon", "avx512", "avx2"}) {
    if (can_run(host_target(), named_target(name))) return name;
  }
  return "sse";
}

Target library_target(std::string_view name) {
  Target target = named_target(name);
  const Target& host = host_target();
  if (architecture(target) != architecture(host)) {
    throw ValueError(fmt::format("a library for {} cannot be linked on {}", name, architecture(host)),
                     {.hint = "save the function, and run `lisse compile` on a machine of that architecture"});
  }
  target.triple = host.triple;
  return target;
}

const Target& host_target() {
  if (const AheadOfTime* library = AheadOfTime::current()) return library->target();
  static const Target& kHost = *new Target(detect());
  return kHost;
}

}  // namespace lisse::cpu
