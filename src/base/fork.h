// Locks that survive fork().
#pragma once

#include <mutex>

namespace lisse {

// A new mutex that lives as long as the process. fork() waits for it, so a child never inherits it locked by a
// thread that the child doesn't have. While holding one, take no other lock and call no user code.
std::mutex& fork_safe_mutex();

}  // namespace lisse
