// As much of the ZIP format as .npz files use: members stored or deflated, with 32-bit or 64-bit sizes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/descriptor.h"

namespace lisse::io {

struct ZipMember {
  std::string name;
  uint64_t offset = 0;  // of its data
  uint64_t packed_size = 0, size = 0;
  uint32_t checksum = 0;
  bool deflated = false;
};

// In the order of their data, which lie inside the file and don't overlap.
std::vector<ZipMember> list_zip(const Descriptor& file);

// Unpacks `size` bytes from `start` on. The checksum is verified if they reach the member's end, which is all that
// happens if `destination` is null.
void read_member(const Descriptor& file, const ZipMember& member, uint64_t start, uint64_t size, void* destination);

}  // namespace lisse::io
