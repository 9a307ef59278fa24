#include "base/scopes.h"
#include "base/watch.h"
#include "lisse/debug.h"
#include "random/key_reuse.h"

namespace lisse {
namespace {

// A key that was used before the watch began, or in an earlier one, is not held against this one.
uint32_t bit_to_set(Watch what, bool enabled) {
  if (what == Watch::kKeyReuse && enabled && !config::watches(what)) forget_keys();
  return 1U << static_cast<int>(what);
}

}  // namespace

bool config::watches(Watch what) { return (watched() >> static_cast<int>(what) & 1) != 0; }

void config::set_watch(Watch what, bool enabled) { set_watched(bit_to_set(what, enabled), enabled); }

Watching::Watching(Watch what, bool enabled)
    : what_(what), outer_(override_watched(bit_to_set(what, enabled), enabled)) {}
Watching::~Watching() { override_watched(bit_to_set(what_, false), outer_); }

NamedScope::NamedScope(const std::string& name) : outer_(exchange_scope(scope_inside_current(name))) {}
NamedScope::~NamedScope() { exchange_scope(outer_); }

}  // namespace lisse
