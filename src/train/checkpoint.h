// The files of a checkpoint. docs/sharded-training.md has the format.
//
// checkpoint.safetensors holds the arrays that are whole. The parts of the others are in a file for each process, which
// is named after the step. checkpoint.safetensors is replaced last, so it never names a step that some process lacks.
#pragma once

#include <optional>

#include "train/team.h"

namespace lisse::train {

// What a checkpoint holds besides arrays.
struct Bookmark {
  int64_t step = 0;
  int64_t position = 0;  // of the loader
  std::optional<int64_t> best_step{};
  double best = 0;
  int64_t stale = 0;  // validations since the best
};

std::string checkpoint_in(const std::string& folder);

void write_checkpoint(const std::string& folder, const io::NamedArrays& state, const Bookmark& bookmark,
                      const io::Metadata& settings, const Team& team);
// Those of other steps than this one.
void remove_stale_shards(const std::string& folder, int64_t step);

class Checkpoint {
 public:
  explicit Checkpoint(const std::string& folder);

  const Bookmark& bookmark() const { return bookmark_; }
  const io::Metadata& metadata() const { return index_.metadata(); }

  struct Wanted {
    std::string name;
    ArrayType type;
    std::optional<Sharding> sharding;
  };
  // Reads only the parts that this process needs, and sends nothing. Throws FileError unless the checkpoint holds just
  // these arrays.
  Arrays read(const std::vector<Wanted>& wanted) const;
  Arrays read_like(const io::NamedArrays& like) const;

 private:
  std::string folder_;
  io::TensorFile index_;
  Bookmark bookmark_;
};

}  // namespace lisse::train
