#include "compiler/cpu/projection.h"

#include <algorithm>
#include <numeric>

#include "base/format.h"
#include "compiler/cpu/make.h"
#include "compiler/cpu/routines.h"

namespace lisse::cpu {
namespace {

using Values = Emitter::Values;
using A = ProjectionTileArguments;

constexpr int kNearBytes = 8 * kLineBytes;
constexpr double kLargestRounded = 32767;

int sum_registers(const Target& target) { return target.vector_registers * 3 / 4; }

int tile_rows(const Target& target, int bits) {
  constexpr int kMostRows = 8;
  if (bits == 0) return target.vector_registers > 16 ? 6 : 4;
  return std::min(sum_registers(target) * target.lanes() / static_cast<int>(kPanelWidth), kMostRows);
}

// With one row and vectors of a whole line, a tile does little but wait for memory. More streams then help, and so does
// asking for the lines kNearBytes ahead.
bool is_starved(const Emitter& emitter, int rows) { return rows == 1 && emitter.target().vector_bytes == kLineBytes; }

// Lane i is the sum of the lanes of vectors[i], for four vectors. Each is added up in the same order.
Value sums_of_four(Span<Value> vectors) {
  const auto add_neighbours = [](const Value& a, const Value& b) {
    std::vector<int> even, odd;
    for (int lane = 0; lane < a.lanes; ++lane) {
      even.push_back((lane & ~3) + (lane & 1) * 2 + ((lane & 2) != 0 ? a.lanes : 0));
      odd.push_back(even.back() + 1);
    }
    return pick_lanes(a, b, even) + pick_lanes(a, b, odd);
  };
  Value sums = add_neighbours(add_neighbours(vectors[0], vectors[1]), add_neighbours(vectors[2], vectors[3]));
  for (int half = sums.lanes / 2; half >= 4; half /= 2) sums = lanes_from(sums, 0, half) + lanes_from(sums, half, half);
  return sums;
}

// Each sum is a vector along the depth, so weights need no packing.
class FloatTile {
 public:
  FloatTile(Emitter& emitter, DType dtype, bool is_ragged, int rows)
      : emitter_(emitter),
        field_(emitter),
        dtype_(dtype),
        is_ragged_(is_ragged),
        lanes_(emitter.target().lanes()),
        rows_(rows),
        streams_(std::min(sum_registers(emitter.target()) / rows, 8)) {}

  void emit() {
    const Value panels = field_(&A::panels), depth = field_(&A::depth);
    in_streams(panels, streams_, [&](const Values& columns) {
      const auto is_unfinished = [&](const Values& k) { return k[0] < depth; };
      emitter_.loop_while({emitter_.constant(0)}, is_unfinished, [&](const Values& k) {
        const Value end = lesser(k[0] + field_(&A::block_depth), depth);
        std::vector<Pointer> weights;
        for (const Value& column : columns) {
          const Pointer panel = field_(&A::weights, uint8) + lesser(column, panels - 1) * field_(&A::panel_bytes);
          weights.push_back(panel.as(dtype_) + k[0]);
        }
        const Values sums = multiply(field_(&A::x, float32) + k[0], weights, end - k[0]);
        store(sums, columns, (k[0] | field_(&A::accumulate)) != 0);
        return Values{end};
      });
    });
  }

 private:
  Values multiply(const Pointer& x, const std::vector<Pointer>& weights, const Value& depth) {
    std::vector<Pointer> x_rows;
    x_rows.reserve(rows_);
    for (int row = 0; row < rows_; ++row) x_rows.push_back(x + field_(&A::x_stride) * row);
    const auto step = [&](const Value& k, const Values& sums, const Value& mask) {
      return add_outer_product(
          sums, rows_, [&](int row) { return (x_rows[row] + k).load(lanes_, mask); },
          [&](int stream) { return widened((weights[stream] + k).load(lanes_, mask)); }, multiply_add);
    };
    const int line = kLineBytes / static_cast<int>(itemsize(dtype_));
    const Value lines_end = depth & -line, vectors_end = depth & -lanes_, ahead_step = field_(&A::ahead_step);
    Values sums(static_cast<size_t>(rows_) * streams_, emitter_.constant(0, float32, lanes_));
    sums.push_back(field_(&A::ahead));
    sums = emitter_.loop(0, lines_end, line, sums, [&](const Value& k, Values carried) {
      const Value ahead = carried.back();
      carried.pop_back();
      for (int stream = 0; rows_ > 1 && stream < streams_; ++stream)
        (weights[stream].as(uint8) + ahead).prefetch(Pointer::Cache::kL2);
      for (int stream = 0; is_starved(emitter_, rows_) && stream < streams_; ++stream)
        ((weights[stream] + k).as(uint8) + kNearBytes).prefetch();
      for (int i = 0; i < line; i += lanes_) carried = step(k + i, carried, {});
      carried.push_back(ahead + ahead_step);
      return carried;
    });
    sums.pop_back();
    if (!is_ragged_) return sums;
    sums = emitter_.loop(lines_end, vectors_end, lanes_, sums,
                         [&](const Value& k, const Values& carried) { return step(k, carried, {}); });
    const auto last = [&] { return step(vectors_end, sums, lanes_before(vectors_end, depth, lanes_)); };
    return emitter_.branch(vectors_end < depth, last, sums);
  }

  void store(Values sums, const Values& columns, const Value& accumulates) {
    while (sums.size() % 4 != 0) sums.push_back(sums[0]);
    Values totals;
    for (size_t i = 0; i < sums.size(); i += 4) totals.push_back(sums_of_four(Span(sums).from(i).first(4)));
    const Pointer out = field_(&A::out, float32);
    const Value stride = field_(&A::out_stride), panels = field_(&A::panels);
    for (int stream = 0; stream < streams_; ++stream) {
      for (const bool adds : {false, true}) {
        emitter_.when((columns[stream] < panels) & (adds ? accumulates : ~accumulates), [&] {
          for (int row = 0; row < rows_; ++row) {
            const Pointer cell = out + (stride * row + columns[stream]);
            const Value total = extract_lane(totals[(stream * rows_ + row) / 4], (stream * rows_ + row) % 4);
            cell.store(adds ? cell.load() + total : total);
          }
        });
      }
    }
  }

  Emitter& emitter_;
  Fields<A> field_;
  DType dtype_;
  bool is_ragged_;  // the depth isn't a whole number of cache lines
  int lanes_, rows_, streams_;
};

// Lane i is sum[i] + a[2i] * b[2i] + a[2i + 1] * b[2i + 1], in 32 bits.
Value add_pair_products(const Value& a, const Term& b, const Term& sum) {
  Emitter& emitter = *a.emitter;
  const Target& target = emitter.target();
  const bool is_x86 = target.triple.starts_with("x86_64");
  if (!is_x86 || (target.vector_bytes == 64 && target.features.find("+avx512bw") == std::string::npos)) {
    const Value products = convert(a, int32) * convert(b.value, int32);
    const auto [even, odd] = unzipped(products, products);
    return sum + (lanes_from(even, 0, a.lanes / 2) + lanes_from(odd, 0, a.lanes / 2));
  }
  const char* name = target.vector_bytes == 16   ? "llvm.x86.sse2.pmadd.wd"
                     : target.vector_bytes == 32 ? "llvm.x86.avx2.pmadd.wd"
                                                 : "llvm.x86.avx512.pmaddw.d.512";
  Value total = sum + Value{&emitter, emitter.call_intrinsic(name, {}, {a.ref, b.value.ref}), int32, a.lanes / 2};
  // LLVM would regroup a chain of integer sums into a tree, and run out of registers. Empty assembly hides the chain.
  LLVMTypeRef type = LLVMTypeOf(total.ref), signature = LLVMFunctionType(type, &type, 1, 0);
  const std::string_view same_register = "=v,0";
  LLVMValueRef barrier = LLVMGetInlineAsm(signature, "", 0, same_register.data(), same_register.size(),
                                          /*HasSideEffects=*/1, 0, LLVMInlineAsmDialectATT, 0);
  total.ref = LLVMBuildCall2(emitter.builder(), signature, barrier, &total.ref, 1, "");
  return total;
}

// Each lane is an output. Weights become 16-bit integers in registers, and one instruction multiplies two steps of
// depth. Integer sums are exact, and are moved to float32 before they could overflow.
class QuantizedTile {
 public:
  QuantizedTile(Emitter& emitter, int bits, int rows)
      : emitter_(emitter),
        field_(emitter),
        bits_(bits),
        lanes_(emitter.target().lanes()),
        vectors_(static_cast<int>(kPanelWidth) / lanes_),
        rows_(rows),
        streams_(
            std::clamp(sum_registers(emitter.target()) / (rows * vectors_), 1, is_starved(emitter, rows) ? 6 : 4)) {}

  void emit() {
    // 2^31 over the largest product: 2^15 times 2^7, or times 2^3 * 2^7.
    const int64_t exact_depth = bits_ == 8 ? 512 : 64;
    const Value depth = field_(&A::depth);
    const Pointer totals = field_(&A::sums, float32);
    const int count = rows_ * streams_ * vectors_;
    in_streams(field_(&A::panels), streams_, [&](Values panels) {
      for (Value& panel : panels) panel = lesser(panel, field_(&A::panels) - 1);
      for (int i = 0; i < count; ++i) (totals + i * lanes_).store(emitter_.constant(0, float32, lanes_));
      emitter_.loop(0, depth, exact_depth, {field_(&A::ahead)}, [&](const Value& k, const Values& ahead) {
        const Values sums = multiply(panels, k, lesser(k + exact_depth, depth), ahead[0]);
        for (int i = 0; i < count; ++i)
          (totals + i * lanes_).store((totals + i * lanes_).load(lanes_) + convert(sums[i], float32));
        return Values{sums.back()};
      });
      for (int stream = 0; stream < streams_; ++stream)
        finish(panels[stream], totals + stream * vectors_ * rows_ * lanes_);
    });
  }

 private:
  struct Group {
    Pointer codes, scales;
  };

  // The sums of each stream, vector and row, in that order, and then how far ahead it has fetched.
  Values multiply(const Values& panels, const Value& begin, const Value& end, const Value& ahead) {
    const int step_bytes = static_cast<int>(kPanelWidth) * bits_ / 8;
    std::vector<Pointer> x_rows, codes, scales;
    x_rows.reserve(rows_);
    for (int row = 0; row < rows_; ++row) x_rows.push_back(field_(&A::x, int16) + field_(&A::x_stride) * row);
    for (const Value& panel : panels) {
      codes.push_back(field_(&A::weights, int8) + panel * field_(&A::panel_bytes));
      scales.push_back(field_(&A::group_scales, int8) + panel * field_(&A::depth));
    }
    const Value ahead_step = field_(&A::ahead_step);
    Values zeros(static_cast<size_t>(rows_) * streams_ * vectors_, emitter_.constant(0, int32, lanes_));
    zeros.push_back(ahead);
    return emitter_.loop(begin, end, kGroupDepth, zeros, [&](const Value& k, Values sums) {
      Value fetched = sums.back();
      sums.pop_back();
      for (int line = 0; rows_ > 1 && line < kGroupDepth * step_bytes / kLineBytes; ++line) {
        for (const Pointer& panel : codes) (panel + fetched).prefetch(Pointer::Cache::kL2);
        fetched = fetched + ahead_step;
      }
      for (int line = 0; is_starved(emitter_, rows_) && line < kGroupDepth * step_bytes / kLineBytes; ++line) {
        for (const Pointer& panel : codes) (panel + (k * step_bytes + (line * kLineBytes + kNearBytes))).prefetch();
      }
      std::vector<Pointer> pairs;
      pairs.reserve(rows_);
      for (const Pointer& row : x_rows) pairs.push_back((row + k).as(int32));
      // Given the registers, all the streams share each load of x.
      const int together = rows_ > 1 && emitter_.target().vector_registers > 16 ? streams_ : 1;
      for (int stream = 0; stream < streams_; stream += together) {
        std::vector<Group> groups;
        groups.reserve(together);
        for (int i = stream; i < stream + together; ++i) groups.push_back({codes[i] + k * step_bytes, scales[i] + k});
        const auto first = sums.begin() + stream * rows_ * vectors_;
        const Values own = add_groups({first, first + together * rows_ * vectors_}, pairs, groups);
        std::copy(own.begin(), own.end(), first);
      }
      sums.push_back(fetched);
      return sums;
    });
  }

  // Adds one group of each of some panels. The integers are the same whether its scales multiply the codes or, as is
  // cheaper for one row, their sums.
  Values add_groups(const Values& earlier, const std::vector<Pointer>& x, const std::vector<Group>& groups) {
    const int width = 2 * lanes_, columns = vectors_ * static_cast<int>(groups.size());
    const bool scales_sums = bits_ == 4 && rows_ == 1;
    std::vector<int> doubled(width);
    for (int lane = 0; lane < width; ++lane) doubled[lane] = lane / 2;
    Values factors;
    for (int column = 0; bits_ == 4 && column < columns; ++column) {
      const Value scale = (groups[column / vectors_].scales + column % vectors_ * lanes_).load(lanes_);
      factors.push_back(scales_sums ? convert(scale, int32) : convert(pick_lanes(scale, scale, doubled), int16));
    }
    Values sums = scales_sums ? Values(columns, earlier[0].constant(0)) : earlier;
    for (int pair = 0; pair < kGroupDepth / 2; ++pair) {
      const auto inputs = [&](int row) { return bitcast(splat((x[row] + pair).load(), lanes_), int16); };
      const auto weights = [&](int column) {
        const Pointer& codes = groups[column / vectors_].codes;
        const int vector = column % vectors_;
        if (bits_ == 8) return convert((codes + (pair * vectors_ + vector) * width).load(width), int16);
        const Value words = (codes.as(int16) + (pair / 4 * vectors_ + vector) * width).load(width);
        const Value nibbles = (words << (12 - 4 * (pair % 4))) >> 12;
        return scales_sums ? nibbles : nibbles * factors[column];
      };
      sums = add_outer_product(sums, rows_, inputs, weights, add_pair_products);
    }
    for (int column = 0; scales_sums && column < columns; ++column)
      sums[column] = multiply_add(sums[column], factors[column], earlier[column]);
    return sums;
  }

  void finish(const Value& panel, const Pointer& totals) {
    const Value columns = field_(&A::columns), is_whole = (panel + 1) * kPanelWidth <= columns;
    for (const bool whole : {true, false}) {
      emitter_.when(whole ? is_whole : ~is_whole, [&] {
        emitter_.loop(0, emitter_.constant(vectors_), 1, [&](const Value& vector) {
          const Value column = panel * kPanelWidth + vector * lanes_;
          const Value mask = whole ? Value() : lanes_before(column, columns, lanes_);
          const Value scales = (field_(&A::output_scales, float32) + column).load(lanes_, mask);
          emitter_.loop(0, emitter_.constant(rows_), 1, [&](const Value& row) {
            const Value total = (totals + (vector * rows_ + row) * lanes_).load(lanes_) * scales;
            const Value result = multiply_add(total, (field_(&A::row_scales, float32) + row).load(),
                                              (field_(&A::row_offsets, float32) + row).load());
            (field_(&A::out, float32) + (field_(&A::out_stride) * row + column)).store(result, mask);
          });
        });
      });
    }
  }

  Emitter& emitter_;
  Fields<A> field_;
  int bits_, lanes_, vectors_, rows_, streams_;
};

// A NaN or an infinity in x reaches the whole row of the result through the offset.
void emit_round_row(Emitter& emitter) {
  using R = RoundRowArguments;
  constexpr int kWidth = kGroupDepth;
  constexpr double kLeastPeak = 1e-30;
  const Fields<R> field(emitter);
  const Value depth = field(&R::depth), whole = depth & -kWidth;
  const Pointer x = field(&R::x, float32), scales = field(&R::input_scales, float32);
  const Pointer offsets = field(&R::input_offsets, float32), rounded = field(&R::rounded, int16);
  const auto sweep = [&](const Values& start, const std::function<Values(const Value&, const Values&, Value)>& step) {
    const Values most = emitter.loop(0, whole, kWidth, start,
                                     [&](const Value& k, const Values& carried) { return step(k, carried, {}); });
    return emitter.branch(whole < depth, [&] { return step(whole, most, lanes_before(whole, depth, kWidth)); }, most);
  };
  const Values start{emitter.constant(kLeastPeak, float32, kWidth), emitter.constant(0, float32, kWidth)};
  const Values found = sweep(start, [&](const Value& k, const Values& carried, const Value& mask) {
    const Value part = (x + k).load(kWidth, mask);
    return Values{greater(intrinsic("llvm.fabs", {part * (scales + k).load(kWidth, mask)}), carried[0]),
                  multiply_add(part, (offsets + k).load(kWidth, mask), carried[1])};
  });
  const Value peak = across_lanes(found[0], greater), factor = kLargestRounded / peak;
  field(&R::scale, float32).store(extract_lane(peak, 0) / kLargestRounded);
  field(&R::offset, float32).store(extract_lane(across_lanes(found[1], operator+), 0));
  sweep({}, [&](const Value& k, const Values& none, const Value& mask) {
    const Value scaled = (x + k).load(kWidth, mask) * (scales + k).load(kWidth, mask) * factor;
    const Value nearest = intrinsic("llvm.rint", {lesser(greater(scaled, -kLargestRounded), kLargestRounded)});
    (rounded + k).store(convert(convert(nearest, int32), int16));
    return none;
  });
}

}  // namespace

std::vector<CodeRequest> projection_requests(const ProjectionShape& shape) {
  const int bits = shape.bits;
  const DType dtype = shape.dtype;
  const bool is_ragged = bits == 0 && shape.depth * static_cast<int64_t>(itemsize(dtype)) % kLineBytes != 0;
  const auto emit_tile = [=](Emitter& emitter) {
    emitter.hide_loop_counters();
    const Value wanted = Fields<A>(emitter)(&A::rows);
    for (int rows = 1; rows <= tile_rows(emitter.target(), bits); ++rows) {
      emitter.when(wanted == rows, [&] {
        bits == 0 ? FloatTile(emitter, dtype, is_ragged, rows).emit() : QuantizedTile(emitter, bits, rows).emit();
      });
    }
  };
  if (bits == 0) return {{fmt::format("project {} {}", dtype, is_ragged), 1, emit_tile}};
  return {{fmt::format("project {} bits", bits), 1, emit_tile}, {"round_row", 1, emit_round_row}};
}

std::unique_ptr<Step> make_projection_step(const ProjectionShape& shape, const Code*& code) {
  ProjectionPlan plan{shape, tile_rows(host_target(), shape.bits), *code++, {}};
  if (shape.bits != 0) plan.round_row = *code++;
  return make<projection_step>(std::move(plan));
}

}  // namespace lisse::cpu
