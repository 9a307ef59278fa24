// Compiling a function of trees.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "lisse/detail/tree_function.h"
#include "lisse/flat.h"
#include "lisse/jit_settings.h"
#include "lisse/tree.h"

namespace lisse {

struct JitOptions {
  // The arguments whose memory the results may take. Their arrays cannot be used after the call.
  Ints donate_argnums{};
  std::string name = "function";  // in dumps and messages
  bool fullgraph = false;         // reading a traced value is an error, and not a graph break
};

// What jit returns. Copies share one cache, and may be called from many threads.
template <class F>
class Jit : public detail::Transformed<Jit<F>> {
 public:
  Jit(F f, JitOptions options) : shared_(std::make_shared<Shared>(std::move(f), std::move(options))) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    using Inputs = std::tuple<detail::Held<Args>...>;
    using Output = typename detail::TreeFunction<F, Inputs>::Output;

    // The root names the arguments' C++ types, so equal signatures have results of one type.
    detail::Flattener x;
    x.structure.add_node(detail::kind_of_type<Inputs>(), sizeof...(Args));
    (x(static_cast<const detail::Held<Args>&>(arguments)), ...);

    const auto trace = [&](const Arrays& leaves) -> flat::JitCache::Result {
      const Output output = detail::apply_to(shared_->f, detail::with_leaves(Inputs(arguments...), leaves));
      return {tree::leaves(output), std::make_shared<const Output>(detail::hollow(output))};
    };
    const flat::JitCache::Result y = shared_->cache.call(std::cref(trace), x.structure, x.leaves,
                                                         detail::donated_leaves(x.structure, shared_->donate_argnums));
    return detail::with_leaves(*static_cast<const Output*>(y.structure.get()), y.leaves);
  }

  // The number of traces kept.
  size_t cache_size() const { return shared_->cache.size(); }
  void clear_cache() const { shared_->cache.clear(); }

  // Copies are equal, so a jitted function can be a static value.
  friend bool operator==(const Jit& a, const Jit& b) { return a.shared_ == b.shared_; }

 private:
  struct Shared {
    Shared(F function, JitOptions options)
        : f(std::move(function)),
          donate_argnums(std::move(options.donate_argnums)),
          cache(std::move(options.name), {.fullgraph = options.fullgraph}) {}
    const F f;
    const Ints donate_argnums;
    flat::JitCache cache;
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
