// Sorting, and the scatter that is built on it. In each kernel a thread finds where its one element belongs.

#include "compiler/gpu/schedules.h"
#include "compiler/gpu/values.h"

namespace lisse::gpu {
namespace {

// Runs of this length are ordered by counting. Longer ones are merged from two.
constexpr int64_t kFirstRun = 64;
// The key of an update that is dropped.
constexpr const char* kNowhere = "~(u64)0";

// One pass, which leaves sorted runs of twice `merged` elements, or of kFirstRun if that is 0.
struct Pass {
  int64_t merged;
  int keys_in, order_in, keys_out, order_out;
};

Call pass_call(const Pass& pass, const SortArrays& arrays, int64_t rows, int64_t length, const Setting& setting) {
  constexpr int64_t kMostNarrow = 1 << 29;
  Source source(pass.merged == 0 ? "sort" : "merge", rows * length > kMostNarrow);
  const auto at = [&](const char* type, int array, const char* place) {
    return fmt::format("AT({}, {}, start + {})", type, source.array(array), place);
  };
  // Equal first keys are told apart by the further ones, and last by position.
  const auto comes_first = [&](const std::string& other_position) {
    source.line("const u64 rival = {};", at("u64", pass.keys_in, "other"));
    source.line("bool is_before = rival < own;");
    source.open("if (rival == own)");
    source.line("const index rival_position = (index){};", other_position);
    source.line("is_before = rival_position < position;");
    for (size_t key = arrays.keys.size(); key-- > 1;) {
      const std::string theirs = at("u64", arrays.keys[key], "rival_position"),
                        ours = at("u64", arrays.keys[key], "position");
      source.line("if ({0} != {1}) is_before = {0} < {1};", theirs, ours);
    }
    source.close();
  };
  source.line("const index element = BLOCK * THREADS + THREAD, length = {};", source.number(length));
  source.line("if (element >= {}) return;", source.number(rows * length));
  source.line("const index place = {}, start = element - place;", source.split("element", length).remainder);
  source.line("const u64 own = {};", at("u64", pass.keys_in, "place"));
  if (pass.merged == 0) {
    source.line("const index position = place, first = place & -{};", kFirstRun);
    source.line("index rank = first;");
    source.open("for (index other = first; other < first + {} && other < length; ++other)", kFirstRun);
    comes_first("other");
    source.line("rank += is_before;");
    source.close();
  } else {
    source.line("const index position = (index){}, run = {};", at("i64", pass.order_in, "place"),
                source.number(pass.merged));
    source.line("const index sibling = (place & -run) ^ run;");
    source.line("index low = sibling, high = sibling + run < length ? sibling + run : length;");
    source.open("while (low < high)");
    source.line("const index other = low + (high - low) / 2;");
    comes_first(at("i64", pass.order_in, "other"));
    source.line("if (is_before) low = other + 1; else high = other;");
    source.close();
    source.line("const index rank = (place & ~run) + (low - sibling);");
  }
  source.line("{} = own;", at("u64", pass.keys_out, "rank"));
  source.line("{} = position;", at("i64", pass.order_out, "rank"));
  return std::move(source).finish(ceil_divide(rows * length, kBlockThreads), setting.device);
}

// The key of a row is where its first element goes.
Call destinations_call(const Kernel& kernel, int keys, const Setting& setting) {
  const Store& store = kernel.stores[0];
  Source source("destinations", needs_wide_indices(kernel));
  source.line("const index row = BLOCK * THREADS + THREAD;");
  source.line("if (row >= {}) return;", source.number(kernel.rows()));
  Values values(source, kernel);
  values.place_row("row");
  values.place_column("((index)0)");
  const std::string inside = store.guard == kNoExpr ? "1" : values.get(store.guard), offset = values.get(store.offset);
  source.line("AT(u64, {}, row) = {} ? (u64){} : {};", source.array(keys), inside, offset, kNowhere);
  return std::move(source).finish(ceil_divide(kernel.rows(), kBlockThreads), setting.device);
}

// The thread at the first of the rows that have one destination makes all their updates of its column.
Call updates_call(const Kernel& kernel, const SortArrays& arrays, const Setting& setting) {
  const Store& store = kernel.stores[0];
  const std::string type = type_of(kernel.exprs[store.value].dtype);
  const int64_t size = kernel.rows() * kernel.row_length();
  Source source("scatter", needs_wide_indices(kernel));
  const std::string sorted = source.array(arrays.sorted), order = source.array(arrays.order);
  source.line("const index element = BLOCK * THREADS + THREAD;");
  source.line("if (element >= {}) return;", source.number(size));
  const auto [first, column] = source.split("element", kernel.row_length());
  source.line("const u64 own = AT(u64, {}, {});", sorted, first);
  source.line("if (own == {0} || ({1} > 0 && AT(u64, {2}, {1} - 1) == own)) return;", kNowhere, first, sorted);
  Values outer(source, kernel);
  outer.place_column(column);
  const auto at_rank = [&](const std::string& rank) {
    Values values = outer;
    values.place_row(source.index(fmt::format("(index)AT(i64, {}, {})", order, rank), "row"));
    return values;
  };
  const std::string target = at_rank(first).element(store.buffer, type, store.offset);
  source.line("{} value = {};", type, target);
  source.open("for (index rank = {}; rank < {} && AT(u64, {}, rank) == own; ++rank)", first,
              source.number(kernel.rows()), sorted);
  Values values = at_rank("rank");
  values.set_loads(store.buffer, "value");
  source.line("value = {};", values.get(store.value));
  source.close();
  source.line("{} = value;", target);
  return std::move(source).finish(ceil_divide(size, kBlockThreads), setting.device);
}

}  // namespace

std::vector<Call> sort_calls(const SortArrays& arrays, int64_t rows, int64_t length, const Setting& setting) {
  // The passes alternate between two pairs of arrays, and must end in the results.
  Pass pass{0, arrays.keys[0], 0, arrays.sorted, arrays.order};
  int spare_keys = arrays.spare_keys, spare_order = arrays.spare_order;
  const auto alternate = [&] {
    std::swap(pass.keys_out, spare_keys);
    std::swap(pass.order_out, spare_order);
  };
  for (int64_t run = kFirstRun; run < length; run *= 2) alternate();
  std::vector<Call> calls{pass_call(pass, arrays, rows, length, setting)};
  for (pass.merged = kFirstRun; pass.merged < length; pass.merged *= 2) {
    pass.keys_in = pass.keys_out;
    pass.order_in = pass.order_out;
    alternate();
    calls.push_back(pass_call(pass, arrays, rows, length, setting));
  }
  return calls;
}

std::vector<Call> scatter_calls(const Kernel& kernel, const SortArrays& arrays, const Setting& setting) {
  std::vector<Call> calls = sort_calls(arrays, 1, kernel.rows(), setting);
  calls.insert(calls.begin(), destinations_call(kernel, arrays.keys[0], setting));
  calls.push_back(updates_call(kernel, arrays, setting));
  return calls;
}

}  // namespace lisse::gpu
