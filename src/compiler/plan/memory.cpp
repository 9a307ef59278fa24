#include "compiler/plan/memory.h"

#include <algorithm>
#include <map>

#include "base/format.h"
#include "ir/stored.h"
#include "transforms/masks.h"

namespace lisse {
namespace {

constexpr int kNever = -1;

// Hands out ranges of one block of memory, lowest first, and takes them back.
class Arena {
 public:
  size_t take(size_t bytes) {
    auto hole = std::find_if(holes_.begin(), holes_.end(), [&](const auto& range) {
      return range.second >= bytes || range.first + range.second == size_;
    });
    const auto [offset, length] =
        hole == holes_.end() ? std::pair<size_t, size_t>(size_, 0) : std::pair<size_t, size_t>(*hole);
    if (hole != holes_.end()) holes_.erase(hole);
    if (length > bytes) holes_.emplace(offset + bytes, length - bytes);
    if (offset + bytes > INT64_MAX) throw MemoryError("the program's temporary arrays need more than 2^63 bytes");
    size_ = std::max(size_, offset + bytes);
    return offset;
  }

  void give_back(size_t offset, size_t bytes) {
    if (const auto after = holes_.find(offset + bytes); after != holes_.end()) {
      bytes += after->second;
      holes_.erase(after);
    }
    const auto hole = holes_.emplace(offset, bytes).first;
    if (hole == holes_.begin()) return;
    if (const auto before = std::prev(hole); before->first + before->second == offset) {
      before->second += bytes;
      holes_.erase(hole);
    }
  }

  size_t size() const { return size_; }

 private:
  std::map<size_t, size_t> holes_;  // offset to length
  size_t size_ = 0;
};

class Planner {
 public:
  explicit Planner(const Program& program) : program_(program), lives_(program.tensors.size()) {
    for (size_t id = 0; id < lives_.size(); ++id) {
      lives_[id].bytes = program.tensors[id].type.nbytes();
      lives_[id].home = static_cast<TensorId>(id);
      lives_[id].is_computed = id >= program.arguments && program.tensors[id].constant.is_null();
    }
    for (int time = 0; time < end_of_time(); ++time) {
      for (const TensorId id : program.launches[time].arrays) {
        if (lives_[id].first == kNever) lives_[id].first = time;
        lives_[id].last = time;
      }
    }
    for (const TensorId id : program.outputs) lives_[id].last = end_of_time();
    plan_.addresses.resize(lives_.size());
  }

  MemoryPlan run(const Mask& donated) {
    chain_in_place();
    auto buffer = static_cast<int32_t>(0);
    for (size_t id = 0; id < lives_.size(); ++id) {
      if (lives_[id].is_computed) continue;
      plan_.addresses[id].buffer = buffer++;
      if (id >= program_.arguments) plan_.constants.push_back(buffer_of(program_.tensors[id].constant));
    }
    std::vector<TensorId> results;
    for (size_t id = 0; id < lives_.size(); ++id) {
      if (!is_home(id) || lives_[id].last != end_of_time()) continue;
      plan_.addresses[id].buffer = buffer++;
      plan_.results.push_back({program_.tensors[id].type, lives_[id].bytes});
      results.push_back(static_cast<TensorId>(id));
    }
    choose_donors(results, donated);
    fill_arena(buffer);
    for (size_t id = 0; id < lives_.size(); ++id) plan_.addresses[id] = plan_.addresses[lives_[id].home];
    return std::move(plan_);
  }

 private:
  // Times are positions in the list of launches. A home's `last` covers every tensor that lives in it.
  struct Life {
    size_t bytes = 0;
    bool is_computed = false;
    int first = kNever, last = kNever;
    TensorId home = 0;  // the first of the tensors that pass this memory on to one another
  };

  int end_of_time() const { return static_cast<int>(program_.launches.size()); }
  bool is_home(size_t id) const { return lives_[id].is_computed && lives_[id].home == static_cast<TensorId>(id); }

  void chain_in_place() {
    for (int time = 0; time < end_of_time(); ++time) {
      const Launch& launch = program_.launches[time];
      std::vector<TensorId> dying;
      for (const TensorId id : launch.arrays) {
        if (lives_[id].is_computed && lives_[id].first < time && lives_[lives_[id].home].last == time)
          dying.push_back(id);
      }
      for (const TensorId written : launch.arrays) {
        if (!lives_[written].is_computed || lives_[written].first != time) continue;
        const auto read = std::find_if(dying.begin(), dying.end(), [&](TensorId id) {
          return lives_[id].bytes == lives_[written].bytes && launch.can_overwrite(id, written);
        });
        if (read == dying.end()) continue;
        lives_[written].home = lives_[*read].home;
        lives_[lives_[written].home].last = lives_[written].last;
        std::erase(dying, TensorId{*read});
      }
    }
  }

  // A result takes the argument that it is computed from, element for element, or else one that is no longer needed.
  void choose_donors(const std::vector<TensorId>& results, Mask available) {
    const auto give = [&](size_t result, TensorId argument) {
      plan_.results[result].donor = argument;
      available[argument] = false;
    };
    for (size_t i = 0; i < results.size(); ++i) {
      const Life& life = lives_[results[i]];
      const Launch& launch = program_.launches[life.first];
      const auto source = std::find_if(launch.arrays.begin(), launch.arrays.end(), [&](TensorId id) {
        return is_set(available, id) && lives_[id].bytes == life.bytes && lives_[id].last == life.first &&
               launch.can_overwrite(id, results[i]);
      });
      if (source != launch.arrays.end()) give(i, *source);
    }
    std::multimap<std::pair<size_t, int>, TensorId> spare;  // by size, and then by last use
    for (size_t id = 0; id < available.size(); ++id) {
      if (available[id]) spare.emplace(std::pair(lives_[id].bytes, lives_[id].last), id);
    }
    for (size_t i = 0; i < results.size(); ++i) {
      const Life& life = lives_[results[i]];
      auto dead = spare.lower_bound({life.bytes, life.first});
      if (plan_.results[i].donor >= 0 || dead == spare.begin() || (--dead)->first.first != life.bytes) continue;
      give(i, dead->second);
      spare.erase(dead);
    }
  }

  void fill_arena(int32_t buffer) {
    // One more line than needed keeps arrays whose sizes are powers of two out of each other's cache sets.
    const auto room = [&](TensorId id) { return (lives_[id].bytes + 2 * kAlignment - 1) / kAlignment * kAlignment; };
    std::vector<std::vector<TensorId>> born(end_of_time()), dead(end_of_time());
    for (size_t id = 0; id < lives_.size(); ++id) {
      if (!is_home(id) || lives_[id].first == kNever || lives_[id].last == end_of_time()) continue;
      born[lives_[id].first].push_back(static_cast<TensorId>(id));
      dead[lives_[id].last].push_back(static_cast<TensorId>(id));
    }
    Arena arena;
    for (int time = 0; time < end_of_time(); ++time) {
      for (const TensorId id : born[time]) plan_.addresses[id] = {buffer, arena.take(room(id))};
      for (const TensorId id : dead[time]) arena.give_back(plan_.addresses[id].offset, room(id));
    }
    plan_.arena_bytes = arena.size();
  }

  const Program& program_;
  std::vector<Life> lives_;
  MemoryPlan plan_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program, const Mask& donated) { return Planner(program).run(donated); }

std::string to_string(const MemoryPlan& plan) {
  std::string text = fmt::format("arena: {} bytes\n", plan.arena_bytes);
  for (const Executable::Result& result : plan.results) {
    text += fmt::format("result: {} bytes{}\n", result.bytes,
                        result.donor < 0 ? "" : fmt::format(", donated by t{}", result.donor));
  }
  for (size_t id = 0; id < plan.addresses.size(); ++id) {
    text += fmt::format("t{}: buffer {} + {}\n", id, plan.addresses[id].buffer, plan.addresses[id].offset);
  }
  return text;
}

}  // namespace lisse
