// Files that appear whole or not at all.
#pragma once

#include <functional>
#include <string>

#include "io/descriptor.h"

namespace lisse::io {

// Has `write` fill a draft, syncs it, and renames it to `path`. If anything fails, `path` is as it was. A link is
// followed, and a file that is replaced hands on its permissions.
void write_atomically(const std::string& path, const std::function<void(const Descriptor&)>& write);

// Removes the drafts that killed processes left. Nothing else may be writing in the folder.
void remove_drafts(const std::string& folder);

}  // namespace lisse::io
