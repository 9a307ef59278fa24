#include "planner/strategy.h"

#include <algorithm>

#include "base/format.h"

namespace lisse::planner {
namespace {

constexpr std::string_view kRoleNames[] = {"data", "fsdp", "tensor"};

}  // namespace

std::string to_text(const Roles& roles) {
  const auto name = [](Role role) { return kRoleNames[static_cast<size_t>(role)]; };
  if (std::ranges::adjacent_find(roles, std::not_equal_to()) != roles.end()) return join(roles, ",", name);
  return std::string(name(roles[0]));
}

std::optional<Roles> to_roles(const std::string& strategy, Mesh mesh) {
  if (strategy == "auto") return std::nullopt;
  Roles roles;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = strategy.find(',', start);
    const auto* name = std::ranges::find(kRoleNames, std::string_view(strategy).substr(start, end - start));
    if (name == std::end(kRoleNames)) {
      throw ValueError(fmt::format("there is no strategy '{}'", strategy),
                       {.hint = "use auto, data, fsdp or tensor; or one of the last three for each mesh axis, as in "
                                "'fsdp,tensor'"});
    }
    roles.push_back(kRoles[name - kRoleNames]);
  }
  if (roles.size() == 1) roles.resize(mesh.sizes().size(), Role(roles[0]));
  if (roles.size() == mesh.sizes().size()) return roles;
  throw ValueError(fmt::format("the strategy '{}' is for a mesh of {} axes, but {} has {}", strategy, roles.size(),
                               to_string(mesh), mesh.sizes().size()));
}

}  // namespace lisse::planner
