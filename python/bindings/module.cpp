// The entry point of lisse._core, and the functions that concern the whole process.
#include "base/error.h"
#include "bind.h"
#include "lisse/config.h"
#include "lisse/performance.h"
#include "lisse/stats.h"
#include "setup.h"

namespace lisse::python {
namespace {

const Registration* last_registration = nullptr;

nb::dict read_stats() {
  const Stats now = stats();
  nb::dict counts;
  counts["traces"] = now.traces;
  counts["jit_cache_hits"] = now.jit_cache_hits;
  counts["kernels_compiled"] = now.kernels_compiled;
  counts["kernel_cache_hits"] = now.kernel_cache_hits;
  counts["disk_cache_hits"] = now.disk_cache_hits;
  counts["kernels_launched"] = now.kernels_launched;
  counts["kernels_tuned"] = now.kernels_tuned;
  return counts;
}

[[noreturn]] void fail(const std::string& name, const std::string& summary, const std::string& hint) {
  for (int kind = 0; kind < static_cast<int>(ErrorKind::kInternal); ++kind) {
    if (name == name_of(static_cast<ErrorKind>(kind)))
      throw_error(static_cast<ErrorKind>(kind), summary, {.hint = hint});
  }
  throw InternalError(summary);
}

const Registration module_names("", [](Scope& m) {
  using config::IndexMode;
  m.object().attr("version") = LISSE_VERSION;
  m.def("fail", "(kind: str, summary: str, hint: str = '') -> NoReturn",
        "Raises the error of lisse.errors that `kind` names, with the user's line.", fail);
  m.def("stats", "() -> dict[str, int]", "The fields of lisse.Stats.", read_stats);
  m.def("packed_bytes", "() -> int", "The memory held by second, packed copies of weights.", packed_bytes);
  m.def("packed_bytes_limit", "() -> int", "The bound on packed_bytes().", config::packed_bytes_limit);
  m.def("set_packed_bytes_limit", "(bytes: int) -> None", "Sets the bound on packed_bytes().",
        config::set_packed_bytes_limit);
  m.def("enable_x64", "() -> bool", "Whether the default dtypes are 64 bits wide.", config::enable_x64);
  m.def("set_enable_x64", "(enabled: bool) -> None", "Sets the width of the default dtypes.", config::set_enable_x64);
  m.def("jax_indexing", "() -> bool", "Whether an index out of range follows JAX's silent rules.",
        [] { return config::index_mode() == IndexMode::kJax; });
  m.def("set_jax_indexing", "(enabled: bool) -> None", "Sets what an index out of range does.",
        [](bool enabled) { config::set_index_mode(enabled ? IndexMode::kJax : IndexMode::kError); });
});

}  // namespace

Registration::Registration(const char* submodule, void (*fill)(Scope&)) noexcept
    : submodule_(submodule), fill_(fill), next_(std::exchange(last_registration, this)) {}

void Registration::run_all(nb::module_& core) {
  for (const Registration* entry = last_registration; entry != nullptr; entry = entry->next_) {
    const nb::module_ module = *entry->submodule_ == '\0' ? core : core.def_submodule(entry->submodule_);
    Scope scope(module);
    entry->fill_(scope);
  }
}

}  // namespace lisse::python

NB_MODULE(_core, core) {
  using namespace lisse::python;
  nb::set_leak_warnings(false);  // registered tree types, and what they refer to, are kept for good
  import_numpy();
  install_host_hooks();
  create_function_type(core);
  create_array_type(core);
  Registration::run_all(core);
}
