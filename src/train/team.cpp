#include "train/team.h"

#include <set>

#include "base/format.h"
#include "ir/sharded.h"
#include "runtime/devices.h"
#include "runtime/host_exchanges.h"
#include "runtime/shards.h"

namespace lisse::train {

Team::Team(const std::vector<Mesh>& meshes) {
  for (const Mesh mesh : meshes) {
    if (std::ssize(addressable_positions(mesh)) == mesh.size()) continue;
    std::set<int64_t> members;
    for (const Device device : mesh.devices()) members.insert(process_index(device));
    size_ = process_count();
    index_ = process_index();
    if (std::ssize(members) == size_) continue;
    throw ValueError(
        fmt::format("{} has devices of only {} of the {} processes", to_string(mesh), members.size(), size_),
        {.hint = "train on the devices of all of them, or each on its own local_devices"});
  }
}

Team Team::holding(const io::NamedArrays& arrays) {
  std::vector<Mesh> meshes;
  for (const auto& entry : arrays) {
    const Shards* shards = shards_of(entry.second);
    if (shards != nullptr && (meshes.empty() || meshes.back() != shards->sharding().mesh())) {
      meshes.push_back(shards->sharding().mesh());
    }
  }
  return Team(meshes);
}

std::vector<std::string> Team::gather(const char* what, const std::string& own) const {
  return size_ == 1 ? std::vector{own} : all_gather_bytes(fmt::format("the trainer's {}", what), own);
}

void Team::require_same(const char* what, const std::string& own, const char* hint) const {
  const std::vector<std::string> all = gather(what, own);
  for (size_t other = 1; other < all.size(); ++other) {
    if (all[other] == all[0]) continue;
    throw ValueError(
        fmt::format("the processes differ in their {}", what),
        {.detail = fmt::format("process 0 has {}, but process {} has {}", all[0], other, all[other]), .hint = hint});
  }
}

void Team::together(const char* what, const std::function<void()>& task) const {
  try {
    task();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    gather(what, (error.kind() == ErrorKind::kFile ? 'F' : 'V') + std::string(message.substr(0, message.find('\n'))));
    throw;
  }
  const std::vector<std::string> failures = gather(what, "");
  for (size_t other = 0; other < failures.size(); ++other) {
    if (failures[other].empty()) continue;
    const std::string summary = fmt::format("in process {}, {}", other, failures[other].substr(1));
    if (failures[other][0] == 'F') throw FileError(summary);
    throw ValueError(summary);
  }
}

void Team::by_leader(const char* what, const std::function<void()>& task) const {
  together(what, [&] {
    if (is_leader()) task();
  });
}

}  // namespace lisse::train
