// The transforms, on functions from a list of arrays to a list of arrays. The forms that take trees, in C++ and in
// Python, flatten their arguments and call these.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "lisse/array.h"
#include "lisse/tree_def.h"

namespace lisse::flat {

using Function = std::function<Arrays(const Arrays&)>;

struct Duals {
  Arrays primals, tangents;
};
// The results of f, and their derivatives along `tangents`. A null tangent stands for zeros.
Duals jvp(const Function& f, const Arrays& primals, const Arrays& tangents);

struct Linearized {
  Arrays outputs;
  Function linear;  // takes null arrays for zeros, and may be called many times
  // The traced values that `linear` holds, and `linear` with others in their place. Passing the residuals out of a
  // transform, and giving `linear_at` what arrives, lets the derivative outlive that transform.
  Arrays residuals{};
  std::function<Arrays(const Arrays& residuals, const Arrays& tangents)> linear_at{};
};
// `linear` maps tangents of the inputs to tangents of the outputs.
Linearized linearize(const Function& f, const Arrays& primals);
// `linear` maps cotangents of the outputs to cotangents of the inputs.
Linearized vjp(const Function& f, const Arrays& primals);

struct GradOptions {
  bool holomorphic = false;  // the output must then be complex
  bool allow_int = false;    // integer inputs then get a gradient of zeros
};
struct ValueAndGrad {
  Arrays outputs, gradients;
};
// Differentiates the first result of f, which must be a scalar. Any others are passed through.
ValueAndGrad value_and_grad(const Function& f, const Arrays& primals, GradOptions options = {});

// An axis to map over, which may count from the end; or none.
using MappedAxis = std::optional<int64_t>;
struct VmapOptions {
  std::vector<MappedAxis> in_axes;                     // one for each argument
  std::function<std::vector<MappedAxis>()> out_axes;   // one for each result; asked for after f has run
  std::optional<Dim> axis_size{};                      // needed only if no argument is mapped
  std::function<std::string(size_t)> argument_name{};  // for errors
  std::string axis_name{};                             // for lisse/collectives.h
};
Arrays vmap(const Function& f, const Arrays& arguments, const VmapOptions& options);

// The types of f's results. Nothing is computed.
std::vector<ArrayType> eval_shape(const Function& f, const std::vector<ArrayType>& arguments);
// The graph of f, as text.
std::string graph_text(const Function& f, const std::vector<ArrayType>& arguments);

// The traces and compiled code of one jitted function. Safe to call from many threads.
// Comparing or destroying a signature may run the host language's code, which can throw, switch threads, or collect
// garbage and so call `visit`. No lock may be held meanwhile.
class JitCache {
 public:
  struct Result {
    Arrays leaves;
    std::shared_ptr<const void> structure;  // whatever the caller needs to rebuild its results from the leaves
  };
  using TracedFunction = std::function<Result(const Arrays&)>;

  struct Options {
    bool fullgraph = false;  // asking for a traced value is an error, and not a graph break
    // A path in a signature, such as `[1].weight`, as the user would name it. For the log of cache misses.
    std::function<std::string(const std::string& path)> name_of_path{};
  };

  explicit JitCache(std::string name);
  JitCache(std::string name, Options options);
  JitCache(const JitCache&) = delete;
  JitCache& operator=(const JitCache&) = delete;
  ~JitCache();

  // Runs the compiled f, tracing it first unless it has met this signature and these argument types. An f that
  // asks for a traced value is traced on every call, and runs in compiled segments.
  // `signature` holds all else that f's trace depends on: the arguments' structure and their static values.
  // `donated` is empty, or says which arguments the call may overwrite; it must follow from the signature.
  Result call(const TracedFunction& f, const TreeDef& signature, const Arrays& arguments,
              const std::vector<bool>& donated);

  size_t size() const;
  void clear();
  // Shows every signature and result structure held, for a garbage collector.
  void visit(const std::function<void(const TreeDef& signature, const void* structure)>& visitor) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lisse::flat
