// Stored arrays that are spread over a mesh. buffer_of() puts one together, so code that only reads needs none of this.
#pragma once

#include <memory>

#include "lisse/array.h"

namespace lisse {

class Shards;

// On the default device alone, this is a plain stored array.
Array sharded_array(ArrayType type, Shards shards);
// Null for any other array.
const Shards* shards_of(const Array& array);
bool any_sharded(Span<Array> arrays);

// The data of any stored array behind a new handle, which can be donated without harm to this one.
Array new_handle(const Array& array);

}  // namespace lisse
