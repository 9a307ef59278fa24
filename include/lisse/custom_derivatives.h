// Functions whose derivative is written by hand. They compose with every transform, to any order.
//
// A rule may run long after the call, so it must hold copies of what it uses, not references. It may close over traced
// arrays. The rule gives the derivative by the arguments; that by an array which the function closes over comes from
// the function's own operations.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "lisse/detail/tree_function.h"
#include "lisse/flat.h"

namespace lisse {
namespace flat {

struct CustomOptions {
  std::string name = "the function";  // for errors
  // Whether a rule may use traced arrays besides its arguments. If so, jit and vmap trace it once more to find them.
  bool rules_may_capture = true;
  // Whether a rule is given null in place of a tangent or cotangent that is known to be zero.
  bool symbolic_zeros = false;
};

// Gives the results and their tangents, which must be linear in `tangents`. It may return null for zeros.
using JvpRule = std::function<Duals(const Arrays& primals, const Arrays& tangents)>;
// f(arguments), with `rule` as its derivative.
Arrays custom_jvp(const Function& f, JvpRule rule, const Arrays& arguments, const CustomOptions& options = {});

struct ForwardPass {
  Arrays outputs, residuals;
  // Gives a cotangent for each argument, or null for zeros.
  std::function<Arrays(const Arrays& residuals, const Arrays& cotangents)> backward;
};
// `perturbed` marks the arguments that are being differentiated.
using VjpRule = std::function<ForwardPass(const Arrays& primals, const std::vector<bool>& perturbed)>;
// f(arguments), with `rule` as its derivative. Forward mode works too, if `backward` is linear in its cotangents.
Arrays custom_vjp(const Function& f, VjpRule rule, const Arrays& arguments, const CustomOptions& options = {});

}  // namespace flat

namespace detail {

// Runs `transform` on the leaves of the arguments. It is given f on leaves, and a function that notes the structure of
// a result and returns its leaves, since under a derivative only the rule runs.
template <class F, class Inputs, class Transform>
auto call_with_rule(const F& f, const Inputs& inputs, const Transform& transform) {
  using Output = typename TreeFunction<F, Inputs>::Output;
  const auto output = std::make_shared<std::optional<tree::Structure<Output>>>();
  const auto leaves_of = [output](const Output& result) {
    auto [leaves, structure] = tree::flatten(result);
    if (*output) {
      require_same_structure(**output, structure, "a custom derivative's result");
    } else {
      output->emplace(std::move(structure));
    }
    return std::move(leaves);
  };
  const flat::Function body = [&](const Arrays& in) { return leaves_of(apply_to(f, with_leaves(inputs, in))); };
  const Arrays results = transform(body, leaves_of);
  return output->value().unflatten(results, {nullptr});
}

// What custom_jvp returns.
template <class F, class Rule>
class CustomJvp : public detail::Transformed<CustomJvp<F, Rule>> {
 public:
  CustomJvp(F f, Rule rule) : f_(std::move(f)), rule_(std::move(rule)) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    const std::tuple<detail::Held<Args>...> inputs(arguments...);
    return detail::call_with_rule(f_, inputs, [&](const flat::Function& body, const auto& leaves_of) {
      const auto rule = [rule = rule_, structure = tree::structure(inputs), leaves_of](const Arrays& x,
                                                                                       const Arrays& dx) {
        const auto [y, dy] = detail::apply_to(
            rule, std::tuple_cat(structure.unflatten(x, {nullptr}), structure.unflatten(dx, {nullptr})));
        return flat::Duals{leaves_of(y), leaves_of(dy)};
      };
      return flat::custom_jvp(body, rule, tree::leaves(inputs), {.rules_may_capture = !std::is_empty_v<Rule>});
    });
  }

 private:
  F f_;
  Rule rule_;
};

}  // namespace detail

// f, with `rule` as its derivative. The rule takes f's arguments and then their tangents, and returns the pair of
// f's result and its tangent.
template <class F, class Rule>
detail::CustomJvp<F, Rule> custom_jvp(F f, Rule rule) {
  return {std::move(f), std::move(rule)};
}

namespace detail {

// What custom_vjp returns.
template <class F, class Forward, class Backward>
class CustomVjp : public detail::Transformed<CustomVjp<F, Forward, Backward>> {
 public:
  CustomVjp(F f, Forward forward, Backward backward)
      : f_(std::move(f)), forward_(std::move(forward)), backward_(std::move(backward)) {}

  template <class... Args>
  auto call(const Args&... arguments) const {
    const std::tuple<detail::Held<Args>...> inputs(arguments...);
    return detail::call_with_rule(f_, inputs, [&](const flat::Function& body, const auto& leaves_of) {
      const auto rule = [forward = forward_, backward = backward_, structure = tree::structure(inputs), leaves_of](
                            const Arrays& x, const std::vector<bool>& /*perturbed*/) {
        const auto pair = detail::apply_to(forward, structure.unflatten(x, {nullptr}));
        const auto pull_back = [backward, output = tree::structure(std::get<0>(pair)),
                                saved = tree::structure(std::get<1>(pair))](const Arrays& residuals, const Arrays& dy) {
          return tree::leaves(
              detail::relay(backward, saved.unflatten(residuals, {nullptr}), output.unflatten(dy, {nullptr})));
        };
        return flat::ForwardPass{leaves_of(std::get<0>(pair)), tree::leaves(std::get<1>(pair)), pull_back};
      };
      return flat::custom_vjp(body, rule, tree::leaves(inputs),
                              {.rules_may_capture = !std::is_empty_v<Forward> || !std::is_empty_v<Backward>});
    });
  }

 private:
  F f_;
  Forward forward_;
  Backward backward_;
};

}  // namespace detail

// f, with a reverse-mode rule. `forward` takes f's arguments, and returns the pair of f's result and any tree to save.
// `backward` takes that tree and the result's cotangent, and returns a tree with a cotangent for each array among the
// arguments, in order.
template <class F, class Forward, class Backward>
detail::CustomVjp<F, Forward, Backward> custom_vjp(F f, Forward forward, Backward backward) {
  return {std::move(f), std::move(forward), std::move(backward)};
}

}  // namespace lisse
