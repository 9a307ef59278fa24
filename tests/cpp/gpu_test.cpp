#include <gtest/gtest.h>

#include <algorithm>

#include "lisse/gpus.h"
#include "lisse/operators.h"
#include "lisse/sharding.h"

namespace lisse {
namespace {

// In a process of its own, since a driver's threads would disturb the tests that count threads or fork.
TEST(Gpu, AnArrayThatIsPutOnADeviceIsComputedThere) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const std::vector<Backend> all = backends();
    const auto found =
        std::find_if(all.begin() + 1, all.end(), [](const Backend& each) { return each.problem.empty(); });
    if (found == all.end()) return true;  // tests/python/test_gpu.py says that it was skipped
    const Device device = found->devices[0];
    const Array x = device_put(Array::from_vector<float>({1, 2, 3}), device), y = x * x;
    block_until_ready(y);
    return sharding_of(y) == device && device_stats(device).kernels_launched == 1 &&
           y.to_vector<float>() == std::vector<float>{1, 4, 9};
  };
  EXPECT_EXIT(_exit(run() ? 0 : 1), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace lisse
