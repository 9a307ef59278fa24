// Code for processors that the tests can't run on. tests/python/test_targets.py runs what they can.
#include <gmock/gmock.h>

#include "compiler/compile.h"
#include "compiler/cpu/llvm.h"
#include "compiler/cpu/loops.h"
#include "compiler/cpu/matmul.h"
#include "ir/text.h"

namespace lisse::cpu {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string tile_assembly(const Target& target, PackSource lhs = PackSource::kAlongDepth) {
  const MatmulBlocking blocking = blocking_for(target, float32, {1, 512, 512, 512, {}, {}, 4});
  Emitter emitter(target, "tile", 1);
  emit_tile(emitter, float32, static_cast<int>(blocking.tile_rows), static_cast<int>(blocking.tile_columns), lhs);
  emitter.finish();
  return assembly_text(emitter);
}

std::string exp_assembly(const Target& target) {
  const Program program = lower(parse_graph("graph(%0: f32[1000]) {\n %1: f32[1000] = exp %0\n return %1\n}"));
  Emitter emitter(target, "loops", kLoopFunctionParameters);
  emit_loops(emitter, std::get<LoopLaunch>(program.launches[0].work).kernel);
  emitter.finish();
  return assembly_text(emitter);
}

TEST(Targets, Avx512UsesItsWidthItsRegistersAndItsMasks) {
  const Target target = named_target("avx512");
  EXPECT_THAT(tile_assembly(target), ContainsRegex("vfmadd231ps[^\n]*%zmm2[0-9]"));
  const std::string loops = exp_assembly(target);
  EXPECT_THAT(loops, ContainsRegex("vfmadd[0-9]+ps[^\n]*%zmm"));
  EXPECT_THAT(loops, ContainsRegex("vmovups[^\n]*[{]%k[1-7][}]"));
  EXPECT_THAT(loops, Not(HasSubstr("call")));
}

// Small changes to a tile's loop can make LLVM spill vectors, which takes a product three times as long.
TEST(Targets, TilesKeepTheirVectorsInRegisters) {
  using enum PackSource;
  for (const char* name : {"avx2", "avx512"}) {
    for (const PackSource lhs : {kAlongDepth, kAlongWidth, kStrided, kTabled}) {
      const bool spills =
          testing::Matches(ContainsRegex("%[yz]mm[0-9]+, -?[0-9]*[(]%rsp"))(tile_assembly(named_target(name), lhs));
      EXPECT_FALSE(spills) << name << " with source " << static_cast<int>(lhs);
    }
  }
}

TEST(Targets, NeonUsesItsRegistersAndFusesMultiplies) {
  const Target target = named_target("neon");
  EXPECT_THAT(tile_assembly(target), ContainsRegex("fmla\tv2[0-9][.]4s"));
  const std::string loops = exp_assembly(target);
  EXPECT_THAT(loops, ContainsRegex("fmla\tv[0-9]+[.]4s"));
  EXPECT_THAT(loops, Not(HasSubstr("\tbl\t")));
}

}  // namespace
}  // namespace lisse::cpu
