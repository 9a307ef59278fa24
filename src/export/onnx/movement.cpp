// Gathers, scatters and padding in the simple forms that ONNX has.
#include "export/portable.h"
#include "numpy/common.h"
#include "primitives/rules.h"
#include "primitives/sizes.h"
#include "primitives/windows.h"

namespace lisse::exporting {
namespace {

const Windows kOneRow{{0}, {1}};

// An array as a table, with a row for each position along its batch axes and the axes that windows move along.
struct Table {
  Table(const Shape& shape, const Windows& windows, Inputs starts)
      : leading(joined(axis_range(0, windows.batch_axes), windows.axes)),
        order(joined(leading, other_axes(leading, std::ssize(shape)))),
        rest(pick(shape, other_axes(leading, std::ssize(shape)))),
        count(element_count(pick(shape, leading))) {
    const int64_t given = starts[0].ndim();
    const Shape grid = joined(starts[0].shape(), windows.sizes);
    const auto place = [&](int64_t axis) {
      return lax::broadcasted_iota(int64, with_size(Shape(grid.size(), 1), axis, grid[axis]), axis);
    };
    const auto descend = [&](Dim size, const Array& position) {
      rows = rows.is_null() ? position : rows * wide(size) + position;
    };
    for (int64_t axis = 0; axis < windows.batch_axes; ++axis) descend(shape[axis], place(axis));
    for (int64_t i = 0; i < std::ssize(starts); ++i) {
      const Dim size = shape[windows.axes[i]];
      const Array start = lax::expand_dims(cast(starts[i], {int64}), axis_range(given, std::ssize(grid)));
      const Array clamped = lax::clamp(0, start, wide(size - windows.sizes[i]));
      fits = i == 0 ? clamped == start : fits & (clamped == start);
      descend(size, windows.sizes[i] == 1 ? clamped : clamped + place(given + i));
    }
    rows = broadcast_to_shape(rows, grid);
    window_order = joined(axis_range(0, given),
                          shifted({order.begin() + windows.batch_axes, order.end()}, given - windows.batch_axes));
  }

  static Array wide(Dim size) { return cast(size_operand(size), {int64}); }
  Array of(const Array& x) const { return lax::reshape(lax::transpose(x, order), with_leading(count, rest)); }

  Axes leading, order;
  Shape rest;
  Dim count;
  Array rows, fits;   // for each window and each place in it
  Axes window_order;  // puts the windows' axes in the order of `rows` and `rest`
};

Array gather_rows(Translator& graph, const Windows& windows, const Array& x, Inputs starts) {
  const Table table(x.shape(), windows, starts);
  const Array rows = graph.record(*make_op<Gather>(kOneRow), {table.of(x), table.rows})[0];
  return lax::transpose(lax::reshape(rows, joined(table.rows.shape(), table.rest)),
                        inverse_permutation(table.window_order));
}

// Windows that don't fit go to a spare row.
Array scatter_rows(Translator& graph, const Scatter& scatter, const Array& x, const Array& updates, Inputs starts) {
  const Table table(x.shape(), scatter.windows(), starts);
  const Dim count = table.rows.size();
  const Array rows = lax::reshape(lax::select(table.fits, table.rows, Table::wide(table.count)), {count});
  const Array values = lax::reshape(lax::transpose(updates, table.window_order), joined(Shape{count, 1}, table.rest));
  const Array spare = pad_along(table.of(x), cast_like(0, x), 0, 0, 1);
  const Array written = graph.record(*make_op<Scatter>(kOneRow, scatter.combine()), {spare, values, rows})[0];
  return lax::transpose(lax::reshape(span_of(written, 0, 0, table.count), pick(x.shape(), table.order)),
                        inverse_permutation(table.order));
}

// Takes one step: spreads an axis out, or crops one.
std::optional<Array> pad_edges(const Attributes& attributes, const Array& x, const Array& value) {
  Shape low = attributes.shape("low"), high = attributes.shape("high");
  Ints interior = attributes.ints("interior");
  const auto cropped = [](Dim amount) { return amount.is_static() ? std::max<int64_t>(-amount.value(), 0) : 0; };
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    if (const int64_t gap = std::exchange(interior[axis], 0); gap > 0) {
      const Array runs = pad_along(lax::expand_dims(x, {axis + 1}), value, axis + 1, 0, gap);
      high[axis] = high[axis] - gap;
      return pad_by(lax::reshape(runs, with_size(x.shape(), axis, x.dim(axis) * (gap + 1))), value, low, high,
                    interior);
    }
  }
  // Padding comes first, since what is cropped may be more than x has.
  Shape starts, limits;
  bool crops = false;
  for (int64_t axis = 0; axis < x.ndim(); ++axis) {
    const int64_t before = cropped(low[axis]), after = cropped(high[axis]);
    starts.push_back(before);
    limits.push_back(x.dim(axis) + low[axis] + high[axis] + before);
    low[axis] = low[axis] + before;
    high[axis] = high[axis] + after;
    crops = crops || before > 0 || after > 0;
  }
  return crops ? std::optional(lax::slice(pad_by(x, value, low, high, interior), starts, limits)) : std::nullopt;
}

}  // namespace

std::optional<Array> onnx_movement(Translator& graph, const Primitive& op, Inputs in) {
  if (const auto* gather = op.as<Gather>()) return gather_rows(graph, gather->windows(), in[0], in.from(1));
  if (const auto* scatter = op.as<Scatter>()) return scatter_rows(graph, *scatter, in[0], in[1], in.from(2));
  return op.name() == "pad" ? pad_edges(op.attributes(), in[0], in[1]) : std::nullopt;
}

}  // namespace lisse::exporting
