// A sharding as the compiler and the runtime see it: by numbers, and exact for one shape.
#pragma once

#include "lisse/mesh.h"

namespace lisse {

// For each axis of an array, the mesh axes that split it, slowest first. Together they divide it. None has size 1.
using Layout = std::vector<Axes>;

// The number of devices along these axes together.
int64_t span_of(Mesh mesh, const Axes& axes);
// The row-major rank along `axes` of the device at `position`.
int64_t rank_along(Mesh mesh, const Axes& axes, int64_t position);
// The position of the device that has this rank along `axes`, and otherwise lies where `position` does.
int64_t position_with_rank(Mesh mesh, const Axes& axes, int64_t rank, int64_t position);
// The leading `axes` that together divide `size`.
Axes dividing(Mesh mesh, const Axes& axes, int64_t size);

// Throws ShapeError if the spec is longer than the shape.
void require_fits(const PartitionSpec& spec, const Shape& shape);
Layout layout_of(const Sharding& sharding, const Shape& shape);
// The nearest layout on another mesh: an axis stays split if axes of `mesh` group the devices in the same way.
Layout layout_on(Mesh mesh, const Sharding& sharding, const Shape& shape);
Sharding sharding_of(Mesh mesh, const Layout& layout);

Shape local_shape(Mesh mesh, const Layout& layout, Shape shape);
// All the mesh axes that it uses.
Axes axes_of(const Layout& layout);
bool uses_axis(const Layout& layout, int64_t mesh_axis);

// A number that no other mesh has, for keys.
uint32_t identity_of(Mesh mesh);

}  // namespace lisse
