// Drivers and vendors' libraries are loaded at run time, so that one build serves every machine.
//
// Each *_api.h lists the little that Lisse uses of one, as X(name, result, parameters...) for functions and
// X(our name, their name, value) for constants. tests/gpu/declarations.cpp holds the lists against the real headers.
#pragma once

#include <string>

#include "lisse/containers.h"

#define LISSE_DECLARE_CONSTANT(ours, theirs, value) inline constexpr int ours = value;
// For a struct whose first member is a Library called `library`.
#define LISSE_DECLARE_FUNCTION(name, Result, ...) \
  Result (*name)(__VA_ARGS__) = reinterpret_cast<Result (*)(__VA_ARGS__)>(library.find(#name));

namespace lisse::gpu {

// Why a library can't be used, or has no device. It never reaches the user.
struct Missing {
  std::string reason;
};

// Stays loaded for as long as the process lives.
class Library {
 public:
  // Takes the first of the files that loads. Throws Missing, which names `what`.
  Library(const char* what, Span<const char*> files);
  // Throws Missing.
  void* find(const char* symbol) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

// A table of functions that Lisse can do without, or null.
template <class Api>
const Api* load_optional() {
  try {
    return new Api;
  } catch (const Missing&) {
    return nullptr;
  }
}

}  // namespace lisse::gpu
