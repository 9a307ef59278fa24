#include "bind.h"

namespace lisse::python {
namespace {

const Registration* last_registration = nullptr;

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
