#include "runtime/host_exchanges.h"

namespace lisse {

int64_t process_index() { return 0; }
int64_t process_count() { return 1; }
int64_t process_index(Device /*device*/) { return 0; }

void sync_global_devices(std::string_view name, Caller /*caller*/) { all_gather_bytes(name, {}); }

std::vector<std::string> all_gather_bytes(std::string_view /*what*/, std::string_view own) {
  return {std::string(own)};
}

Buffer all_gather_buffers(std::string_view /*what*/, const Buffer& own, size_t /*bytes*/) { return own; }

Buffer broadcast_buffer(std::string_view /*what*/, const Buffer& own, size_t /*bytes*/, int64_t /*source*/) {
  return own;
}

}  // namespace lisse
