#include "runtime/buffer.h"

#include <new>

namespace lisse {

Buffer::Buffer(size_t bytes) : header_(new(allocate(kAlignment + bytes)) Header{1, bytes}) {}

void Buffer::release() noexcept {
  if (is_unique() || header_->handles.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    deallocate(header_, kAlignment + header_->bytes);
  }
}

}  // namespace lisse
