// Collectives across several named axes, and in groups.

#include "lisse/collectives.h"

#include <gtest/gtest.h>

#include "lisse/error.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/shard_map.h"
#include "lisse/sharding.h"
#include "lisse/transforms.h"

namespace lisse {
namespace {

using PerExample = std::function<Array(const Array&)>;

// Example i of six has the elements i * length, i * length + 1, ...
Array six_examples(int64_t length) { return lax::reshape(lax::iota(float32, 6 * length), {2, 3, length}); }

// The examples lie on a grid of 2 along "i" by 3 along "j": of two vmaps, and of devices.
void expect_on_grid(const PerExample& f, int64_t length, const std::vector<float>& expected) {
  const auto mapped = vmap(vmap(f, {.axis_name = "j"}), {.axis_name = "i"});
  EXPECT_EQ(mapped(six_examples(length)).to_vector<float>(), expected);

  config::set_num_cpu_devices(6);
  const auto of_block = [&](const Array& x) { return lax::expand_dims(f(lax::squeeze(x, {0, 1})), {0, 1}); };
  const PartitionSpec both{"i", "j"};
  const auto sharded = jit(shard_map(of_block, {make_mesh({2, 3}, {"i", "j"}), {both}, {both}}));
  EXPECT_EQ(sharded(six_examples(length)).to_vector<float>(), expected);
}

TEST(Collectives, SeveralAxesActAsOne) {
  expect_on_grid([](const Array& x) { return lax::pmean(x, {"i", "j"}); }, 1, {2.5, 2.5, 2.5, 2.5, 2.5, 2.5});
  expect_on_grid([](const Array& x) { return x * 0 + lax::axis_index({"j", "i"}); }, 1, {0, 2, 4, 1, 3, 5});
  expect_on_grid([](const Array& x) { return lax::psum_scatter(x, {"j", "i"}); }, 6, {90, 102, 114, 96, 108, 120});
  const auto second_received = [](const Array& x) {
    return lax::slice_in_dim(lax::all_to_all(x, {"i", "j"}, 0, 0), 1, 2);
  };
  expect_on_grid(second_received, 6, {6, 7, 8, 9, 10, 11});
}

TEST(Collectives, PermutesAcrossAGrid) {
  const auto f = [](const Array& x) { return lax::ppermute(x + 1, {"i", "j"}, {{0, 4}, {2, 3}, {5, 0}, {1, 1}}); };
  expect_on_grid(f, 1, {6, 2, 0, 3, 1, 0});
}

TEST(Collectives, EachGroupActsAsAnAxis) {
  const lax::AxisNames both{"i", "j"};
  const lax::AxisIndexGroups pairs{{5, 0}, {1, 3}, {4, 2}};
  expect_on_grid([&](const Array& x) { return lax::psum(x, both, pairs); }, 1, {5, 4, 6, 4, 6, 5});
  expect_on_grid([&](const Array& x) { return lax::pmean(x, both, pairs); }, 1, {2.5, 2, 3, 2, 3, 2.5});
  expect_on_grid([&](const Array& x) { return lax::pmin(x, both, pairs); }, 1, {0, 1, 2, 1, 2, 0});
  expect_on_grid([&](const Array& x) { return lax::all_gather(x, both, {.tiled = true, .axis_index_groups = pairs}); },
                 1, {5, 0, 1, 3, 4, 2, 1, 3, 4, 2, 5, 0});
  expect_on_grid([&](const Array& x) { return lax::psum_scatter(x, both, {.axis_index_groups = pairs}); }, 2,
                 {12, 8, 14, 10, 12, 10});
  expect_on_grid([&](const Array& x) { return lax::all_to_all(x, both, 0, 0, false, pairs); }, 2,
                 {11, 1, 2, 6, 9, 5, 3, 7, 8, 4, 10, 0});
}

TEST(Collectives, AnInvariantGatherMayLeaveShardMapUnsplit) {
  config::set_num_cpu_devices(6);
  const ShardMapOptions options{make_mesh({2, 3}, {"i", "j"}), {{Split{{"i", "j"}}}}, {{}}};
  const Array x = lax::iota(float32, 6);
  const auto invariant = [](const Array& part) { return lax::all_gather_invariant(part, {"i", "j"}, {.tiled = true}); };
  EXPECT_EQ(shard_map(invariant, options)(x).to_vector<float>(), x.to_vector<float>());
  const auto varying = [](const Array& part) { return lax::all_gather(part, {"i", "j"}, {.tiled = true}); };
  EXPECT_THROW(shard_map(varying, options)(x), ValueError);
}

TEST(Collectives, RefusesBadAxesAndGroups) {
  const auto along_four = [](const PerExample& f) { return vmap(f, {.axis_name = "i"})(lax::iota(float32, 4)); };
  EXPECT_THROW(along_four([](const Array& x) { return lax::psum(x, {"i", "i"}); }), ValueError);
  EXPECT_THROW(along_four([](const Array& x) { return lax::psum(x, "i", {{0}, {1, 2, 3}}); }), ValueError);
  EXPECT_THROW(along_four([](const Array& x) { return lax::psum(x, "i", {{0, 1}, {1, 2}}); }), ValueError);
  EXPECT_THROW(
      along_four([](const Array& x) { return lax::all_gather_invariant(x, "i", {0, false, {{0, 1}, {2, 3}}}); }),
      ValueError);
}

}  // namespace
}  // namespace lisse
