#include "lisse/callbacks.h"

#include <cstdio>
#include <cstring>

#include "base/context.h"
#include "lisse/error.h"
#include "primitives/rules.h"
#include "transforms/host_operation.h"

namespace lisse {
namespace {

OperationDefinition calling(const std::string& name, flat::Function function, std::vector<ArrayType> result_types) {
  const auto kernel = [function = std::move(function), name](const std::vector<KernelInput>& in,
                                                             const std::vector<KernelOutput>& out) {
    // The callback may keep its arguments, so they are copied out of the program's memory.
    Arrays arguments;
    for (const KernelInput& operand : in) arguments.push_back(Array::from_bytes(operand.type, operand.bytes));
    const Arrays results = [&] {
      const LocationScope own_lines({});
      return function(arguments);
    }();
    std::vector<ArrayType> types;
    for (const KernelOutput& result : out) types.push_back(result.type);
    require_results(results, types, "the function given to " + name);
    for (size_t i = 0; i < out.size(); ++i) {
      if (out[i].size() > 0) std::memcpy(out[i].bytes, results[i].data(), types[i].nbytes());
    }
  };
  return {name, [types = std::move(result_types)](const std::vector<ArrayType>&) { return types; }, kernel};
}

void append_elements(std::string& text, const std::byte*& data, const ArrayType& type, int64_t axis) {
  if (axis == type.ndim()) {
    text += to_string(Scalar::load(type.dtype, data));
    data += itemsize(type.dtype);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < type.shape[axis].value(); ++i) {
    if (i > 0) text += ' ';
    append_elements(text, data, type, axis + 1);
  }
  text += ']';
}

}  // namespace

Arrays pure_callback(flat::Function callback, std::vector<ArrayType> result_types, const Arrays& arguments,
                     VmapMethod vmap_method, Caller /*caller*/) {
  OperationDefinition definition = calling("pure_callback", callback, result_types);
  if (vmap_method != VmapMethod::kSequential) {
    definition.batch = [callback = std::move(callback), types = std::move(result_types), vmap_method](
                           Arrays operands, const Mask& mapped, Dim size) {
      for (size_t i = 0; i < operands.size(); ++i) {
        if (mapped[i] || vmap_method == VmapMethod::kVectorized) continue;
        operands[i] = lax::broadcast(operands[i], {vmap_method == VmapMethod::kExpandDims ? Dim(1) : size});
      }
      return pure_callback(callback, batched_types(types, size), operands, vmap_method);
    };
  }
  return Operation(std::move(definition))(arguments);
}

void debug::callback(std::function<void(const Arrays&)> function, const Arrays& arguments, Caller /*caller*/) {
  const auto without_results = [function = std::move(function)](const Arrays& values) {
    function(values);
    return Arrays();
  };
  OperationDefinition definition = calling("debug.callback", without_results, {});
  definition.has_effect = true;
  Operation(std::move(definition))(arguments);
}

void debug::print(const std::string& format, const Arrays& arguments, Caller /*caller*/) {
  std::vector<std::string> pieces;
  size_t start = 0;
  for (size_t blank = 0; (blank = format.find("{}", start)) != std::string::npos; start = blank + 2) {
    pieces.push_back(format.substr(start, blank - start));
  }
  if (pieces.size() != arguments.size()) {
    throw ValueError(fmt::format("debug::print got {} arrays for the format \"{}\"", arguments.size(), format));
  }
  const auto write = [pieces, end = format.substr(start) + '\n'](const Arrays& values) {
    std::string line;
    for (size_t i = 0; i < values.size(); ++i) {
      const auto* data = static_cast<const std::byte*>(values[i].data());
      append_elements(line += pieces[i], data, values[i].type(), 0);
    }
    line += end;
    std::fwrite(line.data(), 1, line.size(), stdout);
    std::fflush(stdout);
  };
  callback(write, arguments);
}

}  // namespace lisse
