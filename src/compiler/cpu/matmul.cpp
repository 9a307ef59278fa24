#include "compiler/cpu/matmul.h"

#include <algorithm>

#include "compiler/cpu/routines.h"
#include "lisse/error.h"

namespace lisse::cpu {
namespace {

using Values = Emitter::Values;

class TileEmitter {
 public:
  TileEmitter(Emitter& emitter, DType dtype, int rows, int columns, PackSource lhs)
      : emitter_(emitter),
        dtype_(dtype),
        most_rows_(rows),
        lanes_(emitter.target().lanes(dtype)),
        vectors_(columns / lanes_),
        lhs_source_(lhs),
        field_(emitter) {}

  void run() {
    emitter_.loop(0, field_(&TileArguments::tiles), 1, [&](const Value& tile) {
      prefetch(tile);
      const Value wanted = field_(&TileArguments::rows);
      for (int rows = most_rows_; rows > 0; --rows) emitter_.when(wanted == rows, [&] { emit(rows, tile); });
    });
  }

 private:
  void prefetch(const Value& tile) {
    emitter_.loop(0, field_(&TileArguments::prefetch_count), 1, [&](const Value& number) {
      const Fields<Prefetch> request(field_(&TileArguments::prefetches, uint8) + number * sizeof(Prefetch));
      const Pointer start = request(&Prefetch::address, uint8) + tile * request(&Prefetch::tile_stride);
      const Value lines = select(tile < request(&Prefetch::tiles), request(&Prefetch::lines), 0);
      const Value stride = request(&Prefetch::line_stride);
      emitter_.loop(0, lines, 1, [&](const Value& line) { (start + line * stride).prefetch(Pointer::Cache::kL2); });
    });
  }

  // The code for exactly `rows` rows.
  void emit(int rows, const Value& tile) {
    const Value row_stride = field_(&TileArguments::out_row_stride);
    const Pointer out = field_(&TileArguments::out, dtype_) + tile * (vectors_ * lanes_);
    for (int row = 0; row < rows; ++row) (out + row_stride * row).prefetch();
    const Values sums = multiply(tile, rows);
    std::vector<Pointer> cells;
    for (int row = 0; row < rows; ++row) {
      for (int vector = 0; vector < vectors_; ++vector) cells.push_back(out + (row_stride * row + vector * lanes_));
    }
    const auto with_earlier = [&] {
      Values totals;
      for (size_t i = 0; i < sums.size(); ++i) totals.push_back(cells[i].load(lanes_) + sums[i]);
      return totals;
    };
    const Values totals = emitter_.branch(field_(&TileArguments::accumulate) != 0, with_earlier, sums);
    for (size_t i = 0; i < totals.size(); ++i) cells[i].store(totals[i]);
  }

  Value row_offset(int row) const {
    if (lhs_source_ == PackSource::kAlongWidth) return emitter_.constant(row);
    if (lhs_source_ != PackSource::kTabled) return field_(&TileArguments::lhs_row_stride) * row;
    return (field_(&TileArguments::row_offsets, int64) + row).load();
  }

  // Prefetches the share of the upcoming memory that falls to so many steps from k on. A taller tile has no integer
  // register to spare for that, and LLVM would spill its sums.
  std::function<void(const Value& k)> fetcher(const Value& earlier_steps, int steps) const {
    constexpr int kMostRows = 6;
    if (most_rows_ > kMostRows) return [](const Value& /*k*/) {};
    const Value pace = field_(&TileArguments::upcoming_pace), stride = pace * steps;
    const Pointer upcoming = field_(&TileArguments::upcoming, uint8) + earlier_steps * pace;
    const int64_t most_bytes = steps * fastest_pace(int64_t{vectors_} * emitter_.target().vector_bytes);
    return [=, this](const Value& k) {
      // The branch also keeps the prefetches out of the steps' block, where they would upset LLVM's order of the loads.
      emitter_.when(stride != 0, [&] {
        for (int64_t byte = 0; byte < most_bytes; byte += kLineBytes)
          (upcoming + k * pace + byte).prefetch(Pointer::Cache::kL2);
      });
    };
  }

  // Each step loads a row of the rhs once, and multiplies it by one element from each row of the lhs.
  Values multiply(const Value& tile, int rows) {
    const Value depth = field_(&TileArguments::depth);
    const Pointer rhs = field_(&TileArguments::rhs, dtype_) + tile * depth * (vectors_ * lanes_);
    const Value depth_stride = lhs_source_ == PackSource::kStrided
                                   ? field_(&TileArguments::lhs_depth_stride)
                                   : emitter_.constant(lhs_source_ == PackSource::kAlongWidth ? most_rows_ : 1);
    const Pointer table = field_(&TileArguments::depth_offsets, int64);
    const Pointer lhs = field_(&TileArguments::lhs, dtype_);
    std::vector<Pointer> lhs_rows;
    lhs_rows.reserve(rows);
    for (int row = 0; row < rows; ++row) lhs_rows.push_back(lhs + row_offset(row));
    const auto step = [&](const Value& k, Values sums) {
      Values factors;
      for (int vector = 0; vector < vectors_; ++vector)
        factors.push_back((rhs + (k * vectors_ + vector) * lanes_).load(lanes_));
      const Value offset = lhs_source_ == PackSource::kTabled ? (table + k).load() : k * depth_stride;
      for (int row = 0; row < rows; ++row) {
        const Value element = splat((lhs_rows[row] + offset).load(), lanes_);
        for (int vector = 0; vector < vectors_; ++vector) {
          Value& sum = sums[row * vectors_ + vector];
          sum = multiply_add(element, factors[vector], sum);
        }
      }
      return sums;
    };
    Values sums(static_cast<size_t>(rows) * vectors_, emitter_.constant(0, dtype_, lanes_));
    const auto run = [&](const Term& begin, const Value& end, int steps) {
      const auto fetch = fetcher(tile * depth, steps);
      sums = emitter_.loop(begin, end, steps, sums, [&](const Value& k, Values carried) {
        fetch(k);
        for (int i = 0; i < steps; ++i) carried = step(k + i, carried);
        return carried;
      });
    };
    constexpr int kUnroll = 4;
    const Value unrolled = depth & -kUnroll;
    if (rows == most_rows_) run(0, unrolled, kUnroll);  // an edge isn't worth more code
    run(rows == most_rows_ ? unrolled : emitter_.constant(0), depth, 1);
    return sums;
  }

  Emitter& emitter_;
  DType dtype_;
  int most_rows_, lanes_, vectors_;
  PackSource lhs_source_;
  Fields<TileArguments> field_;
};

class PackEmitter {
 public:
  PackEmitter(Emitter& emitter, DType dtype, int width) : emitter_(emitter), width_(width) {
    const Fields<PackArguments> field(emitter);
    source_ = field(&PackArguments::source, dtype);
    panels_ = field(&PackArguments::panels, dtype);
    depth_ = field(&PackArguments::depth);
    panel_depth_ = depth_ + field(&PackArguments::skipped_depth);
    total_width_ = field(&PackArguments::width);
    depth_stride_ = field(&PackArguments::depth_stride);
    width_stride_ = field(&PackArguments::width_stride);
    whole_width_ = total_width_ / width * width;
  }

  // Follows a few of the source's rows at a time. Memory prefetches along each, and each panel gets whole cache lines.
  void copy_rows() {
    constexpr int kRows = 8;
    const auto copy = [&](const Value& first, int count) {
      emitter_.loop(0, whole_width_, width_, [&](const Value& j) {
        const Pointer from = source_ + first * depth_stride_ + j, to = cell(j, first);
        for (int k = 0; k < count; ++k) (to + k * width_).store((from + depth_stride_ * k).load(width_));
      });
    };
    const Value whole_depth = depth_ & -kRows;
    emitter_.loop(0, whole_depth, kRows, [&](const Value& k) { copy(k, kRows); });
    emitter_.loop(whole_depth, depth_, 1, [&](const Value& k) { copy(k, 1); });
    emitter_.when(whole_width_ < total_width_, [&] {
      emitter_.loop(0, depth_, 1, [&](const Value& k) {
        cell(whole_width_, k).store((source_ + k * depth_stride_ + whole_width_).load(width_, inside(whole_width_)));
      });
    });
  }

  void transpose_squares() {
    const int lanes = std::min(emitter_.target().lanes(source_.dtype), 8);
    const Value whole_depth = depth_ & -lanes;
    emitter_.loop(0, whole_width_, width_, [&](const Value& j) {
      emitter_.loop(0, emitter_.constant(width_), lanes, [&](const Value& first) {
        emitter_.loop(0, whole_depth, lanes, [&](const Value& k) {
          Values square;
          for (int lane = 0; lane < lanes; ++lane)
            square.push_back((source_ + (j + first + lane) * width_stride_ + k).load(lanes));
          square = transposed(square);
          for (int lane = 0; lane < lanes; ++lane) (cell(j, k) + first + lane * width_).store(square[lane]);
        });
      });
    });
    gather([&](const Value& j) { return select(j < whole_width_, whole_depth, 0); });
  }

  // Element by element, in each panel from the depth that `start` gives.
  void gather(const std::function<Value(const Value& j)>& start) {
    emitter_.loop(0, total_width_, width_, [&](const Value& j) {
      const Value present = lesser(total_width_ - j, width_);
      emitter_.loop(start(j), depth_, 1, [&](const Value& k) {
        cell(j, k).store(emitter_.constant(0, source_.dtype, width_));
        emitter_.loop(0, present, 1, [&](const Value& lane) {
          (cell(j, k) + lane).store((source_ + (k * depth_stride_ + (j + lane) * width_stride_)).load());
        });
      });
    });
  }

 private:
  // Row k of the panel whose first column is j.
  Pointer cell(const Value& j, const Value& k) const { return panels_ + (j * panel_depth_ + k * width_); }
  Value inside(const Value& j) const { return emitter_.lane_numbers(int32, width_) < convert(total_width_ - j, int32); }

  Emitter& emitter_;
  int width_;
  Pointer source_, panels_;
  Value depth_, panel_depth_, total_width_, whole_width_, depth_stride_, width_stride_;
};

}  // namespace

MatmulBlocking choose_blocking(DType dtype, const MatmulShape& shape) {
  return blocking_for(host_target(), dtype, shape);
}

MatmulBlocking blocking_for(const Target& target, DType dtype, const MatmulShape& shape) {
  constexpr int64_t kUsualDepth = 256, kMostColumns = 512;
  // The sums take all the registers but those for a row of the rhs and for one or two elements of the lhs.
  const int64_t vectors = target.vector_registers / 8;
  MatmulBlocking blocking{.tile_rows = (target.vector_registers - vectors - 2) / vectors,
                          .tile_columns = vectors * target.lanes(dtype)};
  // Two vectors a row still give enough sums to hide a multiply-add's latency.
  if (const int64_t narrow = 2 * int64_t{target.lanes(dtype)}; shape.columns <= narrow) blocking.tile_columns = narrow;
  // A range of depth may be a little longer if that saves one.
  blocking.depth = ceil_divide(shape.depth, std::max<int64_t>((shape.depth + kUsualDepth * 3 / 4) / kUsualDepth, 1));
  const int64_t fits = target.l2_bytes * 3 / 4 / (blocking.depth * shape.element_bytes);
  blocking.columns =
      round_up(std::min(std::clamp<int64_t>(fits, 1, kMostColumns), shape.columns), blocking.tile_columns);
  return blocking;
}

void emit_tile(Emitter& emitter, DType dtype, int rows, int columns, PackSource lhs) {
  TileEmitter(emitter, dtype, rows, columns, lhs).run();
}

PackSource pack_source(const MatrixView& view) {
  return !view.is_even()            ? PackSource::kTabled
         : view.free.stride() == 1  ? PackSource::kAlongWidth
         : view.depth.stride() == 1 ? PackSource::kAlongDepth
                                    : PackSource::kStrided;
}

void emit_pack(Emitter& emitter, DType dtype, int width, PackSource source) {
  PackEmitter pack(emitter, dtype, width);
  switch (source) {
    case PackSource::kAlongWidth: return pack.copy_rows();
    case PackSource::kAlongDepth: return pack.transpose_squares();
    case PackSource::kStrided: return pack.gather([&](const Value& /*j*/) { return emitter.constant(0); });
    case PackSource::kTabled: throw InternalError("an operand that needs tables cannot be packed");
  }
}

}  // namespace lisse::cpu
