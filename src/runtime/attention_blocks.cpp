#include "runtime/attention_blocks.h"

#include <cstring>
#include <limits>

#include "runtime/rounds.h"
#include "runtime/tiles.h"

namespace lisse {
namespace attention {
namespace {

// Multiply-adds that take about as long as waking a thread, and those between looks for an interrupt.
constexpr double kLeastWorkPerThread = 100'000, kWorkPerRound = 1e10;

template <size_t Count>
constexpr std::array<int64_t, Count> multiples_of(int64_t step) {
  std::array<int64_t, Count> multiples{};
  for (size_t i = 0; i < Count; ++i) multiples[i] = static_cast<int64_t>(i) * step;
  return multiples;
}

// Of the scores in a block. A tile that reads tables needs fewer registers than one with two strides.
constexpr auto kQueryOffsets = multiples_of<kBlockQueries>(1);
constexpr auto kKeyOffsets = multiples_of<kBlockKeys>(kBlockQueries);

// The part of `range` from the first true element of the mask to the last.
Range trimmed(const uint8_t* mask, Range range) {
  constexpr int64_t kWord = sizeof(uint64_t);
  const auto is_clear = [&](int64_t at) {
    uint64_t word = 0;
    std::memcpy(&word, mask + at, kWord);
    return word == 0;
  };
  while (range.size() >= kWord && is_clear(range.begin)) range.begin += kWord;
  while (!range.is_empty() && mask[range.begin] == 0) ++range.begin;
  while (range.size() >= kWord && is_clear(range.end - kWord)) range.end -= kWord;
  while (!range.is_empty() && mask[range.end - 1] == 0) --range.end;
  return range;
}

Range spanning(Range a, Range b) {
  return a.is_empty() ? b : b.is_empty() ? a : Range{std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

}  // namespace

Range Sight::seen_by(Range rows) const {
  if (is_whole) return keys;
  return {*std::min_element(first + rows.begin, first + rows.end),
          *std::max_element(last + rows.begin, last + rows.end)};
}

void Upcoming::add(const Rows& rows) {
  if (rows.count <= 0) return;
  if (back_ - front_ == kRoom) ++front_;
  queue_[back_++ % kRoom] = rows;
}

void Upcoming::fetch_some() {
  constexpr int64_t kLineBytes = 64, kRowsAtOnce = 4;
  if (front_ == back_) return;
  Rows& rows = queue_[front_ % kRoom];
  for (int64_t i = 0; i < kRowsAtOnce && rows.count > 0; ++i, --rows.count, rows.next += rows.stride) {
    for (int64_t at = 0; at < rows.bytes; at += kLineBytes) __builtin_prefetch(rows.next + at, 0, 2);
  }
  if (rows.count == 0) ++front_;
}

void Carver::carve(const std::function<void(Carver&)>& take_all) {
  Carver counting, handing;
  take_all(counting);
  handing.memory_ = thread_scratch(counting.bytes_);
  take_all(handing);
}

int64_t threads_for(double work) {
  return static_cast<int64_t>(std::clamp<double>(work / kLeastWorkPerThread, 1, thread_count()));
}

void run_tasks(int64_t tasks, double work, const std::function<void(int64_t)>& task) {
  if (work >= 2 * kLeastWorkPerThread) {
    const double share = kWorkPerRound / work * static_cast<double>(tasks);
    return parallel_for_in_rounds(tasks, static_cast<int64_t>(std::clamp(share, 1.0, 1e9)), task);
  }
  for (int64_t i = 0; i < tasks; ++i) task(i);
}

template <class Real>
Blocks<Real>::Blocks(const AttentionPlan& plan, std::byte* const* data)
    : plan_(plan),
      shape_(plan.shape),
      panel_(plan.blocking.tile_columns),
      tile_rows_(plan.blocking.tile_rows),
      data_(data) {}

// ---- Finding things

template <class Real>
int64_t Blocks<Real>::offset(AttentionRole role, int64_t head, int64_t row) const {
  const AttentionView& view = shape_.views[role];
  int64_t at = view.offset + row * view.row_stride;
  for (size_t axis = shape_.batch.size(); axis-- > 0; head /= shape_.batch[axis]) {
    at += head % shape_.batch[axis] * view.batch_strides[axis];
  }
  return at;
}

template <class Real>
const void* Blocks<Real>::input_address(AttentionRole role, int64_t head, int64_t row) const {
  return is_narrow(role) ? static_cast<void*>(address<uint16_t>(role, head, row)) : address(role, head, row);
}

template <class Real>
int64_t Blocks<Real>::width(AttentionRole role) const {
  const bool is_compared = role == kQuery || role == kKey || role == kQuerySlope || role == kKeySlope;
  return is_compared ? shape_.features : shape_.value_features;
}

template <class Real>
Range Blocks<Real>::queries_of_group(int64_t group) const {
  const int64_t count = shape_.group * shape_.queries;
  return {group * count, (group + 1) * count};
}

template <class Real>
int64_t Blocks<Real>::length(AttentionRole role, int64_t head, int64_t whole) const {
  return shape_.has(role) ? std::clamp<int64_t>(*address<int32_t>(role, head), 0, whole) : whole;
}

template <class Real>
Range Blocks<Real>::keys_in_reach(const QueryBlock::Run& run, int64_t query) const {
  return Range{query - shape_.rules.behind, query + shape_.rules.ahead + 1}.clipped({0, run.keys});
}

template <class Real>
QueryBlock Blocks<Real>::query_block(Range queries) const {
  QueryBlock block;
  while (block.rows < queries.size()) {
    const int64_t next = queries.begin + block.rows, head = next / shape_.queries, query = next % shape_.queries;
    const int64_t count = std::min(queries.end - next, shape_.queries - query);
    const int64_t live = std::clamp<int64_t>(length(kQueryLengths, head, shape_.queries) - query, 0, count);
    const QueryBlock::Run run{head, query, count, live, block.rows, length(kKeyLengths, head, shape_.keys)};
    if (live > 0) {
      block.keys = spanning(block.keys, {keys_in_reach(run, query).begin, keys_in_reach(run, query + live - 1).end});
    }
    block.runs.push_back(run);
    block.rows += count;
  }
  return block;
}

// A mask whose true elements are adjacent in each row, as causal and padding masks are, only narrows the ranges.
template <class Real>
bool Blocks<Real>::look(const QueryBlock& block, Range keys, Sight& sight) const {
  if (!block.keys.meets(keys)) return false;
  const AttentionView& view = shape_.views[kMask];
  const auto count = static_cast<int32_t>(keys.size());
  sight.has_holes = false;
  for (const QueryBlock::Run& run : block.runs) {
    int32_t *first = sight.first + run.row, *last = sight.last + run.row;
    const uint8_t* mask = shape_.has(kMask) ? address<uint8_t>(kMask, run.head, run.query) : nullptr;
    Range asked, seen;
    for (int64_t i = 0; i < run.live; ++i) {
      const Range reach = keys_in_reach(run, run.query + i).clipped(keys);
      if (mask == nullptr) {
        seen = reach;
      } else if (const uint8_t* row = mask + i * view.row_stride; view.column_stride == 0) {
        seen = *row != 0 ? reach : Range{};
      } else if (view.row_stride != 0 || reach != asked) {
        asked = reach;
        seen = trimmed(row, reach);
        sight.has_holes =
            sight.has_holes || (!seen.is_empty() && std::memchr(row + seen.begin, 0, seen.size()) != nullptr);
      }
      first[i] = seen.is_empty() ? count : static_cast<int32_t>(seen.begin - keys.begin);
      last[i] = seen.is_empty() ? 0 : static_cast<int32_t>(seen.end - keys.begin);
    }
    std::fill(first + run.live, first + run.count, count);
    std::fill(last + run.live, last + run.count, 0);
  }
  int32_t differences = 0;
  for (int64_t i = 0; i < block.rows; ++i) {
    differences |= (sight.first[i] ^ sight.first[0]) | (sight.last[i] ^ sight.last[0]);
  }
  sight.is_whole = differences == 0;
  sight.keys = {sight.first[0], sight.last[0]};
  sight.keys = sight.seen_by({0, block.rows});
  return !sight.keys.is_empty();
}

template <class Real>
Real Blocks<Real>::blind_weight() const {
  return shape_.rules.blind_is_nan ? std::numeric_limits<Real>::quiet_NaN() : 1 / static_cast<Real>(shape_.keys);
}

// ---- Moving things

template <class Real>
auto Blocks<Real>::rows_of(AttentionRole role, int64_t head, Range rows, Real* room, bool may_stay) const -> Rows {
  if (may_stay && !is_narrow(role)) return {address(role, head, rows.begin), stride(role)};
  const Real one = 1;
  const ScaleRowsArguments copy{.source = input_address(role, head, rows.begin),
                                .factors = &one,
                                .target = room,
                                .rows = rows.size(),
                                .width = width(role),
                                .source_stride = stride(role),
                                .target_stride = padded(role),
                                .factor_stride = 0,
                                .accumulate = 0};
  code<ScaleRowsFunction>(is_narrow(role) ? AttentionCode::kWidenRows : AttentionCode::kScaleRows)(&copy);
  return {room, padded(role)};
}

template <class Real>
auto Blocks<Real>::rows_of(AttentionRole role, const QueryBlock& block, Real* room) const -> Rows {
  const int64_t step = padded(role);
  for (const QueryBlock::Run& run : block.runs) {
    Real* rows = room + run.row * step;
    rows_of(role, run.head, {run.query, run.query + run.live}, rows, /*may_stay=*/false);
    std::fill(rows + run.live * step, rows + run.count * step, 0);
  }
  return {room, step};
}

template <class Real>
void Blocks<Real>::expect(AttentionRole role, int64_t head, Range rows) const {
  if (rows.is_empty()) return;
  const int64_t bytes = is_narrow(role) ? sizeof(uint16_t) : sizeof(Real);
  upcoming_.add({static_cast<const std::byte*>(input_address(role, head, rows.begin)), rows.size(),
                 stride(role) * bytes, width(role) * bytes});
}

template <class Real>
void Blocks<Real>::expect(AttentionRole role, Range queries) const {
  const int64_t first = queries.begin % shape_.queries;
  expect(role, queries.begin / shape_.queries, Range{first, first + queries.size()}.clipped({0, shape_.queries}));
}

template <class Real>
void Blocks<Real>::load_column(AttentionRole role, const QueryBlock& block, Real* column) const {
  std::fill_n(column, kBlockQueries, 0);
  for (const QueryBlock::Run& run : block.runs) {
    const Real* source = address(role, run.head, run.query);
    for (int64_t i = 0, step = stride(role); i < run.live; ++i) column[run.row + i] = source[i * step];
  }
}

template <class Real>
void Blocks<Real>::store_rows(AttentionRole role, int64_t head, Range rows, const Real* source, const Real* factors,
                              bool accumulate) const {
  const Real one = 1;
  const ScaleRowsArguments copy{.source = source,
                                .factors = factors != nullptr ? factors : &one,
                                .target = address(role, head, rows.begin),
                                .rows = rows.size(),
                                .width = width(role),
                                .source_stride = padded(role),
                                .target_stride = stride(role),
                                .factor_stride = factors != nullptr ? 1 : 0,
                                .accumulate = accumulate ? 1 : 0};
  code<ScaleRowsFunction>(AttentionCode::kScaleRows)(&copy);
}

template <class Real>
void Blocks<Real>::load_bias(const QueryBlock& block, Range keys, const Sight& sight, Real* rows,
                             int64_t row_stride) const {
  const int64_t bias_step = shape_.views[kBias].column_stride, count = keys.size();
  for (const QueryBlock::Run& run : block.runs) {
    const Real* bias = shape_.has(kBias) ? address(kBias, run.head, run.query) + keys.begin * bias_step : nullptr;
    const uint8_t* mask = sight.has_holes ? address<uint8_t>(kMask, run.head, run.query) + keys.begin : nullptr;
    for (int64_t i = 0; i < run.count; ++i) {
      Real* __restrict row = rows + (run.row + i) * row_stride;
      if (bias_step != 0) {
        std::copy_n(bias + i * stride(kBias), count, row);
      } else {
        std::fill_n(row, count, bias != nullptr ? bias[i * stride(kBias)] : 0);
      }
      if (mask == nullptr) continue;
      const uint8_t* __restrict visible = mask + i * stride(kMask);
      for (int64_t key = 0; key < count; ++key) {
        const Real kept = row[key];
        row[key] = visible[key] != 0 ? kept : -std::numeric_limits<Real>::infinity();
      }
    }
  }
}

template <class Real>
void Blocks<Real>::mean_of_values(int64_t head, Real* mean) const {
  std::vector<double> sums(shape_.value_features);
  for (int64_t key = 0; key < shape_.keys; ++key) {
    const Real* row = rows_of(kValue, head, {key, key + 1}, mean).data;
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += row[i];
  }
  for (size_t i = 0; i < sums.size(); ++i) mean[i] = static_cast<Real>(sums[i] * blind_weight());
}

template <class Real>
void Blocks<Real>::finish(const QueryBlock& block, Real* sums, const Real* peak, const Real* total) const {
  const int64_t step = padded(kOutput);
  Real factors[kBlockQueries];
  const Real* mean = nullptr;
  for (const QueryBlock::Run& run : block.runs) {
    Real *peaks = address(kPeak, run.head, run.query), *totals = address(kTotal, run.head, run.query);
    for (int64_t i = 0; i < run.count; ++i) {
      const int64_t row = run.row + i;
      peaks[i * stride(kPeak)] = peak[row];
      totals[i * stride(kTotal)] = total[row];
      factors[row] = total[row] == 0 ? 1 : 1 / total[row];
      if (total[row] != 0) continue;
      Real* own = sums + row * step;
      if (i >= run.live) {
        std::fill_n(own, step, 0);
      } else if (mean != nullptr) {
        std::copy_n(mean, step, own);
      } else {
        mean_of_values(run.head, own);
        mean = own;
      }
    }
    store_rows(kOutput, run.head, {run.query, run.query + run.count}, sums + run.row * step, factors + run.row);
  }
}

// ---- Products

template <class Real>
auto Blocks<Real>::pack(Rows rows, int64_t count, int64_t columns, Real* room) const -> Panels {
  const PackArguments arguments{.source = reinterpret_cast<const std::byte*>(rows.data),
                                .panels = reinterpret_cast<std::byte*>(room),
                                .depth = count,
                                .width = columns,
                                .depth_stride = rows.stride,
                                .width_stride = 1};
  code<PackFunction>(AttentionCode::kPack)(&arguments);
  return {room, count};
}

template <class Real>
auto Blocks<Real>::pack_transposed(Rows rows, int64_t count, int64_t columns, Real* room) const -> Panels {
  const PackArguments arguments{.source = reinterpret_cast<const std::byte*>(rows.data),
                                .panels = reinterpret_cast<std::byte*>(room),
                                .depth = columns,
                                .width = count,
                                .depth_stride = 1,
                                .width_stride = rows.stride};
  code<PackFunction>(AttentionCode::kPackTransposed)(&arguments);
  return {room, columns};
}

template <class Real>
void Blocks<Real>::multiply(Lhs lhs, int64_t rows, Panels rhs, Range depth, Range panels, Real* out, int64_t out_stride,
                            bool accumulate) const {
  if (depth.is_empty()) return;
  upcoming_.fetch_some();
  TileArguments tile;  // not zeroed as a whole, which would take as long as several steps of the tile
  tile.lhs = reinterpret_cast<const std::byte*>(lhs.data + depth.begin * (lhs.is_transposed ? lhs.stride : 1));
  tile.row_offsets = kQueryOffsets.data();
  tile.depth_offsets = kKeyOffsets.data();
  tile.rows = rows;
  tile.depth = depth.size();
  // A tile function steps from panel to panel by the depth that it is given.
  tile.tiles = depth.size() == rhs.depth ? panels.size() : 1;
  tile.lhs_row_stride = lhs.stride;
  tile.lhs_depth_stride = 1;
  tile.out_row_stride = out_stride;
  tile.accumulate = accumulate ? 1 : 0;
  for (int64_t panel = panels.begin; panel < panels.end; panel += tile.tiles) {
    tile.rhs = reinterpret_cast<const std::byte*>(rhs.data + (panel * rhs.depth + depth.begin) * panel_);
    tile.out = reinterpret_cast<std::byte*>(out + panel * panel_);
    code<TileFunction>(lhs.is_transposed ? AttentionCode::kTileTransposed : AttentionCode::kTile)(&tile);
  }
}

template <class Real>
Range Blocks<Real>::PanelKeys::seeing(Range some) const {
  Range panels{0, count};
  while (!panels.is_empty() && !keys[panels.begin].meets(some)) ++panels.begin;
  while (!panels.is_empty() && !keys[panels.end - 1].meets(some)) --panels.end;
  return panels;
}

template <class Real>
auto Blocks<Real>::panel_keys(const QueryBlock& block, const Sight& sight) const -> PanelKeys {
  PanelKeys panels;
  panels.count = ceil_divide(block.rows, panel_);
  for (int64_t panel = 0; panel < panels.count; ++panel) {
    const Range seen = sight.seen_by(Range{0, block.rows}.piece(panel, panel_));
    panels.keys[panel] = seen.is_empty() ? Range{sight.keys.end, sight.keys.end} : seen;
  }
  return panels;
}

template <class Real>
void Blocks<Real>::score(Rows keys, Panels queries, const Sight& sight, const PanelKeys& panels, Real* out) const {
  for (int64_t key = sight.keys.begin; key < sight.keys.end; key += tile_rows_) {
    const Range some = sight.keys.clipped({key, key + tile_rows_});
    multiply({keys.data + key * keys.stride, keys.stride}, some.size(), queries, {0, queries.depth},
             panels.seeing(some), out + key * kBlockQueries, kBlockQueries, /*accumulate=*/false);
  }
}

template <class Real>
void Blocks<Real>::sum_over_keys(const Real* weights, Panels rhs, int64_t rows, const Sight& sight, Real* sums,
                                 int64_t sums_stride) const {
  const Range panels{0, sums_stride / panel_};
  for (int64_t row = 0; row < rows; row += tile_rows_) {
    const Range some{row, std::min(row + tile_rows_, rows)};
    multiply({weights + row, kBlockQueries, /*is_transposed=*/true}, some.size(), rhs, sight.seen_by(some), panels,
             sums + row * sums_stride, sums_stride, /*accumulate=*/true);
  }
}

template <class Real>
PanelArguments Blocks<Real>::panel_arguments(int64_t panel, const PanelKeys& panels, const Sight& sight, Real* scores,
                                             const Real* scale, Panels bias) const {
  static constexpr Real kNoBias[kBlockQueries] = {};
  const int64_t row = panel * panel_;
  PanelArguments arguments{};
  arguments.scores = scores + row;
  arguments.stride = kBlockQueries;
  arguments.begin = panels.keys[panel].begin;
  arguments.end = panels.keys[panel].end;
  arguments.zero_begin = sight.keys.begin;
  arguments.zero_end = sight.keys.end;
  arguments.scale = scale + row;
  arguments.is_masked = bias.data != nullptr || !sight.is_whole ? 1 : 0;
  arguments.first = sight.first + row;
  arguments.last = sight.last + row;
  arguments.bias = bias.data != nullptr ? bias.data + row * bias.depth : kNoBias;
  arguments.bias_stride = bias.data != nullptr ? panel_ : 0;
  return arguments;
}

template class Blocks<float>;
template class Blocks<double>;

}  // namespace attention

std::unique_ptr<Step> attention_step(AttentionPlan plan) {
  using namespace attention;
  const bool is_double = plan.shape.dtype == float64;
  const auto run = plan.shape.is_backward() ? (is_double ? run_backward<double> : run_backward<float>)
                   : plan.blocking.by_query ? (is_double ? run_by_query<double> : run_by_query<float>)
                                            : (is_double ? run_forward<double> : run_forward<float>);
  return host_step([run, plan = std::move(plan)](std::byte* const* data) { run(plan, data); });
}

}  // namespace lisse
