// Buffers in a GPU's memory. The data() of one is an address on its device, which only the driver can follow.
#pragma once

#include <optional>

#include "lisse/mesh.h"
#include "runtime/buffer.h"

namespace lisse::gpu {

class Gpu;
class Verdict;

// The outcomes, perhaps not yet known, of the index checks in the runs that a result came from.
using Verdicts = std::shared_ptr<const std::vector<std::shared_ptr<const Verdict>>>;

// Uninitialised. Throws MemoryError.
Buffer allocate(Gpu& gpu, size_t bytes, Verdicts verdicts = nullptr);
// If `donor` is the only handle to its memory: a buffer of that memory for new contents. `donor` then is one too.
std::optional<Buffer> take_over(Buffer& donor, const Verdicts& verdicts);
const Verdicts& verdicts_of(const Buffer& on_gpu);

// A copy in host memory. Throws the error of a check that failed on the way to this data.
Buffer download(const Buffer& on_gpu);
// Waits for the data, and throws as download() does.
void await(const Buffer& on_gpu);
// Host data, in the memory of a GPU.
Buffer upload(Device device, const Buffer& on_host);
// The same for any device: the CPU gets the buffer itself.
Buffer placed_on(Device device, const Buffer& on_host);

}  // namespace lisse::gpu
