// Turning jit off, stepping out of it, the precision that it compiles for, and the log of cache misses.
#include "lisse/jit_settings.h"

#include <memory>

#include "bind.h"
#include "runtime/gpu/precision.h"

namespace lisse::python {
namespace {

// A C++ scope that a `with` statement holds open.
struct JitScope {
  std::shared_ptr<void> held;
};

void log_in_python(const std::string& message) {
  nb::module_::import_("logging").attr("getLogger")("lisse").attr("warning")("%s", to_python(message));
}

const Registration jit_settings_names("", [](Scope& m) {
  config::set_cache_miss_log(log_in_python);
  Scope scope(nb::class_<JitScope>(m.object(), "JitScope", "A setting that lasts until it is closed."));
  scope.def("close", "(self) -> None", "Ends it.", [](JitScope& self) { self.held = nullptr; });
  m.def("disable_jit", "(disable: bool) -> JitScope", "Turns jit off, or on again, for this thread.",
        [](bool disable) { return JitScope{std::make_shared<DisableJit>(disable)}; });
  m.def("ensure_compile_time_eval", "() -> JitScope", "Runs at once the operations that have no traced operand.",
        [] { return JitScope{std::make_shared<EnsureCompileTimeEval>()}; });
  m.def("choose_matmul_precision", "(name: str) -> JitScope", "Sets the precision of products for this thread.",
        [](const std::string& name) { return JitScope{std::make_shared<gpu::MatmulPrecision>(name)}; });
  m.def("matmul_precision", "() -> str", "The precision of products on this thread.",
        [] { return std::string(gpu::matmul_precision()); });
  m.def("set_matmul_precision", "(name: str) -> None", "Sets it for the process.",
        [](const std::string& name) { gpu::set_matmul_precision(name); });
  m.def("jit_disabled", "() -> bool", "Whether jit is off for this thread.", config::disable_jit);
  m.def("set_jit_disabled", "(disabled: bool) -> None", "Turns jit off for the process.", config::set_disable_jit);
  m.def("explain_cache_misses", "() -> bool", "Whether to log why a function is traced again.",
        config::explain_cache_misses);
  m.def("set_explain_cache_misses", "(enabled: bool) -> None", "Turns that log on or off.",
        config::set_explain_cache_misses);
});

}  // namespace
}  // namespace lisse::python
