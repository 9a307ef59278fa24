// Assertions, watches and named scopes.
#include "lisse/debug.h"

#include "bind.h"

namespace lisse::python {
namespace {

// A capsule that keeps a T alive.
template <class T, class... Arguments>
nb::object held(const Arguments&... arguments) {
  return nb::capsule(new T(arguments...), [](void* scope) noexcept { delete static_cast<T*>(scope); });
}

const Registration debug_names("debug", [](Scope& m) {
  m.def("check", "(condition: ArrayLike, message: str, values: list[Any]) -> None", "Fails unless all are true.",
        [](const ArrayLike& condition, const std::string& message, const Arrays& values) {
          check(condition, message, values);
        });
  m.def("fail_if", "(failed: ArrayLike, index: ArrayLike, messages: list[str]) -> None",
        "Fails with the chosen message if any is true.", detail::fail_if);
  m.object().attr("nans") = static_cast<int>(Watch::kNans);
  m.object().attr("infs") = static_cast<int>(Watch::kInfs);
  m.object().attr("key_reuse") = static_cast<int>(Watch::kKeyReuse);
  m.def("watches", "(what: int) -> bool", "Whether this thread watches for it.",
        [](int64_t what) { return config::watches(static_cast<Watch>(what)); });
  m.def("set_watch", "(what: int, enabled: bool) -> None", "Sets a watch for the whole process.",
        [](int64_t what, bool enabled) { config::set_watch(static_cast<Watch>(what), enabled); });
  m.def("watching", "(what: int, enabled: bool) -> object", "Sets a watch on this thread until the result dies.",
        [](int64_t what, bool enabled) { return held<Watching>(static_cast<Watch>(what), enabled); });
  m.def("named_scope", "(name: str) -> object", "Opens a scope on this thread until the result dies.",
        [](const std::string& name) { return held<NamedScope>(name); });
});

}  // namespace
}  // namespace lisse::python
