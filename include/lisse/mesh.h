// Devices arranged in a grid, and how an array is spread over one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lisse/shape.h"

namespace lisse {

// lisse/devices.h lists those that exist.
struct Device {
  int64_t id = 0;
  friend bool operator==(Device, Device) = default;
};

// A grid of devices with named axes. Copying and comparing are as cheap as for a pointer.
class Mesh {
 public:
  // `devices` are in row-major order.
  Mesh(const Ints& sizes, const std::vector<std::string>& axis_names, const std::vector<Device>& devices);
  // A mesh with no devices, which can be traced and planned for, but not run on.
  static Mesh abstract(const Ints& sizes, const std::vector<std::string>& axis_names);

  const Ints& sizes() const;
  const std::vector<std::string>& axis_names() const;
  const std::vector<Device>& devices() const;
  bool is_abstract() const { return devices().empty(); }
  // The number of places in the grid.
  int64_t size() const;
  // The position of an axis among the names. Throws ValueError if there is none.
  int64_t axis(const std::string& name) const;

  friend bool operator==(Mesh, Mesh) = default;

 private:
  struct State;
  explicit Mesh(State state);

  const State* state_;
};

// The mesh axes that one axis of an array is split over, slowest first: "data", Split{{"data", "model"}} or kWhole.
struct Split {
  Split() = default;
  Split(const char* axis) : axes{axis} {}
  Split(std::vector<std::string> axes, bool is_open = false) : axes(std::move(axes)), is_open(is_open) {}

  std::vector<std::string> axes;
  bool is_open = false;  // the compiler may split it further
  friend bool operator==(const Split&, const Split&) = default;
};
inline const Split kWhole;
inline const Split kUnconstrained{std::vector<std::string>(), true};

// A Split for each leading axis of an array. The other axes are whole.
using PartitionSpec = std::vector<Split>;

// Along a mesh axis that the spec doesn't name, every device has the same data.
class Sharding {
 public:
  // Throws ValueError if the spec names an axis that the mesh lacks, or one axis twice.
  Sharding(Mesh mesh, PartitionSpec spec);
  // The whole array on one device.
  Sharding(Device device);

  Mesh mesh() const { return mesh_; }
  const PartitionSpec& spec() const { return spec_; }

  // Whether every device holds the whole array.
  bool is_fully_replicated() const;
  // The shape of one device's part. An array axis stays whole along the mesh axes that don't divide it.
  Shape shard_shape(const Shape& shape) const;
  // Where the part of the device at this row-major position in the mesh begins.
  Ints shard_start(const Shape& shape, int64_t position) const;

  // Trailing whole axes don't count.
  friend bool operator==(const Sharding& a, const Sharding& b);

 private:
  Mesh mesh_;
  PartitionSpec spec_;
};

std::string to_string(Mesh mesh);                  // "Mesh(data=2, model=4)"
std::string to_string(const PartitionSpec& spec);  // "P(data, None)"

// The mesh that a bare PartitionSpec refers to on this thread, or none.
std::optional<Mesh> current_mesh();
// Returns the one that it replaces.
std::optional<Mesh> set_mesh(std::optional<Mesh> mesh);

}  // namespace lisse
