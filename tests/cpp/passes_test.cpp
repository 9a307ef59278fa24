// The simplifying passes, as text in and text out.

#include "compiler/simplify/passes.h"

#include <gtest/gtest.h>

#include "ir/text.h"

namespace lisse {
namespace {

using Pass = GraphPtr (*)(const GraphPtr&);

void expect_rewrite(Pass pass, const char* before, const char* after) {
  const GraphPtr result = remove_dead_code(pass(std::make_shared<Graph>(parse_graph(before))));
  verify(*result);
  EXPECT_EQ(to_string(*result), to_string(parse_graph(after)));
}

void expect_unchanged(Pass pass, const char* graph) { expect_rewrite(pass, graph, graph); }

TEST(Passes, InlineCalls) {
  expect_rewrite(inline_calls, R"(graph(%0: f32[3]) {
    %1: f32[3] = call{body=graph(%0: f32[3]) {
      %1: f32[3] = exp %0
      return %1
    }} %0
    return %1
  })",
                 R"(graph(%0: f32[3]) {
    %1: f32[3] = exp %0
    return %1
  })");
}

TEST(Passes, MergeCommonNodesButNotEffects) {
  expect_rewrite(merge_common_nodes, R"(graph(%0: bool[3], %1: i64[3]) {
    %2: bool[3] = not %0
    %3: bool[3] = not %0
    check{error="IndexError", summary="bad", hint=""} %2 %1
    check{error="IndexError", summary="bad", hint=""} %3 %1
    return %1
  })",
                 R"(graph(%0: bool[3], %1: i64[3]) {
    %2: bool[3] = not %0
    check{error="IndexError", summary="bad", hint=""} %2 %1
    check{error="IndexError", summary="bad", hint=""} %2 %1
    return %1
  })");
}

TEST(Passes, FoldScalarsAndDropMultiplicationByOne) {
  expect_rewrite(simplify_algebra, R"(graph(%0: f32[3]) {
    %1: f32[] = constant{value=f32[](9)}
    %2: f32[] = sqrt %1
    %3: f32[] = constant{value=f32[](1)}
    %4: f32[3] = broadcast{shape=[3], axes=[]} %3
    %5: f32[3] = mul %0 %4
    %6: f32[3] = add %5 %2
    return %6
  })",
                 R"(graph(%0: f32[3]) {
    %1: f32[] = constant{value=f32[](3)}
    %2: f32[3] = add %0 %1
    return %2
  })");
}

TEST(Passes, KeepWhatNanAndSignedZeroCouldTellApart) {
  expect_unchanged(simplify_algebra, R"(graph(%0: f32[3]) {
    %1: f32[] = constant{value=f32[](0)}
    %2: f32[3] = mul %0 %1
    %3: f32[3] = add %0 %1
    %4: f32[3] = sub %0 %0
    %5: f32[3] = div %0 %0
    %6: f32[] = constant{value=f32[](-0)}
    %7: f32[3] = sub %0 %6
    return %2 %3 %4 %5 %7
  })");
}

TEST(Passes, MergeTransposesAndReshapes) {
  expect_rewrite(simplify_algebra, R"(graph(%0: f32[2,3,4]) {
    %1: f32[3,4,2] = transpose{order=[1,2,0]} %0
    %2: f32[4,2,3] = transpose{order=[1,2,0]} %1
    %3: f32[8,3] = reshape{shape=[8,3]} %2
    %4: f32[1,24] = reshape{shape=[1,24]} %3
    %5: f32[24,1] = transpose{order=[1,0]} %4
    return %5
  })",
                 R"(graph(%0: f32[2,3,4]) {
    %1: f32[4,2,3] = transpose{order=[2,0,1]} %0
    %2: f32[24,1] = reshape{shape=[24,1]} %1
    return %2
  })");
}

TEST(Passes, ExchangeTheOperandsOfATransposedProduct) {
  expect_rewrite(simplify_algebra, R"(graph(%0: f32[2,3], %1: f32[3,4]) {
    %2: f32[2,4] = dot_general{lhs_contracting=[1], rhs_contracting=[0], lhs_batch=[], rhs_batch=[]} %0 %1
    %3: f32[4,2] = transpose{order=[1,0]} %2
    return %3
  })",
                 R"(graph(%0: f32[2,3], %1: f32[3,4]) {
    %2: f32[4,2] = dot_general{lhs_contracting=[0], rhs_contracting=[1], lhs_batch=[], rhs_batch=[]} %1 %0
    return %2
  })");
}

TEST(Passes, ComputeAProductOnceEvenIfItIsAlsoTransposed) {
  expect_unchanged(simplify_algebra, R"(graph(%0: f32[2,3], %1: f32[3,2]) {
    %2: f32[2,2] = dot_general{lhs_contracting=[1], rhs_contracting=[0], lhs_batch=[], rhs_batch=[]} %0 %1
    %3: f32[2,2] = transpose{order=[1,0]} %2
    %4: f32[2,2] = add %2 %3
    return %4
  })");
}

TEST(Passes, UnfoldAMatrixVectorProduct) {
  expect_rewrite(simplify_algebra, R"(graph(%0: f32[2,3], %1: f32[3]) {
    %2: f32[2] = dot_general{lhs_contracting=[1], rhs_contracting=[0], lhs_batch=[], rhs_batch=[]} %0 %1
    return %2
  })",
                 R"(graph(%0: f32[2,3], %1: f32[3]) {
    %2: f32[1,3] = reshape{shape=[1,3]} %1
    %3: f32[2,3] = mul %0 %2
    %4: f32[2] = reduce{op="add", axes=[1]} %3
    return %4
  })");
}

TEST(Passes, ReduceSeparateAxesInnermostFirst) {
  expect_rewrite(simplify_algebra, R"(graph(%0: f32[2,3,4]) {
    %1: f32[3] = reduce{op="max", axes=[0,2]} %0
    return %1
  })",
                 R"(graph(%0: f32[2,3,4]) {
    %1: f32[2,3] = reduce{op="max", axes=[2]} %0
    %2: f32[3] = reduce{op="max", axes=[0]} %1
    return %2
  })");
}

TEST(Passes, AccumulateHalvesInFloat32) {
  expect_rewrite(widen_arithmetic, R"(graph(%0: bf16[5]) {
    %1: bf16[] = reduce{op="add", axes=[0]} %0
    return %1
  })",
                 R"(graph(%0: bf16[5]) {
    %1: f32[5] = convert{to="f32", weak=0} %0
    %2: f32[] = reduce{op="add", axes=[0]} %1
    %3: bf16[] = convert{to="bf16", weak=0} %2
    return %3
  })");
}

TEST(Passes, ExpandComplexArithmetic) {
  expect_rewrite(expand_complex, R"(graph(%0: c64[5]) {
    %1: c64[5] = conj %0
    return %1
  })",
                 R"(graph(%0: c64[5]) {
    %1: f32[5] = real %0
    %2: f32[5] = imag %0
    %3: f32[5] = neg %2
    %4: c64[5] = complex %1 %3
    return %4
  })");
}

}  // namespace
}  // namespace lisse
