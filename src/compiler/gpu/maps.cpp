// Kernels with no reduction.

#include "compiler/gpu/schedules.h"
#include "compiler/gpu/vectors.h"

namespace lisse::gpu {
namespace {

constexpr int64_t kTransposeTile = 32;
// Three tiles of 8-byte elements fit in any device's shared memory.
constexpr size_t kMostTiles = 3;

// The loads that run across the rows, in which neighbouring threads would otherwise read far apart.
std::vector<ExprId> crossing_loads(const Kernel& kernel) {
  std::vector<ExprId> loads;
  if (!kernel.in_bands || kernel.extents[kernel.row_axes - 1] < kTransposeTile / 2 ||
      kernel.row_length() < kTransposeTile / 2)
    return loads;
  for (ExprId id = 0; id < std::ssize(kernel.exprs) && loads.size() < kMostTiles; ++id) {
    if (kernel.crossed_axis(kernel.exprs[id]) == kernel.row_axes - 1) loads.push_back(id);
  }
  return loads;
}

// A block reads a tile with neighbouring threads along its height, and then works with them along its width.
Call transpose_call(const Kernel& kernel, const std::vector<ExprId>& crossing, const Setting& setting) {
  const int crossed = kernel.row_axes - 1;
  const int64_t height = kernel.extents[crossed], width = kernel.row_length();
  const int64_t tiles_down = ceil_divide(height, kTransposeTile), tiles_across = ceil_divide(width, kTransposeTile);
  Source source("transpose", needs_wide_indices(kernel));
  Values outer(source, kernel);
  const auto [band, left] = source.split("BLOCK", tiles_across);
  const auto [matrix, top] = source.split(band, tiles_down);
  outer.place(0, crossed, matrix);
  const std::string rows = source.number(height), columns = source.number(width);

  const auto visit_tile = [&, left = left, top = top](const char* y, const char* x, const auto& visit) {
    source.open("UNROLLED for (int step = 0; step < {}; ++step)", kTransposeTile * kTransposeTile / kBlockThreads);
    source.line("const index fast = THREAD % {0}, slow = THREAD / {0} + step * {1};", kTransposeTile,
                kBlockThreads / kTransposeTile);
    source.line("const index row = {} * {} + {}, column = {} * {} + {};", top, kTransposeTile, y, left, kTransposeTile,
                x);
    source.open("if (row < {} && column < {})", rows, columns);
    Values values = outer;
    values.place(crossed, crossed + 1, "row");
    values.place_column("column");
    // One more column than needed keeps a tile's rows in different banks.
    std::vector<std::string> cells;
    for (size_t i = 0; i < crossing.size(); ++i) {
      const std::string tile =
          source.shared(kernel.exprs[crossing[i]].dtype, static_cast<int>(i), kTransposeTile * (kTransposeTile + 1));
      cells.push_back(fmt::format("{}[{} * {} + {}]", tile, y, kTransposeTile + 1, x));
    }
    visit(values, cells);
    source.close(2);
  };
  visit_tile("fast", "slow", [&](Values& values, const std::vector<std::string>& cells) {
    for (size_t i = 0; i < cells.size(); ++i) source.line("{} = {};", cells[i], values.get(crossing[i]));
  });
  source.line("BARRIER;");
  visit_tile("slow", "fast", [&](Values& values, const std::vector<std::string>& cells) {
    for (size_t i = 0; i < cells.size(); ++i) values.set(crossing[i], cells[i]);
    for (const Store& store : kernel.stores) values.get(store.value);
    for (const Store& store : kernel.stores) values.store(store);
  });
  return std::move(source).finish(kernel.rows() / height * tiles_down * tiles_across, setting.device);
}

}  // namespace

Call map_call(const Kernel& kernel, const Setting& setting) {
  if (const std::vector<ExprId> crossing = crossing_loads(kernel); !crossing.empty())
    return transpose_call(kernel, crossing, setting);
  const Vectors vectors(kernel, setting.sizes);
  const int64_t size = kernel.rows() * kernel.row_length();
  Source source("map", needs_wide_indices(kernel));
  source.line("const index element = (BLOCK * THREADS + THREAD) * {};", vectors.lanes());
  source.line("if (element >= {}) return;", source.number(size));
  Values values(source, kernel);
  values.place(0, static_cast<int>(kernel.extents.size()), "element");
  vectors.visit(values, {}, kernel.stores);
  return std::move(source).finish(ceil_divide(size, kBlockThreads * vectors.lanes()), setting.device);
}

}  // namespace lisse::gpu
