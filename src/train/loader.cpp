#include "lisse/train/loader.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <future>

#include "base/format.h"
#include "ir/stored.h"
#include "lisse/multihost.h"
#include "runtime/shards.h"

namespace lisse::detail {
namespace {

// SplitMix64's finaliser.
uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

// Where a random permutation of 0 to count - 1 sends `index`. It is a Feistel network over the next power of 4,
// applied until the result is in range, so it takes no memory however many examples there are.
// Checkpoints depend on this order, which must never change.
uint64_t permuted(uint64_t index, uint64_t count, uint64_t key) {
  constexpr int kRounds = 8, kFewestBits = 4;  // in a half: narrower networks favour some orders
  const int bits = std::max((static_cast<int>(std::bit_width(count - 1)) + 1) / 2, kFewestBits);
  const uint64_t mask = (uint64_t{1} << bits) - 1;
  do {
    uint64_t left = index >> bits, right = index & mask;
    for (int round = 0; round < kRounds; ++round) {
      left = std::exchange(right, left ^ (mix(mix(key + round) ^ right) & mask));
    }
    index = left << bits | right;
  } while (index >= count);
  return index;
}

// Of the axis that counts the examples.
Sharding first_axis(const Sharding& sharding) {
  return {sharding.mesh(), {sharding.spec().empty() ? kWhole : sharding.spec()[0]}};
}

}  // namespace

BatchOrder::BatchOrder(int64_t count, const train::LoaderOptions& options) : count_(count), options_(options) {
  const int64_t size = options.batch_size;
  if (size < 1) throw ValueError(fmt::format("a Loader needs a batch_size of at least 1, not {}", size));
  if (count < 1) throw ValueError(fmt::format("a Loader needs at least one example, but has {}", count));
  batches_ = options.drop_last.value_or(options.shuffle) ? count / size : (count - 1) / size + 1;
  if (batches_ == 0) {
    throw ValueError(fmt::format("a Loader cannot fill a batch of {} from {} examples", size, count),
                     {.hint = "lower batch_size, or turn drop_last off"});
  }
}

int64_t BatchOrder::size_of(int64_t position) const {
  return std::min(options_.batch_size, count_ - position % batches_ * options_.batch_size);
}

Ints BatchOrder::rows(int64_t position) const {
  if (position < 0) throw ValueError(fmt::format("a Loader has no position {}", position));
  const uint64_t key = mix(mix(options_.seed) ^ (position / batches_));
  const int64_t first = position % batches_ * options_.batch_size;
  Ints rows(size_of(position), 0);
  for (size_t i = 0; i < rows.size(); ++i) {
    rows[i] = static_cast<int64_t>(options_.shuffle ? permuted(first + i, count_, key) : first + i);
  }
  return rows;
}

BatchOrder BatchOrder::with_sharding(std::optional<Sharding> sharding) const {
  BatchOrder order = *this;
  order.options_.sharding = std::move(sharding);
  return order;
}

Ints BatchOrder::own_rows(int64_t position) const {
  Ints all = rows(position), own;
  if (!options_.sharding) return all;
  const Sharding sharding = first_axis(*options_.sharding);
  const Shape shape{size_of(position)};
  const int64_t each = sharding.shard_shape(shape)[0].value();
  for (const int64_t start : held_starts(sharding, shape, 0)) {
    for (int64_t i = start; i < start + each; ++i) own.push_back(all[i]);
  }
  return own;
}

Array BatchOrder::spread(int64_t position, const Array& own) const {
  if (!options_.sharding || own.ndim() == 0) return own;
  Shape shape = own.shape();
  shape[0] = size_of(position);
  // Labels have fewer axes than the inputs beside them.
  PartitionSpec spec = options_.sharding->spec();
  spec.resize(std::min(spec.size(), shape.size()));
  return make_array_from_process_local_data({options_.sharding->mesh(), spec}, own, shape);
}

std::string BatchOrder::describe() const {
  return fmt::format("{} examples in {} batches of {}, {}", count_, batches_, options_.batch_size,
                     options_.shuffle ? fmt::format("shuffled with seed {}", options_.seed) : "in order");
}

int64_t count_examples(const std::vector<ArrayType>& types, const std::function<std::string(size_t)>& path) {
  if (types.empty()) throw ValueError("a Loader needs data with at least one array");
  for (size_t i = 0; i < types.size(); ++i) {
    if (types[i].ndim() > 0 && types[i].shape[0] == types[0].shape[0]) continue;
    const std::string first = i == 0 ? "" : fmt::format("data{} is {}, and ", path(0), types[0]);
    throw ShapeError("a Loader needs arrays whose first axes count the same examples",
                     {.detail = fmt::format("{}data{} is {}", first, path(i), types[i])});
  }
  return types[0].shape[0].value();
}

Array take_rows(const Array& array, const Ints& rows) {
  ArrayType type = array.type();
  const auto* source = static_cast<const std::byte*>(array.data({nullptr}));
  const int64_t count = type.ndim() == 0 ? 0 : type.shape[0].value();
  if (count == 0 || std::ranges::any_of(rows, [&](int64_t row) { return row < 0 || row >= count; })) {
    throw IndexError(fmt::format("{} lacks some of the rows of a batch", type));
  }
  const int64_t row_bytes = type.nbytes() / count;
  type.shape[0] = static_cast<int64_t>(rows.size());
  Buffer buffer = allocate_for(type);
  for (size_t i = 0; i < rows.size(); ++i) {
    std::memcpy(buffer.data() + i * row_bytes, source + rows[i] * row_bytes, row_bytes);
  }
  return stored_array(std::move(type), std::move(buffer));
}

struct Prefetcher::State {
  std::function<std::any(int64_t)> make;
  bool enabled;
  int64_t position = 0;
  std::future<std::any> ahead{};  // its destructor waits, so it comes last
};

Prefetcher::Prefetcher(std::function<std::any(int64_t)> make, bool enabled)
    : state_(std::make_shared<State>(State{std::move(make), enabled})) {}

std::any Prefetcher::operator()(int64_t position) {
  State& state = *state_;
  if (state.position != position) state.ahead = {};
  std::any batch = state.ahead.valid() ? state.ahead.get() : state.make(position);
  state.position = position + 1;
  if (state.enabled) state.ahead = std::async(std::launch::async, std::cref(state.make), state.position);
  return batch;
}

}  // namespace lisse::detail
