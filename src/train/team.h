// The processes that train one model together: all those of the job, or this one alone.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lisse/io.h"
#include "lisse/mesh.h"

namespace lisse::train {

// Every member makes the same calls in the same order, and each call waits for all of them.
class Team {
 public:
  // Those that have devices in the meshes. Throws ValueError if they are only some of the job's.
  explicit Team(const std::vector<Mesh>& meshes);
  static Team holding(const io::NamedArrays& arrays);

  int64_t size() const { return size_; }
  int64_t index() const { return index_; }
  // It alone shows progress, and writes whatever isn't a shard.
  bool is_leader() const { return index_ == 0; }

  // What each member gave, in order.
  std::vector<std::string> gather(const char* what, const std::string& own) const;
  // Throws ValueError unless all give the same text.
  void require_same(const char* what, const std::string& own, const char* hint) const;
  // Runs `task`, which must not communicate. If it throws an Error in any member, all throw.
  void together(const char* what, const std::function<void()>& task) const;
  void by_leader(const char* what, const std::function<void()>& task) const;

 private:
  int64_t size_ = 1, index_ = 0;
};

}  // namespace lisse::train
