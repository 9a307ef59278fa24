#include "tree_node.h"

#include <bit>
#include <unordered_map>

#include "base/format.h"
#include "base/hash.h"

namespace lisse::python {
namespace {

using Form = NodeKind::Form;

constexpr int kDeepestComparison = 200;

std::unordered_map<PyObject*, TreeClass>& tree_classes() {
  static auto& classes = *new std::unordered_map<PyObject*, TreeClass>;
  return classes;
}

bool is_named_tuple(nb::handle type) {
  return PyType_FastSubclass(reinterpret_cast<PyTypeObject*>(type.ptr()), Py_TPFLAGS_TUPLE_SUBCLASS) &&
         nb::hasattr(type, "_fields");
}

// Given that a == b, whether they also have the same types, and the same signs of zero, all the way down.
bool alike(nb::handle a, nb::handle b, int depth = 0) {
  if (a.is(b)) return true;
  if (!a.type().is(b.type()) || depth == kDeepestComparison) return false;
  if (PyUnicode_Check(a.ptr()) || PyLong_Check(a.ptr())) return true;
  if (PyFloat_Check(a.ptr())) return std::bit_cast<uint64_t>(to_double(a)) == std::bit_cast<uint64_t>(to_double(b));
  if (is_number(a) || is_numpy(a)) return repr_of(a) == repr_of(b);
  if (PyTuple_Check(a.ptr()) || PyList_Check(a.ptr())) {
    const nb::tuple first = to_tuple(a), second = to_tuple(b);
    if (first.size() != second.size()) return false;
    for (size_t i = 0; i < first.size(); ++i) {
      if (!alike(first[i], second[i], depth + 1)) return false;
    }
    return true;
  }
  if (PyDict_Check(a.ptr())) return alike(checked(PyDict_Items(a.ptr())), checked(PyDict_Items(b.ptr())), depth + 1);
  if (PyAnySet_Check(a.ptr())) {
    nb::dict members;  // finds the member of b that equals each one of a
    for (const nb::handle member : b) members[member] = member;
    for (const nb::handle member : a) {
      if (!members.contains(member) || !alike(member, members[member], depth + 1)) return false;
    }
    return true;
  }
  if (nb::hasattr(a.type(), "__dataclass_fields__")) {
    for (const nb::handle field : nb::module_::import_("dataclasses").attr("fields")(a)) {
      const nb::object name = field.attr("name");
      if (to_bool(field.attr("compare")) && !alike(a.attr(name), b.attr(name), depth + 1)) return false;
    }
  }
  return true;
}

nb::object make_tuple(const nb::object* items, size_t count) {
  nb::object tuple = checked(PyTuple_New(static_cast<Py_ssize_t>(count)));
  for (size_t i = 0; i < count; ++i) PyTuple_SET_ITEM(tuple.ptr(), i, Py_NewRef(items[i].ptr()));
  return tuple;
}

// The attributes of `object` that names[first], names[first + 1], ... name.
nb::object attributes(nb::handle object, nb::handle names, Py_ssize_t first) {
  nb::object values = checked(PyTuple_New(PyTuple_GET_SIZE(names.ptr()) - first));
  for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(values.ptr()); ++i) {
    const nb::handle name = PyTuple_GET_ITEM(names.ptr(), first + i);
    PyTuple_SET_ITEM(values.ptr(), i, nb::getattr(object, name).release().ptr());
  }
  return values;
}

// The (children, data) that a user's flatten function gives.
std::pair<nb::object, nb::object> call_flatten(nb::handle function, nb::handle object) {
  const nb::object result = function(object);
  if (!PyTuple_Check(result.ptr()) || nb::len(result) != 2 || !nb::iterable::check_(nb::object(result[0]))) {
    throw TreeError(fmt::format("the flatten function of {} must return (children, data), but gave {}",
                                Py_TYPE(object.ptr())->tp_name, describe(result)));
  }
  return {to_tuple(result[0]), result[1]};
}

// Instances of one of the key classes of lisse.tree_util.
nb::object make_keys(const char* key_class, nb::handle values) {
  const nb::object make = nb::module_::import_("lisse._tree_keys").attr(key_class);
  nb::list keys;
  for (const nb::handle value : values) keys.append(make(value));
  return keys;
}

nb::object range(size_t count) { return nb::handle(&PyRange_Type)(count); }

}  // namespace

const TreeClass* find_tree_class(nb::handle type) {
  const auto found = tree_classes().find(type.ptr());
  return found == tree_classes().end() ? nullptr : &found->second;
}

void register_tree_class(nb::handle type, TreeClass entry) {
  if (!type.is_type()) throw WrongType("a class", type);
  if (find_tree_class(type) != nullptr || (is_container_type(type) && !is_named_tuple(type)) || type.is(array_type)) {
    throw ValueError(fmt::format("{} already has a meaning in trees, and can't be registered again", repr_of(type)));
  }
  tree_classes().emplace(type.inc_ref().ptr(), std::move(entry));
}

bool is_container_type(nb::handle type) {
  return type.is(&PyTuple_Type) || type.is(&PyList_Type) || type.is(&PyDict_Type) || type.is(Py_TYPE(Py_None)) ||
         find_tree_class(type) != nullptr || (type.is_type() && is_named_tuple(type));
}

NodeKind::NodeKind(Form form, nb::handle type, nb::object data, size_t children, bool exact)
    : form_(form),
      exact_(exact),
      type_(nb::borrow(type)),
      data_(std::move(data)),
      children_(children),
      hash_(reinterpret_cast<size_t>(type.ptr())) {
  if (form != Form::kDict && !exact) return;
  const Py_hash_t data_hash = PyObject_Hash(data_.ptr());
  if (data_hash == -1) {
    // The data of a registered class needn't have a hash.
    if (form != Form::kRegistered || PyErr_ExceptionMatches(PyExc_TypeError) == 0) throw nb::python_error();
    PyErr_Clear();
  }
  hash_ = hash_combine(hash_, data_hash);
}

NodeKind::~NodeKind() {
  const PyGILState_STATE state = PyGILState_Ensure();  // a cache may drop an entry while it compiles
  type_.reset();
  data_.reset();
  PyGILState_Release(state);
}

NodeKind::Pointer NodeKind::plain(Form form) {
  static const NodeKind* const kinds[] = {new NodeKind(Form::kNone, Py_TYPE(Py_None), nb::none(), 0, false),
                                          new NodeKind(Form::kTuple, &PyTuple_Type, nb::none(), 0, false),
                                          new NodeKind(Form::kList, &PyList_Type, nb::none(), 0, false)};
  return {Pointer(), kinds[static_cast<int>(form)]};  // owns nothing, so copies count nothing
}

NodeKind::Pointer NodeKind::constant(nb::handle value, bool exact) {
  return std::make_shared<NodeKind>(Form::kStatic, value.type(), nb::borrow(value), 0, exact);
}

nb::object NodeKind::build(const nb::object* children, size_t count) const {
  switch (form_) {
    case Form::kNone:
    case Form::kStatic: return data_;
    case Form::kTuple: return make_tuple(children, count);
    case Form::kNamedTuple: return checked(PyObject_CallObject(type_.ptr(), make_tuple(children, count).ptr()));
    case Form::kList: {
      nb::object list = checked(PyList_New(static_cast<Py_ssize_t>(count)));
      for (size_t i = 0; i < count; ++i) PyList_SET_ITEM(list.ptr(), i, Py_NewRef(children[i].ptr()));
      return list;
    }
    case Form::kDict: {
      nb::dict dict;
      for (size_t i = 0; i < count; ++i) dict[nb::handle(PyTuple_GET_ITEM(data_.ptr(), i))] = children[i];
      return dict;
    }
    case Form::kRegistered: break;
  }
  const TreeClass& entry = *find_tree_class(type_);
  if (entry.unflatten.is_valid()) return entry.unflatten(data_, make_tuple(children, count));
  SmallVector<PyObject*, 16> values;
  for (size_t i = 0; i < count; ++i) values.push_back(children[i].ptr());
  for (const nb::handle value : nb::borrow<nb::tuple>(data_)) values.push_back(value.ptr());
  if (values.size() != nb::len(entry.fields)) {
    throw TreeError(fmt::format("{} has {} fields, not {}", repr_of(type_), nb::len(entry.fields), values.size()));
  }
  return checked(PyObject_Vectorcall(type_.ptr(), values.data(), 0, values.empty() ? nullptr : entry.fields.ptr()));
}

nb::object NodeKind::keys(nb::handle container, size_t count) const {
  if (form_ == Form::kDict) return make_keys("DictKey", data_);
  if (form_ == Form::kNamedTuple) return make_keys("GetAttrKey", type_.attr("_fields"));
  if (form_ != Form::kRegistered) return make_keys("SequenceKey", range(count));
  const TreeClass& entry = *find_tree_class(type_);
  if (entry.data_fields.is_valid()) return make_keys("GetAttrKey", entry.data_fields);
  if (!entry.flatten_with_keys.is_valid()) return make_keys("FlattenedIndexKey", range(count));
  nb::list keys;
  for (const nb::handle pair : call_flatten(entry.flatten_with_keys, container).first) keys.append(pair[0]);
  if (keys.size() != count) {
    throw TreeError(fmt::format("{} flattens to {} children, but to {} keys", repr_of(type_), count, keys.size()));
  }
  return keys;
}

bool NodeKind::equals(const TreeNodeKind& other_kind) const {
  const auto& other = static_cast<const NodeKind&>(other_kind);  // Python's trees hold no other kind
  if (form_ != other.form_ || !type_.is(other.type_)) return false;
  try {
    return data_.equal(other.data_) && (!exact_ || alike(data_, other.data_));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    throw TreeError(fmt::format("the static data of {} can't be compared", repr_of(type_)),
                    {.detail = fmt::format("== on {} raised {}", python::describe(data_), repr_of(error.value())),
                     .hint = "arrays belong among a node's children"});
  }
}

std::string NodeKind::describe(const std::vector<std::string>& children) const {
  const bool named = form_ == Form::kNamedTuple || (form_ == Form::kRegistered && find_tree_class(type_)->fields);
  const nb::object names = !named                       ? data_
                           : form_ == Form::kNamedTuple ? nb::getattr(type_, "_fields")
                                                        : find_tree_class(type_)->fields;
  std::vector<std::string> items = children;
  if (named && form_ == Form::kRegistered) {
    for (const nb::handle value : data_) items.push_back(repr_of(value));
  }
  std::string text;
  for (size_t i = 0; i < items.size(); ++i) {
    text += (i == 0 ? "" : ", ") + (named                  ? to_text(names[i]) + "="
                                    : form_ == Form::kDict ? repr_of(names[i]) + ": "
                                                           : "");
    text += items[i];
  }
  switch (form_) {
    case Form::kNone:
    case Form::kStatic: return repr_of(data_);
    case Form::kTuple: return "(" + text + (children.size() == 1 ? ",)" : ")");
    case Form::kList: return "[" + text + "]";
    case Form::kDict: return "{" + text + "}";
    default:
      return fmt::format("{}{}({})", to_text(type_.attr("__name__")),
                         named || data_.is_none() ? "" : "[" + repr_of(data_) + "]", text);
  }
}

std::string NodeKind::step(size_t child) const {
  if (form_ == Form::kTuple || form_ == Form::kList) return fmt::format("[{}]", child);
  try {
    // A registered class may give its keys only from an instance.
    const bool needs_instance = form_ == Form::kRegistered && find_tree_class(type_)->flatten_with_keys;
    const std::vector<nb::object> blanks(children_, nb::none());
    const nb::object container = needs_instance ? build(blanks.data(), children_) : nb::none();
    return to_text(nb::str(nb::object(keys(container, children_)[child])));
  } catch (const nb::python_error&) {
    return fmt::format("[<flat index {}>]", child);
  }
}

nb::object sorted_keys(nb::handle dict) {
  const nb::object keys = checked(PyDict_Keys(dict.ptr()));
  if (PyList_Sort(keys.ptr()) == 0) return to_tuple(keys);
  const nb::python_error error;
  throw TreeError(fmt::format("the keys of a dict in a tree must be sortable, but they are {}", describe(keys)),
                  {.detail = repr_of(error.value()), .hint = "an OrderedDict keeps its own order"});
}

OpenedNode open_node(nb::handle object, bool exact) {
  const nb::handle type = object.type();
  if (type.is(array_type)) return {};
  if (type.is(&PyTuple_Type)) return {NodeKind::plain(Form::kTuple), nb::borrow(object)};
  if (type.is(&PyList_Type)) return {NodeKind::plain(Form::kList), nb::borrow(object)};
  if (object.is_none()) return {NodeKind::plain(Form::kNone), nb::tuple()};

  const auto node = [&](Form form, nb::object children, nb::object data) -> OpenedNode {
    const size_t count = PyTuple_GET_SIZE(children.ptr());
    return {std::make_shared<NodeKind>(form, type, std::move(data), count, exact), std::move(children)};
  };
  if (type.is(&PyDict_Type)) {
    nb::object keys = sorted_keys(object);
    nb::object values = checked(PyTuple_New(PyTuple_GET_SIZE(keys.ptr())));
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(keys.ptr()); ++i) {
      PyObject* value = PyObject_GetItem(object.ptr(), PyTuple_GET_ITEM(keys.ptr(), i));
      PyTuple_SET_ITEM(values.ptr(), i, checked(value).release().ptr());
    }
    return node(Form::kDict, std::move(values), std::move(keys));
  }
  if (const TreeClass* entry = find_tree_class(type)) {
    if (entry->fields.is_valid()) {
      return node(Form::kRegistered, attributes(object, entry->data_fields, 0),
                  attributes(object, entry->fields, PyTuple_GET_SIZE(entry->data_fields.ptr())));
    }
    auto [children, data] = call_flatten(entry->flatten, object);
    return node(Form::kRegistered, std::move(children), std::move(data));
  }
  if (is_named_tuple(type)) return node(Form::kNamedTuple, nb::borrow(object), nb::none());
  return {};
}

int visit_references(const TreeDef& tree, visitproc visit, void* argument) {
  for (const TreeDef::Node& node : tree.nodes()) {
    if (node.kind.use_count() != 1) continue;  // a shared kind's references would be counted more than once
    for (const nb::handle object : {NodeKind::of(node.kind).type(), NodeKind::of(node.kind).data()}) {
      if (const int result = visit(object.ptr(), argument); result != 0) return result;
    }
  }
  return 0;
}

}  // namespace lisse::python
