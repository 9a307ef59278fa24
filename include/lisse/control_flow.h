// Branches and loops that depend on traced values, and that compile once however long they run. Their functions are
// traced, may close over any array, and work under every transform.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lisse/detail/tree_function.h"
#include "lisse/flat.h"
#include "lisse/tree.h"

namespace lisse {

struct ScanOptions {
  std::optional<Dim> length{};  // needed only if there are no arrays to loop over
  bool reverse = false;
};

struct AssociativeScanOptions {
  bool reverse = false;
  int64_t axis = 0;
};

}  // namespace lisse

// The forms on lists of arrays. Those on trees, below and in Python, call these.
namespace lisse::flat {

// For errors: the way to a leaf, such as `[0].weight`.
using LeafPath = std::function<std::string(size_t leaf)>;
using Test = std::function<Array(const Arrays& carry)>;
using CountedStep = std::function<Arrays(const Array& i, const Arrays& carry)>;
using Combine = std::function<Arrays(const Arrays& earlier, const Arrays& later)>;

// Each is as its namesake in lisse::lax, below.
Arrays cond(const Array& pred, const Function& if_true, const Function& if_false, const Arrays& operands,
            const LeafPath& result_path = {});
// NOLINTNEXTLINE(readability-identifier-naming): `switch` is a keyword
Arrays switch_(const Array& index, Span<Function> branches, const Arrays& operands, const LeafPath& result_path = {});
Arrays while_loop(const Test& test, const Function& body, const Arrays& init, const LeafPath& carry_path = {});
Arrays fori_loop(const ArrayLike& lower, const ArrayLike& upper, const CountedStep& body, const Arrays& init,
                 const LeafPath& carry_path = {});
// The body takes the carry and then the slices. It returns the carry and then what is to be stacked, as scan does.
Arrays scan(const Function& body, const Arrays& init, const Arrays& xs, const ScanOptions& options = {},
            const LeafPath& carry_path = {}, const LeafPath& xs_path = {});
Arrays map(const Function& f, const Arrays& xs, std::optional<int64_t> batch_size = {}, const LeafPath& xs_path = {});
Arrays associative_scan(const Combine& combine, const Arrays& elements, const AssociativeScanOptions& options = {},
                        const LeafPath& path = {});

}  // namespace lisse::flat

namespace lisse::detail {

// A tree whose arrays a loop replaces.
template <class T>
class Carried {
 public:
  static_assert(!IsStatic<T>, "A loop carries arrays, and a bare number is a static value. Make it an Array.");

  Carried(const T& tree, const char* what) : tree_(tree), flat_(detail::flatten(tree)), what_(what) {}

  const Arrays& leaves() const { return flat_.leaves; }
  T with(const Arrays& leaves) const { return with_leaves(tree_, leaves); }
  flat::LeafPath path() const {
    return [this](size_t leaf) { return flat_.structure.path_to_leaf(leaf); };
  }
  // The leaves of a tree that must have the same structure.
  Arrays leaves_of(const T& next) const {
    Flattener flat = detail::flatten(next);
    require_same_structure(flat_.structure, flat.structure, what_);
    return std::move(flat.leaves);
  }

 private:
  T tree_;
  Flattener flat_;
  const char* what_;
};

// What traced functions return, which must have the same structure each time.
template <class T>
class Returned {
 public:
  explicit Returned(const char* what) : what_(what) {}

  Arrays leaves_of(const T& result) {
    auto [leaves, structure] = tree::flatten(result);
    if (structure_) require_same_structure(*structure_, structure, what_);
    structure_.emplace(std::move(structure));
    return std::move(leaves);
  }
  T with(const Arrays& leaves) const { return structure_.value().unflatten(leaves, {nullptr}); }
  flat::LeafPath path() const {
    return [this](size_t leaf) { return structure_.value().path_to_leaf(leaf); };
  }

 private:
  std::optional<tree::Structure<T>> structure_;
  const char* what_;
};

template <class F, class... Args>
using ResultOf = Held<decltype(relay(std::declval<const F&>(), std::declval<const Held<Args>&>()...))>;

template <class F, class Operands, class Result>
flat::Function as_branch(const F& f, const Operands& operands, Returned<Result>& result) {
  return [&](const Arrays& leaves) { return result.leaves_of(apply_to(f, with_leaves(operands, leaves))); };
}

}  // namespace lisse::detail

namespace lisse::lax {

// if_true(operands...) or if_false(operands...), by the scalar `pred`. Both are traced, and must return the same types.
template <class True, class False, class... Operands>
auto cond(const ArrayLike& pred, const True& if_true, const False& if_false, const Operands&... operands) {
  const std::tuple<detail::Held<Operands>...> arguments(operands...);
  detail::Returned<detail::ResultOf<True, Operands...>> result("cond");
  return result.with(flat::cond(pred, detail::as_branch(if_true, arguments, result),
                                detail::as_branch(if_false, arguments, result), tree::leaves(arguments),
                                result.path()));
}

// branches[index](operands...), with the index clamped. The branches are a std::vector or a std::tuple of functions.
template <class Branches, class... Operands>
// NOLINTNEXTLINE(readability-identifier-naming): `switch` is a keyword
auto switch_(const ArrayLike& index, const Branches& branches, const Operands&... operands) {
  const std::tuple<detail::Held<Operands>...> arguments(operands...);
  const auto choose = [&]<class First>(std::type_identity<First>) {
    detail::Returned<detail::ResultOf<First, Operands...>> result("switch");
    std::vector<flat::Function> functions;
    const auto add = [&](const auto&... each) {
      (functions.push_back(detail::as_branch(each, arguments, result)), ...);
    };
    if constexpr (detail::kIsTuple<Branches>) {
      std::apply(add, branches);
    } else {
      for (const auto& branch : branches) add(branch);
    }
    return result.with(flat::switch_(index, functions, tree::leaves(arguments), result.path()));
  };
  if constexpr (detail::kIsTuple<Branches>) {
    return choose(std::type_identity<std::tuple_element_t<0, Branches>>());
  } else {
    return choose(std::type_identity<typename Branches::value_type>());
  }
}

// Replaces the carry by body(carry) for as long as test(carry), a boolean scalar, is true.
template <class Test, class Body, class Carry>
detail::Held<Carry> while_loop(const Test& test, const Body& body, const Carry& init, Caller = {}) {
  const detail::Carried<detail::Held<Carry>> carry(init, "while_loop");
  return carry.with(
      flat::while_loop([&](const Arrays& leaves) -> Array { return detail::relay(test, carry.with(leaves)); },
                       [&](const Arrays& leaves) { return carry.leaves_of(detail::relay(body, carry.with(leaves))); },
                       carry.leaves(), carry.path()));
}

// Replaces the carry by body(i, carry) for each i from `lower` up to, but not including, `upper`.
template <class Body, class Carry>
detail::Held<Carry> fori_loop(const ArrayLike& lower, const ArrayLike& upper, const Body& body, const Carry& init) {
  const detail::Carried<detail::Held<Carry>> carry(init, "fori_loop");
  const auto step = [&](const Array& i, const Arrays& leaves) {
    return carry.leaves_of(detail::relay(body, i, carry.with(leaves)));
  };
  return carry.with(flat::fori_loop(lower, upper, step, carry.leaves(), carry.path()));
}

// Calls f(carry, x), which returns the pair of the next carry and some y, for each slice x along the leading axis of
// `xs`. Returns the pair of the last carry and the stacked ys. An empty std::tuple stands for no carry, xs or y.
template <class F, class Carry, class Xs>
auto scan(const F& f, const Carry& init, const Xs& xs, const ScanOptions& options = {}, Caller = {}) {
  using Step = detail::ResultOf<F, Carry, Xs>;
  static_assert(detail::HasTwoParts<Step>, "The function of a scan returns a pair: the carry, and what to stack.");
  const detail::Carried<detail::Held<Carry>> carry(init, "scan");
  const detail::Carried<detail::Held<Xs>> sliced(xs, "scan");
  std::optional<detail::Returned<detail::Held<std::tuple_element_t<1, Step>>>> stacked;
  const auto carries = static_cast<int64_t>(carry.leaves().size());
  const auto step = [&](const Arrays& in) {
    const auto [next, y] =
        detail::relay(f, carry.with({in.begin(), in.begin() + carries}), sliced.with({in.begin() + carries, in.end()}));
    Arrays out = carry.leaves_of(next);
    for (const Array& leaf : stacked.emplace("scan").leaves_of(y)) out.push_back(leaf);
    return out;
  };
  const Arrays out = flat::scan(step, carry.leaves(), sliced.leaves(), options, carry.path(), sliced.path());
  return std::pair{carry.with({out.begin(), out.begin() + carries}), stacked->with({out.begin() + carries, out.end()})};
}

// f of each slice along the leading axis of `xs`, stacked. It runs on one slice at a time, or on `batch_size` of them.
template <class F, class Xs>
auto map(const F& f, const Xs& xs, std::optional<int64_t> batch_size = {}, Caller = {}) {
  const detail::Carried<detail::Held<Xs>> sliced(xs, "map");
  detail::Returned<detail::ResultOf<F, Xs>> result("map");
  const auto step = [&](const Arrays& x) { return result.leaves_of(detail::relay(f, sliced.with(x))); };
  return result.with(flat::map(step, sliced.leaves(), batch_size, sliced.path()));
}

// The running combinations of `elements` along an axis, in logarithmic depth. `combine` must be associative, and is
// given many elements at once, along that axis.
template <class F, class Elements>
detail::Held<Elements> associative_scan(const F& combine, const Elements& elements,
                                        const AssociativeScanOptions& options = {}, Caller = {}) {
  const detail::Carried<detail::Held<Elements>> all(elements, "associative_scan");
  const auto on_leaves = [&](const Arrays& a, const Arrays& b) {
    return all.leaves_of(detail::relay(combine, all.with(a), all.with(b)));
  };
  return all.with(flat::associative_scan(on_leaves, all.leaves(), options, all.path()));
}

}  // namespace lisse::lax
