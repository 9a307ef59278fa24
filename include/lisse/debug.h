// Finding faults in a running program: assertions, NaNs and keys that are used twice.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lisse/array.h"
#include "lisse/check_error.h"

namespace lisse {

// What Watch::kNans and Watch::kInfs throw.
class FloatingPointError : public ValueError {
 public:
  using ValueError::ValueError;
};
// What Watch::kKeyReuse throws.
class KeyReuseError : public ValueError {
 public:
  using ValueError::ValueError;
};

// Throws CheckError when it runs, under any transform, unless every element of `condition` is true.
// Each `{}` or `{:.3f}` in the message shows one of `values`: the element at fault, if it has the condition's shape.
void check(const ArrayLike& condition, const std::string& message, const Arrays& values = {});

// `x`, after a check that no element of `failed` is true.
template <class T>
T error_if(T x, const ArrayLike& failed, const std::string& message);
// The same, with the message that `index` chooses.
template <class T>
T branched_error_if(T x, const ArrayLike& failed, const ArrayLike& index, const std::vector<std::string>& messages);

// What can be watched for, at some cost in speed.
enum class Watch : uint8_t {
  kNans,      // a result that holds a NaN
  kInfs,      // or an infinity
  kKeyReuse,  // a key that is split or drawn from twice
};

namespace config {
// Whether this thread watches for it.
bool watches(Watch what);
// For the whole process.
void set_watch(Watch what, bool enabled);
}  // namespace config

// Overrides the setting on this thread, for its lifetime.
class Watching {
 public:
  explicit Watching(Watch what, bool enabled = true);
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;
  ~Watching();

 private:
  Watch what_;
  std::optional<bool> outer_;
};

// Names the operations that this thread traces in its lifetime, in errors, profiles and reports. Scopes nest.
class NamedScope {
 public:
  explicit NamedScope(const std::string& name);
  NamedScope(const NamedScope&) = delete;
  NamedScope& operator=(const NamedScope&) = delete;
  ~NamedScope();

 private:
  const char* outer_;
};

namespace detail {
void fail_if(const ArrayLike& failed, const ArrayLike& index, const std::vector<std::string>& messages);
}  // namespace detail

template <class T>
T error_if(T x, const ArrayLike& failed, const std::string& message) {
  detail::fail_if(failed, 0, {message});
  return x;
}

template <class T>
T branched_error_if(T x, const ArrayLike& failed, const ArrayLike& index, const std::vector<std::string>& messages) {
  detail::fail_if(failed, index, messages);
  return x;
}

}  // namespace lisse
