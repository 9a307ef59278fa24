// A function of trees, seen as the function of leaves that lisse/flat.h transforms. Not part of the API.
#pragma once

#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/flat.h"
#include "lisse/tree.h"

namespace lisse::detail {

// In these two, `arguments` is the structure of a tuple of arguments.

// "argument 1", or "argument 0.weight".
std::string argument_name(const TreeDef& arguments, size_t leaf);
// Whether each leaf lies in one of the `argnums`. Empty if there are none.
std::vector<bool> donated_leaves(const TreeDef& arguments, const Ints& argnums);

template <class F, class... Args>
auto apply_to(const F& f, const std::tuple<Args...>& arguments) {
  static_assert(!std::is_void_v<decltype(relay(f, std::declval<const Args&>()...))>,
                "A transformed function must return its results.");
  return std::apply([&](const Args&... each) { return relay(f, each...); }, arguments);
}

// `Inputs` is a tuple of f's arguments. Both must outlive this object.
template <class F, class Inputs>
class TreeFunction {
 public:
  using Output = Held<decltype(apply_to(std::declval<const F&>(), std::declval<const Inputs&>()))>;

  TreeFunction(const F& f, const Inputs& inputs) : f_(f), inputs_(inputs) {}

  flat::Function on_leaves() {
    return [this](const Arrays& leaves) {
      auto [results, structure] = tree::flatten(apply_to(f_, with_leaves(inputs_, leaves)));
      output_.emplace(std::move(structure));
      return std::move(results);
    };
  }
  // Known once f has run.
  const tree::Structure<Output>& output() const { return output_.value(); }
  Output rebuild(const Arrays& results) const { return output().unflatten(results, {nullptr}); }

 private:
  const F& f_;
  const Inputs& inputs_;
  std::optional<tree::Structure<Output>> output_;
};

template <class T>
inline constexpr bool kIsTuple = false;
template <class... Elements>
inline constexpr bool kIsTuple<std::tuple<Elements...>> = true;

// A tuple stands for all of a function's arguments, and any other tree for its only one.
template <class T>
auto as_arguments(const T& primals) {
  static_assert(!IsStatic<Held<T>>,
                "Only arrays can be differentiated, and a bare number is a static value. Make it an Array.");
  if constexpr (kIsTuple<T>) {
    return primals;
  } else {
    return std::tuple<Held<T>>(primals);
  }
}

template <class T>
concept HasTwoParts = std::tuple_size<T>::value == 2;

}  // namespace lisse::detail
