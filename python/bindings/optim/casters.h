// The values of lisse.optim, between Python and C++. What a user wrote in Python is called back from C++.
#pragma once

#include "lisse/optim/optimizer.h"
#include "lisse/optim/schedules.h"
#include "numpy_arguments.h"

namespace lisse::python {

// Something that lisse.optim._base defines.
nb::object optim_base(const char* name);

// None is the null tree.
template <>
struct Caster<optim::Tree> {
  static optim::Tree load(nb::handle object);
  static nb::object dump(const optim::Tree& tree);
};
// The same, with None in place of each leaf that isn't an array, so that a model needs no filtering.
optim::Tree arrays_of(nb::handle object);

template <>
struct Caster<Optimizer> {
  static Optimizer load(nb::handle object);
  static nb::object dump(const Optimizer& optimizer);
};
template <>
struct Caster<optim::Schedule> {
  static optim::Schedule load(nb::handle object);
  static nb::object dump(const optim::Schedule& schedule);
};
template <>
struct Caster<optim::Mask> {
  static optim::Mask load(nb::handle object);
};

// From a prefix of the parameters, or a function that gives one. None is null.
template <class T>
optim::PerLeaf<T> to_per_leaf(nb::handle spec, T (*convert)(nb::handle)) {
  if (spec.is_none()) return {};
  return optim::PerLeaf<T>([spec = nb::borrow(spec), convert](const optim::Tree& tree) {
    std::vector<T> choices;
    for (const nb::handle choice : optim_base("per_leaf")(spec, Caster<optim::Tree>::dump(tree))) {
      choices.push_back(convert(choice));
    }
    return choices;
  });
}

// The keyword arguments that `update` was given.
nb::dict keywords_of(const optim::ExtraArgs& extra);

// Binds a function of an options struct, whose fields are in the order of Python's parameters.
template <auto Make, class... Fields>
Optimizer from_fields(Fields... fields) {
  return Make({fields...});
}

}  // namespace lisse::python
