// What Lisse needs of the host language when it calls the user's code back.
#pragma once

#include <exception>

namespace lisse {

// Undoes a BlockingScope for its lifetime, if this thread is inside one.
class HostLockScope {
 public:
  HostLockScope();
  HostLockScope(const HostLockScope&) = delete;
  HostLockScope& operator=(const HostLockScope&) = delete;
  ~HostLockScope();

 private:
  bool reacquired_;
};

// Whether an exception asks the program to stop, as Ctrl-C does, and so must never be swallowed.
bool is_interrupt(const std::exception& error);
void set_interrupt_test(bool (*test)(const std::exception&));

}  // namespace lisse
