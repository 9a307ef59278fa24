// What the compiler makes of a function: its kernels, what didn't fuse, its graph breaks and its memory.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lisse/jit.h"

namespace lisse {

struct Report {
  struct Kernel {
    std::string kind;        // "loops", "dot_general", "scan", ...
    std::string operations;  // what is fused into it
    std::string shapes;
    std::string scope;  // its named scope, and "backward" in the backward pass
    std::vector<Location> lines;
    // For one run. Those of a loop or a branch include the kernels inside it.
    double flops = 0, bytes = 0;
    int64_t runs = 1;        // in one call; a `while` counts one trip
    int64_t parent = -1;     // the loop or branch that it is inside
    int64_t segment = 0;     // how many graph breaks have ended a segment before it
    int64_t live_bytes = 0;  // of the arrays that are in use while it runs
  };
  // An array that one kernel writes and another reads back.
  struct Unfused {
    int64_t producer = 0, consumer = 0;  // positions in `kernels`
    std::string array;
    int64_t bytes = 0;
    Location where;
    std::string reason;
  };
  struct Break {
    std::string cause;
    Location where;
  };
  // An exchange among the devices of a sharded call.
  struct Collective {
    std::string kind;  // "all_reduce", "all_gather", "reduce_scatter", "all_to_all" or "permute"
    std::vector<std::string> axes;
    int64_t bytes = 0;  // on one device, in one run: the larger of what goes in and what comes out
    int64_t runs = 1;
    bool is_fallback = false;  // it replicates an axis because an operation needs that whole
    Location where;
  };
  struct Buffer {
    std::string array;
    int64_t bytes = 0;
    Location where;  // unknown for an argument or a constant
  };

  std::string name;
  std::vector<Kernel> kernels;   // in the order that they run, each loop before its body
  std::vector<Unfused> unfused;  // the largest first
  std::vector<Break> breaks;
  std::vector<Collective> collectives;  // if there is a mesh, all the other figures are those of one device
  std::vector<Buffer> undivided;        // arrays that stay whole along a mesh axis that was meant to split them
  double flops = 0, bytes = 0;
  int64_t peak_bytes = 0;       // the most that is in use at once, arguments included
  int64_t allocated_bytes = 0;  // what the call holds, with the gaps in its memory plan
  int64_t peak_kernel = -1;
  std::vector<Buffer> buffers;  // in use at the peak, the largest first

  // The text of a source file, or nothing if it is unknown.
  using ReadSource = std::function<std::string(const std::string& file)>;
  // Writes one page that needs no other file: the source beside the kernels, graph and assembly, under a plot of
  // memory. By default, sources are read from the disk. Throws FileError.
  void html(const std::string& path, const ReadSource& read_source = {}) const;

  struct Programs;
  std::shared_ptr<const Programs> programs;  // for Lisse's own use
};

// The report, as text to be read.
std::string to_string(const Report& report);

namespace flat {

struct ExplainOptions {
  std::string name = "function";
  std::vector<std::string> argument_names{};
  std::vector<bool> donated{};
  std::vector<std::optional<Sharding>> shardings{};  // for explain_types: none, or one for each argument
};
// Only what comes before a graph break is run, and no argument is given up.
Report explain(const Function& f, const Arrays& arguments, const ExplainOptions& options = {});
// From types alone, so a graph break is an error.
Report explain_types(const Function& f, const std::vector<ArrayType>& arguments, const ExplainOptions& options = {});

}  // namespace flat

namespace detail {

// What explain returns.
template <class F>
class Explain : public detail::Transformed<Explain<F>> {
 public:
  Explain(F f, JitOptions options) : f_(std::move(f)), options_(std::move(options)) {}

  template <class... Args>
  Report call(const Args&... arguments) const {
    using Inputs = std::tuple<detail::Held<Args>...>;
    detail::Flattener x;
    x.structure.add_node(detail::kind_of_type<Inputs>(), sizeof...(Args));
    (x(static_cast<const detail::Held<Args>&>(arguments)), ...);

    flat::ExplainOptions options{options_.name, {}, detail::donated_leaves(x.structure, options_.donate_argnums)};
    for (size_t i = 0; i < x.leaves.size(); ++i) options.argument_names.push_back(x.structure.path_to_leaf(i));
    const auto on_leaves = [&](const Arrays& leaves) {
      const Arrays in = detail::with_shardings(leaves, x.structure, options_.in_shardings, "in_shardings");
      const detail::Flattener out =
          detail::flatten(detail::apply_to(f_, detail::with_leaves(Inputs(arguments...), in)));
      return detail::with_shardings(out.leaves, out.structure, options_.out_shardings, "out_shardings");
    };
    return flat::explain(std::cref(on_leaves), x.leaves, options);
  }

 private:
  F f_;
  JitOptions options_;
};

}  // namespace detail

// A function with the arguments of f, which gives the Report of what jit(f, options) would do with them.
template <class F>
detail::Explain<F> explain(F f, JitOptions options = {}) {
  return {std::move(f), std::move(options)};
}

}  // namespace lisse
