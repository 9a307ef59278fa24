#include "jit/gpu_run.h"

#include <algorithm>

#include "base/format.h"
#include "compiler/gpu/compile.h"
#include "ir/on_gpu.h"
#include "ir/sharded.h"
#include "runtime/devices.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/program.h"
#include "runtime/shards.h"

namespace lisse {
namespace {

// Where the user put the array, or what it was computed from.
std::optional<Mesh> place_of(const Array& x) {
  const Shards* shards = shards_of(x);
  if (shards != nullptr && (shards->sharding().mesh() != default_gpu_mesh() || is_marked_placed(x)))
    return shards->sharding().mesh();
  return is_marked_placed(x) ? std::optional(Sharding(local_devices()[0]).mesh()) : std::nullopt;
}

bool is_on_gpu(const Array& x) { return shards_of(x) != nullptr && gpu::is_gpu(shards_of(x)->sharding().mesh()); }

}  // namespace

bool goes_to_gpu(const Primitive& op, Inputs in) {
  if (!gpu::is_default()) return false;
  const auto is_number = [](const Array& x) { return x.ndim() == 0; };
  return op.lowering() != Lowering::kPointwise || in.empty() || !std::all_of(in.begin(), in.end(), is_number);
}

std::optional<Mesh> default_gpu_mesh() {
  if (!gpu::is_default()) return std::nullopt;
  static const Mesh mesh = Sharding(gpu::default_devices()[0]).mesh();
  return mesh;
}

void require_one_place(Inputs arguments, std::string_view name) {
  if (std::none_of(arguments.begin(), arguments.end(), is_on_gpu)) return;
  const Array* first = nullptr;
  std::optional<Mesh> home;
  for (const Array& x : arguments) {
    const std::optional<Mesh> place = place_of(x);
    if (!place || place == home) continue;
    if (!home) {
      first = &x;
      home = place;
      continue;
    }
    const std::vector<Device>&ours = home->devices(), &theirs = place->devices();
    if (std::find_first_of(ours.begin(), ours.end(), theirs.begin(), theirs.end()) != ours.end()) continue;
    const auto names = [](const std::vector<Device>& devices) {
      return join(devices, ", ", [](Device each) { return to_string(each); });
    };
    throw ValueError(fmt::format("{} got arrays on different devices: {} on {}, and {} on {}", name, first->type(),
                                 names(ours), x.type(), names(theirs)),
                     {.hint = "move one of them with device_put"});
  }
}

GpuPrograms::GpuPrograms(const GraphPtr& graph, Mesh mesh, const Mask& donated, std::string_view name) : mesh_(mesh) {
  for (const Device device : mesh.devices()) programs_.push_back(gpu::compile(graph, donated, name, device));
}

const Executable& GpuPrograms::executable() const { return programs_[0]->executable(); }

void GpuPrograms::run(std::vector<Executable::Buffers>& buffers) const {
  if (mesh_.sizes().empty()) return programs_[0]->run(buffers[0]);
  run_on_devices(mesh_, [&](int64_t position) { programs_[position]->run(buffers[position]); });
}

void block_until_ready(const Array& x) {
  if (x.is_tracer()) return;
  if (x.is_donated()) buffer_of(x);  // throws
  if (!is_on_gpu(x)) return;
  for (const Buffer& buffer : shards_of(x)->buffers()) gpu::await(buffer);
}

}  // namespace lisse
