// The backward pass of attention. For each pair of blocks it computes the weights again, from the peaks and totals:
//
//   P = exp(scale K Q' + bias - peak) / total      dV += P dO
//   dS = P (V dO' - delta)                         dK += scale dS Q      dQ += scale dS' K      dbias += dS
//
// Every sum runs over blocks in increasing order, however the work is shared out.
#include <map>

#include "base/context.h"
#include "runtime/attention_blocks.h"

namespace lisse::attention {
namespace {

template <class Real>
class Backward : Blocks<Real> {
  using Base = Blocks<Real>;
  using Base::padded, Base::panel_, Base::shape_;
  using typename Base::PanelKeys, typename Base::Panels, typename Base::Rows;

 public:
  using Base::Base;

  void run() const {
    Wanted wanted{shape_.has(kQuerySlope), shape_.has(kKeySlope), shape_.has(kValueSlope), shape_.has(kBiasSlope)};
    if (wanted.bias && run_shared_bias()) wanted.bias = false;
    const Wanted by_query{.query = wanted.query, .bias = wanted.bias}, by_key{.key = wanted.key, .value = wanted.value};

    // A task that finds all the slopes of a group of heads does the least work. With too few groups for the threads
    // it is faster to compute the weights twice: once in tasks that own queries, and once in tasks that own keys.
    const int64_t threads = threads_for(work(wanted));
    const auto busy = static_cast<double>(round_up(groups(), threads)) / static_cast<double>(groups());
    if (work(wanted) * busy <= work(by_query) + work(by_key)) {
      run_whole_groups(wanted);
    } else {
      run_by_queries(by_query, threads);
      run_by_keys(by_key, threads);
    }
  }

 private:
  // The keys whose rows and slopes a task keeps in scratch memory while the queries pass by.
  static constexpr int64_t kChunkBlocks = 6, kChunkKeys = kChunkBlocks * kBlockKeys;

  struct Wanted {
    bool query = false, key = false, value = false, bias = false;

    bool needs_slopes() const { return query || key || bias; }
  };

  struct KeyBlock {
    Real *keys, *values, *key_panels, *key_slopes, *value_slopes;
    bool is_loaded;
  };
  struct Room {
    KeyBlock blocks[kChunkBlocks];
    Real *rows, *queries, *cotangents, *queries_transposed, *cotangents_transposed, *query_slopes;
    Real *scale, *peak, *reciprocal, *delta, *blind;
    Real *weights, *slopes, *bias, *bias_slopes;
  };

  int64_t groups() const { return shape_.heads() / shape_.group; }
  int64_t chunks() const { return ceil_divide(shape_.keys, kChunkKeys); }
  Range chunk(int64_t number) const { return Range{0, shape_.keys}.piece(number, kChunkKeys); }
  double work(Wanted wanted) const {
    const int products = int{wanted.needs_slopes()} + int{wanted.query} + int{wanted.key} + int{wanted.value};
    return products == 0 ? 0 : shape_.work() * (products + 1) / 2;
  }

  // ---- Sharing out the work

  void run_whole_groups(Wanted wanted) const {
    for (int64_t number = 0; number < chunks() && work(wanted) > 0; ++number) {
      if (number > 0) poll_interrupt();
      run_tasks(groups(), work(wanted) / static_cast<double>(chunks()), [&](int64_t group) {
        Backward(*this).add_slopes(this->queries_of_group(group), chunk(number), wanted);
      });
    }
  }

  // How many of `blocks` a task takes, so that each thread gets several tasks.
  int64_t blocks_per_task(int64_t blocks, int64_t threads) const {
    return std::clamp<int64_t>(groups() * blocks / (6 * threads), 1, std::min(blocks, kChunkBlocks));
  }

  void run_by_queries(Wanted wanted, int64_t threads) const {
    if (work(wanted) == 0) return;
    const int64_t all = shape_.group * shape_.queries;
    const int64_t each = blocks_per_task(ceil_divide(all, kBlockQueries), threads) * kBlockQueries;
    const int64_t pieces = ceil_divide(all, each);
    run_tasks(groups() * pieces, work(wanted), [&](int64_t task) {
      const Range queries = this->queries_of_group(task / pieces).piece(pieces - 1 - task % pieces, each);
      for (int64_t number = 0; number < chunks(); ++number) Backward(*this).add_slopes(queries, chunk(number), wanted);
    });
  }

  void run_by_keys(Wanted wanted, int64_t threads) const {
    if (work(wanted) == 0) return;
    const int64_t each = blocks_per_task(ceil_divide(shape_.keys, kBlockKeys), threads) * kBlockKeys;
    const int64_t pieces = ceil_divide(shape_.keys, each);
    run_tasks(groups() * pieces, work(wanted), [&](int64_t task) {
      Backward(*this).add_slopes(this->queries_of_group(task / pieces),
                                 Range{0, shape_.keys}.piece(task % pieces, each), wanted);
    });
  }

  // Zeroes the bias's slopes. If the bias is broadcast, also finds them, in tasks that each own a part, and says so.
  bool run_shared_bias() const {
    std::map<int64_t, std::vector<int64_t>> by_offset;
    for (int64_t head = 0; head < shape_.heads(); ++head) by_offset[this->offset(kBiasSlope, head, 0)].push_back(head);
    std::vector<const std::vector<int64_t>*> sharers;
    sharers.reserve(by_offset.size());
    for (const auto& entry : by_offset) sharers.push_back(&entry.second);
    const auto matrices = static_cast<int64_t>(sharers.size());
    const AttentionView& view = shape_.views[kBiasSlope];
    const int64_t rows = view.row_stride == 0 ? 1 : shape_.queries, columns = view.column_stride == 0 ? 1 : shape_.keys;
    run_tasks(matrices, static_cast<double>(matrices * rows * columns), [&](int64_t matrix) {
      std::fill_n(this->address(kBiasSlope, sharers[matrix]->front()), rows * columns, 0);
    });
    if (matrices == shape_.heads() && rows == shape_.queries && columns == shape_.keys) return false;

    const int64_t task_queries = rows == 1 ? shape_.queries : 2 * kBlockQueries;
    const int64_t task_keys = columns == 1 ? shape_.keys : rows == 1 ? kBlockKeys : kChunkKeys;
    const int64_t down = ceil_divide(shape_.queries, task_queries), across = ceil_divide(shape_.keys, task_keys);
    run_tasks(matrices * down * across, shape_.work(), [&](int64_t task) {
      const Range keys = Range{0, shape_.keys}.piece(task % across, task_keys);
      for (const int64_t head : *sharers[task / across / down]) {
        const Range queries =
            Range{head * shape_.queries, (head + 1) * shape_.queries}.piece(task / across % down, task_queries);
        for (int64_t number = 0; number * kChunkKeys < keys.size(); ++number) {
          Backward(*this).add_slopes(queries, keys.piece(number, kChunkKeys), {.bias = true});
        }
      }
    });
    return true;
  }

  // ---- One task

  Room make_room(int64_t blocks) const {
    const int64_t features = padded(kKey), value_features = padded(kValue);
    Room room{};
    Carver::carve([&](Carver& memory) {
      const auto take = [&](int64_t count, std::initializer_list<Real**> arrays) {
        for (Real** array : arrays) *array = memory.take<Real>(count);
      };
      take(kBlockQueries * std::max(features, value_features), {&room.rows});
      take(kBlockQueries * features, {&room.queries, &room.queries_transposed, &room.query_slopes});
      take(kBlockQueries * value_features, {&room.cotangents, &room.cotangents_transposed});
      take(kBlockQueries, {&room.scale, &room.peak, &room.reciprocal, &room.delta});
      take(value_features, {&room.blind});
      take(kBlockQueries * kBlockKeys, {&room.weights, &room.slopes});
      for (int64_t i = 0; i < blocks; ++i) {
        KeyBlock& block = room.blocks[i];
        take(kBlockKeys * features, {&block.keys, &block.key_panels, &block.key_slopes});
        take(kBlockKeys * value_features, {&block.values, &block.value_slopes});
      }
      take(kBlockQueries * kBlockKeys, {&room.bias, &room.bias_slopes});
    });
    return room;
  }

  // Writes the slopes of `keys`, for which `queries` must be all of a group, and adds to those of the queries.
  void add_slopes(Range queries, Range keys, Wanted wanted) const {
    const int64_t blocks = ceil_divide(keys.size(), kBlockKeys), head = queries.begin / shape_.queries;
    Room room = make_room(blocks);
    std::fill_n(room.blind, padded(kValue), 0);
    bool has_blind = false;
    Sight sight;
    for (int64_t first = queries.begin; first < queries.end; first += kBlockQueries) {
      const QueryBlock block = this->query_block(queries.clipped({first, first + kBlockQueries}));
      if (wanted.value) has_blind = add_blind(block, room.blind) || has_blind;
      bool is_loaded = false;
      for (int64_t i = 0; i < blocks; ++i) {
        const Range some = keys.piece(i, kBlockKeys);
        if (!this->look(block, some, sight)) continue;
        if (!std::exchange(room.blocks[i].is_loaded, true)) {
          load_keys(head, some, wanted, room.blocks[i]);
          for (const AttentionRole role : {kKey, kValue}) this->expect(role, head, keys.piece(i + 1, kBlockKeys));
        }
        if (!std::exchange(is_loaded, true)) {
          load_queries(block, wanted, room);
          if (wanted.query) this->expect(kQuerySlope, {first, first + block.rows});
          const Range next = queries.clipped({first + kBlockQueries, first + 2 * kBlockQueries});
          for (const AttentionRole role : {kQuery, kOutputSlope}) this->expect(role, next);
        }
        add_pair(block, some, room.blocks[i], sight, wanted, room);
      }
      if (!wanted.query || (!is_loaded && keys.begin > 0)) continue;
      if (!is_loaded) std::fill_n(room.query_slopes, block.rows * padded(kQuery), 0);
      for (const QueryBlock::Run& run : block.runs) {
        this->store_rows(kQuerySlope, run.head, {run.query, run.query + run.count},
                         room.query_slopes + run.row * padded(kQuery), nullptr, /*accumulate=*/keys.begin > 0);
      }
    }
    for (int64_t i = 0; i < blocks; ++i) {
      store_key_slopes(head, keys.piece(i, kBlockKeys), wanted, room.blocks[i], has_blind ? room.blind : nullptr);
    }
  }

  // A query that sees no key weighs all the values alike. Adds what it gives to the slope of each.
  bool add_blind(const QueryBlock& block, Real* blind) const {
    bool found = false;
    for (const QueryBlock::Run& run : block.runs) {
      const Real* total = this->address(kTotal, run.head, run.query);
      for (int64_t i = 0; i < run.live; ++i) {
        if (total[i * this->stride(kTotal)] != 0) continue;
        const Real *cotangent = this->address(kOutputSlope, run.head, run.query + i), weight = this->blind_weight();
        for (int64_t j = 0; j < shape_.value_features; ++j) blind[j] += cotangent[j] * weight;
        found = true;
      }
    }
    return found;
  }

  void load_queries(const QueryBlock& block, Wanted wanted, const Room& room) const {
    const Rows queries = this->rows_of(kQuery, block, room.rows);
    this->pack_transposed(queries, block.rows, shape_.features, room.queries_transposed);
    if (wanted.key) this->pack(queries, block.rows, shape_.features, room.queries);
    const Rows cotangents = this->rows_of(kOutputSlope, block, room.rows);
    this->pack_transposed(cotangents, block.rows, shape_.value_features, room.cotangents_transposed);
    if (wanted.value) this->pack(cotangents, block.rows, shape_.value_features, room.cotangents);
    if (wanted.query) std::fill_n(room.query_slopes, block.rows * padded(kQuery), 0);

    this->load_column(kScale, block, room.scale);
    this->load_column(kPeak, block, room.peak);
    this->load_column(kTotal, block, room.reciprocal);
    this->load_column(kDelta, block, room.delta);
    for (int64_t row = 0; row < block.rows; ++row) {
      if (room.reciprocal[row] == 0) {
        room.peak[row] = room.delta[row] = 0;
      } else {
        room.reciprocal[row] = 1 / room.reciprocal[row];
      }
    }
  }

  void load_keys(int64_t head, Range keys, Wanted wanted, const KeyBlock& block) const {
    const Rows rows = this->rows_of(kKey, head, keys, block.keys, /*may_stay=*/false);
    if (wanted.needs_slopes()) this->rows_of(kValue, head, keys, block.values, /*may_stay=*/false);
    if (wanted.query) this->pack(rows, keys.size(), shape_.features, block.key_panels);
    clear_key_slopes(keys, wanted, block);
  }

  void clear_key_slopes(Range keys, Wanted wanted, const KeyBlock& block) const {
    if (wanted.key) std::fill_n(block.key_slopes, keys.size() * padded(kKey), 0);
    if (wanted.value) std::fill_n(block.value_slopes, keys.size() * padded(kValue), 0);
  }

  void store_key_slopes(int64_t head, Range keys, Wanted wanted, const KeyBlock& block, const Real* blind) const {
    if (!block.is_loaded) clear_key_slopes(keys, wanted, block);
    for (int64_t key = 0; blind != nullptr && key < keys.size(); ++key) {
      for (int64_t j = 0; j < shape_.value_features; ++j) block.value_slopes[key * padded(kValue) + j] += blind[j];
    }
    if (wanted.key) this->store_rows(kKeySlope, head, keys, block.key_slopes);
    if (wanted.value) this->store_rows(kValueSlope, head, keys, block.value_slopes);
  }

  void add_pair(const QueryBlock& block, Range keys, const KeyBlock& own, const Sight& sight, Wanted wanted,
                const Room& room) const {
    Panels bias{};
    if (this->needs_bias(sight)) {
      this->load_bias(block, keys, sight, room.weights, kBlockKeys);
      bias = this->pack_transposed({room.weights, kBlockKeys}, block.rows, keys.size(), room.bias);
    }
    const PanelKeys panels = this->panel_keys(block, sight);
    this->score({own.keys, padded(kKey)}, {room.queries_transposed, shape_.features}, sight, panels, room.weights);
    if (wanted.needs_slopes()) {
      this->score({own.values, padded(kValue)}, {room.cotangents_transposed, shape_.value_features}, sight, panels,
                  room.slopes);
    }
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      const int64_t row = panel * panel_;
      PanelArguments arguments = this->panel_arguments(panel, panels, sight, room.weights, room.scale, bias);
      arguments.peak = room.peak + row;
      arguments.total = room.reciprocal + row;
      arguments.slopes = room.slopes + row;
      arguments.delta = room.delta + row;
      arguments.bias_slopes = room.bias_slopes;
      this->template code<PanelFunction>(AttentionCode::kPanel)(&arguments);
      if (wanted.bias) add_bias_slopes(block, {row, row + panel_}, keys.begin, panels.keys[panel], room.bias_slopes);
    }
    if (wanted.value)
      sum_over_queries(room.weights, {room.cotangents, block.rows}, sight, panels, own.value_slopes, padded(kValue));
    if (wanted.key)
      sum_over_queries(room.slopes, {room.queries, block.rows}, sight, panels, own.key_slopes, padded(kKey));
    if (wanted.query) {
      this->sum_over_keys(room.slopes, {own.key_panels, keys.size()}, block.rows, sight, room.query_slopes,
                          padded(kQuery));
    }
  }

  // sums[key] += weights[key, query] * rhs[query], over the panels of queries that see it.
  void sum_over_queries(const Real* weights, Panels rhs, const Sight& sight, const PanelKeys& panels, Real* sums,
                        int64_t sums_stride) const {
    const Range columns{0, sums_stride / panel_};
    for (int64_t key = sight.keys.begin; key < sight.keys.end; key += this->tile_rows_) {
      const Range some = sight.keys.clipped({key, key + this->tile_rows_}), seeing = panels.seeing(some);
      this->multiply({weights + key * kBlockQueries, kBlockQueries}, some.size(), rhs,
                     {seeing.begin * panel_, std::min(seeing.end * panel_, rhs.depth)}, columns,
                     sums + key * sums_stride, sums_stride, /*accumulate=*/true);
    }
  }

  void add_bias_slopes(const QueryBlock& block, Range rows, int64_t first_key, Range seen, const Real* panel) const {
    const int64_t step = shape_.views[kBiasSlope].column_stride, lanes = panel_;
    for (const QueryBlock::Run& run : block.runs) {
      const Range own = rows.clipped({run.row, run.row + run.live});
      for (int64_t row = own.begin; row < own.end; ++row) {
        Real* target = this->address(kBiasSlope, run.head, run.query + row - run.row) + first_key * step;
        for (int64_t key = seen.begin; key < seen.end; ++key)
          target[key * step] += panel[key * lanes + row - rows.begin];
      }
    }
  }
};

}  // namespace

template <class Real>
void run_backward(const AttentionPlan& plan, std::byte* const* data) {
  Backward<Real>(plan, data).run();
}

template void run_backward<float>(const AttentionPlan&, std::byte* const*);
template void run_backward<double>(const AttentionPlan&, std::byte* const*);

}  // namespace lisse::attention
