// The Python object behind Scope::def: it matches arguments to parameters and calls a Callable.
#include <Python.h>
#include <structmember.h>

#include <memory>

#include "base/format.h"
#include "bind.h"
#include "errors.h"
#include "setup.h"

namespace lisse::python {
namespace {

constexpr size_t kMostParameters = 24;

// A signature, read by Python's own parser on the function's first call.
struct Parameters {
  Parameters(const std::string& name, const char* signature);

  nb::object prototype;  // a function with this signature and no body
  struct Parameter {
    nb::object name, fallback;  // the fallback is null if the argument is required
  };
  std::vector<Parameter> list;  // in the order written, with *args and **kwargs
  size_t positional_only = 0, positional = 0;
  bool has_args = false, has_kwargs = false;
};

Parameters::Parameters(const std::string& name, const char* signature) {
  nb::dict scope;
  scope["np"] = nb::module_::import_("numpy");
  const std::string source = fmt::format("from __future__ import annotations\ndef {}{}: pass", name, signature);
  checked(PyRun_String(source.c_str(), Py_file_input, scope.ptr(), scope.ptr()));
  prototype = scope[name.c_str()];

  const nb::object code = prototype.attr("__code__"), names = code.attr("co_varnames");
  const nb::object defaults = prototype.attr("__defaults__"), keyword_defaults = prototype.attr("__kwdefaults__");
  const auto* layout = reinterpret_cast<PyCodeObject*>(code.ptr());
  positional_only = layout->co_posonlyargcount;
  positional = layout->co_argcount;
  has_args = (layout->co_flags & CO_VARARGS) != 0;
  has_kwargs = (layout->co_flags & CO_VARKEYWORDS) != 0;
  const size_t required = positional - (defaults.is_none() ? 0 : nb::len(defaults));
  const size_t named = positional + layout->co_kwonlyargcount;
  for (size_t i = 0; i < positional; ++i) {
    list.push_back({names[i], i < required ? nb::object() : nb::object(defaults[i - required])});
  }
  if (has_args) list.push_back({names[named], {}});
  for (size_t i = positional; i < named; ++i) {
    const nb::object keyword = names[i];
    list.push_back({keyword, keyword_defaults.is_none()
                                 ? nb::object()
                                 : nb::borrow(PyDict_GetItem(keyword_defaults.ptr(), keyword.ptr()))});
  }
  if (has_kwargs) list.push_back({names[named + (has_args ? 1 : 0)], {}});
}

class Function {
 public:
  Function(std::string name, const char* signature, const Callable& callable)
      : name_(std::move(name)), signature_(signature), callable_(callable) {}

  const char* signature() const { return signature_; }

  const Parameters& parameters() {
    if (parameters_ != nullptr) return *parameters_;
    auto parsed = std::make_unique<Parameters>(name_, signature_);
    if (parsed->list.size() != callable_.arity() || callable_.arity() > kMostParameters) {
      throw InternalError(
          fmt::format("{}{} is bound to a function of {} parameters", name_, signature_, callable_.arity()));
    }
    if (parameters_ == nullptr) parameters_ = std::move(parsed);  // another thread may have come first
    return *parameters_;
  }

  nb::object call(PyObject* const* arguments, size_t count, PyObject* keywords) {
    const Parameters& p = parameters();
    if (keywords == nullptr && count == p.positional && count == p.list.size()) return invoke(arguments);

    PyObject* slots[kMostParameters];
    nb::object args, kwargs;
    for (size_t i = 0; i < p.list.size(); ++i) slots[i] = i < count && i < p.positional ? arguments[i] : nullptr;
    bool matches = p.has_args || count <= p.positional;
    if (p.has_args) {
      args = checked(PyTuple_New(static_cast<Py_ssize_t>(count > p.positional ? count - p.positional : 0)));
      for (size_t i = p.positional; i < count; ++i) {
        PyTuple_SET_ITEM(args.ptr(), i - p.positional, Py_NewRef(arguments[i]));
      }
      slots[p.positional] = args.ptr();
    }
    if (p.has_kwargs) slots[p.list.size() - 1] = (kwargs = nb::dict()).ptr();
    for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
      PyObject* keyword = PyTuple_GET_ITEM(keywords, k);
      const size_t slot = find(keyword);
      if (slot < p.list.size() && slots[slot] == nullptr) {
        slots[slot] = arguments[count + k];
      } else if (slot == p.list.size() && p.has_kwargs) {
        kwargs[nb::handle(keyword)] = nb::handle(arguments[count + k]);
      } else {
        matches = false;
      }
    }
    for (size_t i = 0; i < p.list.size(); ++i) {
      if (slots[i] == nullptr) slots[i] = p.list[i].fallback.ptr();
      matches = matches && slots[i] != nullptr;
    }
    if (matches) return invoke(slots);
    checked(PyObject_Vectorcall(p.prototype.ptr(), arguments, count, keywords));  // raises Python's usual TypeError
    throw DTypeError(fmt::format("the arguments don't match {}{}", name_, signature_));
  }

 private:
  // The parameter that a keyword names, or the number of parameters.
  size_t find(PyObject* keyword) const {
    const auto& list = parameters_->list;
    for (size_t i = parameters_->positional_only; i < list.size(); ++i) {
      if (list[i].name.ptr() == keyword) return i;
    }
    for (size_t i = parameters_->positional_only; i < list.size(); ++i) {
      if (PyUnicode_Compare(list[i].name.ptr(), keyword) == 0) return i;
    }
    return list.size();
  }

  nb::object invoke(PyObject* const* slots) const {
    try {
      return callable_(slots);
    } catch (const WrongType& error) {
      std::string place;
      for (size_t i = 0; i < callable_.arity() && place.empty(); ++i) {
        if (slots[i] == error.object) place = fmt::format(" for `{}`", to_text(parameters_->list[i].name));
      }
      const bool is_stray_size = place == " for `dtype`" && error.got.starts_with("int ");
      throw DTypeError(fmt::format("{} needs {}{}, but got {}", name_, error.expected, place, error.got),
                       {.hint = is_stray_size ? "a shape is one tuple, as in zeros((2, 3))" : ""});
    }
  }

  std::string name_;
  const char* signature_;
  Callable callable_;
  std::unique_ptr<Parameters> parameters_;
};

struct FunctionObject {
  PyObject base;
  vectorcallfunc vectorcall;
  PyObject* attributes;  // __name__, __doc__ and the like
  PyObject* weak_references;
  Function* function;
};

PyTypeObject* function_type = nullptr;

Function& function_of(PyObject* self) { return *reinterpret_cast<FunctionObject*>(self)->function; }

PyObject* call(PyObject* self, PyObject* const* arguments, size_t flags, PyObject* keywords) {
  return guarded([&] { return function_of(self).call(arguments, PyVectorcall_NARGS(flags), keywords); });
}

PyObject* bind_to_instance(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr || instance == Py_None ? Py_NewRef(self) : PyMethod_New(self, instance);
}

PyObject* function_repr(PyObject* self) {
  return guarded([&] { return nb::str("<function {}>").format(nb::handle(self).attr("__qualname__")); });
}

// Pickle and copy take a name to mean the object itself.
PyObject* reduce_function(PyObject* self, PyObject* /*unused*/) { return PyObject_GetAttrString(self, "__qualname__"); }

PyObject* get_signature(PyObject* self, void* /*unused*/) {
  return guarded(
      [&] { return nb::module_::import_("inspect").attr("signature")(function_of(self).parameters().prototype); });
}

PyObject* get_declaration(PyObject* self, void* /*unused*/) {
  return PyUnicode_FromString(function_of(self).signature());
}

// Functions are never freed, like the module that holds them.
nb::object make_function(nb::handle scope, const char* name, const char* signature, const char* doc,
                         const Callable& callable) {
  nb::object self = checked(PyType_GenericAlloc(function_type, 0));
  self.inc_ref();
  auto* object = reinterpret_cast<FunctionObject*>(self.ptr());
  object->vectorcall = call;
  object->function = new Function(name, signature, callable);
  self.attr("__name__") = name;
  self.attr("__doc__") = doc;
  self.attr("__module__") = scope.attr(scope.is_type() ? "__module__" : "__name__");
  self.attr("__qualname__") = scope.is_type() ? nb::str("{}.{}").format(scope.attr("__name__"), name) : nb::str(name);
  return self;
}

template <bool Reflected>
nb::object apply_operator(Callable::Erased function, PyObject* const* operands) {
  if (!is_array_like(operands[1])) return nb::borrow(Py_NotImplemented);
  return wrap(reinterpret_cast<BinaryFunction>(function)(to_array_like(operands[Reflected ? 1 : 0]),
                                                         to_array_like(operands[Reflected ? 0 : 1])));
}

}  // namespace

void create_function_type(nb::module_& core) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", T_PYSSIZET, offsetof(FunctionObject, vectorcall), READONLY, nullptr},
      {"__dictoffset__", T_PYSSIZET, offsetof(FunctionObject, attributes), READONLY, nullptr},
      {"__weaklistoffset__", T_PYSSIZET, offsetof(FunctionObject, weak_references), READONLY, nullptr},
      {}};
  static PyGetSetDef properties[] = {{"__signature__", get_signature, nullptr, nullptr, nullptr},
                                     {"_declaration", get_declaration, nullptr, nullptr, nullptr},
                                     {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce_function, METH_NOARGS, nullptr}, {}};
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind_to_instance)},
                         {Py_tp_repr, reinterpret_cast<void*>(function_repr)},
                         {Py_tp_members, members},
                         {Py_tp_getset, properties},
                         {Py_tp_methods, methods},
                         {}};
  PyType_Spec spec{"lisse._core.Function", sizeof(FunctionObject), 0,
                   Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                       Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                   slots};
  function_type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)).release().ptr());
  core.attr("Function") = nb::handle(function_type);
}

void Scope::def(const char* name, const char* signature, const char* doc, const Callable& function) {
  nb::setattr(object_, nb::str(name), make_function(object_, name, signature, doc, function));
}

void Scope::def_property(const char* name, const char* signature, const char* doc, const Callable& getter) {
  const nb::handle property(&PyProperty_Type);
  nb::setattr(object_, nb::str(name), property(make_function(object_, name, signature, doc, getter)));
}

void Scope::def_operator(const char* name, BinaryFunction function) {
  constexpr const char* kSignature = "(self, other: ArrayLike, /) -> Array";
  const auto erased = reinterpret_cast<Callable::Erased>(function);
  def(fmt::format("__{}__", name).c_str(), kSignature, "", {erased, apply_operator<false>, 2});
  def(fmt::format("__r{}__", name).c_str(), kSignature, "", {erased, apply_operator<true>, 2});
}

void Scope::alias(const char* name, const char* existing) {
  nb::setattr(object_, nb::str(name), nb::getattr(object_, nb::str(existing)));
}

}  // namespace lisse::python
