#include "primitives/placement.h"

#include <algorithm>
#include <cstring>

#include "base/layout.h"
#include "primitives/rules.h"

namespace lisse {
namespace {

// In the attributes, `splits` lists each array axis's mesh axes by number, ended by one of these.
constexpr int64_t kClosed = -1, kOpen = -2;

Op parse_constraint(const Attributes& a) {
  const Ints sizes = a.ints("mesh");
  std::vector<std::string> names;
  for (size_t i = 0; i < sizes.size(); ++i) names.push_back(a.text(fmt::format("axis{}", i)));
  std::vector<Device> devices;
  for (const int64_t id : a.ints("devices")) devices.push_back({id});
  PartitionSpec spec(1);
  for (const int64_t code : a.ints("splits")) {
    if (code >= std::ssize(names)) throw ValueError(fmt::format("a mesh of shape {} has no axis {}", sizes, code));
    if (code >= 0) {
      spec.back().axes.push_back(names[code]);
    } else {
      spec.back().is_open = code == kOpen;
      spec.emplace_back();
    }
  }
  spec.pop_back();
  return make_op<Constraint>(
      Sharding(devices.empty() ? Mesh::abstract(sizes, names) : Mesh(sizes, names, devices), std::move(spec)));
}

const RegisterPrimitives kPlacementPrimitives({
    {"sharding_constraint", parse_constraint, 1,
     R"(sharding_constraint{mesh=[1], axis0="data", devices=[0], splits=[0,-1,-2]} f32[2,3])"},
    {"shuffle", [](const Attributes& a) { return make_op<Shuffle>(a.integer("axis"), a.ints("sources")); }, 1,
     "shuffle{axis=1, sources=[2,-1,0]} f32[2,3,2]"},
});

}  // namespace

Attributes Constraint::attributes() const {
  const Mesh mesh = sharding_.mesh();
  Attributes attributes{{"mesh", mesh.sizes()}};
  for (size_t i = 0; i < mesh.sizes().size(); ++i) attributes.add({fmt::format("axis{}", i), mesh.axis_names()[i]});
  Ints devices, splits;
  for (const Device device : mesh.devices()) devices.push_back(device.id);
  for (const Split& split : sharding_.spec()) {
    for (const std::string& axis : split.axes) splits.push_back(mesh.axis(axis));
    splits.push_back(split.is_open ? kOpen : kClosed);
  }
  attributes.add({"devices", devices});
  attributes.add({"splits", splits});
  return attributes;
}

DimRule Constraint::dims(Types in) const {
  require_fits(sharding_.spec(), in[0].shape);
  return DimRule::broadcasting(in, name());
}

Op Constraint::batched(Dim /*size*/) const {
  PartitionSpec spec = sharding_.spec();
  spec.insert(spec.begin(), kUnconstrained);
  return make_op<Constraint>(Sharding(sharding_.mesh(), std::move(spec)));
}

HostRoutine Constraint::host_routine(Types in, Location /*where*/) const {
  return [bytes = in[0].nbytes()](std::byte* const* data) { std::memcpy(data[1], data[0], bytes); };
}

DimRule Shuffle::dims(Types in) const {
  require_axes({axis_}, in[0].ndim(), name());
  const int64_t count = std::ssize(sources_);
  if (in[0].shape[axis_] != count ||
      std::any_of(sources_.begin(), sources_.end(), [&](int64_t i) { return i >= count; })) {
    throw ShapeError(fmt::format("cannot take the slices {} along axis {} of {}", sources_, axis_, in[0]));
  }
  return DimRule::broadcasting(in, name());
}

Arrays Shuffle::transpose(Inputs cotangents, Inputs /*known*/, Types /*in*/) const {
  return make_op<Shuffle>(axis_, inverse_sources(sources_))->bind(cotangents);
}

HostRoutine Shuffle::host_routine(Types in, Location /*where*/) const {
  const Shape& shape = in[0].shape;
  const int64_t slices = element_count({shape.begin(), shape.begin() + axis_ + 1}).value();
  const int64_t bytes = ArrayType{in[0].dtype, {shape.begin() + axis_ + 1, shape.end()}}.nbytes();
  return [sources = sources_, slices, bytes](std::byte* const* data) {
    for (int64_t slice = 0; slice < slices; ++slice) {
      const int64_t own = slice % std::ssize(sources);
      if (sources[own] < 0) {
        std::memset(data[1] + slice * bytes, 0, bytes);
      } else {
        std::memcpy(data[1] + slice * bytes, data[0] + (slice - own + sources[own]) * bytes, bytes);
      }
    }
  };
}

Array constrain(const Array& x, const Sharding& sharding) { return make_op<Constraint>(sharding)->bind_one({x}); }

Ints inverse_sources(const Ints& sources) {
  Ints inverse(sources.size(), -1);
  for (int64_t i = 0; i < std::ssize(sources); ++i) {
    if (sources[i] >= 0) inverse[sources[i]] = i;
  }
  return inverse;
}

}  // namespace lisse
