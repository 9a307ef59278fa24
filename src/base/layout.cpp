#include "base/layout.h"

#include <algorithm>

#include "base/axes.h"
#include "base/format.h"

namespace lisse {
namespace {

int64_t stride_of(Mesh mesh, int64_t axis) { return span_of(mesh, axis_range(axis + 1, std::ssize(mesh.sizes()))); }

// The axes of `to` that together step through the devices as `axis` of `from` does.
std::optional<Axes> same_steps(Mesh from, int64_t axis, Mesh to) {
  const int64_t least = stride_of(from, axis), most = least * from.sizes()[axis];
  Axes axes;
  for (int64_t other = 0; other < std::ssize(to.sizes()); ++other) {
    const int64_t stride = stride_of(to, other);
    if (to.sizes()[other] > 1 && stride >= least && stride * to.sizes()[other] <= most) axes.push_back(other);
  }
  return span_of(to, axes) == from.sizes()[axis] ? std::optional(axes) : std::nullopt;
}

}  // namespace

int64_t span_of(Mesh mesh, const Axes& axes) {
  int64_t span = 1;
  for (const int64_t axis : axes) span *= mesh.sizes()[axis];
  return span;
}

int64_t rank_along(Mesh mesh, const Axes& axes, int64_t position) {
  int64_t rank = 0;
  for (const int64_t axis : axes)
    rank = rank * mesh.sizes()[axis] + position / stride_of(mesh, axis) % mesh.sizes()[axis];
  return rank;
}

int64_t position_with_rank(Mesh mesh, const Axes& axes, int64_t rank, int64_t position) {
  for (size_t i = axes.size(); i-- > 0;) {
    const int64_t size = mesh.sizes()[axes[i]], stride = stride_of(mesh, axes[i]);
    position += (rank % size - position / stride % size) * stride;
    rank /= size;
  }
  return position;
}

Axes dividing(Mesh mesh, const Axes& axes, int64_t size) {
  Axes kept;
  for (const int64_t axis : axes) {
    if (size == 0 || size % mesh.sizes()[axis] != 0) break;
    size /= mesh.sizes()[axis];
    kept.push_back(axis);
  }
  return kept;
}

void require_fits(const PartitionSpec& spec, const Shape& shape) {
  if (spec.size() <= shape.size()) return;
  throw ShapeError(
      fmt::format("{} describes {} axes, but the array has the shape {}", to_string(spec), spec.size(), shape),
      {.hint = "give each array of a tree its own sharding; P() fits any array"});
}

Layout layout_of(const Sharding& sharding, const Shape& shape) {
  require_fits(sharding.spec(), shape);
  const Mesh mesh = sharding.mesh();
  Layout layout(shape.size());
  for (size_t i = 0; i < sharding.spec().size(); ++i) {
    for (const std::string& name : sharding.spec()[i].axes) {
      if (const int64_t axis = mesh.axis(name); mesh.sizes()[axis] > 1) layout[i].push_back(axis);
    }
    layout[i] = dividing(mesh, layout[i], shape[i].value());
  }
  return layout;
}

Layout layout_on(Mesh mesh, const Sharding& sharding, const Shape& shape) {
  Layout own = layout_of(sharding, shape);
  if (mesh == sharding.mesh()) return own;
  Layout layout(shape.size());
  if (mesh.size() != sharding.mesh().size()) return layout;
  for (size_t i = 0; i < own.size(); ++i) {
    for (const int64_t axis : own[i]) {
      const std::optional<Axes> axes = same_steps(sharding.mesh(), axis, mesh);
      if (!axes) break;
      layout[i].append(*axes);
    }
  }
  return layout;
}

Sharding sharding_of(Mesh mesh, const Layout& layout) {
  PartitionSpec spec(layout.size());
  for (size_t i = 0; i < layout.size(); ++i) {
    for (const int64_t axis : layout[i]) spec[i].axes.push_back(mesh.axis_names()[axis]);
  }
  while (!spec.empty() && spec.back().axes.empty()) spec.pop_back();
  return {mesh, std::move(spec)};
}

Shape local_shape(Mesh mesh, const Layout& layout, Shape shape) {
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] / span_of(mesh, layout[i]);
  return shape;
}

Axes axes_of(const Layout& layout) {
  Axes all;
  for (const Axes& axes : layout) all.append(axes);
  return all;
}

bool uses_axis(const Layout& layout, int64_t mesh_axis) {
  return std::any_of(layout.begin(), layout.end(), [&](const Axes& axes) { return axes.contains(mesh_axis); });
}

}  // namespace lisse
