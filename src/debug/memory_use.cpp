// Which arrays are in use at each launch.

#include <algorithm>
#include <map>

#include "base/format.h"
#include "base/scopes.h"
#include "compiler/describe.h"
#include "debug/programs.h"

namespace lisse {
namespace {

// Times are positions in the list of launches.
struct Life {
  int64_t first = -1, last = -1;
};

// Tensors that pass memory on to one another, or take a donor's, have the same place.
using Place = std::pair<int32_t, size_t>;

Place place_of(const Lowered& lowered, TensorId tensor) {
  const MemoryPlan& memory = lowered.memory;
  const Address address = memory.addresses[tensor];
  const size_t result = address.buffer - lowered.program.arguments - memory.constants.size();
  if (result < memory.results.size() && memory.results[result].donor >= 0) return {memory.results[result].donor, 0};
  return {address.buffer, address.offset};
}

bool is_given(const Program& program, TensorId tensor) {
  return std::cmp_less(tensor, program.arguments) || !program.tensors[tensor].constant.is_null();
}

// The caller holds the arguments throughout, and the results to the end.
std::vector<Life> lives_of(const Program& program) {
  const int64_t end = std::ssize(program.launches);
  std::vector<Life> lives(program.tensors.size());
  for (int64_t time = 0; time < end; ++time) {
    for (const TensorId id : program.launches[time].arrays)
      lives[id] = {lives[id].first < 0 ? time : lives[id].first, time};
  }
  for (const TensorId id : program.outputs) lives[id].last = end;
  for (TensorId id = 0; id < std::ssize(lives); ++id) {
    if (is_given(program, id)) lives[id] = {0, end};
  }
  return lives;
}

int64_t bytes_of(const Program& program, TensorId id) {
  return static_cast<int64_t>(program.tensors[id].type.nbytes());
}

std::vector<Report::Buffer> buffers_at(const Lowered& lowered, const std::vector<Life>& lives, int64_t time,
                                       const std::vector<std::string>& names) {
  const Program& program = lowered.program;
  std::map<Place, TensorId> holders;
  for (TensorId id = 0; id < std::ssize(lives); ++id) {
    if (lives[id].first >= 0 && lives[id].first <= time && time <= lives[id].last) holders[place_of(lowered, id)] = id;
  }
  std::vector<Report::Buffer> buffers;
  for (const auto& [place, id] : holders) {
    if (!is_given(program, id)) {
      buffers.push_back(describe_tensor(lowered, id, program.launches[lives[id].first]));
      continue;
    }
    const std::string role = std::cmp_greater_equal(id, program.arguments) ? "a constant"
                             : id < std::ssize(names)                      ? "argument " + names[id]
                                                                           : "an input";
    buffers.push_back({fmt::format("{}, {}", program.tensors[id].type, role), bytes_of(program, id), {}});
  }
  std::stable_sort(buffers.begin(), buffers.end(), [](const auto& a, const auto& b) { return a.bytes > b.bytes; });
  return buffers;
}

}  // namespace

Report::Buffer describe_tensor(const Lowered& lowered, TensorId id, const Launch& writer) {
  const Tensor& tensor = lowered.program.tensors[id];
  const Node& maker = tensor.value >= 0 ? *lowered.graph->producer(tensor.value) : *writer.nodes.back();
  const std::string array = tensor.value >= 0 ? fmt::format("{} from {}", tensor.type, label_of(maker))
                                              : "working memory of " + label_of(maker);
  return {array, bytes_of(lowered.program, id), unpack(maker.where).line};
}

MemoryUse measure_memory(const Lowered& lowered, const std::vector<std::string>& argument_names) {
  const Program& program = lowered.program;
  const std::vector<Life> lives = lives_of(program);
  MemoryUse use;
  std::vector<std::vector<TensorId>> born(program.launches.size() + 1), dead(born.size());
  for (TensorId id = 0; id < std::ssize(lives); ++id) {
    if (lives[id].first < 0) continue;
    born[lives[id].first].push_back(id);
    dead[lives[id].last].push_back(id);
    if (is_given(program, id)) use.allocated_bytes += bytes_of(program, id);
  }
  use.peak_bytes = use.allocated_bytes;
  for (const Executable::Result& result : lowered.memory.results)
    use.allocated_bytes += result.donor < 0 ? static_cast<int64_t>(result.bytes) : 0;
  use.allocated_bytes += static_cast<int64_t>(lowered.memory.arena_bytes);

  std::map<Place, int> holders;
  int64_t live = 0;
  for (int64_t time = 0; time < std::ssize(program.launches); ++time) {
    for (const TensorId id : born[time]) live += holders[place_of(lowered, id)]++ == 0 ? bytes_of(program, id) : 0;
    use.live_bytes.push_back(live);
    if (time == 0 || live > use.peak_bytes) {
      use.peak_bytes = live;
      use.peak_launch = time;
    }
    for (const TensorId id : dead[time]) live -= --holders[place_of(lowered, id)] == 0 ? bytes_of(program, id) : 0;
  }
  use.buffers = buffers_at(lowered, lives, std::max<int64_t>(use.peak_launch, 0), argument_names);
  return use;
}

}  // namespace lisse
