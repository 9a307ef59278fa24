#include "compiler/cpu/decoding.h"

#include <algorithm>
#include <limits>

#include "base/format.h"
#include "compiler/cpu/code_cache.h"
#include "compiler/cpu/routines.h"
#include "compiler/cpu/vector_math.h"

namespace lisse::cpu {
namespace {

using Values = Emitter::Values;

constexpr int kWidth = kCachePanel;

// Of the sums of one row and one panel.
int sums_that_fit(const Target& target) {
  return std::min(target.vector_registers * 3 / 4 * target.lanes() / kWidth, 8);
}

void emit_cache_tile(Emitter& emitter, DType cache, int rows) {
  using A = CacheTileArguments;
  const Fields<A> field(emitter);
  const int lanes = emitter.target().lanes(), vectors = kWidth / lanes;
  const int streams = std::min(sums_that_fit(emitter.target()) / rows, rows == 1 ? 4 : 2);
  const Value count = field(&A::panel_count);
  in_streams(count, streams, [&](Values panels) {
    std::vector<Pointer> lhs, rhs;
    lhs.reserve(rows);
    for (int row = 0; row < rows; ++row) lhs.push_back(field(&A::lhs, float32) + field(&A::lhs_stride) * row);
    for (Value& panel : panels) {
      panel = lesser(panel, count - 1);
      rhs.push_back(field(&A::panels, cache) + panel * field(&A::panel_stride));
    }
    const auto step = [&](const Value& k, const Values& sums) {
      return add_outer_product(
          sums, rows, [&](int row) { return splat((lhs[row] + k).load(), lanes); },
          [&](int j) { return widened((rhs[j / vectors] + (k * kWidth + j % vectors * lanes)).load(lanes)); },
          multiply_add);
    };
    const Values zeros(static_cast<size_t>(rows) * streams * vectors, emitter.constant(0, float32, lanes));
    const Values sums = emitter.loop(0, field(&A::depth), 1, zeros, step);
    for (int i = 0; i < std::ssize(sums); ++i) {
      const Value column = panels[i / rows / vectors] * kWidth + i / rows % vectors * lanes;
      (field(&A::out, float32) + (field(&A::out_stride) * (i % rows) + column)).store(sums[i]);
    }
  });
}

void emit_weigh(Emitter& emitter) {
  using A = WeighArguments;
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  const Fields<A> field(emitter);
  const Pointer scores = field(&A::scores, float32), weights = field(&A::weights, float32);
  const Value count = field(&A::count), whole = count & -kWidth, scale = field(&A::scale);
  using Fold = std::function<Value(const Value& i, const Value& part, const Value& carried)>;
  const auto fold = [&](double start, const Fold& step) {
    const Values most = emitter.loop(
        0, whole, kWidth, {emitter.constant(start, float32, kWidth)},
        [&](const Value& i, const Values& carried) { return Values{step(i, (scores + i).load(kWidth), carried[0])}; });
    const auto last = [&] {
      const Value mask = lanes_before(whole, count, kWidth);
      return Values{step(whole, select(mask, (scores + whole).load(kWidth, mask), kHidden), most[0])};
    };
    return emitter.branch(whole < count, last, most)[0];
  };
  const Value peak = across_lanes(
      fold(kHidden, [](const Value& /*i*/, const Value& part, const Value& most) { return greater(part, most); }),
      greater);
  const Value totals = fold(0, [&](const Value& i, const Value& part, const Value& total) {
    const Value terms = emit_math(ScalarOp::kExp, {(part - peak) * scale});
    (weights + i).store(terms);
    return total + terms;
  });
  field(&A::peak, float32).store(extract_lane(peak, 0));
  field(&A::total, float32).store(extract_lane(across_lanes(totals, operator+), 0));
}

}  // namespace

DecodingCode decoding_code(DType cache) {
  const auto emit_tiles = [cache](Emitter& emitter) {
    const Value wanted = Fields<CacheTileArguments>(emitter)(&CacheTileArguments::rows);
    for (int rows = 1; rows <= sums_that_fit(emitter.target()); ++rows)
      emitter.when(wanted == rows, [&] { emit_cache_tile(emitter, cache, rows); });
  };
  const std::vector<Code> code =
      find_code({{fmt::format("cache_tile {}", cache), 1, emit_tiles}, {"weigh", 1, emit_weigh}});
  return {code[0], code[1], sums_that_fit(host_target())};
}

}  // namespace lisse::cpu
