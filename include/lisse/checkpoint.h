// Trading time for memory: reverse mode computes a checkpointed function's intermediate values again, instead of
// keeping them from the forward pass.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "lisse/detail/tree_function.h"
#include "lisse/flat.h"

namespace lisse {

// The operation that made a value.
struct ValueOrigin {
  std::string_view primitive;   // as in graph_text
  std::string_view name{};      // given by checkpoint_name, which is then the primitive
  bool has_batch_axes = false;  // of a dot_general
};

// Whether a value may be kept. A loop or a branch counts as one operation.
using CheckpointPolicy = std::function<bool(const ValueOrigin&)>;

namespace checkpoint_policies {

// Keeps every value, as if there were no checkpoint.
bool everything_saveable(const ValueOrigin& origin);
// Keeps only the arguments.
bool nothing_saveable(const ValueOrigin& origin);
// Matrix products and convolutions.
bool dots_saveable(const ValueOrigin& origin);
// Only the matrix products without batch axes, such as those of weights.
bool dots_with_no_batch_dims_saveable(const ValueOrigin& origin);
// The values that checkpoint_name gave one of these names.
CheckpointPolicy save_only_these_names(std::vector<std::string> names);
// Only named values.
CheckpointPolicy save_any_names_but_these(std::vector<std::string> names);
// Unnamed values too.
CheckpointPolicy save_anything_except_these_names(std::vector<std::string> names);
// What either policy keeps.
CheckpointPolicy save_from_both_policies(CheckpointPolicy first, CheckpointPolicy second);

}  // namespace checkpoint_policies

// x, with a name that a policy can refer to.
Array checkpoint_name(const ArrayLike& x, const std::string& name);

struct CheckpointOptions {
  CheckpointPolicy policy{};  // by default, only the arguments are kept
  // Stops the compiler from merging the two computations. In a loop's body they can't be merged anyway.
  bool prevent_cse = true;
};

namespace flat {
// f(arguments), checkpointed.
Arrays checkpoint(const Function& f, const Arrays& arguments, const CheckpointOptions& options = {});
}  // namespace flat

namespace detail {

// What checkpoint returns.
template <class F>
class Checkpointed : public detail::Transformed<Checkpointed<F>> {
 public:
  Checkpointed(F f, CheckpointOptions options) : f_(std::move(f)), options_(std::move(options)) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    const std::tuple<detail::Held<Args>...> inputs(arguments...);
    detail::TreeFunction function(f_, inputs);
    return function.rebuild(flat::checkpoint(function.on_leaves(), tree::leaves(inputs), options_));
  }

 private:
  F f_;
  CheckpointOptions options_;
};

}  // namespace detail

// The same function as f, with the same derivatives. It is traced, as under jit.
template <class F>
detail::Checkpointed<F> checkpoint(F f, CheckpointOptions options = {}) {
  return {std::move(f), std::move(options)};
}

}  // namespace lisse
