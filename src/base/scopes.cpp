#include "base/scopes.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "base/context.h"
#include "base/fork.h"

namespace lisse {
namespace {

struct Owner {
  const char *file, *scope;
  bool is_backward;
  friend auto operator<=>(const Owner&, const Owner&) = default;
};

struct Copies {
  std::mutex& mutex = fork_safe_mutex();
  std::map<Owner, std::string> names;
  std::unordered_map<const char*, Owner> owners;

  Owner owner_of(const char* file) const {
    const auto found = owners.find(file);
    return found != owners.end() ? found->second : Owner{file, nullptr, false};
  }

  const char* name_for(const Owner& owner) {
    const auto [entry, is_new] = names.try_emplace(owner, owner.file);
    if (is_new) owners.emplace(entry->second.c_str(), owner);
    return entry->second.c_str();
  }
};

Copies& copies() {
  static Copies& instance = *new Copies;
  return instance;
}

thread_local const char* current_scope = nullptr;

}  // namespace

ScopedLine unpack(Location where) {
  const std::lock_guard lock(copies().mutex);
  const Owner owner = copies().owner_of(where.file);
  return {{owner.file, where.line}, owner.scope != nullptr ? owner.scope : "", owner.is_backward};
}

std::string scope_text(Location where) {
  const ScopedLine line = unpack(where);
  return std::string(line.scope) + (!line.is_backward ? "" : line.scope.empty() ? "backward" : ", backward");
}

Location in_backward_pass(Location where) {
  if (where.file == nullptr) return where;
  // Nodes come in runs from one file, and an eager gradient asks for each.
  thread_local std::pair<const char*, const char*> latest;
  if (latest.first != where.file) {
    const std::lock_guard lock(copies().mutex);
    Owner owner = copies().owner_of(where.file);
    owner.is_backward = true;
    latest = {where.file, copies().name_for(owner)};
  }
  return {latest.second, where.line};
}

const char* exchange_scope(const char* scope) { return std::exchange(current_scope, scope); }

const char* scope_inside_current(std::string_view name) {
  return intern_file_name(current_scope == nullptr ? std::string(name) : (std::string(current_scope) += '/') += name);
}

Location in_current_scope(Location where) {
  if (current_scope == nullptr || where.file == nullptr) return where;
  const std::lock_guard lock(copies().mutex);
  return {copies().name_for({copies().owner_of(where.file).file, current_scope, false}), where.line};
}

}  // namespace lisse
