#include "jit/run.h"

#include "compiler/compile.h"
#include "ir/stored.h"
#include "jit/sharded_run.h"
#include "transforms/masks.h"

namespace lisse {

const Executable& executable_of(const GraphPtr& graph, const Mask& donated, std::string_view name) {
  return *graph->derived<Executable>("executable" + to_string(donated), [&] { return compile(graph, donated, name); });
}

Arrays run(const Executable& executable, Inputs arguments, const Mask& donated) {
  Executable::Buffers buffers;
  buffers.reserve(arguments.size() + executable.constants.size() + executable.results.size() + 1);
  for (const Array& argument : arguments) buffers.push_back(buffer_of(argument));
  // An array that is passed twice now has two handles in `buffers`, so it won't be overwritten.
  for (size_t i = 0; i < donated.size(); ++i) {
    if (donated[i] && !arguments[i].is_donated()) donate(arguments[i]);
  }
  executable.run(buffers);
  Arrays outputs;
  outputs.reserve(executable.outputs.size());
  for (const auto& [type, buffer] : executable.outputs) outputs.push_back(stored_array(type, buffers[buffer]));
  return outputs;
}

Arrays run(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name) {
  if (is_sharded(*graph, arguments)) return run_sharded(graph, arguments, donated, name);
  return run(executable_of(graph, donated, name), arguments, donated);
}

}  // namespace lisse
