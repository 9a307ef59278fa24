// A strategy gives each axis of a mesh a role.
#pragma once

#include <string>
#include <vector>

#include "lisse/mesh.h"

namespace lisse::planner {

enum class Role : uint8_t {
  kData,    // splits the batch
  kFsdp,    // splits the batch, and each weight along any axis, to be gathered for its uses
  kTensor,  // splits weights along axes that the computation then follows
};
inline constexpr Role kRoles[] = {Role::kData, Role::kFsdp, Role::kTensor};

using Roles = std::vector<Role>;  // for each mesh axis

// "fsdp,tensor", or just "fsdp" if all are alike.
std::string to_text(const Roles& roles);
// The reverse, and nothing for "auto". Throws ValueError for any other text.
std::optional<Roles> to_roles(const std::string& strategy, Mesh mesh);

}  // namespace lisse::planner
