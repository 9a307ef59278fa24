// The memory behind stored arrays.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "lisse/shape.h"
#include "runtime/allocator.h"

namespace lisse {

// A shared handle to a block of memory. Whatever reads the block holds one, NumPy and DLPack views included, so a
// block with a single handle is safe to overwrite.
class Buffer {
 public:
  Buffer() = default;
  // Uninitialised. Throws MemoryError.
  explicit Buffer(size_t bytes);
  // Read-only memory that `data` keeps alive, such as part of a mapped file. It need be aligned only to its elements.
  Buffer(std::shared_ptr<const std::byte> data, size_t bytes);
  Buffer(const Buffer& other) noexcept : header_(other.header_) {
    if (header_ != nullptr) header_->handles.fetch_add(1, std::memory_order_relaxed);
  }
  Buffer(Buffer&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Buffer() {
    if (header_ != nullptr) release();
  }

  bool is_null() const { return header_ == nullptr; }
  // Read-only memory is never unique, so nothing overwrites it.
  bool is_unique() const { return header_->handles.load(std::memory_order_acquire) == 1 && !header_->lender; }
  std::byte* data() const { return header_->data; }
  size_t size() const { return header_->bytes; }

  // What has been derived from the contents. It goes when the block is freed or is about to be overwritten.
  struct Attachment {
    virtual ~Attachment() = default;
  };
  // The block's only attachment, which `make` allocates if there is none.
  Attachment* attachment(Attachment* (*make)()) const;
  // Needs the only handle.
  void detach() const noexcept {
    if (header_->attachment.load(std::memory_order_relaxed) != nullptr) delete header_->attachment.exchange(nullptr);
  }

 private:
  // Sits in the same allocation, just before the data, unless that is borrowed.
  struct Header {
    std::atomic<int64_t> handles;
    size_t bytes;
    std::byte* data;
    std::shared_ptr<const std::byte> lender{};
    std::atomic<Attachment*> attachment{nullptr};
  };
  void release() noexcept;

  Header* header_ = nullptr;
};

// A buffer of `bytes` for an array of `type`, which its MemoryError names.
Buffer allocate_array(const ArrayType& type, size_t bytes);

}  // namespace lisse
