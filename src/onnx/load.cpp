// The public face of an imported model: its ports, its parameters, and the checks of a call.
#include <fcntl.h>

#include <algorithm>
#include <set>

#include "base/context.h"
#include "base/format.h"
#include "io/formats.h"
#include "lisse/detail/jit_cache.h"
#include "lisse/flat.h"
#include "lisse/onnx.h"
#include "lisse/operators.h"
#include "onnx/program.h"

namespace lisse::onnx {
namespace {

struct Parameter {
  std::string name;
  ArrayType type;
  Slot slot;
};

bool is_name_part(char c) {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

// Gives each size that isn't fixed a name that a Dim can have. Sizes share one only if the file says so.
class SizeNamer {
 public:
  Port port_of(const proto::ValueInfo& info) {
    Port port{info.name, dtype_of(info.type.element), {}};
    if (!info.type.shape) return port;
    Shape& shape = port.shape.emplace();
    for (const proto::Dimension& dimension : *info.type.shape) {
      if (dimension.size) {
        shape.push_back(*dimension.size);
      } else if (std::ranges::none_of(dimension.name, is_name_part) || dimension.name == "None") {
        // A name such as "?" stands for any size, and not for the same one everywhere.
        shape.push_back(new_size(fmt::format("{}_{}", info.name.substr(0, 100), shape.size())));
      } else {
        const auto [entry, is_new] = by_name_.try_emplace(dimension.name);
        shape.push_back(is_new ? entry->second = new_size(dimension.name.substr(0, 100)) : entry->second);
      }
    }
    return port;
  }

 private:
  Dim new_size(std::string name) {
    std::ranges::replace_if(name, std::not_fn(is_name_part), '_');
    if (name[0] >= '0' && name[0] <= '9') name.insert(0, 1, '_');
    while (!taken_.insert(name).second) name += fmt::format("_{}", taken_.size());
    return Dim::named(name);
  }

  std::map<std::string_view, Dim> by_name_;
  std::set<std::string> taken_;
};

// Whether arrays of one dtype may stand for the other. Lisse narrows 64-bit data unless it is told not to.
bool is_same_kind(DType a, DType b) {
  return is_integer(a) == is_integer(b) && is_floating(a) == is_floating(b) && is_complex(a) == is_complex(b) &&
         (a == bool_) == (b == bool_);
}

// The sizes that a call's inputs give to names, and which input gave each.
class NamedSizes {
 public:
  void match(const Port& port, const Array& input) {
    if (!port.shape) return;
    const Shape& declared = *port.shape;
    const auto refuse = [&](const std::string& detail) {
      throw ShapeError(
          fmt::format("the input {} must have shape {}, but got {}", io::quoted(port.name), declared, input.type()),
          {.detail = detail});
    };
    if (declared.size() != input.shape().size()) refuse(fmt::format("it needs {} axes", declared.size()));
    for (size_t axis = 0; axis < declared.size(); ++axis) {
      const Dim size = input.shape()[axis];
      if (declared[axis].is_static()) {
        if (size != declared[axis]) refuse(fmt::format("the model fixes axis {} at {}", axis, declared[axis]));
        continue;
      }
      const auto& [earlier, other] = sizes_.try_emplace(declared[axis].hash(), size, &port).first->second;
      if (size != earlier)
        refuse(fmt::format("{} is {} here, but {} in {}", declared[axis], size, earlier, io::quoted(other->name)));
    }
  }

 private:
  std::map<size_t, std::pair<Dim, const Port*>> sizes_;
};

}  // namespace

struct Function::State {
  Program program;
  std::vector<Parameter> parameters;  // in order of name
  std::vector<Port> inputs, outputs;
  std::map<std::string, std::string> metadata;
  mutable detail::JitCache cache{"onnx"};

  void check_names(const Parameters& given) const {
    if (std::ranges::equal(given, parameters, {}, &Parameters::value_type::first, &Parameter::name)) return;
    Parameters extra = given;
    for (const Parameter& parameter : parameters) {
      if (extra.erase(parameter.name) == 0)
        throw TreeError(fmt::format("the model's parameter {} is missing", io::quoted(parameter.name)));
    }
    throw TreeError(fmt::format("the model has no parameter {}", io::quoted(extra.begin()->first)));
  }

  // The arguments are the parameters, the inputs, and perhaps a key.
  Arrays trace(const Arrays& arguments) const {
    const bool has_key = arguments.size() > parameters.size() + inputs.size();
    Frame frame(program, has_key ? arguments.back() : Array());
    auto next = arguments.begin();
    for (const Parameter& parameter : parameters) {
      const Array& given = *next++;
      if (given.shape() != parameter.type.shape || !is_same_kind(given.dtype(), parameter.type.dtype)) {
        throw ShapeError(fmt::format("the parameter {} must be {}, but got {}", io::quoted(parameter.name),
                                     parameter.type, given.type()));
      }
      frame.values[parameter.slot] = cast(given, {parameter.type.dtype});
    }
    NamedSizes sizes;
    Values values;
    for (const Port& port : inputs) {
      const Array& given = *next++;
      const DType dtype = port.dtype.value_or(given.dtype());
      if (!is_same_kind(given.dtype(), dtype) && !(given.weak() && is_inexact(dtype) && !is_complex(given.dtype()))) {
        throw DTypeError(
            fmt::format("the input {} must hold {}, but got {}", io::quoted(port.name), dtype, given.type()));
      }
      sizes.match(port, given);
      values.emplace_back(cast(given, {dtype}));
    }
    return arrays_of(frame.run(program.main, values));
  }
};

Arrays Function::operator()(const Parameters& parameters, const Arrays& inputs, const Array& key,
                            Caller /*caller*/) const {
  if (inputs.size() != state_->inputs.size()) {
    const auto name_of = [](const Port& port) { return io::quoted(port.name); };
    throw ValueError(fmt::format("the model takes {} inputs, but got {}", state_->inputs.size(), inputs.size()),
                     {.detail = state_->inputs.empty() ? "" : "they are " + join(state_->inputs, ", ", name_of)});
  }
  state_->check_names(parameters);
  Arrays arguments;
  for (const auto& [name, array] : parameters) arguments.push_back(array);
  arguments.insert(arguments.end(), inputs.begin(), inputs.end());
  if (!key.is_null()) arguments.push_back(key);
  const auto trace = [&](const Arrays& traced) { return detail::JitCache::Result{state_->trace(traced), nullptr}; };
  return state_->cache.call(trace, {}, arguments, {}).leaves;
}

const std::vector<Port>& Function::inputs() const { return state_->inputs; }
const std::vector<Port>& Function::outputs() const { return state_->outputs; }
const std::map<std::string, std::string>& Function::metadata() const { return state_->metadata; }

namespace {

Model import_model(const proto::Bytes& bytes, const std::string& source, const std::string& path) {
  const proto::Model model = proto::decode(bytes, source);
  const auto state = std::make_shared<Function::State>();
  Program& program = state->program = link(model, source, path);
  const std::vector<bool> is_constant = mark_wanted(program);
  Parameters parameters;
  for (const auto& [name, slot] : program.initializers) {
    const Array array = program.constants[slot].array();
    // Exporters write a formula's constants as scalars, and training must not move them.
    if (!is_inexact(array.dtype()) || array.ndim() == 0 || is_constant[slot]) continue;
    program.constants[slot] = {};
    state->parameters.push_back({name, array.type(), slot});
    parameters.emplace(name, array);
  }
  SizeNamer namer;
  for (const proto::ValueInfo& input : model.graph.inputs) {
    if (!program.initializers.contains(input.name)) state->inputs.push_back(namer.port_of(input));
  }
  for (const proto::ValueInfo& output : model.graph.outputs) state->outputs.push_back(namer.port_of(output));
  state->metadata = {model.metadata.begin(), model.metadata.end()};
  return {Function(state), std::move(parameters)};
}

}  // namespace

Model load(const std::string& path, Caller /*caller*/) {
  const BlockingScope blocking;
  const io::Descriptor file(path, O_RDONLY);
  if (file.size() > proto::kMaxFileBytes) {
    throw FileError(fmt::format("'{}' has {} bytes, and an ONNX file holds at most 2 GiB", path, file.size()),
                    {.hint = "a larger model keeps its weights in external data"});
  }
  return import_model(proto::Bytes::holding(file.read(0, file.size())), "'" + path + "'", path);
}

Model parse(std::string_view bytes, Caller /*caller*/) {
  const BlockingScope blocking;
  return import_model({bytes}, "the model", {});
}

}  // namespace lisse::onnx
