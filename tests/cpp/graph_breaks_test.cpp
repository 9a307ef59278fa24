#include <gtest/gtest.h>

#include <thread>

#include "jit/traced_segments.h"
#include "lisse/control_flow.h"
#include "lisse/jit.h"
#include "lisse/numpy.h"
#include "lisse/operators.h"
#include "lisse/transforms.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Array branch(const Array& x) {
  const Array y = x * x;
  return (sum(x) > 0).item<bool>() ? y * x : y + 1;
}

TEST(GraphBreaks, EveryCallTakesItsOwnWay) {
  const auto compiled = jit(branch);
  const auto gradient = jit(grad([](const Array& x) { return sum(branch(x)); }));
  const auto inlined = grad([&](const Array& x) { return sum(compiled(x)); });
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(compiled(vector_of({1, 2})).to_vector<float>(), Floats({1, 8}));
    EXPECT_EQ(compiled(vector_of({1, -2})).to_vector<float>(), Floats({2, 5}));
    EXPECT_EQ(gradient(vector_of({1, 2})).to_vector<float>(), Floats({3, 12}));
    EXPECT_EQ(gradient(vector_of({1, -2})).to_vector<float>(), Floats({2, -4}));
    EXPECT_EQ(inlined(vector_of({1, -2})).to_vector<float>(), Floats({2, -4}));
  }
}

TEST(GraphBreaks, DataStaysValidWhileItsTracerLives) {
  const auto f = [](const Array& x) {
    const Array y = x + 1;
    const auto* data = static_cast<const float*>(y.data());
    const float total = sum(y * 3).item<float>();
    return x * (data[1] + total);
  };
  const Array x = vector_of({1, 2});
  EXPECT_EQ(jit(f, {.donate_argnums = {0}})(x).to_vector<float>(), Floats({18, 36}));
  EXPECT_TRUE(x.is_donated());
}

TEST(GraphBreaks, FullgraphForbidsThem) {
  EXPECT_THROW(jit(branch, {.fullgraph = true})(vector_of({1})), ConcretizationError);
  const auto with_known_count = [](const Array& x) {
    const EnsureCompileTimeEval now;
    return x * sum(vector_of({1, 2})).item<float>();
  };
  EXPECT_EQ(jit(with_known_count, {.fullgraph = true})(vector_of({2})).item<float>(), 6);
}

TEST(GraphBreaks, ASegmentOutputsOnlyWhatIsHeld) {
  const auto f = [](const Arrays& in) {
    const Array held = in[0] * 3 + 4;
    const Array positive = sum(held * held - 5) > 0;
    return Arrays{positive.item<bool>() ? held + 7 : held};
  };
  const std::vector<TracedSegment> segments = trace_segments(f, {vector_of({1, 2})});
  ASSERT_EQ(segments.size(), 2);
  EXPECT_EQ(segments[0].graph->types(segments[0].graph->outputs()), (std::vector<ArrayType>{{float32, {2}}, {bool_}}));
  ASSERT_EQ(segments[0].breaks.size(), 1);
  EXPECT_EQ(segments[0].breaks[0].cause, "item() of bool[]");
  EXPECT_TRUE(segments[1].breaks.empty());
}

TEST(GraphBreaks, ThreadsShareTheSegments) {
  const auto compiled = jit(branch);
  const auto work = [&](float sign) {
    for (int i = 1; i < 40; ++i) {
      const float x = sign * static_cast<float>(i);
      EXPECT_EQ(compiled(vector_of(Floats(i % 5 + 2, x))).to_vector<float>()[0], x > 0 ? x * x * x : x * x + 1);
    }
  };
  std::thread other(work, -1.0F);
  work(1);
  other.join();
}

TEST(JitSettings, DisabledLoopsRunOnRealValues) {
  const DisableJit disabled;
  std::vector<int> seen;
  const auto step = [&](const Array& i, const Array& x) {
    seen.push_back(i.item<int>());
    return x * 2;
  };
  const auto f = jit([&](const Array& x) { return lax::fori_loop(0, 3, step, x); });
  EXPECT_EQ(f(vector_of({1})).item<float>(), 8);
  EXPECT_EQ(seen, std::vector<int>({0, 1, 2}));
}

TEST(JitSettings, TheLogNamesTheArgumentThatChanged) {
  const auto f = jit([](const Array& x, const Array& /*y*/) { return x; });
  f(vector_of({1}), vector_of({1}));
  config::set_explain_cache_misses(true);
  testing::internal::CaptureStderr();
  f(vector_of({1}), vector_of({1, 2}));
  const std::string log = testing::internal::GetCapturedStderr();
  config::set_explain_cache_misses(false);
  EXPECT_NE(log.find("arguments[1] was f32[1], and is now f32[2]"), std::string::npos) << log;
}

}  // namespace
}  // namespace lisse
