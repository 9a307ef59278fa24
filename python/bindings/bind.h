// How a C++ function becomes a Python one.
//
//   const Registration example_names("numpy", [](Scope& m) {  // fills lisse._core.numpy
//     m.def("sin", "(x: ArrayLike, /) -> Array", "The sine of each element.", lax::sin);
//     m.def("sum", "(a: ArrayLike, axis: Axis = None, *, keepdims: bool = False) -> Array", "Adds up elements.",
//           [](const ArrayLike& a, const std::optional<Axes>& axis, bool keepdims) { return ...; });
//     Scope array = Scope::array();
//     array.def("ravel", "(self) -> Array", "The elements in one axis.", ravel);
//     array.def_property("T", "(self) -> Array", "The axes reversed.", [](const ArrayLike& x) { return ...; });
//     array.def_operator("mod", remainder);
//   });
//
// The signature is Python source. It gives the names, the defaults and the stub; python/write_stubs.py lists the type
// names that it may use. The C++ function takes one parameter for each of its parameters, in order, and perhaps a final
// Caller; `*args` arrives as one tuple and `**kwargs` as one dict. Lambdas must not capture.
//
// nanobind's own `def` isn't used, for two reasons. It compiles a dispatcher for each function, where this compiles one
// for each function type. And its casters can't throw, so a donated array or an integer that overflows would be
// reported only as "incompatible arguments".
#pragma once

#include <tuple>
#include <utility>
#include <vector>

#include "convert.h"

namespace lisse::python {

// A parameter that is accepted and has no effect, such as `precision`.
struct Ignored {};
// A parameter that must be left as None, such as `out`.
struct OnlyNone {};

// `load` converts an argument and `dump` a result. Specialise it for a new type. This one serves an nb::class_.
template <class T>
struct Caster {
  static T& load(nb::handle object) {
    if (!nb::isinstance<T>(object)) throw WrongType("an instance of its own class", object);
    return nb::cast<T&>(object);
  }
  static nb::object dump(T value) { return nb::cast(std::move(value)); }
};

// A caster made of two functions.
template <class T, T (*Load)(nb::handle)>
struct CasterOf {
  static T load(nb::handle object) { return Load(object); }
  static nb::object dump(const T& value) { return to_python(value); }
};
template <>
struct Caster<ArrayLike> : CasterOf<ArrayLike, to_array_like> {};
template <>
struct Caster<Scalar> : CasterOf<Scalar, to_scalar> {};
template <>
struct Caster<DType> : CasterOf<DType, to_dtype> {};
template <>
struct Caster<Shape> : CasterOf<Shape, to_shape> {};
template <>
struct Caster<Ints> : CasterOf<Ints, to_ints> {};
template <>
struct Caster<std::string> : CasterOf<std::string, to_text> {};
template <>
struct Caster<std::string_view> : CasterOf<std::string, to_text> {};

template <>
struct Caster<bool> {
  static bool load(nb::handle object) { return to_bool(object); }
  static nb::object dump(bool value) { return nb::bool_(value); }
};
template <>
struct Caster<double> {
  static double load(nb::handle object) { return to_double(object); }
  static nb::object dump(double value) { return nb::float_(value); }
};
template <>
struct Caster<int64_t> {
  static int64_t load(nb::handle object) { return to_int(object); }
  static nb::object dump(int64_t value) { return nb::int_(value); }
};
template <>
struct Caster<Dim> {
  static Dim load(nb::handle object) { return to_int(object); }
  static nb::object dump(Dim size) { return to_python(size); }
};
template <>
struct Caster<Array> {
  static Array load(nb::handle object) { return to_array(object); }
  static nb::object dump(Array array) { return wrap(std::move(array)); }
};
template <>
struct Caster<Arrays> {
  static Arrays load(nb::handle object) { return to_arrays(object); }
  static nb::object dump(const Arrays& arrays) { return to_list(arrays); }
};
template <>
struct Caster<Ignored> {
  static Ignored load(nb::handle /*object*/) { return {}; }
};
template <>
struct Caster<OnlyNone> {
  static OnlyNone load(nb::handle object) {
    if (!object.is_none()) throw WrongType("None", object);
    return {};
  }
};

// nb::handle and nb::object take anything; nb::tuple, nb::dict and the like check the type.
template <class T>
  requires std::is_base_of_v<nb::handle, T>
struct Caster<T> {
  static T load(nb::handle object) {
    if constexpr (std::is_same_v<T, nb::handle>) {
      return object;
    } else {
      if (!T::check_(object)) throw WrongType(T::Name.text, object);
      return nb::borrow<T>(object);
    }
  }
  static nb::object dump(nb::handle object) { return nb::borrow(object); }
};

// None is the empty optional.
template <class T>
struct Caster<std::optional<T>> {
  [[gnu::noinline]] static std::optional<T> load(nb::handle object) {
    if (object.is_none()) return std::nullopt;
    return Caster<T>::load(object);
  }
  static nb::object dump(const std::optional<T>& value) { return value ? Caster<T>::dump(*value) : nb::none(); }
};

// Any iterable in, a list out.
template <class T>
struct Caster<std::vector<T>> {
  [[gnu::noinline]] static std::vector<T> load(nb::handle object) {
    std::vector<T> values;
    for (const nb::handle item : to_tuple(object)) values.push_back(Caster<T>::load(item));
    return values;
  }
  static nb::object dump(const std::vector<T>& values) {
    nb::list list;
    for (const T& value : values) list.append(Caster<T>::dump(value));
    return list;
  }
};
template <class T>
struct Caster<Span<T>> : Caster<std::vector<T>> {};

template <class A, class B>
struct Caster<std::pair<A, B>> {
  static std::pair<A, B> load(nb::handle object) {
    const nb::tuple items = to_tuple(object);
    if (items.size() != 2) throw WrongType("a pair", object);
    return {Caster<A>::load(items[0]), Caster<B>::load(items[1])};
  }
  static nb::object dump(std::pair<A, B> pair) {
    return nb::make_tuple(Caster<A>::dump(std::move(pair.first)), Caster<B>::dump(std::move(pair.second)));
  }
};
template <class... T>
struct Caster<std::tuple<T...>> {
  static nb::object dump(const std::tuple<T...>& values) {
    return std::apply([](const T&... value) { return nb::make_tuple(Caster<T>::dump(value)...); }, values);
  }
};

// A function pointer with its type erased, and the code that converts its arguments and its result.
class Callable {
 public:
  using Erased = void (*)();
  using Converter = nb::object (*)(Erased, PyObject* const* arguments);

  Callable(Erased function, Converter call, size_t arity) : function_(function), call_(call), arity_(arity) {}
  template <class Result, class... Parameters>
  Callable(Result (*function)(Parameters...))
      : function_(reinterpret_cast<Erased>(function)),
        call_(Dispatch<Result, std::index_sequence_for<Parameters...>, Parameters...>::call),
        arity_((size_t{0} + ... + (std::is_same_v<Parameters, Caller> ? 0 : 1))) {}
  template <class Lambda>
    requires(std::is_class_v<Lambda> && std::is_empty_v<Lambda>)
  Callable(Lambda lambda) : Callable(+lambda) {}

  size_t arity() const { return arity_; }
  nb::object operator()(PyObject* const* arguments) const { return call_(function_, arguments); }

 private:
  template <class T>
  static decltype(auto) load([[maybe_unused]] PyObject* const* argument) {
    if constexpr (std::is_same_v<T, Caller>) {
      return Caller();
    } else {
      return Caster<T>::load(*argument);
    }
  }

  template <class Result, class Indices, class... Parameters>
  struct Dispatch;
  template <class Result, size_t... I, class... Parameters>
  struct Dispatch<Result, std::index_sequence<I...>, Parameters...> {
    static nb::object call(Erased erased, [[maybe_unused]] PyObject* const* arguments) {
      const auto function = reinterpret_cast<Result (*)(Parameters...)>(erased);
      if constexpr (std::is_void_v<Result>) {
        function(load<std::remove_cvref_t<Parameters>>(arguments + I)...);
        return nb::none();
      } else {
        return Caster<std::remove_cvref_t<Result>>::dump(
            function(load<std::remove_cvref_t<Parameters>>(arguments + I)...));
      }
    }
  };

  Erased function_;
  Converter call_;
  size_t arity_;
};

using BinaryFunction = Array (*)(const ArrayLike&, const ArrayLike&);

// A module or a class that is being filled in. Signatures and docs must outlive it, as literals do.
class Scope {
 public:
  explicit Scope(nb::handle object) : object_(object) {}
  static Scope array() { return Scope(array_type); }

  // In a class, the first parameter is `self`. Special methods such as `__getitem__` work.
  void def(const char* name, const char* signature, const char* doc, const Callable& function);
  void def_property(const char* name, const char* signature, const char* doc, const Callable& getter);
  // Defines `__name__` and `__rname__`, which leave operands that aren't array-like to the other side.
  void def_operator(const char* name, BinaryFunction function);
  // A second name for something already defined here.
  void alias(const char* name, const char* existing);

  nb::handle object() const { return object_; }

 private:
  nb::handle object_;
};

// A static object of this type has `fill` run on import, once `lisse.Array` exists. Many files may fill one submodule
// of `lisse._core`; "" is `lisse._core` itself.
class Registration {
 public:
  Registration(const char* submodule, void (*fill)(Scope&)) noexcept;
  static void run_all(nb::module_& core);

 private:
  const char* submodule_;
  void (*fill_)(Scope&);
  const Registration* next_;
};

}  // namespace lisse::python
