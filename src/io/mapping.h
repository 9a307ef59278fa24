// A file's bytes as memory that never changes.
#pragma once

#include <cstddef>
#include <memory>

#include "io/descriptor.h"

namespace lisse::io {

// A plain mapping shows later writes to its file, and crashes its reader once the file is truncated. So this one holds
// a lease: the kernel then makes a writer wait until the mapping has been replaced by a copy at the same address.
// There are no leases on another user's file, on one that is open for writing, or on most network file systems.
// The result is then null, unless `even_unguarded`.
std::shared_ptr<const std::byte> map_file(const Descriptor& file, size_t size, bool even_unguarded);

}  // namespace lisse::io
