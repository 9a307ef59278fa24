// How Lisse learns the user's file and line, for errors and for the nodes of a graph.
#pragma once

// Lisse's own sources call the same functions as users do, and must not be taken for the user.
#ifdef LISSE_INTERNAL
#define LISSE_CALLER_FILE nullptr
#define LISSE_CALLER_LINE 0
#else
#define LISSE_CALLER_FILE __builtin_FILE()
#define LISSE_CALLER_LINE __builtin_LINE()
#endif

namespace lisse {

struct Location {
  const char* file = nullptr;  // lives as long as the process; null when unknown
  int line = 0;
};

namespace detail {
// Records `where` as the line that this thread's user code has reached.
void note_caller(Location where) noexcept;
}  // namespace detail

// A defaulted parameter of this type notes the line of the call. Functions that take an ArrayLike need none.
struct Caller {
  Caller(const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE) noexcept {
    if (file != nullptr) detail::note_caller({file, line});
  }
};

}  // namespace lisse
