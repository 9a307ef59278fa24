#include "compiler/cpu/bands.h"

#include <algorithm>

#include "base/array_types.h"

namespace lisse::cpu {

void emit_band_copy(const Pointer& source, const Value& stride, const Value& rows, const Value& columns,
                    const Pointer& band, const Value& pitch) {
  constexpr int kMostSide = 8;
  Emitter& emitter = *source.emitter;
  const auto bytes = static_cast<int>(itemsize(source.dtype));
  const int side = std::clamp(emitter.target().vector_bytes / bytes, 2, kMostSide);
  const DType moved = bytes == 4 ? float32 : bytes == 8 ? float64 : unsigned_dtype(bytes);
  emitter.loop(0, columns, side, [&](const Value& j) {
    emitter.loop(0, rows, side, [&](const Value& i) {
      // Past the last column, that one is read again.
      const auto load_square = [&](const Value& mask) {
        Emitter::Values square;
        for (int k = 0; k < side; ++k)
          square.push_back((source.as(moved) + (lesser(j + k, columns - 1) * stride + i)).load(side, mask));
        return square;
      };
      const Value is_whole = i + side <= rows;
      Emitter::Values square(side, emitter.constant(0, moved, side));
      square = emitter.branch(is_whole, [&] { return load_square({}); }, square);
      square = emitter.branch(
          ~is_whole, [&] { return load_square(emitter.lane_numbers(int32, side) < convert(rows - i, int32)); }, square);
      square = transposed(square);
      for (int k = 0; k < side; ++k) (band.as(moved) + ((i + k) * pitch + j)).store(square[k]);
    });
  });
}

}  // namespace lisse::cpu
