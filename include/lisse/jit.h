// Compiling a function of trees.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lisse/detail/jit_cache.h"
#include "lisse/detail/tree_function.h"
#include "lisse/flat.h"
#include "lisse/jit_settings.h"
#include "lisse/mesh.h"
#include "lisse/performance.h"
#include "lisse/tree.h"

namespace lisse {

struct JitOptions {
  // The arguments whose memory the results may take. Their arrays cannot be used after the call.
  Ints donate_argnums{};
  std::string name = "function";  // in dumps and messages
  bool fullgraph = false;         // reading a traced value is an error, and not a graph break
  // One for all the arguments, or one for each; and the same for the parts of the result. The compiler sees to the
  // rest.
  std::vector<std::optional<Sharding>> in_shardings{}, out_shardings{};
  bool tune = false;  // see Tuning
};

namespace detail {

// The leaves of `tree`, with its in_shardings or out_shardings.
Arrays with_shardings(Arrays leaves, const TreeDef& tree, const std::vector<std::optional<Sharding>>& shardings,
                      const char* option);

}  // namespace detail

// What jit returns. Copies share one cache, and may be called from many threads.
template <class F>
class Jit : public detail::Transformed<Jit<F>> {
 public:
  // This constructor and `call` are for Lisse's own use.
  Jit(F f, JitOptions options) : shared_(std::make_shared<Shared>(std::move(f), std::move(options))) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    using Inputs = std::tuple<detail::Held<Args>...>;
    using Output = typename detail::TreeFunction<F, Inputs>::Output;

    // The root names the arguments' C++ types, so equal signatures have results of one type.
    detail::Flattener x;
    x.structure.add_node(detail::kind_of_type<Inputs>(), sizeof...(Args));
    (x(static_cast<const detail::Held<Args>&>(arguments)), ...);

    const auto trace = [&](const Arrays& leaves) -> detail::JitCache::Result {
      const Arrays in = detail::with_shardings(leaves, x.structure, shared_->options.in_shardings, "in_shardings");
      const Output output = detail::apply_to(shared_->f, detail::with_leaves(Inputs(arguments...), in));
      const detail::Flattener out = detail::flatten(output);
      return {detail::with_shardings(out.leaves, out.structure, shared_->options.out_shardings, "out_shardings"),
              std::make_shared<const Output>(detail::hollow(output))};
    };
    const Tuning tuning(shared_->options.tune);
    const detail::JitCache::Result y = shared_->cache.call(
        std::cref(trace), x.structure, x.leaves, detail::donated_leaves(x.structure, shared_->options.donate_argnums));
    return detail::with_leaves(*static_cast<const Output*>(y.structure.get()), y.leaves);
  }

  // The number of traces kept.
  size_t cache_size() const { return shared_->cache.size(); }
  void clear_cache() const { shared_->cache.clear(); }

  // Copies are equal, so a jitted function can be a static value.
  friend bool operator==(const Jit& a, const Jit& b) { return a.shared_ == b.shared_; }

 private:
  struct Shared {
    Shared(F function, JitOptions given)
        : f(std::move(function)), options(std::move(given)), cache(options.name, {.fullgraph = options.fullgraph}) {}
    const F f;
    const JitOptions options;
    detail::JitCache cache;
  };
  std::shared_ptr<Shared> shared_;
};

// f, compiled. It is traced once for each new combination of its arguments' structure, array types and static
// values. So pass a number that changes from call to call as an Array. What f captures is fixed when it is traced.
// If f reads a traced value, as with item(), the graph breaks there: f then runs on every call, in compiled segments.
template <class F>
Jit<F> jit(F f, JitOptions options = {}) {
  return {std::move(f), std::move(options)};
}

}  // namespace lisse
