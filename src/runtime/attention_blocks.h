// What the passes of attention share: finding rows, deciding which keys they see, and calling the generated code.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "base/integers.h"
#include "runtime/attention_step.h"

namespace lisse::attention {

using enum AttentionRole;

// Multiples of every tile's rows and columns. The result's bits depend on these, so the thread count must not.
inline constexpr int64_t kBlockQueries = 96, kBlockKeys = 96;
inline constexpr int64_t kMostPanels = kBlockQueries / 4;

struct Range {
  int64_t begin = 0, end = 0;

  int64_t size() const { return end - begin; }
  bool is_empty() const { return end <= begin; }
  bool meets(Range other) const { return !clipped(other).is_empty(); }
  Range clipped(Range other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  // Piece `number`, when cut into pieces of `step`.
  Range piece(int64_t number, int64_t step) const {
    return clipped({begin + number * step, begin + (number + 1) * step});
  }
  friend bool operator==(Range, Range) = default;
};

// Queries are numbered through all the heads, so that one block can hold those of several that share their keys.
struct QueryBlock {
  // Queries of one head. Only the first `live` lie within its length.
  struct Run {
    int64_t head, query, count, live;
    int64_t row;   // of the block
    int64_t keys;  // within the head's length
  };
  SmallVector<Run, 8> runs;
  int64_t rows = 0;
  Range keys;  // those that positions and lengths let some query see
};

// Which of a block of keys each of a block of queries sees. Keys count from the start of their block.
struct Sight {
  int32_t first[kBlockQueries] = {}, last[kBlockQueries] = {};  // first > last if there is none
  Range keys;                                                   // seen by any
  bool is_whole = false;                                        // every query has the same range
  bool has_holes = false;                                       // the mask hides keys between some first and last

  Range seen_by(Range rows) const;
};

// Rows that a task will soon copy. A head's rows lie far apart, so the processor can't foresee them, and a copy would
// spend most of its time waiting. They are fetched a few at a time instead, between the tiles that come before.
class Upcoming {
 public:
  struct Rows {
    const std::byte* next;
    int64_t count, stride, bytes;
  };

  void add(const Rows& rows);
  void fetch_some();

 private:
  static constexpr size_t kRoom = 8;
  Rows queue_[kRoom] = {};
  size_t front_ = 0, back_ = 0;
};

// Hands out a thread's scratch memory. A first walk with no memory counts the bytes.
class Carver {
 public:
  static void carve(const std::function<void(Carver&)>& take_all);

  template <class T>
  T* take(int64_t count) {
    const size_t at = std::exchange(bytes_, bytes_ + round_up(count * static_cast<int64_t>(sizeof(T)), 64));
    return memory_ == nullptr ? nullptr : reinterpret_cast<T*>(memory_ + at);
  }

 private:
  std::byte* memory_ = nullptr;
  size_t bytes_ = 0;
};

// How many threads so many multiply-adds are worth.
int64_t threads_for(double work);
// Calls task(i) for each i, on the threads that `work` in all is worth, and looks for interrupts if that takes long.
void run_tasks(int64_t tasks, double work, const std::function<void(int64_t)>& task);

// It holds the rows that are upcoming, so each task works on a copy.
template <class Real>
class Blocks {
 public:
  Blocks(const AttentionPlan& plan, std::byte* const* data);

 protected:
  struct Rows {
    const Real* data;
    int64_t stride;
  };
  // Rows, or the transpose of a block of scores.
  struct Lhs {
    const Real* data;
    int64_t stride;
    bool is_transposed = false;
  };
  struct Panels {
    const Real* data;
    int64_t depth;
  };

  // ---- Finding things

  int64_t offset(AttentionRole role, int64_t head, int64_t row) const;
  template <class T = Real>
  T* address(AttentionRole role, int64_t head, int64_t row = 0) const {
    return reinterpret_cast<T*>(data_[shape_.views[role].array]) + offset(role, head, row);
  }
  // The same, for an array whose elements may be narrower than Real.
  const void* input_address(AttentionRole role, int64_t head, int64_t row) const;
  int64_t stride(AttentionRole role) const { return shape_.views[role].row_stride; }
  int64_t width(AttentionRole role) const;
  // The stride of such rows in scratch memory: whole tiles.
  int64_t padded(AttentionRole role) const { return round_up(width(role), panel_); }
  // The queries of the heads that share the keys of head number `group * shape.group`.
  Range queries_of_group(int64_t group) const;
  QueryBlock query_block(Range queries) const;
  // Whether any query sees any key.
  bool look(const QueryBlock& block, Range keys, Sight& sight) const;
  bool needs_bias(const Sight& sight) const { return sight.has_holes || shape_.has(kBias); }
  // The weight of each value, for a query that sees no key.
  Real blind_weight() const;

  // ---- Moving things

  // Rows of one head as Reals: where they are if `may_stay` and they need no widening, else copied to `room`.
  Rows rows_of(AttentionRole role, int64_t head, Range rows, Real* room, bool may_stay = true) const;
  // The same for a block's queries. Those past their length are zeros.
  Rows rows_of(AttentionRole role, const QueryBlock& block, Real* room) const;
  void expect(AttentionRole role, int64_t head, Range rows) const;
  // For queries that are numbered through all the heads.
  void expect(AttentionRole role, Range queries) const;
  // One number for each query, and zeros up to kBlockQueries.
  void load_column(AttentionRole role, const QueryBlock& block, Real* column) const;
  // Writes rows of scratch memory, each times its factor if there are any.
  void store_rows(AttentionRole role, int64_t head, Range rows, const Real* source, const Real* factors = nullptr,
                  bool accumulate = false) const;
  // A row of `row_stride` for each query: its bias, or -inf where the mask hides the key.
  void load_bias(const QueryBlock& block, Range keys, const Sight& sight, Real* rows, int64_t row_stride) const;
  // Writes the output, peak and total of queries whose keys have all been added. It may change `sums`.
  void finish(const QueryBlock& block, Real* sums, const Real* peak, const Real* total) const;

  // ---- Products

  Panels pack(Rows rows, int64_t count, int64_t columns, Real* room) const;
  Panels pack_transposed(Rows rows, int64_t count, int64_t columns, Real* room) const;
  // One row of tiles: out[i, j] = or += the sum over `depth` of lhs[i, k] * rhs[k, j], for j in these panels.
  void multiply(Lhs lhs, int64_t rows, Panels rhs, Range depth, Range panels, Real* out, int64_t out_stride,
                bool accumulate) const;

  // A block's panels of queries, and the keys that each sees.
  struct PanelKeys {
    int64_t count = 0;
    Range keys[kMostPanels];

    // The panels that see any of these keys.
    Range seeing(Range some) const;
  };
  PanelKeys panel_keys(const QueryBlock& block, const Sight& sight) const;
  // out[key, query], wherever the query's panel sees the key.
  void score(Rows keys, Panels queries, const Sight& sight, const PanelKeys& panels, Real* out) const;
  // sums[query] += weights[key, query] * rhs[key], over the keys that it sees.
  void sum_over_keys(const Real* weights, Panels rhs, int64_t rows, const Sight& sight, Real* sums,
                     int64_t sums_stride) const;
  // What both passes tell a PanelFunction. `bias` is null, or in panels.
  PanelArguments panel_arguments(int64_t panel, const PanelKeys& panels, const Sight& sight, Real* scores,
                                 const Real* scale, Panels bias) const;

  template <class Function>
  Function* code(AttentionCode which) const {
    return function_at<Function>(plan_.code[static_cast<size_t>(which)]);
  }

  const AttentionPlan& plan_;
  const AttentionShape& shape_;
  const int64_t panel_, tile_rows_;

 private:
  bool is_narrow(AttentionRole role) const {
    return role == kQuery ? shape_.query_is_narrow : (role == kKey || role == kValue) && is_half(shape_.dtype);
  }
  int64_t length(AttentionRole role, int64_t head, int64_t whole) const;
  Range keys_in_reach(const QueryBlock::Run& run, int64_t query) const;
  void mean_of_values(int64_t head, Real* mean) const;

  std::byte* const* data_;
  mutable Upcoming upcoming_;
};

template <class Real>
void run_forward(const AttentionPlan& plan, std::byte* const* data);
template <class Real>
void run_by_query(const AttentionPlan& plan, std::byte* const* data);
template <class Real>
void run_backward(const AttentionPlan& plan, std::byte* const* data);

}  // namespace lisse::attention
