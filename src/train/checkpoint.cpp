#include "train/checkpoint.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <set>

#include "base/format.h"
#include "io/formats.h"
#include "ir/sharded.h"
#include "ir/stored.h"
#include "jit/sharded_run.h"
#include "lisse/sharding.h"
#include "lisse/train/trainer.h"
#include "runtime/devices.h"
#include "runtime/shards.h"

namespace lisse::train {
namespace {

// A checkpoint with no shards keeps the first version, which earlier releases read.
constexpr int64_t kWholeVersion = 1, kShardedVersion = 2;
const std::string kOwnPrefix = "train.", kSplitPrefix = "split.", kShardPrefix = "checkpoint.step";

std::string shard_path(const std::string& folder, int64_t step, int64_t process) {
  return fmt::format("{}/{}{}.process{}.safetensors", folder, kShardPrefix, step, process);
}

std::string commas(const Ints& numbers) {
  return join(numbers, ",", [](int64_t number) { return std::to_string(number); });
}

// Nothing unless it is all numbers, with commas between.
std::optional<Ints> to_numbers(std::string_view text) {
  Ints numbers;
  for (const char *at = text.data(), *end = at + text.size();; ++at) {
    numbers.push_back(0);
    const auto [stop, error] = std::from_chars(at, end, numbers.back());
    if (error != std::errc() || numbers.back() < 0 || (stop != end && *stop != ',')) return std::nullopt;
    if (stop == end) return numbers;
    at = stop;
  }
}

template <class Number>
Number number_in(const io::TensorFile& file, const std::string& name) {
  const auto entry = file.metadata().find(kOwnPrefix + name);
  Number number{};
  if (entry != file.metadata().end()) {
    const char *start = entry->second.data(), *end = start + entry->second.size();
    const auto [stop, error] = std::from_chars(start, end, number);
    if (error == std::errc() && stop == end && (std::is_floating_point_v<Number> || number >= 0)) return number;
  }
  throw FileError(fmt::format("'{}' is not a trainer's checkpoint: its metadata has no number called {}", file.path(),
                              kOwnPrefix + name));
}

Bookmark bookmark_in(const io::TensorFile& file) {
  if (const auto version = number_in<int64_t>(file, "version"); version < kWholeVersion || version > kShardedVersion) {
    throw FileError(fmt::format("'{}' is a checkpoint of version {}, and this release reads versions {} to {}",
                                file.path(), version, kWholeVersion, kShardedVersion),
                    {.hint = "update Lisse"});
  }
  Bookmark bookmark{number_in<int64_t>(file, "step"), number_in<int64_t>(file, "position")};
  bookmark.stale = number_in<int64_t>(file, "stale");
  if (file.metadata().contains(kOwnPrefix + "best_step")) {
    bookmark.best_step = number_in<int64_t>(file, "best_step");
    bookmark.best = number_in<double>(file, "best");
  }
  return bookmark;
}

void add_bookmark(io::Metadata& metadata, const Bookmark& bookmark) {
  metadata[kOwnPrefix + "step"] = std::to_string(bookmark.step);
  metadata[kOwnPrefix + "position"] = std::to_string(bookmark.position);
  metadata[kOwnPrefix + "stale"] = std::to_string(bookmark.stale);
  if (!bookmark.best_step) return;
  metadata[kOwnPrefix + "best_step"] = std::to_string(*bookmark.best_step);
  metadata[kOwnPrefix + "best"] = fmt::format("{}", bookmark.best);
}

// A row-major block of an array.
struct Block {
  Ints start, sizes;
  Buffer data{};
};

bool overlap(const Block& a, const Block& b) {
  for (size_t i = 0; i < a.start.size(); ++i) {
    if (a.start[i] >= b.start[i] + b.sizes[i] || b.start[i] >= a.start[i] + a.sizes[i]) return false;
  }
  return true;
}

// The offsets count slices along the axes before `axis`.
void copy_overlap(const Block& from, const Block& to, size_t width, size_t axis = 0, int64_t source = 0,
                  int64_t target = 0) {
  const int64_t first = std::max(from.start[axis], to.start[axis]);
  const int64_t count = std::min(from.start[axis] + from.sizes[axis], to.start[axis] + to.sizes[axis]) - first;
  source = source * from.sizes[axis] + first - from.start[axis];
  target = target * to.sizes[axis] + first - to.start[axis];
  if (axis + 1 == from.sizes.size()) {
    std::memcpy(to.data.data() + target * width, from.data.data() + source * width, count * width);
    return;
  }
  for (int64_t i = 0; i < count; ++i) copy_overlap(from, to, width, axis + 1, source + i, target + i);
}

// Puts this process's parts of one array together from the parts that were saved, which tile it in some other way.
class Assembly {
 public:
  explicit Assembly(const Checkpoint::Wanted& wanted)
      : type_(wanted.type), sharding_(wanted.sharding.value_or(local_devices()[0])), buffers_(sharding_.mesh().size()) {
    const ArrayType part{type_.dtype, sharding_.shard_shape(type_.shape)};
    for (const int64_t position : addressable_positions(sharding_.mesh())) {
      const Ints start = sharding_.shard_start(type_.shape, position);
      auto block = std::ranges::find(blocks_, start, &Block::start);
      if (block == blocks_.end()) block = blocks_.insert(block, {start, static_sizes(part.shape), allocate_for(part)});
      buffers_[position] = block->data;
    }
  }

  void add(const io::TensorFile& file, const std::string& name, const Ints& start) {
    const ArrayType& stored = file.type(name, {nullptr});
    Block part{start, static_sizes(stored.shape)};
    if (seen_.empty()) tile_ = part.sizes;
    if (stored.dtype != type_.dtype || !is_tile(part) || !seen_.insert(commas(start)).second) {
      io::TensorPlace{file.path(), name}.fail(
          fmt::format("is {}, which isn't a further part of the tree's {}", stored, type_));
    }
    type_.weak = stored.weak;
    for (const Block& block : blocks_) {
      if (!overlap(part, block)) continue;
      if (part.data.is_null()) part.data = buffer_of(file.read(name, {nullptr}));
      copy_overlap(part, block, itemsize(type_.dtype));
    }
  }

  bool is_complete() const {
    return !seen_.empty() &&
           std::ssize(seen_) * element_count({tile_.begin(), tile_.end()}) == element_count(type_.shape);
  }
  Array finish() && { return sharded_array(type_, Shards(type_, sharding_, std::move(buffers_))); }

 private:
  bool is_tile(const Block& part) const {
    if (part.sizes != tile_ || part.start.size() != tile_.size() || tile_.size() != type_.shape.size()) return false;
    for (size_t i = 0; i < tile_.size(); ++i) {
      if (tile_[i] == 0 || part.start[i] % tile_[i] != 0 || part.start[i] > type_.shape[i].value() - tile_[i])
        return false;
    }
    return true;
  }

  ArrayType type_;
  Sharding sharding_;
  std::vector<Buffer> buffers_;  // for each position in the mesh
  std::vector<Block> blocks_;    // the different ones among those
  Ints tile_;                    // the shape of every saved part
  std::set<std::string> seen_;
};

void add_parts(const std::string& path, int64_t step, std::map<std::string, Assembly>& assemblies) {
  const io::TensorFile file(path, {.mmap = false}, {nullptr});
  if (const auto own = number_in<int64_t>(file, "step"); own != step) {
    throw FileError(fmt::format("'{}' holds shards of step {}, and not of step {}", path, own, step));
  }
  for (const std::string& name : file.names()) {
    const size_t mark = name.rfind('@');
    const auto assembly = assemblies.find(name.substr(0, mark));
    const std::optional<Ints> start = to_numbers(std::string_view(name).substr(mark + 1));
    if (assembly == assemblies.end() || !start) io::TensorPlace{path, name}.fail("is no part of a split array");
    assembly->second.add(file, name, *start);
  }
}

}  // namespace

std::string checkpoint_in(const std::string& folder) { return folder + "/checkpoint.safetensors"; }

void write_checkpoint(const std::string& folder, const io::NamedArrays& state, const Bookmark& bookmark,
                      const io::Metadata& settings, const Team& team) {
  io::Metadata metadata = settings;
  io::NamedArrays whole, parts;
  for (const auto& [name, array] : state) {
    const Shards* shards = shards_of(array);
    if (shards == nullptr || axes_of(shards->layout()).empty()) {
      whole.emplace_back(name, array);
    } else if (array.size() == 0) {
      whole.emplace_back(name, stored_array(array.type(), allocate_for(array.type())));
    } else {
      metadata[kSplitPrefix + name] = commas(static_sizes(array.shape()));
      for (const Shard& shard : addressable_shards(array, {nullptr})) {
        if (shard.replica_id == 0) parts.emplace_back(name + '@' + commas(shard.start), shard.data);
      }
    }
  }
  const bool is_sharded = whole.size() < state.size();
  io::Metadata own{{kOwnPrefix + "version", std::to_string(is_sharded ? kShardedVersion : kWholeVersion)}};
  add_bookmark(own, bookmark);
  if (is_sharded) {
    own[kOwnPrefix + "processes"] = std::to_string(team.size());
    team.together("shards", [&] {
      io::write_safetensors(shard_path(folder, bookmark.step, team.index()), parts, own, {nullptr});
    });
  }
  team.by_leader("checkpoint", [&] {
    for (int64_t process = 0; is_sharded && process < team.size(); ++process) {
      const std::string path = shard_path(folder, bookmark.step, process);
      if (access(path.c_str(), R_OK) == 0) continue;
      throw FileError(fmt::format("process {} wrote '{}', but process 0 can't read it", process, path),
                      {.hint = "use a folder that all the hosts share"});
    }
    metadata.merge(own);
    io::write_safetensors(checkpoint_in(folder), whole, metadata, {nullptr});
    remove_stale_shards(folder, bookmark.step);
  });
}

void remove_stale_shards(const std::string& folder, int64_t step) {
  std::error_code ignored;  // a shard that stays only takes room
  for (std::filesystem::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored)) {
    const std::string name = entry->path().filename();
    constexpr std::string_view kMiddle = ".process", kSuffix = ".safetensors";
    const size_t middle = name.find(kMiddle);
    if (!name.starts_with(kShardPrefix) || !name.ends_with(kSuffix) || middle == std::string::npos) continue;
    const std::optional<Ints> own = to_numbers(name.substr(kShardPrefix.size(), middle - kShardPrefix.size()));
    const std::optional<Ints> process =
        to_numbers(name.substr(middle + kMiddle.size(), name.size() - kSuffix.size() - middle - kMiddle.size()));
    if (own && process && own->front() != step) unlink(entry->path().c_str());
  }
}

Checkpoint::Checkpoint(const std::string& folder)
    : folder_(folder), index_(checkpoint_in(folder), {.mmap = false}, {nullptr}), bookmark_(bookmark_in(index_)) {}

Arrays Checkpoint::read(const std::vector<Wanted>& wanted) const {
  std::map<std::string, Assembly> assemblies;
  std::vector<std::string> names;
  std::vector<ArrayType> types;
  for (const Wanted& each : wanted) {
    const auto split = metadata().find(kSplitPrefix + each.name);
    if (split == metadata().end()) {
      names.push_back(each.name);
      types.push_back(each.type);
    } else if (each.type.ndim() > 0 && split->second == commas(static_sizes(each.type.shape))) {
      assemblies.emplace(each.name, Assembly(each));
    } else {
      io::TensorPlace{index_.path(), each.name}.fail(
          fmt::format("has the shape {}, but the tree has {} there", io::quoted(split->second), each.type));
    }
  }
  Arrays whole = detail::read_like(index_, names, types, true);
  for (const auto& entry : metadata()) {
    if (!entry.first.starts_with(kSplitPrefix)) continue;
    const std::string name = entry.first.substr(kSplitPrefix.size());
    if (!assemblies.contains(name))
      io::TensorPlace{index_.path(), name}.fail("isn't in the tree that it is loaded into");
  }
  const int64_t processes = assemblies.empty() ? 0 : number_in<int64_t>(index_, "processes");
  for (int64_t process = 0; process < processes; ++process) {
    add_parts(shard_path(folder_, bookmark_.step, process), bookmark_.step, assemblies);
  }

  Arrays arrays;
  auto* next = whole.data();
  for (const auto& [name, type, sharding] : wanted) {
    if (auto assembly = assemblies.extract(name)) {
      if (!assembly.mapped().is_complete()) io::TensorPlace{index_.path(), name}.fail("lacks some of its shards");
      arrays.push_back(std::move(assembly.mapped()).finish());
    } else {
      const Array array = std::move(*next++);
      arrays.push_back(sharding ? relocated(array, *sharding) : array);
    }
  }
  return arrays;
}

Arrays Checkpoint::read_like(const io::NamedArrays& like) const {
  std::vector<Wanted> wanted;
  for (const auto& [name, array] : like) wanted.push_back({name, array.type(), shardings_of({array})[0]});
  return read(wanted);
}

}  // namespace lisse::train

namespace lisse {

Arrays detail::read_state(const std::string& directory, const io::NamedArrays& like) {
  return train::Checkpoint(directory).read_like(like);
}

}  // namespace lisse
