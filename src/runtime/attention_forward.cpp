// The forward pass of attention. Each query keeps the largest score so far, the sum of exp(score - peak), and the
// values weighted alike. Keys are added block by block, and the sums are rescaled whenever the peak rises.
#include <cmath>
#include <limits>

#include "runtime/attention_blocks.h"

namespace lisse::attention {
namespace {

template <class Real>
constexpr Real kNoPeak = -std::numeric_limits<Real>::infinity();

// A task takes a few blocks of queries, so that they share the packing of each block of keys.
template <class Real>
class Forward : Blocks<Real> {
  using Base = Blocks<Real>;
  using Base::padded, Base::panel_, Base::shape_;
  using typename Base::Panels, typename Base::Rows;

 public:
  using Base::Base;

  void run() const {
    const int64_t groups = shape_.heads() / shape_.group;
    const int64_t blocks = ceil_divide(shape_.group * shape_.queries, kBlockQueries);
    const int64_t threads = threads_for(shape_.work());
    int64_t pieces = ceil_divide(blocks, kMostBlocks);
    while (pieces < blocks && groups % threads != 0 && groups * pieces < 8 * threads) ++pieces;
    const int64_t queries = ceil_divide(blocks, pieces) * kBlockQueries;
    pieces = ceil_divide(shape_.group * shape_.queries, queries);
    // The last queries of a causal head take longest, so they go first.
    run_tasks(groups * pieces, shape_.work(), [&](int64_t task) {
      Forward(*this).attend(this->queries_of_group(task / pieces).piece(pieces - 1 - task % pieces, queries));
    });
  }

 private:
  static constexpr int64_t kMostBlocks = 4;

  struct Running {
    QueryBlock block;
    Panels queries;
    Real *scale, *peak, *total, *sums;
  };
  struct Room {
    Real *queries[kMostBlocks], *rows, *keys, *values, *scores, *bias;
  };

  void attend(Range queries) const {
    const int64_t count = ceil_divide(queries.size(), kBlockQueries);
    Running running[kMostBlocks];
    Room room{};
    Carver::carve([&](Carver& memory) {
      for (int64_t i = 0; i < count; ++i) {
        room.queries[i] = memory.take<Real>(kBlockQueries * shape_.features);
        running[i].sums = memory.take<Real>(kBlockQueries * padded(kValue));
        for (Real** column : {&running[i].scale, &running[i].peak, &running[i].total}) {
          *column = memory.take<Real>(kBlockQueries);
        }
      }
      room.rows = memory.take<Real>(std::max(kBlockQueries, kBlockKeys) * std::max(padded(kKey), padded(kValue)));
      room.keys = memory.take<Real>(kBlockKeys * padded(kKey));
      room.values = memory.take<Real>(kBlockKeys * padded(kValue));
      room.scores = memory.take<Real>(kBlockKeys * kBlockQueries);
      room.bias = memory.take<Real>(kBlockKeys * kBlockQueries);
    });
    for (int64_t i = 0; i < count; ++i) start(running[i], queries.piece(i, kBlockQueries), room.queries[i], room.rows);

    const int64_t head = running[0].block.runs[0].head;
    Sight sight;
    for (int64_t first = 0; first < shape_.keys; first += kBlockKeys) {
      const Range keys{first, std::min(first + kBlockKeys, shape_.keys)};
      Rows key_rows{};
      Panels values{};
      for (int64_t i = 0; i < count; ++i) {
        if (!this->look(running[i].block, keys, sight)) continue;
        if (values.data == nullptr) {
          key_rows = this->rows_of(kKey, head, keys, room.keys, /*may_stay=*/false);
          values =
              this->pack(this->rows_of(kValue, head, keys, room.rows), keys.size(), shape_.value_features, room.values);
          const Range next = Range{keys.end, keys.end + kBlockKeys}.clipped(running[count - 1].block.keys);
          for (const AttentionRole role : {kKey, kValue}) this->expect(role, head, next);
        }
        if (keys.end >= running[i].block.keys.end) this->expect(kOutput, queries.piece(i, kBlockQueries));
        add_keys(running[i], keys, key_rows, values, sight, room);
      }
    }
    for (int64_t i = 0; i < count; ++i)
      this->finish(running[i].block, running[i].sums, running[i].peak, running[i].total);
  }

  void start(Running& running, Range queries, Real* panels, Real* rows) const {
    const QueryBlock& block = running.block = this->query_block(queries);
    running.queries = this->pack_transposed(this->rows_of(kQuery, block, rows), block.rows, shape_.features, panels);
    this->load_column(kScale, block, running.scale);
    std::fill_n(running.peak, kBlockQueries, kNoPeak<Real>);
    std::fill_n(running.total, kBlockQueries, 0);
    std::fill_n(running.sums, round_up(block.rows, panel_) * padded(kValue), 0);
  }

  void add_keys(const Running& running, Range keys, Rows key_rows, Panels values, const Sight& sight,
                const Room& room) const {
    const QueryBlock& block = running.block;
    Panels bias{};
    if (this->needs_bias(sight)) {
      this->load_bias(block, keys, sight, room.scores, kBlockKeys);
      bias = this->pack_transposed({room.scores, kBlockKeys}, block.rows, keys.size(), room.bias);
    }
    const auto panels = this->panel_keys(block, sight);
    this->score(key_rows, running.queries, sight, panels, room.scores);
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      PanelArguments arguments = this->panel_arguments(panel, panels, sight, room.scores, running.scale, bias);
      arguments.peak = running.peak + panel * panel_;
      arguments.total = running.total + panel * panel_;
      arguments.sums_width = padded(kValue);
      arguments.sums = running.sums + panel * panel_ * arguments.sums_width;
      this->template code<PanelFunction>(AttentionCode::kPanel)(&arguments);
    }
    this->sum_over_keys(room.scores, values, block.rows, sight, running.sums, padded(kValue));
  }
};

// For decoding, where a few queries read a long cache once. Nothing is packed, and a task takes a span of the keys.
template <class Real>
class ByQuery : Blocks<Real> {
  using Base = Blocks<Real>;
  using Base::padded, Base::shape_;

 public:
  using Base::Base;

  void run() const {
    const int64_t groups = shape_.heads() / shape_.group, spans = ceil_divide(shape_.keys, kSpanKeys);
    const double work = shape_.work() * kCostOfMemory;
    // Where the rows of several heads lie side by side, a task takes them together, and reads each page just once.
    int64_t bundles = groups;
    if (this->stride(kKey) > shape_.features) {
      const int64_t threads = threads_for(work);
      bundles = ceil_divide(groups, kMostGroups);
      while (bundles < groups && bundles * spans % threads != 0 && bundles * spans < 8 * threads) ++bundles;
    }
    const int64_t each = ceil_divide(groups, bundles);
    std::vector<Real> partials(spans > 1 ? spans * groups * running_size() : 0);
    const auto partial = [&](int64_t span, int64_t group) {
      return &partials[(span * groups + group) * running_size()];
    };
    run_tasks(ceil_divide(groups, each) * spans, work, [&](int64_t task) {
      const Range bundle = Range{0, groups}.piece(task / spans, each);
      attend(bundle, Range{0, shape_.keys}.piece(task % spans, kSpanKeys),
             spans > 1 ? partial(task % spans, bundle.begin) : nullptr);
    });
    if (spans == 1) return;
    run_tasks(groups, static_cast<double>(partials.size()) * kCostOfMemory, [&](int64_t group) {
      const Running whole = running_at(partial(0, group));
      for (int64_t span = 1; span < spans; ++span) merge(whole, running_at(partial(span, group)));
      this->finish(this->query_block(this->queries_of_group(group)), whole.sums, whole.peak, whole.total);
    });
  }

 private:
  // Keys are added in steps that stay in the cache from one query to the next.
  static constexpr int64_t kStepKeys = 64, kSpanKeys = 16 * kStepKeys;
  static constexpr int64_t kMostGroups = 16;
  // A multiply-add that waits for memory takes as long as so many in a tile.
  static constexpr double kCostOfMemory = 8;

  struct Running {
    Real *sums, *peak, *total;
  };
  struct Group {
    QueryBlock block;
    Running running;
    Real *queries, *scale;
  };

  int64_t rows() const { return shape_.group * shape_.queries; }
  int64_t running_size() const { return round_up(rows() * (padded(kValue) + 2), this->panel_); }
  Running running_at(Real* memory) const {
    Real* peak = memory + rows() * padded(kValue);
    return {memory, peak, peak + rows()};
  }

  // Leaves the running sums in `partials`, or finishes them if that is null.
  void attend(Range bundle, Range span, Real* partials) const {
    Group groups[kMostGroups];
    Real *sums = nullptr, *scores = nullptr, *bias = nullptr;
    Carver::carve([&](Carver& memory) {
      sums = memory.take<Real>(bundle.size() * running_size());
      scores = memory.take<Real>(kStepKeys);
      bias = memory.take<Real>((rows() + 1) * kStepKeys);  // the last vector of a row may reach past it
      for (int64_t i = 0; i < bundle.size(); ++i) {
        groups[i].queries = memory.take<Real>(rows() * padded(kQuery));
        groups[i].scale = memory.take<Real>(kBlockQueries);
      }
    });
    std::fill_n(sums, bundle.size() * running_size(), 0);
    for (int64_t i = 0; i < bundle.size(); ++i) {
      Group& group = groups[i];
      group.block = this->query_block(this->queries_of_group(bundle.begin + i));
      group.running = running_at(sums + i * running_size());
      std::fill_n(group.running.peak, rows(), kNoPeak<Real>);
      this->rows_of(kQuery, group.block, group.queries);
      this->load_column(kScale, group.block, group.scale);
    }
    Sight sight;
    for (int64_t first = span.begin; first < span.end; first += kStepKeys) {
      const Range keys = span.clipped({first, first + kStepKeys});
      for (int64_t i = 0; i < bundle.size(); ++i) {
        if (this->look(groups[i].block, keys, sight)) add_keys(groups[i], keys, sight, scores, bias);
      }
    }
    if (partials != nullptr) std::copy_n(sums, bundle.size() * running_size(), partials);
    for (int64_t i = 0; partials == nullptr && i < bundle.size(); ++i) {
      this->finish(groups[i].block, groups[i].running.sums, groups[i].running.peak, groups[i].running.total);
    }
  }

  void add_keys(const Group& group, Range keys, const Sight& sight, Real* scores, Real* bias) const {
    static constexpr Real kNoBias[kStepKeys] = {};
    const int64_t head = group.block.runs[0].head;
    if (this->needs_bias(sight)) this->load_bias(group.block, keys, sight, bias, kStepKeys);
    for (int64_t row = 0; row < rows(); ++row) {
      const int64_t skipped = sight.first[row];
      if (skipped >= sight.last[row]) continue;
      const QueryArguments arguments{.query = group.queries + row * padded(kQuery),
                                     .keys = this->input_address(kKey, head, keys.begin + skipped),
                                     .values = this->input_address(kValue, head, keys.begin + skipped),
                                     .count = sight.last[row] - skipped,
                                     .key_stride = this->stride(kKey),
                                     .value_stride = this->stride(kValue),
                                     .features = shape_.features,
                                     .value_features = shape_.value_features,
                                     .scale = group.scale + row,
                                     .bias = this->needs_bias(sight) ? bias + row * kStepKeys + skipped : kNoBias,
                                     .scores = scores,
                                     .peak = group.running.peak + row,
                                     .total = group.running.total + row,
                                     .sums = group.running.sums + row * padded(kValue),
                                     .prefetch = row == 0 ? 1 : 0};
      this->template code<QueryFunction>(AttentionCode::kQuery)(&arguments);
    }
  }

  void merge(const Running& into, const Running& other) const {
    const int64_t step = padded(kValue);
    for (int64_t row = 0; row < rows(); ++row) {
      if (other.total[row] == 0) continue;
      const Real peak = std::max(into.peak[row], other.peak[row]);
      const Real kept = std::exp(into.peak[row] - peak), added = std::exp(other.peak[row] - peak);
      into.peak[row] = peak;
      into.total[row] = into.total[row] * kept + other.total[row] * added;
      for (int64_t i = row * step; i < (row + 1) * step; ++i)
        into.sums[i] = into.sums[i] * kept + other.sums[i] * added;
    }
  }
};

}  // namespace

template <class Real>
void run_forward(const AttentionPlan& plan, std::byte* const* data) {
  Forward<Real>(plan, data).run();
}

template <class Real>
void run_by_query(const AttentionPlan& plan, std::byte* const* data) {
  ByQuery<Real>(plan, data).run();
}

template void run_forward<float>(const AttentionPlan&, std::byte* const*);
template void run_forward<double>(const AttentionPlan&, std::byte* const*);
template void run_by_query<float>(const AttentionPlan&, std::byte* const*);
template void run_by_query<double>(const AttentionPlan&, std::byte* const*);

}  // namespace lisse::attention
