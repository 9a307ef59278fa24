// Where this thread is: the user's line, and the transforms that it is inside.
#pragma once

#include <string>
#include <string_view>

#include "lisse/location.h"

namespace lisse {

// The innermost LocationScope's line; else the host language's; else the last one that C++ noted.
Location current_location();
std::string to_string(Location where);  // "train.py:41"

// ", inside grad, inside jit", or nothing.
std::string describe_transforms();

// A copy of `file` that lives as long as the process.
const char* intern_file_name(std::string_view file);

// Attributes what happens in its lifetime to `where`, so that work derived from a node keeps that node's line.
class LocationScope {
 public:
  explicit LocationScope(Location where);
  LocationScope(const LocationScope&) = delete;
  LocationScope& operator=(const LocationScope&) = delete;
  ~LocationScope();

 private:
  Location outer_;
};

// Names a transform in the errors thrown during its lifetime. A null name is left out.
class TransformScope {
 public:
  explicit TransformScope(const char* name);
  TransformScope(const TransformScope&) = delete;
  TransformScope& operator=(const TransformScope&) = delete;
  ~TransformScope();

 private:
  friend std::string describe_transforms();
  const char* name_;
  const TransformScope* outer_;
};

// What an embedding language tells Lisse. Set once, before any other use.
struct HostHooks {
  // The user's current line. May be called between `release_lock` and `acquire_lock`.
  Location (*current_location)() = nullptr;
  // Called around compilation and long computations, to let the host's other threads run. They never nest.
  void* (*release_lock)() = nullptr;
  void (*acquire_lock)(void* token) = nullptr;
  // Called now and then during long computations, with the lock released. Throws to stop them.
  void (*poll_interrupt)() = nullptr;
};
void set_host_hooks(const HostHooks& hooks);
void poll_interrupt();

// Lets go of the host language's lock for its lifetime, if `release` is set.
class BlockingScope {
 public:
  explicit BlockingScope(bool release = true);
  BlockingScope(const BlockingScope&) = delete;
  BlockingScope& operator=(const BlockingScope&) = delete;
  ~BlockingScope();

 private:
  bool released_ = false;
  void* token_ = nullptr;
};

}  // namespace lisse
