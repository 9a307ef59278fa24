#include "transforms/user_rules.h"

#include "lisse/error.h"
#include "primitives/rules.h"
#include "transforms/batch.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

// run_batched, for a function whose arguments and results may be null. The other results are all mapped.
Arrays run_sparse(const flat::Function& f, const Arrays& arguments, const Mask& mapped, const NamedAxis& axis) {
  const Mask given = non_null(arguments);
  Mask returned;
  const auto dense = [&](const Arrays& in) {
    const Arrays out = f(interleaved(given, in));
    returned = non_null(out);
    return selected(out, returned);
  };
  Batched results =
      run_batched(dense, {selected(arguments, given), selected(mapped, given)}, axis.size, "vmap", axis.name);
  const Mask all(results.values.size(), true);
  return interleaved(returned, map_also(std::move(results), all, axis.size).values);
}

Mask joined_masks(Mask first, const Mask& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

JvpRule batched_jvp(JvpRule rule, const Mask& mapped, Dim size) {
  return [rule = std::move(rule), mapped, axis = NamedAxis{axis_of_rule(), size}](Inputs primals, Inputs tangents) {
    const auto one = [&](const Arrays& in) {
      const Duals out = rule(Inputs(in).first(mapped.size()), Inputs(in).from(mapped.size()));
      return concatenated(out.primals, out.tangents);
    };
    const Arrays out = run_sparse(one, concatenated(primals.to_vector(), tangents), joined_masks(mapped, mapped), axis);
    return Duals{Inputs(out).first(out.size() / 2).to_vector(), Inputs(out).from(out.size() / 2).to_vector()};
  };
}

TransposeRule batched_transpose(TransposeRule rule, const Mask& mapped, Dim size) {
  return [rule = std::move(rule), mapped, axis = NamedAxis{axis_of_rule(), size}](Inputs cotangents, Inputs known) {
    const size_t count = cotangents.size();
    const auto one = [&](const Arrays& in) { return rule(Inputs(in).first(count), Inputs(in).from(count)); };
    Arrays out =
        run_sparse(one, concatenated(cotangents.to_vector(), known), joined_masks(Mask(count, true), mapped), axis);
    for (size_t i = 0; i < out.size(); ++i) {
      if (!mapped[i] && !out[i].is_null()) out[i] = lax::reduce_sum(out[i], {0});
    }
    return out;
  };
}

std::vector<ArrayType> batched_types(Types types, Dim size) {
  std::vector<ArrayType> batched = types.to_vector();
  for (ArrayType& type : batched) type.shape = with_leading(size, type.shape);
  return batched;
}

void require_results(Inputs results, Types types, const std::string& source) {
  if (results.size() != types.size()) {
    throw TreeError(fmt::format("{} must return {} arrays, but it returned {}", source, types.size(), results.size()));
  }
  for (size_t i = 0; i < types.size(); ++i) {
    const auto mismatch = [&] {
      return fmt::format("{} must return {} as result {}, but it returned {}", source, types[i], i, results[i].type());
    };
    if (results[i].shape() != types[i].shape) throw ShapeError(mismatch());
    if (results[i].dtype() != types[i].dtype) throw DTypeError(mismatch());
  }
}

Arrays checked_results(Inputs results, Types types, const std::string& source) {
  require_results(results, types, source);
  Arrays fitted;
  for (size_t i = 0; i < types.size(); ++i) fitted.push_back(cast(results[i], types[i].element()));
  return fitted;
}

int64_t new_identity() {
  static std::atomic<int64_t> last{0};
  return ++last;
}

}  // namespace lisse
