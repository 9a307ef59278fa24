#include "runtime/gpu/memory.h"

#include "runtime/gpu/backends.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/verdict.h"

namespace lisse::gpu {
namespace {

// To a Buffer, a GPU's memory is borrowed, and the lender gives it back to the cache.
struct Origin final : Buffer::Attachment {
  Gpu* gpu = nullptr;
  std::weak_ptr<const std::byte> lender;
  Verdicts verdicts;
};

Origin& origin_of(const Buffer& buffer) {
  return static_cast<Origin&>(*buffer.attachment([]() -> Buffer::Attachment* { return new Origin; }));
}

Buffer borrow(Gpu& gpu, const std::shared_ptr<const std::byte>& memory, size_t bytes, Verdicts verdicts) {
  Buffer buffer(memory, bytes);
  Origin& origin = origin_of(buffer);
  origin.gpu = &gpu;
  origin.lender = memory;
  origin.verdicts = std::move(verdicts);
  return buffer;
}

}  // namespace

Buffer allocate(Gpu& gpu, size_t bytes, Verdicts verdicts) {
  const auto give_back = [&gpu, bytes](std::byte* memory) { gpu.deallocate(memory, bytes); };
  return borrow(gpu, std::shared_ptr<std::byte>(gpu.allocate(bytes), give_back), bytes, std::move(verdicts));
}

// Borrowed memory never counts as unique. But if this handle was the last, letting it go leaves the lender to us alone.
std::optional<Buffer> take_over(Buffer& donor, const Verdicts& verdicts) {
  Gpu& gpu = *origin_of(donor).gpu;
  const std::shared_ptr<const std::byte> memory = origin_of(donor).lender.lock();
  const size_t bytes = donor.size();
  donor = Buffer();
  const bool was_unique = memory.use_count() == 1;
  donor = borrow(gpu, memory, bytes, verdicts);
  return was_unique ? std::optional(donor) : std::nullopt;
}

const Verdicts& verdicts_of(const Buffer& on_gpu) { return origin_of(on_gpu).verdicts; }

Buffer download(const Buffer& on_gpu) {
  require_passed(verdicts_of(on_gpu));
  Buffer copy(on_gpu.size());
  origin_of(on_gpu).gpu->download(copy.data(), on_gpu.data(), copy.size());
  return copy;
}

void await(const Buffer& on_gpu) {
  origin_of(on_gpu).gpu->wait();
  require_passed(verdicts_of(on_gpu));
}

Buffer upload(Device device, const Buffer& on_host) {
  Gpu& gpu = Gpu::of(device);
  Buffer copy = allocate(gpu, on_host.size());
  gpu.upload(copy.data(), on_host.data(), copy.size());
  return copy;
}

Buffer placed_on(Device device, const Buffer& on_host) { return is_gpu(device) ? upload(device, on_host) : on_host; }

}  // namespace lisse::gpu
