#include "runtime/buffer.h"

#include <new>

#include "base/format.h"

namespace lisse {

Buffer::Buffer(size_t bytes) {
  static_assert(sizeof(Header) <= kAlignment);
  auto* block = static_cast<std::byte*>(allocate(kAlignment + bytes));
  header_ = new (block) Header{1, bytes, block + kAlignment};
}

Buffer::Buffer(std::shared_ptr<const std::byte> data, size_t bytes)
    : header_(new Header{1, bytes, const_cast<std::byte*>(data.get()), std::move(data)}) {}

void Buffer::release() noexcept {
  if (!is_unique() && header_->handles.fetch_sub(1, std::memory_order_acq_rel) != 1) return;
  detach();
  if (header_->lender) {
    delete header_;
  } else {
    deallocate(header_, kAlignment + header_->bytes);
  }
}

Buffer::Attachment* Buffer::attachment(Attachment* (*make)()) const {
  Attachment* present = header_->attachment;
  if (present != nullptr) return present;
  Attachment* made = make();
  if (header_->attachment.compare_exchange_strong(present, made)) return made;
  delete made;
  return present;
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
