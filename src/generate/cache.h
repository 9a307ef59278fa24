// The keys and values of the texts that are being continued, and attention over them.
#pragma once

#include <memory>
#include <vector>

#include "lisse/dtype.h"
#include "runtime/decoding.h"

namespace lisse::generate {

struct CacheShape {
  int64_t layers = 0, heads = 0, kv_heads = 0, features = 0, context = 0;
  DType dtype = float32;
};

// Some consecutive tokens of one text, which are rows of a batch. The rows whose logits are wanted come first in it.
struct Segment {
  int64_t slot = 0, position = 0, count = 0;
  int64_t first_row = 0;
  int64_t output_row = -1;  // of the last token, if its logits are wanted

  int64_t row(int64_t token) const { return output_row >= 0 && token == count - 1 ? output_row : first_row + token; }
};

// Each text has a slot. That is address space for a whole context, which takes memory only as it is written.
class Cache {
 public:
  Cache(const CacheShape& shape, DecodingCode code);
  const CacheShape& shape() const { return shape_; }

  // The number of a free slot. Throws MemoryError.
  int64_t take_slot();
  void release_slot(int64_t slot);

  struct Rows {
    int64_t count;
    const float* queries;            // [count, heads, features]
    const std::byte *keys, *values;  // [count, kv_heads, features], in the cache's dtype
    float* out;                      // as the queries
  };
  // Stores the segments' keys and values, and has each query attend to its text so far. A query's result has the same
  // bits however its text was cut into segments. Other rows get zeros, as do those of the last layer that no logits
  // need.
  void attend(int64_t layer, const std::vector<Segment>& segments, const Rows& rows);

 private:
  struct Slot {
    std::shared_ptr<std::byte> memory;
    int64_t written = 0;  // the longest text since it was last emptied
    bool is_taken = false;
  };
  struct Task;

  std::byte* keys_of(int64_t slot, int64_t layer, int64_t head) const;
  template <class Element>
  void store(int64_t layer, const Segment& segment, int64_t head, const Rows& rows) const;
  void store(int64_t layer, const Segment& segment, int64_t head, const Rows& rows) const;
  void attend(int64_t layer, const Task& task, const Rows& rows) const;

  CacheShape shape_;
  DecodingCode code_;
  // A head has its keys as [capacity / 16, features, 16], and then its values as [value_width / 16, capacity, 16].
  int64_t capacity_, value_width_, key_bytes_, head_bytes_;
  std::vector<Slot> slots_;
};

}  // namespace lisse::generate
