// What a model changes as it runs, such as running means. It is kept apart, so that the model stays a pure function.
//
//   auto [model, state] = nn::make_with_state(Net(key));
//   std::tie(y, state) = model(x, state);
#pragma once

#include <map>
#include <string>
#include <type_traits>
#include <utility>

#include "lisse/model.h"

namespace lisse::detail {
template <class T>
concept HasInferenceFlag = std::is_same_v<decltype(T::inference), bool>;
}  // namespace lisse::detail

namespace lisse::nn {

// A layer's place in the State, and what is there at first.
struct StateIndex {
  std::string marker;  // set by make_with_state
  Arrays init;
  LISSE_FIELDS(marker, init);

  StateIndex() = default;
  explicit StateIndex(Arrays init) : init(std::move(init)) {}
};

struct State {
  std::map<std::string, Arrays> values;
  LISSE_FIELDS(values);

  const Arrays& get(const StateIndex& index, Caller = {}) const;
  // A copy with new arrays, of the same shapes and dtypes, at `index`.
  [[nodiscard]] State set(const StateIndex& index, Arrays arrays, Caller = {}) const;

  // The part that belongs to some layers of the model, and a copy with such a part put back.
  template <class Layers>
  State substate(Layers layers, Caller = {}) const {
    State part;
    detail::visit_parts<StateIndex>(layers, [&](const StateIndex& index, const detail::Place&) {
      part.values[index.marker] = get(index, {nullptr});
    });
    return part;
  }
  [[nodiscard]] State update(const State& substate, Caller = {}) const;
};

// Moves the first values of a new model's state out of it.
template <class Model>
std::pair<Model, State> make_with_state(Model model) {
  State state;
  detail::visit_parts<StateIndex>(model, [&](StateIndex& index, const detail::Place& place) {
    index.marker = "state" + place.path();
    state.values[index.marker] = std::exchange(index.init, {});
  });
  return {std::move(model), std::move(state)};
}

// A copy in which each bool member named `inference` is `value`: dropout stops, and running statistics are used.
template <class Model>
Model inference_mode(Model model, bool value = true) {
  detail::walk(model, [value]<class Part>(Part& part) {
    if constexpr (detail::HasInferenceFlag<Part>) part.inference = value;
    return true;
  });
  return model;
}

}  // namespace lisse::nn
