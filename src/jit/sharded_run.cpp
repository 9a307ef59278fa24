#include "jit/sharded_run.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fork.h"
#include "base/format.h"
#include "base/hash.h"
#include "compiler/compile.h"
#include "compiler/partition/propagate.h"
#include "ir/constant.h"
#include "ir/graph_copier.h"
#include "ir/on_gpu.h"
#include "ir/sharded.h"
#include "ir/stage.h"
#include "ir/stored.h"
#include "jit/fingerprint.h"
#include "jit/gpu_run.h"
#include "lisse/processes.h"
#include "primitives/placement.h"
#include "runtime/devices.h"
#include "runtime/gpu/backends.h"
#include "runtime/gpu/precision.h"
#include "runtime/shards.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

struct ShardedProgram {
  ShardedGraph sharded;
  Executable executable;
  std::optional<Purpose> purpose;        // if it communicates with other processes
  std::optional<GpuPrograms> on_gpus{};  // in place of the executable
};

std::optional<Purpose> purpose_of(const ShardedGraph& sharded, Inputs arguments, std::string_view name) {
  constexpr size_t kMostTypesShown = 6;
  if (!spans_processes(sharded.mesh) || transfers_of(*sharded.graph).empty()) return {};
  uint64_t call = fingerprint_of(*sharded.graph);
  for (const Device device : sharded.mesh.devices()) call = hash_combine(call, device.id);
  // A model's weights come first, and are less often at fault than the data after them.
  const size_t hidden = arguments.size() - std::min(arguments.size(), kMostTypesShown);
  const std::string types = join(arguments.from(hidden), ", ", [](const Array& x) { return to_string(x.type()); });
  return Purpose{fmt::format("{}({}{}) on {}, program {:08x}", name, hidden > 0 ? "..., " : "", types,
                             to_string(sharded.mesh), static_cast<uint32_t>(call)),
                 call};
}

// For memory that another process's messages may still read or write.
void keep_for_good(std::vector<Executable::Buffers> buffers) {
  static std::mutex& mutex = fork_safe_mutex();
  static auto& kept = *new std::vector<std::vector<Executable::Buffers>>;
  const std::lock_guard lock(mutex);
  kept.push_back(std::move(buffers));
}

// Real devices before abstract ones, then the most devices, then the finest grid. The first of equals, but the default
// GPU last.
Mesh best_mesh(const std::vector<Mesh>& meshes) {
  const auto merit = [](Mesh mesh) {
    return std::tuple(!mesh.is_abstract(), mesh.size(), mesh.sizes().size(), mesh != default_gpu_mesh());
  };
  return *std::max_element(meshes.begin(), meshes.end(), [&](Mesh a, Mesh b) { return merit(a) < merit(b); });
}

// The graph with its sharded constants as further inputs, so that no device needs the whole of one.
GraphPtr lift_constants(const GraphPtr& graph, Arrays& constants) {
  const auto lifted = std::make_shared<Graph>();
  GraphCopier copier(*graph, *lifted);
  copier.add_inputs(graph->inputs());
  for (const Node& node : graph->nodes()) {
    const auto* constant = node.op->as<Constant>();
    if (constant != nullptr && shards_of(constant->value()) != nullptr) {
      constants.push_back(constant->value());
      copier.add_inputs(node.outputs);
    } else {
      copier.copy(node);
    }
  }
  copier.set_outputs(graph->outputs());
  return lifted;
}

// The sharding that the user gave an output, if that says all.
const Sharding* stated_sharding(const Graph& graph, ValueId output) {
  const Node* producer = graph.producer(output);
  const auto* constraint = producer == nullptr ? nullptr : producer->op->as<Constraint>();
  if (constraint == nullptr || constraint->sharding().mesh().is_abstract()) return nullptr;
  const PartitionSpec& spec = constraint->sharding().spec();
  return std::ranges::any_of(spec, &Split::is_open) ? nullptr : &constraint->sharding();
}

// An argument that isn't on the mesh yet, and goes straight into a constraint, may as well arrive as that says.
void anticipate_constraints(const Graph& graph, std::vector<std::optional<Sharding>>& arguments) {
  std::vector<const Constraint*> first_use(graph.value_count());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    for (const ValueId input : node->inputs) first_use[input] = node->op->as<Constraint>();
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Constraint* constraint = first_use[graph.inputs()[i]];
    if (!arguments[i] && constraint != nullptr) arguments[i] = constraint->sharding();
  }
}

std::string key_of(Inputs arguments, const Mask& donated) {
  std::string key = "sharded" + to_string(donated);
  for (const Array& argument : arguments) {
    key += ';';
    const Shards* shards = shards_of(argument);
    if (shards == nullptr) continue;
    key += std::to_string(identity_of(shards->sharding().mesh()));
    for (const Axes& axes : shards->layout()) {
      key += ',';
      for (const int64_t axis : axes) key += '.' + std::to_string(axis);
    }
  }
  return key;
}

// Whether some process of its mesh lacks a part. Every process comes to the same answer.
bool is_scattered(const Shards& shards) {
  const Mesh mesh = shards.sharding().mesh();
  if (!spans_processes(mesh)) return false;
  const Axes axes = axes_of(shards.layout());
  std::map<int64_t, std::set<int64_t>> parts;
  for (int64_t position = 0; position < mesh.size(); ++position) {
    parts[process_index(mesh.devices()[position])].insert(rank_along(mesh, axes, position));
  }
  return std::ranges::any_of(parts, [&](const auto& held) { return std::ssize(held.second) < span_of(mesh, axes); });
}

Array replicated(const Array& x, Mesh mesh) {
  const auto gather = [&](const Arrays& in) { return Arrays{constrain(in[0], {mesh, {}})}; };
  return run_sharded(stage_closed(gather, types_of(Arrays{x})), Arrays{x}, {}, "device_put")[0];
}

Shards shards_for(const Array& x, const Sharding& sharding) {
  const Shards* shards = shards_of(x);
  const bool is_in_place = shards != nullptr && shards->sharding().mesh().devices() == sharding.mesh().devices() &&
                           shards->shard_type().shape == sharding.shard_shape(x.shape()) &&
                           layout_on(sharding.mesh(), shards->sharding(), x.shape()) == layout_of(sharding, x.shape());
  if (is_in_place) return {x.type(), sharding, shards->buffers()};
  const Array whole = shards != nullptr && is_scattered(*shards) ? replicated(x, shards->sharding().mesh()) : x;
  return Shards::cut(x.type(), sharding, buffer_of(whole));
}

// For each position in the mesh, the buffers of its arguments. Adds their origins to the purpose.
std::vector<Executable::Buffers> deal(const ShardedGraph& sharded, Inputs arguments, std::optional<Purpose>& purpose) {
  std::vector<Executable::Buffers> buffers(sharded.mesh.size());
  const auto add = [&](const Shards& shards) {
    if (purpose && shards.origin() != 0) {
      purpose->whole = hash_combine(purpose->whole, buffers[0].size() + 1);
      purpose->data = hash_combine(purpose->data, shards.origin());
    }
    for (size_t position = 0; position < buffers.size(); ++position)
      buffers[position].push_back(shards.buffers()[position]);
  };
  for (size_t i = 0; i < sharded.inputs.size(); ++i) {
    const Array& x = i < arguments.size() ? arguments[i] : sharded.constants[i - arguments.size()];
    if (buffers.size() == 1 && gpu::is_gpu(sharded.mesh)) {
      buffers[0].push_back(buffer_on(sharded.mesh.devices()[0], x));
      continue;
    }
    const Shards* shards = shards_of(x);
    shards != nullptr && shards->sharding().mesh() == sharded.mesh ? add(*shards)
                                                                   : add(shards_for(x, sharded.inputs[i]));
  }
  return buffers;
}

}  // namespace

bool is_sharded(const Graph& graph, Inputs arguments) {
  return any_sharded(arguments) || gpu::is_default() || !meshes_in(graph).empty();
}

std::vector<std::optional<Sharding>> shardings_of(Inputs arrays) {
  std::vector<std::optional<Sharding>> shardings;
  for (const Array& array : arrays) {
    const Shards* shards = shards_of(array);
    shardings.push_back(shards == nullptr ? std::nullopt : std::optional(shards->sharding()));
  }
  return shardings;
}

ShardedGraph shard_graph(const GraphPtr& graph, std::vector<std::optional<Sharding>> arguments) {
  std::vector<Mesh> meshes = meshes_in(*graph);
  for (const std::optional<Sharding>& sharding : arguments) {
    if (sharding) meshes.push_back(sharding->mesh());
  }
  if (meshes.empty()) meshes.push_back(default_gpu_mesh().value());
  ShardedGraph sharded{best_mesh(meshes), {}, {}, {}, {}, {}};
  const GraphPtr whole = lift_constants(partitioner::flattened(graph), sharded.constants);
  for (const Array& constant : sharded.constants) arguments.emplace_back(shards_of(constant)->sharding());

  anticipate_constraints(*whole, arguments);
  std::vector<Layout> layouts;
  for (const std::optional<Sharding>& sharding : arguments) {
    const Shape& shape = whole->type(whole->inputs()[layouts.size()]).shape;
    layouts.push_back(sharding ? layout_on(sharded.mesh, *sharding, shape) : Layout(shape.size()));
    sharded.inputs.push_back(sharding_of(sharded.mesh, layouts.back()));
  }
  const Partitioned partitioned = partition(whole, sharded.mesh, layouts);
  sharded.graph = partitioned.graph;
  for (size_t i = 0; i < partitioned.outputs.size(); ++i) {
    const Sharding* stated = stated_sharding(*whole, whole->outputs()[i]);
    const bool is_stated_here = stated != nullptr && stated->mesh() == sharded.mesh;
    sharded.outputs.push_back(is_stated_here ? *stated : sharding_of(sharded.mesh, partitioned.outputs[i]));
    sharded.results.push_back(stated != nullptr ? *stated : sharded.outputs.back());
  }
  return sharded;
}

Arrays run_sharded(const GraphPtr& graph, Inputs arguments, const Mask& donated, std::string_view name) {
  for (const Array& argument : arguments) {
    if (shards_of(argument) == nullptr) buffer_of(argument);  // throws if it was donated, before any compilation
  }
  require_one_place(arguments, name);
  std::string key = key_of(arguments, donated);
  if (const std::optional<bool> is_tf32 = gpu::chosen_tf32()) key += *is_tf32 ? " tf32" : " f32";
  const auto program = graph->derived<ShardedProgram>(key, [&] {
    ShardedGraph sharded = shard_graph(graph, shardings_of(arguments));
    addressable_positions(sharded.mesh);  // throws if it can't be run on
    if (gpu::is_gpu(sharded.mesh))
      return ShardedProgram{sharded, {}, {}, GpuPrograms(sharded.graph, sharded.mesh, donated, name)};
    Executable executable = compile(sharded.graph, donated, name);
    std::optional<Purpose> purpose = purpose_of(sharded, arguments, name);
    return ShardedProgram{std::move(sharded), std::move(executable), std::move(purpose)};
  });
  const ShardedGraph& sharded = program->sharded;
  std::optional<Purpose> purpose = program->purpose;
  if (purpose) purpose->text = located(purpose->text);
  std::vector<Executable::Buffers> buffers = deal(sharded, arguments, purpose);
  for (size_t i = 0; i < donated.size(); ++i) {
    if (donated[i] && !arguments[i].is_donated()) donate(arguments[i]);
  }
  try {
    const auto run = [&](int64_t position) { program->executable.run(buffers[position]); };
    program->on_gpus ? program->on_gpus->run(buffers)
                     : run_on_devices(sharded.mesh, run, purpose ? &*purpose : nullptr);
  } catch (...) {
    if (purpose) keep_for_good(std::move(buffers));
    throw;
  }
  const Executable& executable = program->on_gpus ? program->on_gpus->executable() : program->executable;

  const Ints positions = addressable_positions(sharded.mesh);
  Arrays outputs;
  for (size_t i = 0; i < sharded.outputs.size(); ++i) {
    std::vector<Buffer> parts(buffers.size());
    for (const int64_t position : positions) parts[position] = buffers[position][executable.outputs[i].buffer];
    const ArrayType& type = graph->type(graph->outputs()[i]);
    const Array output = sharded_array(type, Shards(type, sharded.outputs[i], std::move(parts)));
    outputs.push_back(sharded.results[i].mesh() == sharded.mesh ? output : relocated(output, sharded.results[i]));
  }
  return outputs;
}

Array relocated(const Array& x, const Sharding& sharding) { return sharded_array(x.type(), shards_for(x, sharding)); }

}  // namespace lisse
