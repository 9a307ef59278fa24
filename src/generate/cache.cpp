#include "generate/cache.h"

#include <sys/mman.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/format.h"
#include "base/integers.h"
#include "lisse/error.h"
#include "runtime/thread_pool.h"

namespace lisse::generate {
namespace {

// A slot keeps the pages of a text this short for the next one, which is quicker than faulting them in again.
constexpr int64_t kMostKeptTokens = 256;
constexpr int64_t kTilesPerTask = 4, kMostTileRows = 8;

}  // namespace

// Some of the queries that share one head of keys, numbered by token and then by head.
struct Cache::Task {
  const Segment* segment;
  int64_t head, begin, end;
  bool stores;
};

Cache::Cache(const CacheShape& shape, DecodingCode code)
    : shape_(shape),
      code_(std::move(code)),
      capacity_(round_up(shape.context, kCachePanel)),
      value_width_(round_up(shape.features, kCachePanel)),
      key_bytes_(capacity_ * shape.features * static_cast<int64_t>(itemsize(shape.dtype))),
      head_bytes_(key_bytes_ + capacity_ * value_width_ * static_cast<int64_t>(itemsize(shape.dtype))) {}

int64_t Cache::take_slot() {
  const auto free = std::ranges::find(slots_, false, &Slot::is_taken);
  const int64_t number = free - slots_.begin();
  if (free == slots_.end()) slots_.emplace_back();
  Slot& slot = slots_[number];
  if (slot.memory == nullptr) {
    const size_t bytes = std::max<int64_t>(shape_.layers * shape_.kv_heads * head_bytes_, 1);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) {
      throw MemoryError(fmt::format("the system refused {} bytes for the keys and values of one request", bytes),
                        {.hint = "give the engine a smaller context, or fewer max_requests"});
    }
    madvise(memory, bytes, MADV_NOHUGEPAGE);  // a huge page would be mostly positions that no text has reached
    slot.memory.reset(static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); });
  }
  slot.is_taken = true;
  return number;
}

void Cache::release_slot(int64_t slot) {
  if (slots_[slot].written > kMostKeptTokens) slots_[slot] = {};
  slots_[slot].is_taken = false;
}

std::byte* Cache::keys_of(int64_t slot, int64_t layer, int64_t head) const {
  return slots_[slot].memory.get() + (layer * shape_.kv_heads + head) * head_bytes_;
}

template <class Element>
void Cache::store(int64_t layer, const Segment& segment, int64_t head, const Rows& rows) const {
  const int64_t features = shape_.features;
  auto* keys = reinterpret_cast<Element*>(keys_of(segment.slot, layer, head));
  auto* values = keys + capacity_ * features;
  for (int64_t token = 0; token < segment.count; ++token) {
    const int64_t position = segment.position + token, from = (segment.row(token) * shape_.kv_heads + head) * features;
    const Element* key = reinterpret_cast<const Element*>(rows.keys) + from;
    const Element* value = reinterpret_cast<const Element*>(rows.values) + from;
    Element* column = keys + position / kCachePanel * features * kCachePanel + position % kCachePanel;
    for (int64_t i = 0; i < features; ++i) column[i * kCachePanel] = key[i];
    for (int64_t i = 0; i < features; i += kCachePanel)
      std::copy_n(value + i, std::min(kCachePanel, features - i), values + i * capacity_ + position * kCachePanel);
  }
}

void Cache::store(int64_t layer, const Segment& segment, int64_t head, const Rows& rows) const {
  is_half(shape_.dtype) ? store<uint16_t>(layer, segment, head, rows) : store<float>(layer, segment, head, rows);
}

void Cache::attend(int64_t layer, const std::vector<Segment>& segments, const Rows& rows) {
  const int64_t group = shape_.heads / shape_.kv_heads, most_queries = kTilesPerTask * code_.tile_rows;
  const bool is_last = layer == shape_.layers - 1;
  // A task that is alone on its head stores the keys itself. Others must wait until that is done.
  std::vector<Task> tasks, stores;
  int64_t answered = 0;
  for (const Segment& segment : segments) {
    Slot& slot = slots_[segment.slot];
    slot.written = std::max(slot.written, segment.position + segment.count);
    const int64_t tokens = !is_last ? segment.count : segment.output_row >= 0 ? 1 : 0;
    const int64_t end = segment.count * group, begin = end - tokens * group;
    const bool is_alone = tokens > 0 && end - begin <= most_queries;
    answered += tokens;
    for (int64_t head = 0; head < shape_.kv_heads; ++head) {
      if (!is_alone) stores.push_back({&segment, head, 0, 0, true});
      for (int64_t first = begin; first < end; first += most_queries)
        tasks.push_back({&segment, head, first, std::min(first + most_queries, end), is_alone});
    }
  }
  const int64_t width = shape_.heads * shape_.features;
  std::fill(rows.out + answered * width, rows.out + rows.count * width, 0.0F);
  for (const std::vector<Task>* phase : {&stores, &tasks})
    parallel_for(std::ssize(*phase), [&](int64_t i) { attend(layer, (*phase)[i], rows); });
}

void Cache::attend(int64_t layer, const Task& task, const Rows& rows) const {
  const Segment& segment = *task.segment;
  if (task.stores) store(layer, segment, task.head, rows);
  const int64_t group = shape_.heads / shape_.kv_heads, features = shape_.features;
  const std::byte* keys = keys_of(segment.slot, layer, task.head);
  const auto keys_seen = [&](int64_t query) { return segment.position + query / group + 1; };
  const auto place_of = [&](int64_t query) {
    return (segment.row(query / group) * shape_.heads + task.head * group + query % group) * features;
  };
  const int64_t stride = round_up(segment.position + segment.count, kCachePanel) + kCachePanel;
  auto* vectors = reinterpret_cast<float*>(thread_scratch(code_.tile_rows * (value_width_ + stride) * sizeof(float)));
  float* scores = vectors + code_.tile_rows * value_width_;
  const auto multiply = [&](const CacheTileArguments& tile) { function_at<CacheTileFunction>(code_.tile)(&tile); };
  const auto scale = static_cast<float>(1 / std::sqrt(features));

  for (int64_t first = task.begin; first < task.end; first += code_.tile_rows) {
    const int64_t count = std::min(code_.tile_rows, task.end - first), most_keys = keys_seen(first + count - 1);
    const int64_t panels = ceil_divide(most_keys, kCachePanel);
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(rows.queries + place_of(first + i), features, vectors + i * value_width_);
    multiply({vectors, keys, scores, count, features, panels, value_width_, features * kCachePanel, stride});

    float peak = 0, totals[kMostTileRows];
    for (int64_t i = 0; i < count; ++i) {
      float* row = scores + i * stride;
      const WeighArguments arguments{row, row, keys_seen(first + i), &peak, &totals[i], scale};
      function_at<WeighFunction>(code_.weigh)(&arguments);
      std::fill(row + round_up(arguments.count, kCachePanel), row + panels * kCachePanel, 0.0F);
    }

    multiply({scores, keys + key_bytes_, vectors, count, most_keys, value_width_ / kCachePanel, stride,
              capacity_ * kCachePanel, value_width_});
    for (int64_t i = 0; i < count; ++i) {
      float* out = rows.out + place_of(first + i);
      for (int64_t j = 0; j < features; ++j) out[j] = vectors[i * value_width_ + j] / totals[i];
    }
  }
}

}  // namespace lisse::generate
