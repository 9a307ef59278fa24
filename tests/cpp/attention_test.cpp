// What attention is compiled to, by counts of kernels and bytes. tests/python/test_attention.py checks its values.

#include <gtest/gtest.h>

#include <limits>

#include "compiler/compile.h"
#include "compiler/plan/memory.h"
#include "ir/stage.h"
#include "lisse/flat.h"
#include "lisse/lax.h"
#include "lisse/nn.h"
#include "lisse/operators.h"

namespace lisse {
namespace {

Program attention_program(const flat::Function& f, const Shape& shape, size_t arguments, DType dtype = float32) {
  Dump dump("test");
  return lower(*simplify(stage_closed(f, std::vector<ArrayType>(arguments, {dtype, shape})), dump));
}

// The cotangents of f's arguments. The last argument is the result's cotangent.
flat::Function backward_of(const flat::Function& f) {
  return [f](const Arrays& in) { return flat::vjp(f, {in.begin(), in.end() - 1}).linear({in.back()}); };
}

Arrays causal(const Arrays& in) { return {nn::dot_product_attention(in[0], in[1], in[2], {.is_causal = true})}; }

Arrays causal_by_hand(const Arrays& in) {
  const Array scores = lax::dot_general(in[0], in[1], {{3}, {3}, {0, 2}, {0, 2}}) * 0.125;
  const auto position = [&](int64_t axis) { return lax::broadcasted_iota(int32, {in[0].dim(1), in[1].dim(1)}, axis); };
  const Array masked = lax::select(position(1) <= position(0), scores, -std::numeric_limits<double>::infinity());
  return {lax::transpose(lax::dot_general(nn::softmax(masked), in[2], {{3}, {1}, {0, 1}, {0, 2}}), {0, 2, 1, 3})};
}

TEST(Attention, BothPassesTakeMemoryLinearInTheLength) {
  const Shape shape{2, 8192, 4, 64};
  for (const flat::Function& f : {flat::Function(causal), flat::Function(causal_by_hand)}) {
    const Program program = attention_program(backward_of(f), shape, 4);
    // The forward pass, the sums of the output times its cotangent, the backward pass, and by hand the scale.
    EXPECT_LE(program.launches.size(), 4);
    EXPECT_EQ(std::get<AttentionLaunch>(program.launches.back().work).shape.rules.ahead, 0);
    // The output, three numbers for each query, and less than a fourth for alignment.
    EXPECT_LE(plan_memory(program, {}).arena_bytes, 8192 * 8 * (64 + 4) * sizeof(float));
  }
}

TEST(Attention, ReadsThePartsOfOneProjectionInPlace) {
  const auto attend = [](const Arrays& in) {
    Arrays parts;
    for (const int64_t first : {0, 64, 128}) {
      parts.push_back(lax::reshape(lax::slice_in_dim(in[0], first, first + 64, 1, 2), {2, 50, 4, 16}));
    }
    return causal(parts);
  };
  EXPECT_EQ(attention_program(attend, {2, 50, 192}, 1).launches.size(), 1);
  // One more kernel rounds the output.
  EXPECT_EQ(attention_program(attend, {2, 50, 192}, 1, bfloat16).launches.size(), 2);
}

}  // namespace
}  // namespace lisse
