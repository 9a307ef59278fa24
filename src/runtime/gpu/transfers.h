// Copies between the host and a CUDA device. Large ones go through pinned memory, in streams beside the kernels'.
#pragma once

#include <deque>
#include <mutex>

#include "runtime/gpu/cuda.h"

namespace lisse::gpu::cuda {

class Uploader {
 public:
  explicit Uploader(const Context& context) : context_(context) {}
  // See Driver::upload.
  void upload(std::byte* to, const std::byte* from, size_t bytes);

 private:
  struct Block {
    std::byte *pinned = nullptr, *landing = nullptr;
    Event arrived{}, emptied{};
  };
  Block next_block();

  const Context& context_;
  std::mutex mutex_;
  std::deque<Block> blocks_;  // in the order of their use. The last is being filled
  size_t room_ = 0;           // that is left there
};

class Downloader {
 public:
  explicit Downloader(const Context& context) : context_(context) {}
  // See Driver::download.
  void download(std::byte* to, const std::byte* from, size_t bytes);

 private:
  const Context& context_;
  std::mutex mutex_;
  std::byte* pinned_ = nullptr;  // two blocks: one is filled while the other is read
};

}  // namespace lisse::gpu::cuda
