// Reductions along rows and down columns, and running values.

#include <algorithm>
#include <bit>

#include "compiler/gpu/scalar_ops.h"
#include "compiler/gpu/schedules.h"
#include "compiler/gpu/vectors.h"

namespace lisse::gpu {
namespace {

// A thread takes at least this many elements or vectors, if there are so many, before others are called in.
constexpr int64_t kLeastShare = 4;
// This many totals go through shared memory together.
constexpr size_t kTotalsAtOnce = 4;

// The exponent of the least power of two that is at least `count`, or of `most`.
int exponent_for(int64_t count, int64_t most) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(std::min(count, most) - 1)));
}

// A variable in which a thread combines its share.
struct Total {
  Total(Source& source, ScalarOp op, DType dtype) : op(op), dtype(dtype), name(source.new_name("total")) {
    source.line("{} {} = {};", type_of(dtype), name, literal_text(dtype, identity_of(op, dtype)));
  }

  std::string with(const std::string& x) const { return combined_text(op, x, name, dtype); }
  void add(Source& source, const std::string& x) const { source.line("{} = {};", name, with(x)); }

  ScalarOp op;
  DType dtype;
  std::string name;
};

struct SharedTotal {
  const Total& total;
  std::string cells;  // one for each thread of the block
};

// Calls `exchange` on a few totals at a time. `is_in_use` says whether shared memory may still be being read.
void through_shared_memory(Source& source, const std::vector<Total>& totals, bool& is_in_use,
                           const std::function<void(const std::vector<SharedTotal>&)>& exchange) {
  for (size_t first = 0; first < totals.size(); first += kTotalsAtOnce) {
    if (std::exchange(is_in_use, true)) source.line("BARRIER;");
    std::vector<SharedTotal> some;
    for (size_t i = first; i < std::min(first + kTotalsAtOnce, totals.size()); ++i)
      some.push_back({totals[i], source.shared(totals[i].dtype, static_cast<int>(i - first), kBlockThreads)});
    exchange(some);
  }
}

// Declares `group` threads for each unit of work, of which this thread is `member`. Gives the units in a block.
int64_t form_groups(Source& source, int exponent) {
  const std::string shift = source.number(exponent);
  source.line("const index group = (index)1 << {}, member = THREAD & (group - 1);", shift);
  source.line("const index unit = BLOCK * (THREADS >> {0}) + (THREAD >> {0});", shift);
  return kBlockThreads >> exponent;
}

// Leaves each total of a group in all its members: first within warps, and then across them.
void combine_in_groups(Source& source, const std::vector<SharedTotal>& totals) {
  for (const auto& [total, cells] : totals)
    source.line("FOLD({}, {}, warp, {}, {})", type_of(total.dtype), total.name, cells, total.with("other"));
  for (const auto& [total, cells] : totals) source.line("if ((member & 31) == 0) {}[THREAD] = {};", cells, total.name);
  source.line("BARRIER;");
  for (const auto& [total, cells] : totals) source.line("{} = {}[THREAD - member];", total.name, cells);
  source.open("for (index far = 32; far < group; far += 32)");
  for (const auto& [total, cells] : totals) total.add(source, cells + "[THREAD - member + far]");
  source.close();
}

// For each expression: how many sweeps must end before it is known.
std::vector<int> sweeps_before(const Kernel& kernel) {
  std::vector<int> waits(kernel.exprs.size());
  for (size_t id = 0; id < waits.size(); ++id) {
    for (const ExprId operand : kernel.exprs[id].operands) waits[id] = std::max(waits[id], waits[operand]);
    if (kernel.exprs[id].kind == ExprKind::kRowReduce) ++waits[id];
  }
  return waits;
}

}  // namespace

Call rows_call(const Kernel& kernel, const TaskGrid& grid, const Setting& setting) {
  const int64_t pieces = grid.parts_are_columns ? grid.tiles() : 1, units = kernel.rows() * pieces;
  const int64_t piece =
      kernel.row_length() / kernel.columns() * (pieces > 1 ? grid.columns_per_task : kernel.columns());
  const Vectors vectors(kernel, setting.sizes);
  const std::vector<bool> varies = varying_from(kernel, kernel.row_axes);
  const std::vector<int> waits = sweeps_before(kernel);
  std::vector<Store> element_stores, row_stores;
  int sweeps = *std::max_element(waits.begin(), waits.end());
  for (const Store& store : kernel.stores) {
    (varies[store.offset] ? element_stores : row_stores).push_back(store);
    if (varies[store.offset]) sweeps = std::max(sweeps, waits[store.value] + 1);
  }

  Source source("rows", needs_wide_indices(kernel, pieces));
  const int64_t in_block =
      form_groups(source, exponent_for(ceil_divide(piece, vectors.lanes() * kLeastShare), kBlockThreads));
  source.line("const index warp = group < 32 ? group : 32;");
  // The threads past the last row have nothing to sweep, but must reach every barrier.
  source.line("const bool is_real = unit < {};", source.number(units));
  Values row(source, kernel);
  std::string number = source.index("is_real ? unit : BLOCK * (THREADS / group)", "row"), begin = "0",
              end = source.number(kernel.row_length());
  row.set_part("((index)0)");
  if (pieces > 1) {
    const auto [quotient, part] = source.split(number, pieces);
    const std::string length = source.number(piece);
    number = quotient;
    row.set_part(part);
    begin = source.index(part + " * " + length, "begin");
    end = source.index(fmt::format("{0} - {1} < {2} ? {0} : {1} + {2}", end, begin, length), "end");
  }
  row.place_row(number);

  bool is_shared_in_use = false;
  for (int sweep = 0;; ++sweep) {
    // A row's own values come ahead of the sweep, and so of any barrier, after which another member may overwrite them.
    std::vector<ExprId> reductions, terms;
    for (ExprId id = 0; id < std::ssize(waits); ++id) {
      if (!varies[id] && waits[id] == sweep) row.get(id);
      if (kernel.exprs[id].kind != ExprKind::kRowReduce || waits[id] != sweep + 1) continue;
      reductions.push_back(id);
      terms.push_back(kernel.exprs[id].operands[0]);
    }
    if (sweep == sweeps) break;
    std::vector<Total> totals;
    totals.reserve(reductions.size());
    for (const ExprId id : reductions) totals.emplace_back(source, kernel.exprs[id].op, kernel.exprs[id].dtype);

    source.open("for (index column = {0} + member * {1}; is_real && column < {2}; column += group * {1})", begin,
                vectors.lanes(), end);
    Values first = row;
    first.place_column("column");
    vectors.visit(first, terms, sweep == sweeps - 1 ? element_stores : Span<Store>(), [&](Values& values) {
      for (size_t i = 0; i < terms.size(); ++i) totals[i].add(source, values.get(terms[i]));
    });
    source.close();
    through_shared_memory(source, totals, is_shared_in_use, [&](const auto& some) { combine_in_groups(source, some); });
    for (size_t i = 0; i < reductions.size(); ++i) row.set(reductions[i], totals[i].name);
  }
  source.open("if (is_real && member == 0)");
  for (const Store& store : row_stores) row.store(store);
  source.close();
  return std::move(source).finish(ceil_divide(units, in_block), setting.device);
}

// A group takes a strip of columns in one block of rows. Its members lie side by side, and in layers down the rows.
Call columns_call(const Kernel& kernel, const TaskGrid& grid, const Setting& setting) {
  constexpr int64_t kWidestStrip = 32;
  const int across = exponent_for(kernel.row_length(), kWidestStrip);
  const int down = exponent_for(ceil_divide(grid.rows_per_task, kLeastShare), kBlockThreads >> across);
  const int64_t strips = ceil_divide(kernel.row_length(), int64_t{1} << across);
  const int64_t parts = grid.rows / grid.period * grid.blocks_per_period();

  Source source("columns", needs_wide_indices(kernel, parts));
  const int64_t in_block = form_groups(source, across + down);
  const std::string shift = source.number(across), period = source.number(grid.period),
                    height = source.number(grid.rows_per_task);
  source.line("const index width = (index)1 << {0}, layer = member >> {0}, layers = group >> {0};", shift);
  const auto [part, strip] = source.split("unit", strips);
  const auto [matrix, block] = source.split(part, grid.blocks_per_period());
  source.line("const index column = {} * width + (member & (width - 1)), begin = {} * {};", strip, block, height);
  source.line("const index end = {0} - begin < {1} ? {0} : begin + {1};", period, height);
  source.line("const bool is_real = {} < {} && column < {};", part, source.number(parts),
              source.number(kernel.row_length()));
  Values outer(source, kernel);
  outer.set_part(part);
  outer.place_column("column");

  std::vector<Store> across_rows;
  std::vector<Total> totals;
  for (const Store& store : kernel.stores) {
    if (!store.across_rows) continue;
    across_rows.push_back(store);
    totals.emplace_back(source, *store.across_rows, kernel.exprs[store.value].dtype);
  }
  source.open("for (index step = begin + layer; is_real && step < end; step += layers)");
  Values values = outer;
  values.place_row(source.index(fmt::format("{} * {} + step", matrix, period), "row"));
  for (const Store& store : kernel.stores) values.get(store.value);
  for (size_t i = 0; i < totals.size(); ++i) totals[i].add(source, values.get(across_rows[i].value));
  for (const Store& store : kernel.stores) {
    if (!store.across_rows) values.store(store);
  }
  source.close();

  bool is_shared_in_use = false;
  through_shared_memory(source, totals, is_shared_in_use, [&](const std::vector<SharedTotal>& some) {
    for (const auto& [total, cells] : some) source.line("{}[THREAD] = {};", cells, total.name);
    source.line("BARRIER;");
    source.open("for (index far = width; layer == 0 && far < group; far += width)");
    for (const auto& [total, cells] : some) total.add(source, cells + "[THREAD + far]");
    source.close();
  });
  source.open("if (is_real && layer == 0)");
  for (size_t i = 0; i < totals.size(); ++i) outer.store(across_rows[i], totals[i].name);
  source.close();
  return std::move(source).finish(ceil_divide(parts * strips, in_block), setting.device);
}

// Each member has a stretch of the run. It adds that up, starts again from the totals of those before it, and stores.
Call running_call(const Kernel& kernel, int64_t rows_in_run, const Setting& setting) {
  constexpr int64_t kLeastStretch = 8;
  const bool is_along_rows = rows_in_run == 0;
  const int64_t length = is_along_rows ? kernel.row_length() : rows_in_run,
                runs = kernel.rows() * kernel.row_length() / length;
  // Down columns, neighbouring threads are better off with neighbouring runs.
  const int exponent = is_along_rows ? exponent_for(ceil_divide(length, kLeastStretch), kBlockThreads) : 0;
  const auto is_running = [](const ExprNode& node) { return node.kind == ExprKind::kRunning; };
  const auto running = std::find_if(kernel.exprs.begin(), kernel.exprs.end(), is_running);

  Source source("running", needs_wide_indices(kernel));
  const int64_t in_block = form_groups(source, exponent);
  const std::string stretch = source.number(ceil_divide(length, int64_t{1} << exponent)), steps = source.number(length);
  source.line("const index begin = member * {0}, end = unit >= {1} ? 0 : {2} - begin < {0} ? {2} : begin + {0};",
              stretch, source.number(runs), steps);
  const Source::Division run =
      is_along_rows ? Source::Division{"unit", "step"} : source.split("unit", kernel.row_length());
  const Values outer(source, kernel);
  const auto walk = [&](const Total& total, bool stores) {
    source.open("for (index step = begin; step < end; ++step)");
    Values values = outer;
    values.place_row(is_along_rows ? "unit" : source.index(fmt::format("{} * {} + step", run.quotient, steps), "row"));
    values.place_column(run.remainder);
    total.add(source, values.get(running->operands[0]));
    values.set(static_cast<ExprId>(running - kernel.exprs.begin()), total.name);
    if (stores) values.store(kernel.stores[0]);
    source.close();
  };
  const Total total(source, running->op, running->dtype);
  if (is_along_rows) {
    const Total own(source, running->op, running->dtype);
    const std::string cells = source.shared(own.dtype, 0, kBlockThreads);
    walk(own, false);
    source.line("{}[THREAD] = {};", cells, own.name);
    source.line("BARRIER;");
    source.open("for (index other = THREAD - member; other < THREAD; ++other)");
    total.add(source, cells + "[other]");
    source.close();
  }
  walk(total, true);
  return std::move(source).finish(ceil_divide(runs, in_block), setting.device);
}

}  // namespace lisse::gpu
