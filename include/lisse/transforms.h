// Derivatives, vectorisation and tracing of functions that take and return trees. They nest in any order, with one
// another and with jit. A function may be a lambda, generic or not, a function pointer or a callable struct.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/detail/tree_function.h"
#include "lisse/flat.h"
#include "lisse/tree.h"

namespace lisse {

// Says that a function returns a pair: what is to be differentiated, and a tree to pass through.
struct HasAux {};
inline constexpr HasAux has_aux;

// ---- jvp, linearize and vjp
//
// `primals` is f's only argument, or a std::tuple of all its arguments. Tangents and cotangents take the same form.

// f's result, and its derivative along `tangents`.
template <class F, class Primals, class Tangents>
auto jvp(const F& f, const Primals& primals, const Tangents& tangents, Caller = {}) {
  static_assert(std::is_same_v<detail::Held<Primals>, detail::Held<Tangents>>,
                "jvp needs tangents of the same type as the primals.");
  const detail::Flattener x = detail::flatten(primals), dx = detail::flatten(tangents);
  detail::require_same_structure(x.structure, dx.structure, "jvp");
  const auto arguments = detail::as_arguments(primals);
  detail::TreeFunction function(f, arguments);
  const flat::Duals y = flat::jvp(function.on_leaves(), x.leaves, dx.leaves);
  return std::pair{function.rebuild(y.primals), function.rebuild(y.tangents)};
}

// The linear function that linearize or vjp returns. It may be called many times, and transformed like any other.
template <class In, class Out>
class LinearMap : public detail::Transformed<LinearMap<In, Out>> {
 public:
  // This constructor and `call` are for Lisse's own use.
  // `linear` takes `extra_inputs` more leaves than `input` has, which are all zero.
  LinearMap(const char* name, flat::Function linear, TreeDef input, tree::Structure<Out> output,
            size_t extra_inputs = 0)
      : name_(name),
        linear_(std::move(linear)),
        input_(std::move(input)),
        output_(std::move(output)),
        extra_inputs_(extra_inputs) {}

  Out call(const In& input) const {
    detail::Flattener flat = detail::flatten(input);
    detail::require_same_structure(input_, flat.structure, name_);
    flat.leaves.resize(flat.leaves.size() + extra_inputs_);
    return output_.unflatten(linear_(flat.leaves), {nullptr});
  }

 private:
  const char* name_;
  flat::Function linear_;
  TreeDef input_;
  tree::Structure<Out> output_;
  size_t extra_inputs_;
};

// f's result, and the map from tangents of the primals to tangents of the result.
template <class F, class Primals>
auto linearize(const F& f, const Primals& primals, Caller = {}) {
  const detail::Flattener x = detail::flatten(primals);
  const auto arguments = detail::as_arguments(primals);
  detail::TreeFunction function(f, arguments);
  flat::Linearized y = flat::linearize(function.on_leaves(), x.leaves);
  using Pushforward = LinearMap<detail::Held<Primals>, typename decltype(function)::Output>;
  return std::pair{function.rebuild(y.outputs),
                   Pushforward("linearize", std::move(y.linear), x.structure, function.output())};
}

// f's result, and the map from cotangents of the result to cotangents of the primals.
template <class F, class Primals>
auto vjp(const F& f, const Primals& primals, Caller = {}) {
  const auto [leaves, structure] = tree::flatten(primals);
  const auto arguments = detail::as_arguments(primals);
  detail::TreeFunction function(f, arguments);
  flat::Linearized y = flat::vjp(function.on_leaves(), leaves);
  using Pullback = LinearMap<typename decltype(function)::Output, detail::Held<Primals>>;
  return std::pair{function.rebuild(y.outputs), Pullback("vjp", std::move(y.linear), function.output(), structure)};
}

// For an f that returns {result, aux}: {result, the map from its cotangents, aux}.
template <class F, class Primals>
auto vjp(const F& f, const Primals& primals, HasAux /*has_aux*/, Caller = {}) {
  const auto [leaves, structure] = tree::flatten(primals);
  const auto arguments = detail::as_arguments(primals);
  detail::TreeFunction function(f, arguments);
  static_assert(detail::HasTwoParts<typename decltype(function)::Output>,
                "With has_aux, the function must return a pair: its result and the auxiliary data.");
  flat::Linearized y = flat::vjp(function.on_leaves(), leaves);
  auto [result, aux] = function.rebuild(y.outputs);
  const TreeDef cotangent = detail::flatten(result).structure;
  LinearMap<decltype(result), detail::Held<Primals>> pullback("vjp", std::move(y.linear), cotangent, structure,
                                                              y.outputs.size() - cotangent.num_leaves());
  return std::tuple{std::move(result), std::move(pullback), std::move(aux)};
}

// ---- grad and value_and_grad

using GradOptions = flat::GradOptions;

namespace detail {

// What grad and value_and_grad return.
template <class F, bool WithValue, bool WithAux, size_t... Argnums>
class Grad : public detail::Transformed<Grad<F, WithValue, WithAux, Argnums...>> {
 public:
  Grad(F f, GradOptions options) : f_(std::move(f)), options_(options) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    static_assert(((Argnums < sizeof...(Args)) && ...), "grad's argnums name an argument that the call doesn't have.");
    const auto all = std::tie(arguments...);
    using Chosen = std::tuple<detail::Held<std::tuple_element_t<Argnums, std::tuple<Args...>>>...>;
    static_assert((!detail::IsStatic<std::tuple_element_t<position(Argnums), Chosen>> && ...),
                  "Only arrays can be differentiated, and a bare number is a static value. Make it an Array.");
    const Chosen chosen(std::get<Argnums>(all)...);
    const auto of_chosen = [&](const auto&... traced) {
      return call_with(std::tie(traced...), all, std::index_sequence_for<Args...>{});
    };
    detail::TreeFunction function(of_chosen, chosen);
    static_assert(accepts<typename decltype(function)::Output>());

    const flat::ValueAndGrad y = flat::value_and_grad(function.on_leaves(), tree::leaves(chosen), options_);
    auto gradient = only_or_all(detail::with_leaves(chosen, y.gradients));
    if constexpr (WithValue) {
      return std::pair{function.rebuild(y.outputs), std::move(gradient)};
    } else if constexpr (WithAux) {
      return std::pair{std::move(gradient), std::get<1>(function.rebuild(y.outputs))};
    } else {
      return gradient;
    }
  }

 private:
  // The place of an argument among the Argnums, or their count.
  static constexpr size_t position(size_t argument) {
    size_t place = 0;
    static_cast<void>(((Argnums == argument || (++place, false)) || ...));
    return place;
  }
  static_assert((position(Argnums) + ...) == sizeof...(Argnums) * (sizeof...(Argnums) - 1) / 2,
                "grad's argnums must be distinct.");

  template <class Output>
  static constexpr bool accepts() {
    if constexpr (!WithAux) {
      static_assert(std::is_same_v<Output, Array>,
                    "grad needs a function that returns one Array. To return more beside it, pass has_aux.");
    } else if constexpr (detail::HasTwoParts<Output>) {
      static_assert(std::is_same_v<std::tuple_element_t<0, Output>, Array>,
                    "With has_aux, the first of the function's two results must be an Array.");
    } else {
      static_assert(!WithAux, "With has_aux, the function must return a pair: an Array and the auxiliary data.");
    }
    return true;
  }

  template <size_t I>
  static const auto& argument(const auto& traced, const auto& all) {
    if constexpr (position(I) < sizeof...(Argnums)) {
      return std::get<position(I)>(traced);
    } else {
      return std::get<I>(all);
    }
  }

  template <size_t... I>
  auto call_with(const auto& traced, const auto& all, std::index_sequence<I...> /*indices*/) const {
    auto output = detail::relay(f_, argument<I>(traced, all)...);
    // A null Array is no leaf, so the first array of aux would be differentiated in its place. This throws.
    if constexpr (requires { std::get<0>(output).type(); }) std::get<0>(output).type();
    if constexpr (requires { output.type(); }) output.type();
    return output;
  }

  static auto only_or_all(auto gradients) {
    if constexpr (sizeof...(Argnums) == 1) {
      return std::get<0>(std::move(gradients));
    } else {
      return gradients;
    }
  }

  F f_;
  GradOptions options_;
};

}  // namespace detail

// The gradient of a function that returns a scalar, as a tree like its first argument. Argnums choose others:
// grad<1>(f) gives the second argument's, and grad<0, 1>(f) a tuple of both. The rest may be of any type.
template <size_t Argnum = 0, size_t... More, class F>
auto grad(F f, GradOptions options = {}) {
  return detail::Grad<F, false, false, Argnum, More...>(std::move(f), options);
}
// For an f that returns {scalar, aux}: a function that returns {gradient, aux}.
template <size_t Argnum = 0, size_t... More, class F>
auto grad(F f, HasAux /*has_aux*/, GradOptions options = {}) {
  return detail::Grad<F, false, true, Argnum, More...>(std::move(f), options);
}

// Like grad, but the function returns {f's result, gradient}.
template <size_t Argnum = 0, size_t... More, class F>
auto value_and_grad(F f, GradOptions options = {}) {
  return detail::Grad<F, true, false, Argnum, More...>(std::move(f), options);
}
template <size_t Argnum = 0, size_t... More, class F>
auto value_and_grad(F f, HasAux /*has_aux*/, GradOptions options = {}) {
  return detail::Grad<F, true, true, Argnum, More...>(std::move(f), options);
}

// ---- vmap

// Which axis of each array in a tree is mapped: one axis for all of them, std::nullopt for none, or a braced list
// with an entry for each child. So `{0, std::nullopt}` maps the first of two arguments, and `{{0, 1}, 0}` maps the two
// fields of the first along different axes.
class MappedAxes {
 public:
  MappedAxes(int64_t axis) : axis_(axis) {}
  MappedAxes(std::nullopt_t /*none*/) {}
  MappedAxes(std::initializer_list<MappedAxes> children) : is_list_(true), children_(children) {}

  // For Lisse's own use.
  // The axis of each leaf. Throws a TreeError that starts with `what` if a list doesn't fit the tree.
  std::vector<flat::MappedAxis> of_leaves(const TreeDef& tree, const char* what) const;

 private:
  void append_to(std::vector<flat::MappedAxis>& axes, const TreeDef& tree, size_t node, const char* what) const;

  bool is_list_ = false;
  flat::MappedAxis axis_;
  std::vector<MappedAxes> children_;
};

struct VmapOptions {
  MappedAxes in_axes = 0;          // over the list of arguments
  MappedAxes out_axes = 0;         // over the result
  std::optional<Dim> axis_size{};  // needed only if no argument is mapped
  std::string axis_name{};         // for lisse/collectives.h
};

namespace detail {

// What vmap returns.
template <class F>
class Vmap : public detail::Transformed<Vmap<F>> {
 public:
  Vmap(F f, VmapOptions options) : f_(std::move(f)), options_(std::move(options)) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    const std::tuple<detail::Held<Args>...> inputs(arguments...);
    const detail::Flattener x = detail::flatten(inputs);
    detail::TreeFunction function(f_, inputs);
    const flat::VmapOptions options{
        .in_axes = options_.in_axes.of_leaves(x.structure, "vmap's in_axes"),
        .out_axes = [&] { return options_.out_axes.of_leaves(function.output(), "vmap's out_axes"); },
        .axis_size = options_.axis_size,
        .argument_name = [&](size_t leaf) { return detail::argument_name(x.structure, leaf); },
        .axis_name = options_.axis_name};
    return function.rebuild(flat::vmap(function.on_leaves(), x.leaves, options));
  }

 private:
  F f_;
  VmapOptions options_;
};

}  // namespace detail

// f applied to each slice of its arguments along an axis, with the results stacked. f runs once.
template <class F>
detail::Vmap<F> vmap(F f, VmapOptions options = {}) {
  return {std::move(f), std::move(options)};
}

// ---- Tracing without computing
//
// An ArrayType may stand in for an Array among the arguments.

namespace detail {

template <class T>
auto trace_argument(const T& argument, std::vector<ArrayType>& types) {
  if constexpr (std::is_same_v<T, ArrayType>) {
    types.push_back(argument);
    return placeholder();
  } else {
    for (const Array& leaf : tree::leaves(argument)) types.push_back(leaf.type());
    return Held<T>(argument);
  }
}

template <class Trace, class F, class... Args>
auto trace_with(Trace trace, const F& f, const Args&... arguments) {
  std::vector<ArrayType> types;
  const std::tuple<decltype(trace_argument(arguments, types))...> inputs{trace_argument(arguments, types)...};
  return trace(TreeFunction(f, inputs).on_leaves(), types);
}

}  // namespace detail

// The type of each leaf of f(arguments...).
template <class F, class... Args>
std::vector<ArrayType> eval_shape(const F& f, const Args&... arguments) {
  return detail::trace_with(flat::eval_shape, f, arguments...);
}

namespace detail {

// What make_graph returns.
template <class F>
class GraphMaker : public detail::Transformed<GraphMaker<F>> {
 public:
  explicit GraphMaker(F f) : f_(std::move(f)) {}

  template <class... Args>
  std::string call(const Args&... arguments) const {
    return detail::trace_with(flat::graph_text, f_, arguments...);
  }

 private:
  F f_;
};

}  // namespace detail

// A function that takes f's arguments, and gives the traced graph as text.
template <class F>
detail::GraphMaker<F> make_graph(F f) {
  return detail::GraphMaker<F>(std::move(f));
}

}  // namespace lisse
