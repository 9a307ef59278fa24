// Attention in tiles, so that the scores are never stored. transforms/attention/plain.cpp says what is computed.
//
// A block owns a tile of one result's rows, which are queries or keys. It sweeps the tiles of the other kind, finds the
// weights of each pair, and adds their product with one operand to its sums. So no two blocks add to the same element.

#include <algorithm>
#include <cmath>

#include "compiler/gpu/scalar_ops.h"
#include "compiler/gpu/schedules.h"

namespace lisse::gpu {
namespace {

using enum AttentionRole;
using enum ScalarOp;

// The threads are a square. Thread (y, x) has every sixteenth row of a tile from y, and every sixteenth column from x.
constexpr int64_t kSide = 16;
constexpr int64_t kMostNarrowElements = 1 << 29;

class Attender {
 public:
  Attender(const AttentionShape& shape, AttentionRole result, const Setting& setting)
      : shape_(shape),
        result_(result),
        device_(setting.device),
        dtype_(shape.working_dtype()),
        type_(type_of(dtype_)),
        owns_keys_(result == kKeySlope || result == kValueSlope),
        each_(dtype_ == float64 ? 2 : 4),
        tile_(kSide * each_),
        width_(result == kOutput || result == kValueSlope ? shape.value_features : shape.features),
        across_(result != kBiasSlope && width_ > tile_ ? 2 * each_ : each_),
        source_("attention",
                std::max({*std::ranges::max_element(setting.sizes), shape.queries, shape.keys}) > kMostNarrowElements),
        left_tile_(source_.shared(dtype_, 0, kSide * (tile_ + 1))),
        right_tile_(source_.shared(dtype_, 1, kSide * (kSide * across_ + 1))),
        weights_(source_.shared(dtype_, 2, tile_ * (tile_ + 1))) {
    const int64_t far = shape.queries + shape.keys;
    source_.line("const index y = THREAD / {0}, x = THREAD % {0};", kSide);
    source_.line("const index queries = {};", source_.number(shape.queries));
    source_.line("const index keys = {};", source_.number(shape.keys));
    source_.line("const index behind = {};", source_.number(std::clamp(shape.rules.behind, -far, far)));
    source_.line("const index ahead = {};", source_.number(std::clamp(shape.rules.ahead, -far, far)));
    source_.line("{} sums[{}][{}];", type_, each_, across_);
    for_rows([&] { for_columns(across_, [&] { source_.line("sums[i][j] = 0;"); }); });
  }

  // The output, or the slope of the queries, the keys or the values. Wide rows are cut into slabs.
  Call rows() && {
    const int64_t slabs = ceil_divide(width_, kSide * across_);
    const int64_t tiles = ceil_divide(owns_keys_ ? shape_.keys : shape_.queries, tile_);
    const auto [unit, slab] = source_.split("BLOCK", slabs);
    const auto [owner, tile] = source_.split(unit, tiles);
    source_.line("const index top = {} * {}, left = {} * {};", tile, tile_, slab, kSide * across_);
    source_.line("const index width = {};", source_.number(width_));
    const int64_t owners = place_heads(owner, /*of_members=*/false);
    if (result_ == kOutput) {
      source_.line("{0} peaks[{1}], totals[{1}];", type_, each_);
      for_rows([&] { source_.line("peaks[i] = {}, totals[i] = 0;", hidden()); });
    }

    open_members();
    source_.line("const index reach = top + {} + {};", tile_, owns_keys_ ? "behind" : "ahead");
    source_.line("const index first = top - {};", owns_keys_ ? "ahead" : "behind");
    source_.line("const index last = top >= {0} ? 0 : reach < {1} ? reach : {1};", own_end(), other_end());
    source_.open("for (index start = first < 0 ? 0 : first; start < last; start += {})", tile_);
    result_ == kOutput ? weigh_online() : weigh_again();
    for_pairs([&] { source_.line("{} = scores[i][j];", cell()); });
    add_weighted(result_ == kOutput       ? kValue
                 : result_ == kQuerySlope ? kKey
                 : result_ == kKeySlope   ? kQuery
                                          : kOutputSlope);
    source_.close();
    if (result_ == kOutput) finish_softmax();
    if (result_ == kValueSlope) add_blind_queries();
    source_.close();

    place_matrix(result_);
    for_rows([&] {
      for_features([&] {
        source_.line("if (own < {}) {} = sums[i][j];", owns_keys_ ? "keys" : "queries", at(result_, "own", "feature"));
      });
    });
    return std::move(source_).finish(owners * tiles * slabs, device_);
  }

  // Along an axis of the scores that the bias lacks, one block takes all the tiles, and adds up their positions last.
  Call bias_slope() && {
    const bool sums_rows = shape_.views[kBiasSlope].row_stride == 0,
               sums_columns = shape_.views[kBiasSlope].column_stride == 0;
    const int64_t down = sums_rows ? 1 : ceil_divide(shape_.queries, tile_),
                  across = sums_columns ? 1 : ceil_divide(shape_.keys, tile_);
    const auto [unit, column] = source_.split("BLOCK", across);
    const auto [owner, row] = source_.split(unit, down);
    source_.line("const index first_query = {0} * {2}, first_key = {1} * {2};", row, column, tile_);
    const int64_t owners = place_heads(owner, /*of_members=*/false);

    open_members();
    source_.open("for (index top = first_query; top < {}; top += {})", sums_rows ? "queries" : "first_query + 1",
                 tile_);
    source_.open("for (index start = first_key; start < {}; start += {})", sums_columns ? "keys" : "first_key + 1",
                 tile_);
    weigh_again();
    for_pairs([&] { source_.line("sums[i][j] += scores[i][j];"); });
    source_.close(3);

    for_each_cell([&] { source_.line("{} = sums[i][j];", cell()); });
    source_.line("BARRIER;");
    place_matrix(kBiasSlope);
    for_each_cell([&] {
      source_.line("const index row = y + i * {0}, column = x + j * {0};", kSide);
      source_.open("if ({} && {})", sums_rows ? "row == 0" : "first_query + row < queries",
                   sums_columns ? "column == 0" : "first_key + column < keys");
      source_.line("{} sum = 0;", type_);
      source_.line("for (int r = 0; r < {}; ++r) for (int c = 0; c < {}; ++c) sum += {}[(row + r) * {} + column + c];",
                   sums_rows ? tile_ : 1, sums_columns ? tile_ : 1, weights_, tile_ + 1);
      source_.line("{} = sum;", at(kBiasSlope, "first_query + row", "first_key + column"));
      source_.close();
    });
    return std::move(source_).finish(owners * down * across, device_);
  }

 private:
  // ---- Where things are

  // The heads that share the result's matrix are its members. Counts through their batch axes, or through the others.
  int64_t place_heads(std::string position, bool of_members) {
    int64_t count = 1;
    head_.resize(shape_.batch.size());
    for (size_t axis = head_.size(); axis-- > 0;) {
      if (is_shared(axis) != of_members) continue;
      const Source::Division division = source_.split(position, shape_.batch[axis]);
      head_[axis] = division.remainder;
      position = division.quotient;
      count *= shape_.batch[axis];
    }
    return count;
  }
  bool is_shared(size_t axis) const { return shape_.views[result_].batch_strides[axis] == 0; }

  void place_matrix(AttentionRole role) {
    const AttentionView& view = shape_.views[role];
    std::string start = source_.number(view.offset);
    for (size_t axis = 0; axis < head_.size(); ++axis) {
      if (role != result_ || !is_shared(axis))
        start += " + " + head_[axis] + " * " + source_.number(view.batch_strides[axis]);
    }
    const bool may_broadcast = role == kBias || role == kMask || role == kBiasSlope;
    matrices_[role] = {source_.index(start, "matrix"), source_.number(view.row_stride),
                       may_broadcast ? source_.number(view.column_stride) : "1"};
  }

  // Opens the loop over the members, in which the operands of each can be read.
  void open_members() {
    int64_t members = 1;
    for (size_t axis = 0; axis < head_.size(); ++axis) members *= is_shared(axis) ? shape_.batch[axis] : 1;
    members == 1 ? source_.open("")
                 : source_.open("for (index member = 0; member < {}; ++member)", source_.number(members));
    place_heads("member", /*of_members=*/true);
    for (auto role = kQuery; role < kQuerySlope; role = static_cast<AttentionRole>(static_cast<int>(role) + 1)) {
      if (shape_.has(role) && role != result_) place_matrix(role);
    }
    source_.line("const {} scale = {};", type_, at(kScale, "0", "0"));
    const auto end_of = [&](AttentionRole lengths, const char* all) {
      return shape_.has(lengths) ? fmt::format("{0} < {1} ? {0} : {1}", at(lengths, "0", "0"), all) : all;
    };
    source_.line("const index query_end = {};", end_of(kQueryLengths, "queries"));
    source_.line("const index key_end = {};", end_of(kKeyLengths, "keys"));
  }

  DType dtype_of(AttentionRole role) const {
    if (role == kKey || role == kValue || (role == kQuery && shape_.query_is_narrow)) return shape_.dtype;
    return role == kMask ? bool_ : role == kQueryLengths || role == kKeyLengths ? int32 : dtype_;
  }

  std::string at(AttentionRole role, const std::string& row, const std::string& column) {
    const Matrix& matrix = matrices_[role];
    std::string element =
        fmt::format("AT({}, {}, {} + ({}) * {} + ({}) * {})", type_of(dtype_of(role)),
                    source_.array(shape_.views[role].array), matrix.start, row, matrix.row_stride, column, matrix.step);
    return is_half(dtype_of(role)) ? scalar_text(kConvert, {element}, dtype_of(role), dtype_) : element;
  }

  const char* own_end() const { return owns_keys_ ? "key_end" : "query_end"; }
  const char* other_end() const { return owns_keys_ ? "query_end" : "key_end"; }
  const char* query() const { return owns_keys_ ? "other" : "own"; }
  const char* key() const { return owns_keys_ ? "own" : "other"; }
  std::string hidden() const { return literal_text(dtype_, -INFINITY); }
  std::string cell() const {
    return fmt::format("{}[(y + i * {}) * {} + x + j * {}]", weights_, kSide, tile_ + 1, kSide);
  }

  // ---- A thread's share

  using Visit = const std::function<void()>&;
  void repeat(const char* counter, int64_t count, Visit visit) {
    source_.open("UNROLLED for (int {0} = 0; {0} < {1}; ++{0})", counter, count);
    visit();
    source_.close();
  }
  void for_rows(Visit visit) { repeat("i", each_, visit); }
  void for_columns(int64_t count, Visit visit) { repeat("j", count, visit); }
  void for_each_cell(Visit visit) {
    for_rows([&] { for_columns(each_, visit); });
  }
  void for_pairs(Visit visit) {
    for_each_cell([&] {
      source_.line("const index own = top + y + i * {0}, other = start + x + j * {0};", kSide);
      visit();
    });
  }
  // Within for_rows.
  void for_features(Visit visit) {
    for_columns(across_, [&] {
      source_.line("const index own = top + y + i * {0}, feature = left + x + j * {0};", kSide);
      source_.open("if (feature < width)");
      visit();
      source_.close();
    });
  }

  // ---- Products. Past its end an operand reads as zeros, whatever lies there.

  // Declares `name`, with the dot products of the tile's rows of a matrix of queries and one of keys.
  void dots(const char* name, AttentionRole of_queries, AttentionRole of_keys, int64_t features) {
    const std::string depth = source_.number(features);
    source_.line("{0} {1}[{2}][{2}];", type_, name, each_);
    for_each_cell([&] { source_.line("{}[i][j] = 0;", name); });
    source_.open("for (index reached = 0; reached < {}; reached += {})", depth, kSide);
    source_.line("BARRIER;");
    const auto load = [&](const std::string& tile, AttentionRole role, const char* first, const char* end) {
      const std::string row = fmt::format("{} + y + i * {}", first, kSide);
      source_.line("{}[x * {} + y + i * {}] = {} < {} && reached + x < {} ? {} : 0;", tile, tile_ + 1, kSide, row, end,
                   depth, at(role, row, "reached + x"));
    };
    for_rows([&] {
      load(left_tile_, owns_keys_ ? of_keys : of_queries, "top", own_end());
      load(right_tile_, owns_keys_ ? of_queries : of_keys, "start", other_end());
    });
    source_.line("BARRIER;");
    repeat("k", kSide, [&] {
      for_each_cell([&] {
        source_.line("{0}[i][j] = fma({1}[k * {3} + y + i * {4}], {2}[k * {3} + x + j * {4}], {0}[i][j]);", name,
                     left_tile_, right_tile_, tile_ + 1, kSide);
      });
    });
    source_.close();
  }

  // Adds the product of the weights, which are in shared memory, with the tile's rows of an operand.
  void add_weighted(AttentionRole role) {
    const int64_t stride = kSide * across_ + 1;
    source_.open("for (index reached = 0; reached < {}; reached += {})", tile_, kSide);
    source_.line("BARRIER;");
    for_columns(across_, [&] {
      source_.line("const index other = start + reached + y, feature = left + x + j * {};", kSide);
      source_.line("{}[y * {} + x + j * {}] = other < {} && feature < width ? {} : 0;", right_tile_, stride, kSide,
                   other_end(), at(role, "other", "feature"));
    });
    source_.line("BARRIER;");
    repeat("k", kSide, [&] {
      for_rows([&] {
        for_columns(across_, [&] {
          source_.line(
              "sums[i][j] = fma({0}[(y + i * {1}) * {2} + reached + k], {3}[k * {4} + x + j * {1}], sums[i][j]);",
              weights_, kSide, tile_ + 1, right_tile_, stride);
        });
      });
    });
    source_.close();
  }

  // ---- Weights

  // Within for_pairs: declares `is_seen` and `score`.
  void score_pair() {
    source_.line("bool is_seen = {0} < query_end && {1} < key_end && {1} - {0} <= ahead && {0} - {1} <= behind;",
                 query(), key());
    if (shape_.has(kMask)) source_.line("is_seen = is_seen && {};", at(kMask, query(), key()));
    if (!shape_.has(kBias)) return source_.line("const {} score = scores[i][j] * scale;", type_);
    source_.line("const {} bias = is_seen ? {} : 0;", type_, at(kBias, query(), key()));
    source_.line("const {} score = scores[i][j] * scale + bias;", type_);
    source_.line("is_seen = is_seen && bias != {};", hidden());
  }

  // Gives each thread of a row the combination of the `values` of all sixteen.
  void combine_along_rows(ScalarOp op, const char* values) {
    const std::string row = fmt::format("{}[(y + i * {}) * {} + ", weights_, kSide, tile_ + 1);
    for_rows([&] { source_.line("{}x] = {}[i];", row, values); });
    source_.line("BARRIER;");
    for_rows([&] {
      const std::string value = fmt::format("{}[i]", values);
      source_.line("{} = {}0];", value, row);
      source_.line("for (int k = 1; k < {}; ++k) {} = {};", kSide, value, combined_text(op, row + "k]", value, dtype_));
    });
  }

  // The online softmax: what has been summed so far is scaled down when a row's peak rises.
  void weigh_online() {
    dots("scores", kQuery, kKey, shape_.features);
    source_.line("{} highest[{}];", type_, each_);
    for_rows([&] { source_.line("highest[i] = peaks[i];"); });
    for_pairs([&] {
      score_pair();
      source_.line("scores[i][j] = is_seen ? score : {};", hidden());
      source_.line("highest[i] = {};", combined_text(kMax, "scores[i][j]", "highest[i]", dtype_));
    });
    combine_along_rows(kMax, "highest");
    source_.line("BARRIER;");
    for_rows([&] {
      source_.line("const {} base = highest[i] == {} ? 0 : highest[i], fading = exp(peaks[i] - base);", type_,
                   hidden());
      source_.line("peaks[i] = highest[i], totals[i] *= fading;");
      for_columns(across_, [&] { source_.line("sums[i][j] *= fading;"); });
      for_columns(each_, [&] { source_.line("totals[i] += scores[i][j] = exp(scores[i][j] - base);"); });
    });
  }

  // Leaves in `scores` the weights, or the slopes of the scores, from the forward pass's peaks and totals.
  void weigh_again() {
    const bool needs_slopes = result_ != kValueSlope;
    dots("scores", kQuery, kKey, shape_.features);
    if (needs_slopes) dots("excess", kOutputSlope, kValue, shape_.value_features);
    source_.line("{0} peaks[{1}], shares[{1}], deltas[{1}];", type_, each_);
    repeat("n", each_, [&] {
      source_.line("const index wanted = {} + n * {}, row = wanted < queries ? wanted : 0;",
                   owns_keys_ ? "start + x" : "top + y", kSide);
      source_.line("const {} total = {};", type_, at(kTotal, "row", "0"));
      source_.line("peaks[n] = {}, shares[n] = total == 0 ? 0 : 1 / total;", at(kPeak, "row", "0"));
      if (needs_slopes) source_.line("deltas[n] = {};", at(kDelta, "row", "0"));
    });
    for_pairs([&] {
      const char* n = owns_keys_ ? "j" : "i";
      score_pair();
      std::string value = fmt::format("exp(score - peaks[{0}]) * shares[{0}]", n);
      if (needs_slopes) value += fmt::format(" * (excess[i][j] - deltas[{}])", n);
      if (needs_slopes && result_ != kBiasSlope) value += " * scale";
      source_.line("scores[i][j] = is_seen && shares[{}] != 0 ? {} : 0;", n, value);
    });
  }

  // ---- A query that sees no key weighs all the values alike

  std::string blind_weight() const {
    return fmt::format("({} / ({})keys)", literal_text(dtype_, shape_.rules.blind_is_nan ? NAN : 1.0), type_);
  }

  void finish_softmax() {
    source_.line("BARRIER;");
    combine_along_rows(kAdd, "totals");
    for_rows([&] {
      for_features([&] {
        source_.line("sums[i][j] = totals[i] == 0 ? 0 : sums[i][j] / totals[i];");
        source_.open("for (index other = 0; totals[i] == 0 && own < query_end && other < keys; ++other)");
        source_.line("sums[i][j] += {} * {};", blind_weight(), at(kValue, "other", "feature"));
        source_.close();
        source_.line("if (feature == 0 && own < queries) {} = peaks[i], {} = totals[i];", at(kPeak, "own", "0"),
                     at(kTotal, "own", "0"));
      });
    });
  }

  void add_blind_queries() {
    source_.open("for (index other = 0; other < query_end; ++other)");
    source_.line("if ({} != 0) continue;", at(kTotal, "other", "0"));
    for_rows([&] {
      for_features(
          [&] { source_.line("sums[i][j] += {} * {};", blind_weight(), at(kOutputSlope, "other", "feature")); });
    });
    source_.close();
  }

  struct Matrix {
    std::string start, row_stride, step;
  };

  const AttentionShape& shape_;
  const AttentionRole result_;
  const Properties& device_;
  const DType dtype_;
  const std::string type_;
  const bool owns_keys_;
  const int64_t each_, tile_;     // a thread's rows of a tile, and all of them. They must fit 32 KiB of shared memory
  const int64_t width_, across_;  // the result's columns, and a thread's share of a slab of them
  Source source_;
  const std::string left_tile_, right_tile_, weights_;
  std::vector<std::string> head_;  // its position along each batch axis
  ByRole<Matrix> matrices_;
};

}  // namespace

std::vector<Call> attention_calls(const AttentionShape& shape, const Setting& setting) {
  std::vector<Call> calls;
  for (const AttentionRole result : {kOutput, kQuerySlope, kKeySlope, kValueSlope}) {
    if (shape.has(result)) calls.push_back(Attender(shape, result, setting).rows());
  }
  if (shape.has(kBiasSlope)) calls.push_back(Attender(shape, kBiasSlope, setting).bias_slope());
  return calls;
}

}  // namespace lisse::gpu
