// Patterns over the paths of a tree, and the table of its arrays. Paths are as TreeDef writes them: `.layers[0].bias`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lisse/shape.h"

namespace lisse {

// Whether the pattern, as Filter describes it, matches each path. Throws if it matches none.
std::vector<bool> match_paths(const std::string& pattern, const std::vector<std::string>& paths);

std::string summary_table(const std::vector<std::string>& paths, const std::vector<ArrayType>& types,
                          std::optional<int64_t> depth);

}  // namespace lisse
