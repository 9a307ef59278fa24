// Sharding from C++, and the parts of it that Python doesn't show.

#include "lisse/sharding.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <thread>

#include "compiler/compile.h"
#include "compiler/partition/partition.h"
#include "ir/stage.h"
#include "ir/text.h"
#include "lisse/collectives.h"
#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/operators.h"
#include "lisse/shard_map.h"
#include "runtime/devices.h"
#include "small_arrays.h"

namespace lisse {
namespace {

Mesh mesh_of(const Ints& sizes, const std::vector<std::string>& names) {
  config::set_num_cpu_devices(6);
  return make_mesh(sizes, names);
}

Array counting(const Shape& shape) { return lax::reshape(lax::iota(float32, element_count(shape)), shape); }

TEST(Sharding, JitFollowsItsArgumentsAndOptions) {
  const Mesh mesh = mesh_of({2, 2}, {"data", "model"});
  const Array x = counting({4, 2}), w = counting({2, 6});
  const Array y = jit(product)(device_put(x, {mesh, {"data"}}), device_put(w, {mesh, {kWhole, "model"}}));
  EXPECT_EQ(sharding_of(y), Sharding(mesh, {"data", "model"}));
  EXPECT_EQ(addressable_shards(y)[3].start, (Ints{2, 3}));
  EXPECT_EQ(addressable_shards(y)[3].data.to_vector<float>(), (std::vector<float>{57, 66, 75, 81, 94, 107}));

  const Sharding rows(mesh, {Split{{"data", "model"}}});
  const Array z =
      jit(product, {.in_shardings = {std::nullopt, Sharding(mesh, {"model"})}, .out_shardings = {rows}})(x, w);
  EXPECT_EQ(sharding_of(z), rows);
  EXPECT_EQ(z.to_vector<float>(), y.to_vector<float>());
}

TEST(Sharding, ShardMap) {
  const auto f = [](const Array& x, const Array& scale) { return std::pair(lax::psum(x, "i"), x * scale); };
  const auto [total, scaled] =
      shard_map(f, {mesh_of({3}, {"i"}), {{"i"}, {}}, {{}, {"i"}}})(counting({6}), counting({2}));
  EXPECT_EQ(total.to_vector<float>(), (std::vector<float>{6, 9}));
  EXPECT_EQ(scaled.to_vector<float>(), (std::vector<float>{0, 1, 0, 3, 0, 5}));
}

// Each axis of each operand is split in turn.
TEST(Sharding, EveryPrimitiveAgreesWithOneDevice) {
  for (const PrimitiveEntry& entry : registered_primitives()) {
    const Example example = parse_example(entry.example);
    Arrays operands;
    for (const ArrayType& type : example.operands) {
      std::vector<std::byte> bytes(type.nbytes());
      for (size_t at = 0, i = 0; at < bytes.size(); at += itemsize(type.dtype), ++i) {
        const Scalar number = is_inexact(type.dtype) ? Scalar(static_cast<double>(i * 5 % 7 + 1) / 8) : Scalar(i % 3);
        number.store(type.dtype, &bytes[at]);
      }
      operands.push_back(Array::from_bytes(type, bytes.data()));
    }
    const Arrays expected = example.op->bind(operands);
    for (size_t i = 0; i < operands.size(); ++i) {
      for (int64_t axis = 0; axis < operands[i].ndim(); ++axis) {
        PartitionSpec spec(axis);
        spec.emplace_back("x");
        Arrays spread = operands;
        spread[i] =
            device_put(spread[i], {mesh_of({std::clamp<int64_t>(spread[i].dim(axis).value(), 1, 6)}, {"x"}), spec});
        const Arrays results = example.op->bind(spread);
        for (size_t r = 0; r < results.size(); ++r) {
          const DType dtype = results[r].dtype();
          const auto element = [&](const Array& x, size_t at) {
            return Scalar::load(dtype, static_cast<const std::byte*>(x.data()) + at).real();
          };
          for (size_t at = 0; at < static_cast<size_t>(results[r].type().nbytes()); at += itemsize(dtype)) {
            const double got = element(results[r], at), wanted = element(expected[r], at);
            if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
            ASSERT_NEAR(got, wanted, 1e-5 * (1 + std::abs(wanted))) << entry.name << ", axis " << axis;
          }
        }
      }
    }
  }
}

TEST(Sharding, PartitionsForAMeshThatDoesNotExist) {
  const Mesh mesh = Mesh::abstract({128, 8}, {"data", "model"});
  const auto block = [](const Arrays& in) { return Arrays{product(lax::tanh(product(in[0], in[1])), in[2])}; };
  const GraphPtr graph =
      stage_closed(block, {{float32, {1 << 20, 4096}}, {float32, {4096, 16384}}, {float32, {16384, 4096}}});
  const Partitioned result = partition(graph, mesh, {{{0}, {}}, {{}, {1}}, {{1}, {}}});
  EXPECT_EQ(result.outputs[0], (Layout{{0}, {}}));
  const std::vector<Transfer> transfers = transfers_of(*result.graph);
  ASSERT_EQ(transfers.size(), 1);
  EXPECT_EQ(transfers[0].kind, ExchangeKind::kAllReduce);
  EXPECT_EQ(transfers[0].axes, Axes{1});
  EXPECT_EQ(transfers[0].bytes, 8192 * 4096 * 4);
}

TEST(Sharding, IndependentWorkRunsWhileAnExchangeDoes) {
  const auto f = [](const Arrays& in) { return Arrays{lax::tanh(product(in[0], in[1])), product(in[2], in[2])}; };
  const ArrayType matrix{float32, {256, 256}};
  const Partitioned result = partition(stage_closed(f, {matrix, matrix, matrix}), Mesh::abstract({2}, {"x"}),
                                       {{{}, {0}}, {{0}, {}}, {{}, {}}});
  Dump dump("overlap");
  std::vector<std::string> order;
  for (const Launch& launch : lower(*simplify(result.graph, dump)).launches) {
    const auto* host = std::get_if<HostLaunch>(&launch.work);
    order.push_back(host != nullptr                                     ? host->name
                    : std::holds_alternative<MatmulLaunch>(launch.work) ? "matmul"
                                                                        : "loops");
  }
  EXPECT_EQ(order, (std::vector<std::string>{"matmul", "all_reduce", "matmul", "all_reduce_done", "loops"}));
}

TEST(Sharding, AnExchangeGoesOnWhileNoDeviceWaitsForIt) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "it watches the output before the exchange has finished, which is a race by design";
#endif
  constexpr size_t kCount = 1 << 16;
  const Exchange exchange{ExchangeKind::kAllReduce, {0}, int32, kCount * sizeof(int32_t)};
  run_on_devices(mesh_of({2}, {"x"}), [&](int64_t position) {
    std::vector<int32_t> in(kCount, static_cast<int32_t>(position) + 1), out(kCount);
    auto* output = reinterpret_cast<std::byte*>(out.data());
    this_device().start(exchange, reinterpret_cast<const std::byte*>(in.data()), output);
    const std::atomic_ref last(out.back());
    for (int wait = 0; last == 0 && wait < 30'000; ++wait) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    EXPECT_EQ(last, 3);
    this_device().finish(output);
    EXPECT_EQ(out, std::vector<int32_t>(kCount, 3));
  });
}

}  // namespace
}  // namespace lisse
