#include "runtime/gpu/settings.h"

#include <cstdlib>

#include "base/format.h"
#include "runtime/gpu/precision.h"

namespace lisse::gpu {
namespace {

bool environment_flag(const char* name, bool otherwise) {
  const std::string value = environment(name);
  if (value.empty()) return otherwise;
  if (value != "0" && value != "1") throw ValueError(fmt::format("{} must be 0 or 1, but is \"{}\"", name, value));
  return value == "1";
}

}  // namespace

bool uses_library(bool is_worth_it) { return environment_flag("LISSE_GPU_LIBRARIES", is_worth_it); }
bool allows_tf32() { return chosen_tf32().value_or(environment_flag("LISSE_TF32", false)); }
bool caches_memory() { return environment_flag("LISSE_GPU_MEMORY_CACHE", true); }

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace lisse::gpu
