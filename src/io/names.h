// The names under which the leaves of a tree are stored.
#pragma once

#include <string>
#include <vector>

namespace lisse::io {

// The name of each leaf, from the fields, positions and keys on the way to it, which are joined by dots. Since a key
// may hold a dot itself, two leaves can come to one name. The later ones then end in ~2, ~3 and so on.
std::vector<std::string> tensor_names(const std::vector<std::vector<std::string>>& paths);

}  // namespace lisse::io
