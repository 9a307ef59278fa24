// Layers made of other layers.
#pragma once

#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/checkpoint.h"
#include "lisse/control_flow.h"
#include "lisse/indexing.h"
#include "lisse/lax.h"
#include "lisse/nn/state.h"

#include "lisse/random.h"

namespace lisse::detail {

template <class Layer, class... Args>
concept Takes = std::is_invocable_v<const Layer&, const Args&...>;
template <class Layer>
concept IsStateful = Takes<Layer, Array, nn::State> || Takes<Layer, Array, nn::State, Array>;

template <class T>
decltype(auto) own_if_key(const T& argument, const Array& number) {
  if constexpr (std::is_base_of_v<Array, T>) {
    const bool is_key = !argument.is_null() && argument.dtype() == DType::key;
    return is_key ? random::fold_in({argument, nullptr}, {number, nullptr}) : Array(argument);
  } else {
    return argument;
  }
}

// The arrays of several trees of one structure, stacked leaf by leaf.
Arrays stack_leaves(const std::vector<Flattener>& trees);

}  // namespace lisse::detail

namespace lisse::nn {

// A function of one array, as a layer: `Lambda{relu}`, or a lambda that captures nothing.
template <class F>
struct Lambda {
  F fn;
  LISSE_FIELDS(fn);

  Array operator()(const ArrayLike& x) const { return fn(x); }
};
template <class F>
Lambda(F) -> Lambda<F>;

// Calls its layers in turn. Those that take a State are given it, and those that take a key get one of their own.
template <class... Layers>
struct Sequential {
  std::tuple<Layers...> layers;
  LISSE_FIELDS(layers);

  Sequential()
    requires(sizeof...(Layers) > 0)
  = default;
  explicit Sequential(Layers... each) : layers(std::move(each)...) {}

  Array operator()(const ArrayLike& x, const ArrayLike& key = none) const
    requires(!(detail::IsStateful<Layers> || ...))
  {
    return run(x, {}, key).first;
  }
  std::pair<Array, State> operator()(const ArrayLike& x, const State& state, const ArrayLike& key = none) const
    requires(detail::IsStateful<Layers> || ...)
  {
    return run(x, state, key);
  }

 private:
  std::pair<Array, State> run(Array x, State state, const ArrayLike& key) const {
    size_t position = 0;
    const auto step = [&]<class Layer>(const Layer& layer) {
      const ArrayLike in(x, nullptr), number(position++, nullptr);
      const auto own_key = [&] { return key.is_null() ? key : ArrayLike(random::fold_in(key, number), nullptr); };
      if constexpr (detail::Takes<Layer, Array, State, Array>) {
        std::tie(x, state) = layer(in, state, own_key());
      } else if constexpr (detail::Takes<Layer, Array, State>) {
        std::tie(x, state) = layer(in, state);
      } else if constexpr (std::is_class_v<Layer> && detail::Takes<Layer, Array, Array>) {
        x = layer(in, own_key());
      } else {
        x = layer(in);
      }
    };
    std::apply([&](const Layers&... each) { (step(each), ...); }, layers);
    return {std::move(x), std::move(state)};
  }
};

// Identical layers, kept as one whose arrays have a leading axis, and run by a scan: it is traced and compiled once,
// however many there are. With `checkpoint`, a gradient keeps only each layer's input, and computes the rest again.
template <class Layer>
struct Stacked {
  Layer layers;
  int64_t length = 0;
  bool checkpoint = false;
  LISSE_FIELDS(layers, length, checkpoint);

  Stacked() = default;
  explicit Stacked(const std::vector<Layer>& each, bool checkpoint = false, Caller = {})
      : layers(stack(each)), length(static_cast<int64_t>(each.size())), checkpoint(checkpoint) {}

  Layer operator[](int64_t i) const {
    return tree::map({[i](const Array& x) { return x[Indexer(i, nullptr)]; }, nullptr}, layers);
  }

  // x = layer(x, shared...), for each layer. A typed key among those arguments is split, so each layer has its own.
  template <class X, class... Shared>
    requires detail::Takes<Layer, X, Shared...>
  detail::Held<X> operator()(const X& x, const Shared&... shared) const {
    const auto step = [&](const Layer& layer, const detail::Held<X>& in, [[maybe_unused]] const Array& number) {
      return layer(in, detail::own_if_key(shared, number)...);
    };
    return fold(step, x, lax::iota(int32, length, {nullptr}), {nullptr});
  }

  // x = f(layer, x, slice), for each layer and its slice of `xs`.
  template <class F, class X, class Xs>
  detail::Held<X> fold(const F& f, const X& x, const Xs& xs, Caller = {}) const {
    using Carry = detail::Held<X>;
    const auto step = [&](const Carry& carry, const std::pair<Layer, detail::Held<Xs>>& slice) {
      return std::pair<Carry, Arrays>(f(slice.first, carry, slice.second), {});
    };
    const std::pair<Layer, detail::Held<Xs>> sliced(layers, xs);
    const ScanOptions options{.length = length};
    if (!checkpoint) return lax::scan(step, Carry(x), sliced, options, {nullptr}).first;
    return lax::scan(lisse::checkpoint(step, {.prevent_cse = false}), Carry(x), sliced, options, {nullptr}).first;
  }

 private:
  static Layer stack(const std::vector<Layer>& each) {
    std::vector<detail::Flattener> trees;
    trees.reserve(each.size());
    for (const Layer& layer : each) trees.push_back(detail::flatten(layer));
    const Arrays stacked = detail::stack_leaves(trees);
    return detail::with_leaves(each.front(), stacked);
  }
};

// A tree in which one array stands in two places, as tied embeddings do. Only the source is a leaf, so it gets both
// gradients, and the two can't drift apart.
template <class Tree>
struct Shared {
  using Where = Array& (*)(Tree&);
  using Get = Array (*)(const Tree&);

  Tree pytree;
  Where where;
  Get get;
  LISSE_FIELDS(pytree, where, get);

  Shared(Tree tree, std::type_identity_t<Where> where, std::type_identity_t<Get> get, Caller = {})
      : pytree(std::move(tree)), where(where), get(get) {
    const ArrayType source = get(pytree).type(), copy = std::exchange(where(pytree), {}).type();
    if (source.dtype != copy.dtype || source.shape != copy.shape) {
      throw ShapeError("Shared cannot put " + to_string(source) + " in the place of " + to_string(copy));
    }
  }

  // The whole tree.
  Tree operator()() const {
    Tree whole = pytree;
    where(whole) = get(pytree);
    return whole;
  }
};

}  // namespace lisse::nn
