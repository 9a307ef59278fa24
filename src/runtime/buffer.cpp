#include "runtime/buffer.h"

#include <new>

#include "base/format.h"

namespace lisse {

Buffer::Buffer(size_t bytes) : header_(new(allocate(kAlignment + bytes)) Header{1, bytes}) {}

void Buffer::release() noexcept {
  if (is_unique() || header_->handles.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    deallocate(header_, kAlignment + header_->bytes);
  }
}

Buffer allocate_array(const ArrayType& type, size_t bytes) {
  try {
    return Buffer(bytes);
  } catch (const MemoryError&) {
    throw MemoryError(fmt::format("cannot allocate {} bytes ({:.1f} GiB) for an array of type {}", bytes,
                                  static_cast<double>(bytes) / (1 << 30), type));
  }
}

}  // namespace lisse
