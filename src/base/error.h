// Throwing errors whose kind is known only at run time, and stating invariants.
#pragma once

#include "lisse/error.h"

namespace lisse {

[[noreturn]] void throw_error(ErrorKind kind, const std::string& summary, const ErrorNotes& notes = {});
[[noreturn]] void throw_broken_invariant(const char* invariant);

// For what no input of a user's can make false.
inline void ensure(bool condition, const char* invariant) {
  if (!condition) throw_broken_invariant(invariant);
}

}  // namespace lisse
