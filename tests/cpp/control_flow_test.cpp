#include "lisse/control_flow.h"

#include <gtest/gtest.h>

#include "expect_throw.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/transforms.h"
#include "small_arrays.h"

namespace lisse {
namespace {

struct Orbit {
  Array value, steps;
  LISSE_FIELDS(value, steps);
};

Orbit grow(const Array& x, const Array& rate) {
  return lax::while_loop([](const Orbit& orbit) { return orbit.value < 50; },
                         [&](const Orbit& orbit) { return Orbit{orbit.value * rate, orbit.steps + 1}; },
                         Orbit{x, Array::scalar(0, {int32})});
}

TEST(ControlFlow, WhileLoopCarriesAStructUnderEveryTransform) {
  EXPECT_EQ(jit(grow)(number(4), number(2)).steps.item<int>(), 4);
  const auto by_rate = grad([](const Array& rate) { return grow(number(4), rate).value; });
  EXPECT_EQ(vmap(by_rate)(Array::from_vector(Floats{2, 4, 20})).to_vector<float>(), (Floats{4 * 4 * 8, 4 * 2 * 4, 4}));
}

TEST(ControlFlow, BranchesChoose) {
  const auto twice = [](const Array& x) { return 2 * x; };
  const auto negated = [](const Array& x) { return -x; };
  EXPECT_EQ(lax::cond(number(1) > 0, twice, negated, number(3)).item<float>(), 6);
  EXPECT_EQ(lax::switch_(7, std::tuple(twice, negated), number(3)).item<float>(), -3);
  const std::vector<std::function<Array(const Array&)>> branches{twice, negated};
  EXPECT_EQ(lax::switch_(0, branches, number(3)).item<float>(), 6);
}

TEST(ControlFlow, LoopsOverSlicesAndCounts) {
  const Array xs = Array::from_vector(Floats{1, 2, 3});
  const auto [total, before] = lax::scan([](const Array& sum, const Array& x) { return std::pair(sum + x, sum); },
                                         number(0), xs, {.reverse = true});
  EXPECT_EQ(total.item<float>(), 6);
  EXPECT_EQ(before.to_vector<float>(), (Floats{5, 3, 0}));
  EXPECT_EQ(lax::fori_loop(1, 5, lax::mul, Array::scalar(1, {int32})).item<int>(), 24);
  EXPECT_EQ(lax::map(lax::square, xs, 2).to_vector<float>(), (Floats{1, 4, 9}));
  EXPECT_EQ(lax::associative_scan(lax::add, xs).to_vector<float>(), (Floats{1, 3, 6}));
}

TEST(ControlFlow, AChangedCarryIsNamed) {
  const auto halve = [](const Array& /*i*/, const Orbit& orbit) { return Orbit{orbit.value, orbit.steps / 2}; };
  EXPECT_THROW_SAYING(lax::fori_loop(0, 2, halve, Orbit{number(1), Array::scalar(0, {int32})}), DTypeError,
                      "carry.steps goes in as i32[] and comes out as f32[]");
}

}  // namespace
}  // namespace lisse
