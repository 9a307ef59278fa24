// Second copies of weights, in the layout that the matmul tiles read. Arrays are immutable, so a copy stays good for
// as long as the memory that it was made from is stable.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "runtime/buffer.h"

namespace lisse {

// Tells this thread's steps, while it lives, that some memory doesn't change.
class StableMemory {
 public:
  // The first `inputs` buffers, unless they come again among the rest. Their copies last as long as the buffers do.
  StableMemory(Span<Buffer> buffers, size_t inputs);
  // Arrays that a loop only reads. Their copies end with it.
  explicit StableMemory(Span<std::byte*> arrays);
  StableMemory(const StableMemory&) = delete;
  StableMemory& operator=(const StableMemory&) = delete;
  ~StableMemory();

  // The packed copy of the array at `source`, which `layout` identifies. Packing pays only for what comes again, so
  // it is made by `fill` when it is asked for a second time. Null until then, if the array isn't stable, or if the
  // copy would pass config::packed_bytes_limit().
  static Buffer packed_copy(const std::byte* source, uint64_t layout, size_t bytes,
                            const std::function<void(std::byte*)>& fill);

 private:
  class Copies;
  Copies* copies_of(const std::byte* source);

  StableMemory* outer_;
  Span<Buffer> buffers_;
  size_t inputs_ = 0;
  std::vector<std::pair<uintptr_t, size_t>> by_address_;  // the buffers' numbers, once any is asked for
  Span<std::byte*> arrays_;
  std::vector<std::unique_ptr<Copies>> own_;  // for each of arrays_, once any is asked for
};

}  // namespace lisse
