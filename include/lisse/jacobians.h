// Whole derivatives, and the transposes of linear functions.
#pragma once

#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/transforms.h"

namespace lisse {
namespace flat {

struct JacobianOptions {
  GradOptions dtypes{};
  // How many of the results to differentiate, if not all; asked for after f has run. The rest are passed through.
  std::function<size_t()> result_count{};
};
struct Jacobian {
  Arrays outputs;
  std::vector<Arrays> blocks;  // for each result, for each input; with the result's axes, then the input's
};
// By forward mode, which suits more results than inputs; and by reverse mode. f runs once.
Jacobian jacfwd(const Function& f, const Arrays& primals, const JacobianOptions& options = {});
Jacobian jacrev(const Function& f, const Arrays& primals, const JacobianOptions& options = {});

struct Transposed {
  std::vector<ArrayType> output_types;  // of f
  Function linear;                      // takes null arrays for zeros, and may be called many times
};
// The transpose of f, which must be linear. f is traced on arguments of these types.
Transposed linear_transpose(const Function& f, const std::vector<ArrayType>& arguments);

}  // namespace flat

namespace detail {

// What jacfwd and jacrev return.
template <class F, auto Mode>
class JacobianOf : public detail::Transformed<JacobianOf<F, Mode>> {
 public:
  JacobianOf(F f, GradOptions options) : f_(std::move(f)), options_(options) {}

  template <class First, class... Rest>
  auto call(const First& first, const Rest&... rest) const {
    static_assert(!detail::IsStatic<detail::Held<First>>,
                  "Only arrays can be differentiated, and a bare number is a static value. Make it an Array.");
    const std::tuple<detail::Held<First>> input(first);
    const auto of_first = [&](const auto& traced) { return detail::relay(f_, traced, rest...); };
    detail::TreeFunction function(of_first, input);
    const flat::Jacobian jacobian = Mode(function.on_leaves(), tree::leaves(input), {options_});
    if constexpr (std::is_same_v<typename decltype(function)::Output, Array>) {
      return std::get<0>(detail::with_leaves(input, jacobian.blocks.at(0)));
    } else {
      static_assert(std::is_same_v<detail::Held<First>, Array>,
                    "The argument or the result must be one Array. For two trees, use the form in lisse::flat.");
      Arrays column;
      for (const Arrays& row : jacobian.blocks) column.push_back(row.at(0));
      return function.rebuild(column);
    }
  }

 private:
  F f_;
  GradOptions options_;
};

}  // namespace detail

// The derivative of f by its first argument, with the result's axes first. If either the argument or the result is a
// tree, the derivative is a tree like it.
template <class F>
auto jacfwd(F f, GradOptions options = {}) {
  return detail::JacobianOf<F, flat::jacfwd>(std::move(f), options);
}
template <class F>
auto jacrev(F f, GradOptions options = {}) {
  return detail::JacobianOf<F, flat::jacrev>(std::move(f), options);
}
// The second derivative of f by its first argument, which is an Array.
template <class F>
auto hessian(F f, GradOptions options = {}) {
  return lisse::jacfwd(lisse::jacrev(std::move(f), options), options);
}

// The transpose of the linear function f. `primals` is as for vjp, but only its types matter.
template <class F, class Primals>
auto linear_transpose(const F& f, const Primals& primals, Caller = {}) {
  const auto [leaves, structure] = tree::flatten(primals);
  std::vector<ArrayType> types;
  for (const Array& leaf : leaves) types.push_back(leaf.type());
  const auto arguments = detail::as_arguments(primals);
  detail::TreeFunction function(f, arguments);
  flat::Transposed transposed = flat::linear_transpose(function.on_leaves(), types);
  return LinearMap<typename decltype(function)::Output, detail::Held<Primals>>(
      "linear_transpose", std::move(transposed.linear), function.output(), structure);
}

}  // namespace lisse
