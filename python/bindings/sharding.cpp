// Meshes, shardings and shard_map. lisse.sharding gives them JAX's classes.
#include "lisse/sharding.h"

#include "flat.h"
#include "ir/trace.h"
#include "jit/fused.h"
#include "lisse/shard_map.h"
#include "place.h"

namespace lisse::python {

// A device is its id.
template <>
struct Caster<Device> {
  static Device load(nb::handle object) { return {to_int(object)}; }
  static nb::object dump(Device device) { return nb::int_(device.id); }
};

// A list of axis names, or None for an axis that the compiler may split as it likes.
template <>
struct Caster<Split> {
  using Names = Caster<std::vector<std::string>>;
  static Split load(nb::handle object) { return object.is_none() ? kUnconstrained : Split(Names::load(object)); }
  static nb::object dump(const Split& split) { return split.is_open ? nb::none() : Names::dump(split.axes); }
};

namespace {

using Names = std::vector<std::string>;

nb::object front(const char* name) { return nb::module_::import_("lisse._sharding.arrays").attr(name); }

// Null if it has no value yet.
Array stored_value(Array x) {
  while (x.is_tracer()) x = x.state()->trace()->value_in_parent(x);
  return x;
}

// Code that looks for the attribute on a traced array expects to be told that it has none.
nb::object of_stored(const Array& x, const char* name) {
  const Array value = stored_value(x);
  if (value.is_null()) throw nb::attribute_error("a traced array has no sharding yet: the compiler chooses it later");
  return front(name)(wrap(value));
}

nb::list shards_as_tuples(const Array& x) {
  nb::list parts;
  for (const auto& [device, start, replica_id, data] : addressable_shards(x)) {
    parts.append(nb::make_tuple(device.id, to_python(start), replica_id, wrap(data)));
  }
  return parts;
}

Arrays shard_map(const flat::Function& f, const Arrays& arguments, std::optional<Mesh> mesh,
                 std::vector<PartitionSpec> in_specs, nb::handle out_specs, Names axis_names, bool check_vma) {
  return flat::shard_map(f, arguments, {mesh, std::move(in_specs), {}, std::move(axis_names), check_vma},
                         [&] { return Caster<std::vector<PartitionSpec>>::load(out_specs()); });
}

void define_meshes(Scope& m) {
  const nb::class_<Mesh> type(m.object(), "Mesh", "A grid of devices.");
  m.def("mesh", "(sizes: Shape, axis_names: Sequence[str], devices: Sequence[int] | None) -> Mesh",
        "Without devices, an abstract one.",
        [](const Ints& sizes, const Names& names, const std::optional<std::vector<Device>>& devices) {
          return devices ? Mesh(sizes, names, *devices) : Mesh::abstract(sizes, names);
        });
  m.def("make_mesh", "(sizes: Shape, axis_names: Sequence[str]) -> Mesh", "A mesh of the first devices.", make_mesh);
  Scope(type).def("parts", "(self) -> tuple[tuple[int, ...], list[str], list[int]]", "Its sizes, names and devices.",
                  [](const Mesh& mesh) { return std::tuple(mesh.sizes(), mesh.axis_names(), mesh.devices()); });
  m.def("current_mesh", "() -> Mesh | None", "The mesh of bare specs.", current_mesh);
  m.def("set_mesh", "(mesh: Mesh | None) -> Mesh | None", "Gives the one that it replaces.", set_mesh);
  m.def("devices", "() -> list[int]", "All the devices.", devices);
  m.def("local_devices", "() -> list[int]", "Those of this process.", local_devices);
  m.def("num_cpu_devices", "() -> int", "How many devices share the CPUs.", config::num_cpu_devices);
  m.def("set_num_cpu_devices", "(count: int) -> None", "Adds devices.", config::set_num_cpu_devices);
}

void define_shardings(Scope& m) {
  const nb::class_<Sharding> type(m.object(), "Sharding", "How an array is spread over a mesh.");
  m.def("sharding", "(mesh: Mesh, spec: Sequence[Sequence[str] | None]) -> Sharding", "Checks the spec.",
        [](const Mesh& mesh, const PartitionSpec& spec) { return Sharding(mesh, spec); });
  Scope sharding(type);
  sharding.def("parts", "(self) -> tuple[Mesh, list[list[str] | None]]", "Its mesh and its spec.",
               [](const Sharding& self) { return std::pair(self.mesh(), self.spec()); });
  sharding.def("equals", "(self, other: Sharding) -> bool", "Trailing whole axes don't count.",
               [](const Sharding& self, const Sharding& other) { return self == other; });
  sharding.def("is_fully_replicated", "(self) -> bool", "Whether each device has all.",
               [](const Sharding& self) { return self.is_fully_replicated(); });
  sharding.def("shard_shape", "(self, shape: Shape) -> tuple[int, ...]", "The shape of one part.",
               [](const Sharding& self, const Shape& shape) { return self.shard_shape(shape); });
  sharding.def("shard_start", "(self, shape: Shape, position: int) -> tuple[int, ...]", "Where one part begins.",
               [](const Sharding& self, const Shape& shape, int64_t place) { return self.shard_start(shape, place); });

  m.def("constrain", "(x: ArrayLike, sharding: Sharding) -> Array", "The same value with this sharding.",
        [](const ArrayLike& x, const Sharding& to) { return with_sharding_constraint(x, to); });
  m.def("sharding_of", "(x: Array) -> Sharding", "That of a stored array.",
        [](const Array& x) { return sharding_of(x); });
  m.def("addressable_shards", "(x: Array) -> list[tuple[int, tuple[int, ...], int, Array]]",
        "The device, start, replica number and data of each.", shards_as_tuples);
  m.def("make_array",
        "(shape: Shape, sharding: Sharding, part: Callable[[tuple[int, ...], tuple[int, ...]], Any]) -> Array",
        "An array of parts, each made from its start and shape.",
        [](const Shape& shape, const Sharding& to, nb::handle part) {
          return make_array_from_callback(shape, to, [&](const Ints& start, const Shape& sizes) {
            return to_array(part(to_python(start), to_python(sizes)));
          });
        });

  Scope array = Scope::array();
  array.def_property("sharding", "(self) -> Any", "How the array is spread over devices.",
                     [](const Array& x) { return of_stored(x, "sharding_of"); });
  array.def_property("addressable_shards", "(self) -> list[Any]", "The parts that this process's devices hold.",
                     [](const Array& x) { return of_stored(x, "addressable_shards"); });
  array.def_property("global_shards", "(self) -> list[Any]", "All the parts. Those of other processes have no data.",
                     [](const Array& x) { return of_stored(x, "global_shards"); });
  array.def_property("is_fully_replicated", "(self) -> bool", "Whether each of its devices has all of it.",
                     [](const Array& x) { return nb::getattr(of_stored(x, "sharding_of"), "is_fully_replicated"); });
  array.def_property("is_fully_addressable", "(self) -> bool", "Whether all its devices are this process's.",
                     [](const Array& x) { return nb::getattr(of_stored(x, "sharding_of"), "is_fully_addressable"); });
  array.def_property("device", "(self) -> Any", "Its one device, or else its sharding; or None, while it is traced.",
                     [](const Array& x) { return stored_value(x).is_null() ? nb::none() : of_stored(x, "place_of"); });
  array.def("to_device", "(self, device: Any, /, *, stream: None = None) -> Array", "As `device_put`.",
            [](const Array& x, const Place& place, OnlyNone) { return place.moved(x); });
  array.def("devices", "(self) -> set[Any]", "The devices that hold the array.",
            [](const Array& x) { return nb::getattr(of_stored(x, "sharding_of"), "device_set"); });
  array.def("addressable_data", "(self, index: int) -> Array", "The data of one of the addressable shards.",
            [](const Array& x, nb::handle index) {
              return nb::getattr(checked(PyObject_GetItem(of_stored(x, "addressable_shards").ptr(), index.ptr())),
                                 "data");
            });
}

const Registration sharding_names("sharding", [](Scope& m) {
  define_meshes(m);
  define_shardings(m);
  m.def("shard_map",
        "(f: Callable[[list[Array]], list[Array]], arguments: list[Array], mesh: Mesh | None, in_specs: list[Any], "
        "out_specs: Callable[[], list[Any]], axis_names: list[str], check_vma: bool) -> list[Array]",
        "The results of f on each device's shards.", shard_map);
});

}  // namespace

Place Caster<Place>::load(nb::handle object) {
  if (object.is_none()) return {};
  return {nb::cast<Sharding>(front("to_handle")(object))};
}

Array Place::moved(const Array& x) const {
  return sharding ? with_sharding_constraint(ArrayLike(x, nullptr), *sharding) : x;
}

Array Place::made(const std::function<Array()>& make) const {
  if (!sharding || sharding->mesh().size() == 1) return moved(make());
  return fused({}, [&](const Arrays& /*arguments*/) { return moved(make()); });
}

}  // namespace lisse::python
