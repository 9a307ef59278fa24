#include "runtime/gpu/transfers.h"

#include <algorithm>
#include <cstring>

#include "base/integers.h"

namespace lisse::gpu::cuda {
namespace {

constexpr size_t kBlockBytes = size_t{4} << 20;
// So 256 MiB, which is a large batch of images, can be sent ahead of the kernels.
constexpr size_t kMostBlocks = 64;
// A smaller copy is over sooner than two streams can agree.
constexpr size_t kLeastApartBytes = size_t{256} << 10;

}  // namespace

// A new one is made only when the device is still behind the oldest.
Uploader::Block Uploader::next_block() {
  if (blocks_.empty() || (blocks_.size() < kMostBlocks && !blocks_.front().emptied.is_passed())) {
    Block block;
    check(api().cuMemHostAlloc(&block.pinned, kBlockBytes, 0), "cuMemHostAlloc");
    if (const int status = api().cuMemAlloc_v2(&block.landing, kBlockBytes); status != 0) {
      if (status != kOutOfMemory) check(status, "cuMemAlloc");
      block.landing = nullptr;
    }
    return block;
  }
  blocks_.front().emptied.wait();
  Block oldest = std::move(blocks_.front());
  blocks_.pop_front();
  return oldest;
}

// Queued kernels may still be using `to`, as the block of an array that has been freed. So a large piece lands in a
// block of its own meanwhile, and only the much faster copy within the device waits its turn.
void Uploader::upload(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr int64_t kStep = 256;
  const std::lock_guard lock(mutex_);
  const Context::Scope scope(context_);
  void *stream = context_.stream(), *beside = context_.side_stream(Context::kUploads);
  for (size_t done = 0, piece = 0; done < bytes; done += piece) {
    if (room_ == 0) {
      if (!blocks_.empty()) blocks_.back().emptied.mark(stream);
      blocks_.push_back(next_block());
      room_ = kBlockBytes;
    }
    const Block& block = blocks_.back();
    const size_t start = kBlockBytes - room_;
    piece = std::min(bytes - done, room_);
    room_ -= round_up(static_cast<int64_t>(piece), kStep);
    std::memcpy(block.pinned + start, from + done, piece);
    if (bytes < kLeastApartBytes || block.landing == nullptr) {
      check(api().cuMemcpyHtoDAsync_v2(to + done, block.pinned + start, piece, stream), "cuMemcpyHtoDAsync");
      continue;
    }
    check(api().cuMemcpyHtoDAsync_v2(block.landing + start, block.pinned + start, piece, beside), "cuMemcpyHtoDAsync");
    block.arrived.mark(beside);
    block.arrived.hold_up(stream);
    check(api().cuMemcpyDtoDAsync_v2(to + done, block.landing + start, piece, stream), "cuMemcpyDtoDAsync");
  }
}

// The kernels that other threads queue meanwhile don't wait for a large copy.
void Downloader::download(std::byte* to, const std::byte* from, size_t bytes) {
  const Context::Scope scope(context_);
  if (bytes < kLeastApartBytes) {
    check(api().cuMemcpyDtoHAsync_v2(to, from, bytes, context_.stream()), "cuMemcpyDtoHAsync");
    return check(api().cuStreamSynchronize(context_.stream()), "cuStreamSynchronize");
  }
  void* beside = context_.side_stream(Context::kDownloads);
  const Event written;
  written.mark(context_.stream());
  const std::lock_guard lock(mutex_);
  if (pinned_ == nullptr) check(api().cuMemHostAlloc(&pinned_, 2 * kBlockBytes, 0), "cuMemHostAlloc");
  written.hold_up(beside);
  const auto block_for = [&](size_t start) { return pinned_ + start % (2 * kBlockBytes); };
  const auto size_at = [&](size_t start) { return std::min(bytes - start, kBlockBytes); };
  const auto fetch = [&](size_t start) {
    check(api().cuMemcpyDtoHAsync_v2(block_for(start), from + start, size_at(start), beside), "cuMemcpyDtoHAsync");
  };
  fetch(0);
  for (size_t start = 0; start < bytes; start += kBlockBytes) {
    check(api().cuStreamSynchronize(beside), "cuStreamSynchronize");
    if (start + kBlockBytes < bytes) fetch(start + kBlockBytes);
    std::memcpy(to + start, block_for(start), size_at(start));
  }
}

}  // namespace lisse::gpu::cuda
