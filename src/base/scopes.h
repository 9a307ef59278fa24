// The names that lines are traced under: a user's named scopes, and the backward pass.
//
// A Location has no field for them. A line in a scope points to a copy of its file's name that belongs to that scope,
// so the scope goes wherever the location does, and costs nothing where there is none.
#pragma once

#include <string>
#include <string_view>

#include "lisse/location.h"

namespace lisse {

struct ScopedLine {
  Location line;           // with no scope
  std::string_view scope;  // "encoder/attention", or empty
  bool is_backward = false;
};
ScopedLine unpack(Location where);
// "encoder/attention, backward", or nothing.
std::string scope_text(Location where);

// The line as one that the backward pass derived its work from.
Location in_backward_pass(Location where);

// This thread's scope, as a lasting string or null; and `where` within it.
const char* exchange_scope(const char* scope);
const char* scope_inside_current(std::string_view name);
Location in_current_scope(Location where);

}  // namespace lisse
