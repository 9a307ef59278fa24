#include "compiler/cpu/attention.h"

#include <limits>

#include "base/format.h"
#include "compiler/cpu/make.h"
#include "compiler/cpu/matmul.h"
#include "compiler/cpu/routines.h"
#include "compiler/cpu/vector_math.h"

namespace lisse::cpu {
namespace {

using Values = Emitter::Values;

constexpr double kHidden = -std::numeric_limits<double>::infinity();

Value exp_of(const Value& x) { return emit_math(ScalarOp::kExp, {x}); }
// What to take from scores before exp. Until a query has seen a key its peak is -inf, and -inf - -inf would be NaN.
Value shift_for(const Value& peak) { return select(peak == kHidden, 0, peak); }

void emit_scale_rows(Emitter& emitter, DType from, DType dtype) {
  using A = ScaleRowsArguments;
  const Fields<A> field(emitter);
  const int lanes = emitter.target().lanes(dtype);
  const Value width = field(&A::width), whole = width & -lanes, accumulate = field(&A::accumulate) != 0;
  emitter.loop(0, field(&A::rows), 1, [&](const Value& row) {
    const Pointer source = field(&A::source, from) + row * field(&A::source_stride);
    const Pointer target = field(&A::target, dtype) + row * field(&A::target_stride);
    constexpr int kRowsAhead = 8;
    emitter.loop(0, select(row + kRowsAhead < field(&A::rows), width, 0),
                 kLineBytes / static_cast<int64_t>(itemsize(dtype)), [&](const Value& i) {
                   (source + (field(&A::source_stride) * kRowsAhead + i)).prefetch();
                   (target + (field(&A::target_stride) * kRowsAhead + i)).prefetch();
                 });
    const Value factor = (field(&A::factors, dtype) + row * field(&A::factor_stride)).load();
    const auto move = [&](const Term& begin, const Value& end, int step) {
      const Value factors = splat(factor, step);
      emitter.loop(begin, end, step, [&](const Value& i) {
        const Value scaled = widened((source + i).load(step)) * factors;
        const auto with_earlier = [&] { return Values{scaled + (target + i).load(step)}; };
        (target + i).store(emitter.branch(accumulate, with_earlier, {scaled})[0]);
      });
    };
    move(0, whole, lanes);
    move(whole, width, 1);
  });
}

class PanelEmitter {
  using A = PanelArguments;

 public:
  PanelEmitter(Emitter& emitter, DType dtype, int width)
      : emitter_(emitter),
        field_(emitter),
        dtype_(dtype),
        width_(width),
        scores_(field_(&A::scores, dtype)),
        stride_(field_(&A::stride)),
        begin_(field_(&A::begin)),
        end_(field_(&A::end)),
        scale_(column(&A::scale)),
        is_masked_(field_(&A::is_masked) != 0) {}

  // A NaN score is passed over by the peak, but reaches the total through its own exp.
  void forward() {
    const Value before = column(&A::peak);
    Values peak{before};
    for (const bool masked : {false, true}) {
      const auto scale_and_compare = [&] {
        const Scorer score = scorer(masked);
        return emitter_.loop(begin_, end_, 1, peak, [&](const Value& key, const Values& highest) {
          const Value scaled = score(key);
          row(scores_, key).store(scaled);
          return Values{greater(scaled, highest[0])};
        });
      };
      peak = emitter_.branch(masked ? is_masked_ : ~is_masked_, scale_and_compare, peak);
    }
    field_(&A::peak, dtype_).store(peak[0]);

    const Value shift = shift_for(peak[0]);
    const Value added = emitter_.loop(begin_, end_, 1, {shift.constant(0)}, [&](const Value& key, const Values& sum) {
      const Value term = exp_of(row(scores_, key).load(width_) - shift);
      row(scores_, key).store(term);
      return Values{sum[0] + term};
    })[0];
    zero_unseen({scores_});

    // The factors pass through the totals' memory, from where they can be read one at a time.
    const Value kept = exp_of(before - shift), total = multiply_add(column(&A::total), kept, added);
    const Pointer totals = field_(&A::total, dtype_);
    totals.store(kept);
    emitter_.when(any_lane((kept != 1) & (before != kHidden)), [&] { rescale_sums(totals); });
    totals.store(total);
  }

  void backward() {
    const Pointer slopes = field_(&A::slopes, dtype_);
    const Value peak = column(&A::peak), reciprocal = column(&A::total), delta = column(&A::delta);
    for (const bool masked : {false, true}) {
      emitter_.when(masked ? is_masked_ : ~is_masked_, [&] {
        const Scorer score = scorer(masked);
        const Pointer bias_slopes = field_(&A::bias_slopes, dtype_);
        emitter_.loop(begin_, end_, 1, [&](const Value& key) {
          const Value weight = exp_of(score(key) - peak) * reciprocal;
          const Value slope = weight * (row(slopes, key).load(width_) - delta);
          row(scores_, key).store(weight);
          row(slopes, key).store(slope * scale_);
          if (masked) (bias_slopes + key * width_).store(slope);
        });
      });
    }
    zero_unseen({scores_, slopes});
  }

 private:
  using Scorer = std::function<Value(const Value& key)>;

  template <class T>
  Value column(T* A::* field) const {
    return field_(field, dtype_).load(width_);
  }
  Pointer row(const Pointer& block, const Value& key) const { return block + key * stride_; }

  // Both passes must round a score alike, so that the largest gives exp(0) in each.
  Scorer scorer(bool masked) const {
    if (!masked) return [this](const Value& key) { return row(scores_, key).load(width_) * scale_; };
    const Value first = field_(&A::first, int32).load(width_), last = field_(&A::last, int32).load(width_);
    const Pointer biases = field_(&A::bias, dtype_);
    const Value bias_stride = field_(&A::bias_stride);
    return [=, this](const Value& key) {
      const Value position = splat(convert(key, int32), width_), bias = (biases + key * bias_stride).load(width_);
      // Conditions that span several registers are slow to combine, so each selects by itself.
      const Value own = select(position < first, kHidden, select(position < last, bias, kHidden));
      return select(own == kHidden, kHidden, row(scores_, key).load(width_) * scale_ + bias);
    };
  }

  void zero_unseen(const std::vector<Pointer>& blocks) const {
    const auto zero = [&](const Value& key) {
      for (const Pointer& block : blocks) row(block, key).store(scale_.constant(0));
    };
    emitter_.loop(field_(&A::zero_begin), begin_, 1, zero);
    emitter_.loop(end_, field_(&A::zero_end), 1, zero);
  }

  void rescale_sums(const Pointer& factors) const {
    const Value length = field_(&A::sums_width);
    const Pointer sums = field_(&A::sums, dtype_);
    emitter_.loop(0, emitter_.constant(width_), 1, [&](const Value& query) {
      const Value factor = splat((factors + query).load(), width_);
      const Pointer own = sums + query * length;
      emitter_.loop(0, length, width_, [&](const Value& i) { (own + i).store((own + i).load(width_) * factor); });
    });
  }

  Emitter& emitter_;
  Fields<A> field_;
  DType dtype_;
  int width_;
  Pointer scores_;
  Value stride_, begin_, end_, scale_, is_masked_;
};

// Lane i is the sum of the lanes of vectors[i].
Value sums_of_lanes(Values vectors) {
  for (size_t count = vectors.size() / 2; count > 0; count /= 2) {
    for (size_t i = 0; i < count; ++i) {
      const auto [even, odd] = unzipped(vectors[2 * i], vectors[2 * i + 1]);
      vectors[i] = even + odd;
    }
  }
  return vectors[0];
}

class QueryEmitter {
  using A = QueryArguments;

 public:
  QueryEmitter(Emitter& emitter, DType from, DType dtype)
      : emitter_(emitter),
        field_(emitter),
        dtype_(dtype),
        lanes_(emitter.target().lanes(dtype)),
        keys_(field_(&A::keys, from)),
        values_(field_(&A::values, from)),
        scores_(field_(&A::scores, dtype)),
        sums_(field_(&A::sums, dtype)),
        count_(field_(&A::count)),
        key_stride_(field_(&A::key_stride)),
        value_stride_(field_(&A::value_stride)),
        features_(field_(&A::features)),
        value_features_(field_(&A::value_features)) {}

  void emit() {
    const Value before = splat(field_(&A::peak, dtype_).load(), lanes_);
    const Value highest = emitter_.loop(0, count_, lanes_, {before}, [&](const Value& key, const Values& peak) {
      emitter_.when(field_(&A::prefetch) != 0, [&] { prefetch(key); });
      const Value scores = score(key);
      (scores_ + key).store(scores);
      return Values{greater(scores, peak[0])};
    })[0];
    const Value peak = across_lanes(highest, greater), shift = shift_for(peak), kept = exp_of(before - shift);
    const Value added = emitter_.loop(0, count_, lanes_, {shift.constant(0)}, [&](const Value& key, const Values& sum) {
      const Value terms = exp_of((scores_ + key).load(lanes_) - shift);
      (scores_ + key).store(terms);
      return Values{sum[0] + terms};
    })[0];
    const Pointer total = field_(&A::total, dtype_);
    total.store(extract_lane(multiply_add(kept, total.load(), across_lanes(added, operator+)), 0));
    field_(&A::peak, dtype_).store(extract_lane(peak, 0));

    emitter_.loop(0, value_features_, lanes_,
                  [&](const Value& i) { (sums_ + i).store((sums_ + i).load(lanes_) * kept); });
    constexpr int kTogether = 8;
    const Value whole = count_ & -kTogether;
    emitter_.loop(0, whole, kTogether, [&](const Value& key) { add_values(key, kTogether); });
    emitter_.loop(whole, count_, 1, [&](const Value& key) { add_values(key, 1); });
  }

 private:
  // Asks for the values of these keys, and for keys that are further on, so that two streams from memory stay busy.
  void prefetch(const Value& first) const {
    constexpr int kKeysAhead = 32;
    const auto line = static_cast<int64_t>(kLineBytes / itemsize(keys_.dtype));
    emitter_.loop(first, first + lanes_, 1, [&](const Value& key) {
      const Pointer later_key = keys_ + (key + kKeysAhead) * key_stride_, value = values_ + key * value_stride_;
      emitter_.loop(0, features_, line, [&](const Value& i) { (later_key + i).prefetch(); });
      emitter_.loop(0, value_features_, line, [&](const Value& i) { (value + i).prefetch(); });
    });
  }

  // The scores of one vector of keys. Lanes past the last key read it again, and are hidden.
  Value score(const Value& first) const {
    std::vector<Pointer> rows;
    rows.reserve(lanes_);
    for (int lane = 0; lane < lanes_; ++lane) rows.push_back(keys_ + lesser(first + lane, count_ - 1) * key_stride_);
    const Pointer query = field_(&A::query, dtype_);
    const Values zeros(lanes_, emitter_.constant(0, dtype_, lanes_));
    const Values products = emitter_.loop(0, features_, lanes_, zeros, [&](const Value& i, Values sums) {
      const Value part = (query + i).load(lanes_);
      for (int lane = 0; lane < lanes_; ++lane) {
        sums[lane] = multiply_add(part, widened((rows[lane] + i).load(lanes_)), sums[lane]);
      }
      return sums;
    });
    const Value bias = (field_(&A::bias, dtype_) + first).load(lanes_);
    const Value seen = (emitter_.lane_numbers(int32, lanes_) < convert(count_ - first, int32)) & (bias != kHidden);
    return select(seen, sums_of_lanes(products) * field_(&A::scale, dtype_).load() + bias, kHidden);
  }

  void add_values(const Value& first, int count) const {
    Values weights;
    std::vector<Pointer> rows;
    for (int key = 0; key < count; ++key) {
      weights.push_back(splat((scores_ + first + key).load(), lanes_));
      rows.push_back(values_ + (first + key) * value_stride_);
    }
    emitter_.loop(0, value_features_, lanes_, [&](const Value& i) {
      Value sum = (sums_ + i).load(lanes_);
      for (int key = 0; key < count; ++key)
        sum = multiply_add(weights[key], widened((rows[key] + i).load(lanes_)), sum);
      (sums_ + i).store(sum);
    });
  }

  Emitter& emitter_;
  Fields<A> field_;
  DType dtype_;
  int lanes_;
  Pointer keys_, values_, scores_, sums_;
  Value count_, key_stride_, value_stride_, features_, value_features_;
};

// A tile is narrower than a matrix product's where that is wider than the usual head.
AttentionBlocking attention_blocking(const AttentionShape& shape) {
  constexpr int64_t kMostSingleQueries = 8;
  const Target& target = host_target();
  const int64_t lanes = target.lanes(shape.working_dtype());
  const int64_t vectors = target.vector_registers > 16 && target.vector_bytes == 16 ? 4 : 2;
  return {.tile_rows = target.vector_registers > 16 && vectors == 2 ? 8 : 6,
          .tile_columns = vectors * lanes,
          .by_query = !shape.is_backward() && shape.group * shape.queries <= kMostSingleQueries &&
                      shape.features % lanes == 0 && shape.value_features % lanes == 0};
}

std::vector<std::pair<AttentionCode, CodeRequest>> needed_code(const AttentionShape& shape) {
  using enum AttentionCode;
  const AttentionBlocking blocking = attention_blocking(shape);
  const DType from = shape.dtype, dtype = shape.working_dtype();
  const auto rows = static_cast<int>(blocking.tile_rows), columns = static_cast<int>(blocking.tile_columns);
  std::vector<std::pair<AttentionCode, CodeRequest>> needed;
  const auto need = [&](AttentionCode which, std::string key, std::function<void(Emitter&)> emit) {
    needed.emplace_back(which, CodeRequest{std::move(key), 1, std::move(emit)});
  };
  const auto need_rows = [&](AttentionCode which, DType source) {
    need(which, fmt::format("scale_rows {}", source),
         [=](Emitter& emitter) { emit_scale_rows(emitter, source, dtype); });
  };
  // The keys of tiles and packing routines are those of matrix products, with which the code is then shared.
  const auto need_tile = [&](AttentionCode which, PackSource lhs) {
    need(which, fmt::format("tile {} {} {} {}", dtype, rows, columns, static_cast<int>(lhs)),
         [=](Emitter& emitter) { emit_tile(emitter, dtype, rows, columns, lhs); });
  };
  const auto need_pack = [&](AttentionCode which, PackSource source) {
    need(which, fmt::format("pack {} {} {}", dtype, columns, static_cast<int>(source)),
         [=](Emitter& emitter) { emit_pack(emitter, dtype, columns, source); });
  };

  if (blocking.by_query) {
    need(kQuery, fmt::format("attend_query {}", from),
         [=](Emitter& emitter) { QueryEmitter(emitter, from, dtype).emit(); });
  } else {
    need_tile(kTile, PackSource::kAlongDepth);
    need_tile(kTileTransposed, PackSource::kTabled);
    const bool is_backward = shape.is_backward();
    need(kPanel, fmt::format("attend_{} {} {}", is_backward ? "backward" : "forward", dtype, columns),
         [=](Emitter& emitter) {
           PanelEmitter panel(emitter, dtype, columns);
           is_backward ? panel.backward() : panel.forward();
         });
    need_pack(kPack, PackSource::kAlongWidth);
    need_pack(kPackTransposed, PackSource::kAlongDepth);
  }
  need_rows(kScaleRows, dtype);
  if (from != dtype) need_rows(kWidenRows, from);
  return needed;
}

}  // namespace

std::vector<CodeRequest> attention_requests(const AttentionShape& shape) {
  std::vector<CodeRequest> requests;
  for (auto& [which, request] : needed_code(shape)) requests.push_back(std::move(request));
  return requests;
}

std::unique_ptr<Step> make_attention_step(const AttentionShape& shape, const Code*& code) {
  AttentionPlan plan{shape, attention_blocking(shape), {}};
  for (const auto& [which, request] : needed_code(shape)) plan.code[static_cast<size_t>(which)] = *code++;
  return make<attention_step>(std::move(plan));
}

}  // namespace lisse::cpu
