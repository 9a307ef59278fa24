// What jit remembers, in both languages. Not part of the API.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lisse/array.h"
#include "lisse/tree_def.h"

namespace lisse::detail {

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

}  // namespace lisse::detail
