// What stored arrays know of GPUs. One that is on a GPU has Shards; these are for the others too.
#pragma once

#include "ir/stored.h"
#include "lisse/mesh.h"

namespace lisse {

// The array's data in this GPU's memory. Host data is copied there on first use, and the array keeps that copy.
Buffer buffer_on(Device gpu, const Array& array);

// An array on the default device goes wherever it is needed, unless the user put it there. This says so of a new one.
void mark_placed(const Array& array);
bool is_marked_placed(const Array& array);

}  // namespace lisse
