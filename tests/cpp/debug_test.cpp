// Reports, profiles, assertions and watches, from C++.
#include "lisse/debug.h"

#include "expect_error.h"
#include "lisse/explain.h"
#include "lisse/numpy.h"
#include "lisse/operators.h"
#include "lisse/profile.h"
#include "lisse/random.h"
#include "sandbox.h"

namespace lisse {
namespace {

constexpr int kLayerLine = __LINE__ + 1;
Array layer(const Array& x, const Array& w) { return tanh(matmul(x, w)); }
constexpr double kLayerFlops = 2 * 8 * 16 * 32 + 8 * 32;

TEST(Debug, ExplainReportsKernelsAndWritesTheirSource) {
  const Report report = explain(layer, {.name = "layer"})(ones({8, 16}), ones({16, 32}));
  ASSERT_EQ(report.kernels.size(), 1U);
  EXPECT_EQ(report.kernels[0].lines.at(0).line, kLayerLine);
  EXPECT_EQ(report.flops, kLayerFlops);
  EXPECT_EQ(report.peak_bytes, 4 * (8 * 16 + 16 * 32 + 8 * 32));
  expect_mentions(to_string(report), {"layer: 1 kernel,", "dot_general + tanh", "f32[16,32], argument [1]"});
  const sandbox::TemporaryFolder folder;
  report.html(folder / "page.html", [](const std::string&) { return std::string(kLayerLine - 1, '\n') + "a < b"; });
  expect_mentions(folder.read("page.html"), {"a &#60; b", "debug_test.cpp"});
  EXPECT_THROW(report.html(folder / "missing/page.html"), FileError);
}

TEST(Debug, ProfileTimesEachKernel) {
  const auto step = jit(layer);
  const Array x = ones({8, 16}), w = ones({16, 32});
  step(x, w);
  const Profile taken = profile([&] { step(x, w); });
  ASSERT_EQ(taken.kernels().size(), 1U);
  EXPECT_EQ(taken.kernels()[0].flops, kLayerFlops);
  EXPECT_GT(taken.kernels()[0].seconds, 0);
}

TEST(Debug, ChecksFailInCompiledCode) {
  const auto positive = [](const Array& x) {
    check(x > 0, "got {:.1f}", {x});
    return error_if(x, x > 9, "too large");
  };
  EXPECT_EQ(jit(positive)(ones({})).item<float>(), 1);
  EXPECT_THROW(jit(positive)(ones({2}) * 10), CheckError);
  const Array x = -ones({2});
  expect_mentions(ERROR_HERE(CheckError, check(x > 0, "got {:.1f}", {x})), {"got -1.0", "at index [0]"});
  EXPECT_THROW(check(x < 0, "{} {}", {x}), ValueError);
}

TEST(Debug, WatchesHoldForTheirLifetime) {
  const Array x = -ones({2}), key = random::key(0);
  {
    const Watching nans(Watch::kNans), keys(Watch::kKeyReuse);
    const NamedScope scope("head");
    expect_mentions(ERROR_HERE(FloatingPointError, jit([](const Array& v) { return log(v) + 1; })(x)),
                    {"log made a NaN", "in head"});
    random::normal(key);
    expect_mentions(ERROR_HERE(KeyReuseError, random::uniform(key)), {"random.normal used it at"});
  }
  EXPECT_FALSE(config::watches(Watch::kNans));
  EXPECT_NO_THROW(log(x));
}

}  // namespace
}  // namespace lisse
