// The transforms on trees. Expected values are worked out by calculus, at points where floats are exact.
#include "lisse/transforms.h"

#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/stats.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Array vec(const Floats& values) { return Array::from_vector(values); }
Array two_by_three() { return Array::from_vector(Floats{1, 2, 3, 4, 5, 6}, Shape{2, 3}); }

Array cube(const Array& x) { return x * x * x; }
Array times_square(const Array& x, const Array& y) { return x * y * y; }

struct Affine {
  Array scale, shift;
  int power = 1;
  LISSE_FIELDS(scale, shift, power);
  Array operator()(const Array& x) const { return scale * lax::integer_pow(x, power) + shift; }
};
Array evaluate(const Affine& f, const Array& x) { return f(x); }

TEST(Grad, GivesATreeLikeItsArgument) {
  const auto [value, gradient] = value_and_grad(evaluate)(Affine{number(2), number(1), 2}, number(3));
  EXPECT_EQ(value.item<float>(), 19);
  EXPECT_EQ(gradient.scale.item<float>(), 9);
  EXPECT_EQ(gradient.shift.item<float>(), 1);
  EXPECT_EQ(gradient.power, 2);
}

TEST(Grad, ChoosesArguments) {
  EXPECT_EQ(grad<1>(times_square)(number(2), number(3)).item<float>(), 12);
  const auto [by_y, by_x] = grad<1, 0>(times_square)(number(2), number(3));
  EXPECT_EQ(by_y.item<float>(), 12);
  EXPECT_EQ(by_x.item<float>(), 9);
  // The other arguments need not be trees.
  const auto scaled = [](const std::unique_ptr<int>& factor, const Array& x) { return *factor * x; };
  EXPECT_EQ(grad<1>(scaled)(std::make_unique<int>(5), number(1)).item<float>(), 5);
}

TEST(Grad, PassesAuxThrough) {
  const auto f = [](const Array& x) { return std::pair{cube(x), std::tuple{x > 0, std::string("note")}}; };
  const auto [gradient, aux] = grad(f, has_aux)(number(2));
  EXPECT_EQ(gradient.item<float>(), 12);
  EXPECT_TRUE(std::get<0>(aux).item<bool>());
  EXPECT_EQ(std::get<1>(aux), "note");
  const auto [output, same_gradient] = value_and_grad(f, has_aux)(number(2));
  EXPECT_EQ(output.first.item<float>(), 8);
  EXPECT_EQ(same_gradient.item<float>(), 12);
}

TEST(Grad, FollowsABranchOnAValue) {
  const auto slope = grad([](const Array& x) { return (x > 0).item<bool>() ? x * x : -x; });
  EXPECT_EQ(slope(number(3)).item<float>(), 6);
  EXPECT_EQ(slope(number(-3)).item<float>(), -1);
}

TEST(Grad, KeepsNestedDerivativesApart) {
  // d/dx (x * d/dy (x + y)) is 1; confusing the two perturbations gives 2.
  const auto f = [](const Array& x) { return x * grad([&](const Array& y) { return x + y; })(x); };
  EXPECT_EQ(grad(f)(number(5)).item<float>(), 1);
  EXPECT_EQ(grad(grad(grad(cube)))(number(5)).item<float>(), 6);
  EXPECT_FLOAT_EQ(grad(grad(lax::sin))(number(1)).item<float>(), -std::sin(1.0F));
}

TEST(Jvp, TakesOneArgumentOrATupleOfThem) {
  const auto [y, dy] = jvp(cube, number(2), number(10));
  EXPECT_EQ(y.item<float>(), 8);
  EXPECT_EQ(dy.item<float>(), 120);
  const auto [z, dz] = jvp(times_square, std::tuple{number(2), number(3)}, std::tuple{number(1), number(10)});
  EXPECT_EQ(z.item<float>(), 18);
  EXPECT_EQ(dz.item<float>(), 129);
}

TEST(Linearize, GivesAMapThatCanBeReusedAndTransformed) {
  const auto [y, push] = linearize(cube, number(2));
  EXPECT_EQ(y.item<float>(), 8);
  EXPECT_EQ(push(number(1)).item<float>(), 12);
  EXPECT_EQ(floats(jit(vmap(push))(vec({2, 3}))), (Floats{24, 36}));
}

TEST(Vjp, PullsBackToEveryArgument) {
  const auto [y, pull] = vjp(times_square, std::tuple{vec({1, 2}), vec({3, 4})});
  const auto [by_x, by_y] = pull(vec({1, 10}));
  EXPECT_EQ(floats(y), (Floats{9, 32}));
  EXPECT_EQ(floats(by_x), (Floats{9, 160}));
  EXPECT_EQ(floats(by_y), (Floats{6, 160}));
}

TEST(Vjp, LeavesAuxOutOfTheDerivative) {
  const auto [y, pull, aux] = vjp([](const Array& x) { return std::pair{cube(x), 100 * x}; }, number(2), has_aux);
  EXPECT_EQ(y.item<float>(), 8);
  EXPECT_EQ(pull(number(1)).item<float>(), 12);
  EXPECT_EQ(aux.item<float>(), 200);
}

TEST(Vmap, MapsTheAxesThatItIsGiven) {
  const Array x = two_by_three();
  EXPECT_EQ(floats(vmap(times_square, {.in_axes = {std::nullopt, 0}})(number(2), vec({1, 3}))), (Floats{2, 18}));
  const Array by_column = vmap(times_square, {.in_axes = {-1, 0}})(x, vec({1, 2, 3}));
  EXPECT_EQ(by_column.shape(), (Shape{3, 2}));
  EXPECT_EQ(floats(by_column), (Floats{1, 4, 8, 20, 27, 54}));
  EXPECT_EQ(floats(vmap(cube, {.out_axes = 1})(x)), (Floats{1, 64, 8, 125, 27, 216}));
  EXPECT_EQ(floats(vmap([] { return number(7); }, {.axis_size = 2})()), (Floats{7, 7}));
}

TEST(Vmap, TakesAxesForEachChild) {
  const Affine f{vec({1, 2}), number(10), 2};
  const auto both = [](const Affine& g, const Array& x) { return std::pair{g(x), g.shift}; };
  const auto [y, shift] =
      vmap(both, {.in_axes = {{0, std::nullopt, std::nullopt}, 0}, .out_axes = {0, std::nullopt}})(f, vec({3, 4}));
  EXPECT_EQ(floats(y), (Floats{19, 42}));
  EXPECT_EQ(shift.shape(), Shape{});
}

TEST(Transforms, NestInAnyOrder) {
  const Array x = vec({1, 2, 3});
  const Floats slopes{3, 12, 27};
  EXPECT_EQ(floats(jit(vmap(grad(cube)))(x)), slopes);
  EXPECT_EQ(floats(vmap(jit(grad(cube)))(x)), slopes);
  EXPECT_EQ(floats(vmap(grad(jit(jit(cube))))(x)), slopes);
  EXPECT_EQ(floats(grad([](const Array& v) { return lax::reduce_sum(vmap(jit(cube))(v), {0}); })(x)), slopes);
  EXPECT_EQ(floats(jvp(vmap(jit(grad(cube))), x, vec({1, 1, 1})).second), (Floats{6, 12, 18}));
}

TEST(EvalShape, ComputesNothing) {
  const int64_t launched = stats().kernels_launched;
  const auto f = [](const Array& x, int64_t axis) { return std::pair{lax::reduce_sum(x, {axis}), x > x}; };
  const Shape huge{1 << 30, 1 << 20};
  EXPECT_EQ(eval_shape(f, ArrayType{float16, huge}, 0), (std::vector<ArrayType>{{float16, {1 << 20}}, {bool_, huge}}));
  EXPECT_EQ(stats().kernels_launched, launched);
  EXPECT_EQ(eval_shape(f, two_by_three(), 1)[0].shape, Shape{2});
}

TEST(MakeGraph, ShowsTheTransformedFunction) {
  const std::string text = make_graph(vmap(grad(lax::sin)))(ArrayType{float32, {5}});
  EXPECT_NE(text.find("cos"), std::string::npos) << text;
  EXPECT_NE(text.find("f32[5]"), std::string::npos) << text;
}

TEST(Jit, TracesOnceForEachSignatureAndSharesTracesWithCopies) {
  int traces = 0;
  const auto f = jit([&](const Affine& g, const Array& x) {
    ++traces;
    return g(x);
  });
  EXPECT_EQ(f(Affine{number(2), number(1), 2}, number(3)).item<float>(), 19);
  EXPECT_EQ(decltype(f)(f)(Affine{number(3), number(0), 2}, number(2)).item<float>(), 12);
  EXPECT_EQ(traces, 1);
  EXPECT_EQ(f(Affine{number(3), number(0), 3}, number(2)).item<float>(), 24);
  EXPECT_EQ(floats(f(Affine{number(3), number(0), 3}, vec({1, 2}))), (Floats{3, 24}));
  EXPECT_EQ(traces, 3);
  EXPECT_EQ(f.cache_size(), 3);
  f.clear_cache();
  EXPECT_EQ(f.cache_size(), 0);
}

TEST(Jit, GivesAGenericLambdaItsOwnResultForEachType) {
  const auto scale = jit([](const auto& tree, auto factor) {
    return std::pair{tree::map([&](const Array& x) { return factor * x; }, tree), factor};
  });
  const Array two = Array::scalar(2, {int32});
  EXPECT_EQ(scale(two, 1).first.dtype(), int32);
  EXPECT_EQ(scale(two, 1.0).first.dtype(), float32);
  for (int repeat = 0; repeat < 2; ++repeat) {
    const auto [list, factor] = scale(Arrays{two, two}, 3);
    EXPECT_EQ(list.at(1).item<int>(), 6);
    EXPECT_EQ(factor, 3);
  }
  EXPECT_EQ(scale.cache_size(), 3);
}

TEST(Jit, TakesFunctionsAndTextAsStaticValues) {
  const auto f = jit([](auto g, std::string_view sign, const Array& x) { return sign == "-" ? -g(x) : g(x); });
  char sign[] = "+";
  EXPECT_EQ(f(cube, sign, number(2)).item<float>(), 8);
  sign[0] = '-';
  EXPECT_EQ(f(cube, sign, number(2)).item<float>(), -8);
  EXPECT_EQ(f(jit(grad(cube)), sign, number(2)).item<float>(), -12);
}

TEST(Jit, TakesManyArguments) {
  const Array x = number(1);
  EXPECT_EQ(jit([](const auto&... each) { return (each + ...); })(x, x, x, x, x, x, x, x, x, x).item<float>(), 10);
}

TEST(Jit, DonatesOnlyTheChosenArguments) {
  const Array kept = vec({1, 2});
  const Affine given{vec({3, 4}), vec({5, 6})};
  const auto step =
      jit([](const Array& x, const Affine& f) { return Affine{f(x), f.shift + x}; }, {.donate_argnums = {-1}});
  EXPECT_EQ(floats(step(kept, given).scale), (Floats{8, 14}));
  EXPECT_FALSE(kept.is_donated());
  EXPECT_TRUE(given.scale.is_donated());
  EXPECT_TRUE(given.shift.is_donated());
}

TEST(Jit, CanBeCalledFromManyThreads) {
  const auto slope = jit(grad(cube));
  Floats found(4);
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      for (int call = 0; call < 50; ++call) found[i] += slope(number(i)).item<float>();
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(found, (Floats{0, 150, 600, 1350}));
}

}  // namespace
}  // namespace lisse
