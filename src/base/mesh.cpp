#include "lisse/mesh.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/fork.h"
#include "base/format.h"
#include "base/layout.h"

namespace lisse {
namespace {

constexpr int64_t kMostPlaces = int64_t{1} << 24;

std::string quoted(const std::vector<std::string>& names) {
  return join(names, ", ", [](const std::string& name) { return "`" + name + "`"; });
}

int64_t places_in(const Ints& sizes, const std::vector<std::string>& names) {
  if (sizes.size() != names.size()) {
    throw ValueError(fmt::format("a mesh of shape {} needs {} axis names, but got {}: {}", sizes, sizes.size(),
                                 names.size(), quoted(names)));
  }
  const std::set<std::string> distinct(names.begin(), names.end());
  if (distinct.size() != names.size() || distinct.contains("")) {
    throw ValueError(fmt::format("a mesh needs a different name for each axis, but got {}", quoted(names)));
  }
  int64_t places = 1;
  for (const int64_t size : sizes) {
    if (size < 1 || size > kMostPlaces / places) {
      throw ValueError(
          fmt::format("a mesh has from 1 to {} devices, so it can't have the shape {}", kMostPlaces, sizes));
    }
    places *= size;
  }
  return places;
}

const std::vector<Device>& checked(const std::vector<Device>& devices, const Ints& sizes, int64_t places) {
  if (std::ssize(devices) != places) {
    throw ValueError(fmt::format("a mesh of shape {} needs {} devices, but got {}", sizes, places, devices.size()));
  }
  std::set<int64_t> seen;
  for (const Device device : devices) {
    if (!seen.insert(device.id).second) throw ValueError(fmt::format("a mesh can't hold device {} twice", device.id));
  }
  return devices;
}

}  // namespace

struct Mesh::State {
  Ints sizes;
  std::vector<std::string> names;
  std::vector<Device> devices;
};

// Equal meshes share one state, which lives as long as the process.
Mesh::Mesh(State state) {
  std::string key = to_string(state.sizes);
  for (const std::string& name : state.names) key += fmt::format("{}:{}", name.size(), name);
  for (const Device device : state.devices) key += fmt::format(" {}", device.id);
  static std::mutex& mutex = fork_safe_mutex();
  static auto& states = *new std::unordered_map<std::string, State>;
  const std::lock_guard lock(mutex);
  state_ = &states.try_emplace(key, std::move(state)).first->second;
}

Mesh::Mesh(const Ints& sizes, const std::vector<std::string>& axis_names, const std::vector<Device>& devices)
    : Mesh(State{sizes, axis_names, checked(devices, sizes, places_in(sizes, axis_names))}) {}

Mesh Mesh::abstract(const Ints& sizes, const std::vector<std::string>& axis_names) {
  places_in(sizes, axis_names);
  return Mesh(State{sizes, axis_names, {}});
}

const Ints& Mesh::sizes() const { return state_->sizes; }
const std::vector<std::string>& Mesh::axis_names() const { return state_->names; }
const std::vector<Device>& Mesh::devices() const { return state_->devices; }

int64_t Mesh::size() const {
  int64_t size = 1;
  for (const int64_t extent : sizes()) size *= extent;
  return size;
}

int64_t Mesh::axis(const std::string& name) const {
  const auto found = std::find(axis_names().begin(), axis_names().end(), name);
  if (found == axis_names().end()) throw ValueError(fmt::format("{} has no axis `{}`", to_string(*this), name));
  return found - axis_names().begin();
}

uint32_t identity_of(Mesh mesh) {
  static std::mutex& mutex = fork_safe_mutex();
  static auto& numbers = *new std::unordered_map<const void*, uint32_t>;
  const std::lock_guard lock(mutex);
  return numbers.try_emplace(&mesh.sizes(), static_cast<uint32_t>(numbers.size())).first->second;
}

Sharding::Sharding(Mesh mesh, PartitionSpec spec) : mesh_(mesh), spec_(std::move(spec)) {
  Axes seen;
  for (const Split& split : spec_) {
    for (const std::string& name : split.axes) {
      const int64_t axis = mesh.axis(name);
      if (seen.contains(axis)) throw ValueError(fmt::format("{} names the axis `{}` twice", to_string(spec_), name));
      seen.push_back(axis);
    }
  }
}

Sharding::Sharding(Device device) : mesh_({}, {}, {device}) {}

bool Sharding::is_fully_replicated() const {
  return std::all_of(spec_.begin(), spec_.end(), [&](const Split& split) {
    return std::all_of(split.axes.begin(), split.axes.end(),
                       [&](const std::string& name) { return mesh_.sizes()[mesh_.axis(name)] == 1; });
  });
}

Shape Sharding::shard_shape(const Shape& shape) const { return local_shape(mesh_, layout_of(*this, shape), shape); }

Ints Sharding::shard_start(const Shape& shape, int64_t position) const {
  if (position < 0 || position >= mesh_.size()) {
    throw IndexError(fmt::format("{} has no position {}", to_string(mesh_), position));
  }
  const Layout layout = layout_of(*this, shape);
  Ints start = static_sizes(local_shape(mesh_, layout, shape));
  for (size_t i = 0; i < start.size(); ++i) start[i] *= rank_along(mesh_, layout[i], position);
  return start;
}

bool operator==(const Sharding& a, const Sharding& b) {
  const auto at = [](const PartitionSpec& spec, size_t i) -> const Split& {
    return i < spec.size() ? spec[i] : kWhole;
  };
  for (size_t i = 0; i < std::max(a.spec_.size(), b.spec_.size()); ++i) {
    if (at(a.spec_, i) != at(b.spec_, i)) return false;
  }
  return a.mesh_ == b.mesh_;
}

std::string to_string(Mesh mesh) {
  size_t axis = 0;
  const auto with_size = [&](const std::string& name) { return fmt::format("{}={}", name, mesh.sizes()[axis++]); };
  return "Mesh(" + join(mesh.axis_names(), ", ", with_size) + ")";
}

std::string to_string(const PartitionSpec& spec) {
  const auto text = [](const Split& split) -> std::string {
    if (split.axes.empty()) return split.is_open ? "UNCONSTRAINED" : "None";
    const std::string names = join(split.axes, ", ", [](const std::string& name) { return name; });
    return split.axes.size() == 1 ? names : "(" + names + ")";
  };
  return "P(" + join(spec, ", ", text) + ")";
}

}  // namespace lisse
