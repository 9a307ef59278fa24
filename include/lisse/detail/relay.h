// How the transforms are called, and call the user's function, without losing the user's line. Not part of the API.
#pragma once

#include <functional>
#include <type_traits>
#include <utility>

#include "lisse/array.h"

namespace lisse::detail {

// Notes again, when it dies, the line that was current when it was made.
class ReturnToCaller {
 public:
  ReturnToCaller();
  ReturnToCaller(const ReturnToCaller&) = delete;
  ReturnToCaller& operator=(const ReturnToCaller&) = delete;
  ~ReturnToCaller() { note_caller(where_); }

 private:
  Location where_;
};

// Gives `Self::call(arguments...)` a call operator that notes the user's line. No default argument can follow a
// parameter pack, hence an overload for each count. Longer calls work, but don't note their line.
template <class Self>
class Transformed {
 public:
  using LisseTransformed = Self;

  // clang-format off
  template <class = void>
  auto operator()(Caller = {}) const { return self().call(); }
  auto operator()(const auto& a, Caller = {}) const { return self().call(a); }
  auto operator()(const auto& a, const auto& b, Caller = {}) const { return self().call(a, b); }
  auto operator()(const auto& a, const auto& b, const auto& c, Caller = {}) const { return self().call(a, b, c); }
  auto operator()(const auto& a, const auto& b, const auto& c, const auto& d, Caller = {}) const {
    return self().call(a, b, c, d);
  }
  auto operator()(const auto& a, const auto& b, const auto& c, const auto& d, const auto& e, Caller = {}) const {
    return self().call(a, b, c, d, e);
  }
  auto operator()(const auto& a, const auto& b, const auto& c, const auto& d, const auto& e, const auto& f,
                  Caller = {}) const {
    return self().call(a, b, c, d, e, f);
  }
  auto operator()(const auto& a, const auto& b, const auto& c, const auto& d, const auto& e, const auto& f,
                  const auto& g, Caller = {}) const {
    return self().call(a, b, c, d, e, f, g);
  }
  auto operator()(const auto& a, const auto& b, const auto& c, const auto& d, const auto& e, const auto& f,
                  const auto& g, const auto& h, Caller = {}) const {
    return self().call(a, b, c, d, e, f, g, h);
  }
  template <class... Args> requires(sizeof...(Args) > 8)
  auto operator()(const Args&... arguments) const { return self().call(arguments...); }
  // clang-format on

 private:
  const Self& self() const { return static_cast<const Self&>(*this); }
};

// An array is converted here, with no line, lest a parameter of type ArrayLike take this header for the user's code.
inline ArrayLike unlocated(const Array& array) { return {array, nullptr}; }
template <class T>
const T& unlocated(const T& argument) {
  return argument;
}

// Calls the user's function. What goes wrong after it returns belongs to the line that called the transform.
template <class F, class... Args>
auto relay(F& f, const Args&... arguments) {
  const ReturnToCaller restore;
  if constexpr (requires { typename F::LisseTransformed; }) {
    return f.call(arguments...);
  } else if constexpr (!std::is_class_v<F> || requires { &F::operator(); }) {
    return f(unlocated(arguments)...);
  } else {
    return f(arguments...);  // a generic function must see the types that the user passed
  }
}

template <class T>
using LeafOf = std::conditional_t<true, Array, T>;

// A function of one leaf from each of `Trees`. Converting to it notes the user's line.
template <class... Trees>
struct LeafFunction {
  template <class F>
  LeafFunction(F f, const char* file = LISSE_CALLER_FILE, int line = LISSE_CALLER_LINE)
      : call([f = std::move(f)](const LeafOf<Trees>&... leaves) mutable { return relay(f, leaves...); }) {
    Caller(file, line);
  }

  std::function<Array(const LeafOf<Trees>&...)> call;
};

}  // namespace lisse::detail
