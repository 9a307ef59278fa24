// The folder of one run: its checkpoint, its logs and its results. docs/training.md lists the files.
#pragma once

#include <optional>
#include <string>

#include "train/logs.h"

namespace lisse::train {

// What a checkpoint holds besides the task's arrays.
struct Bookmark {
  int64_t step = 0;
  int64_t position = 0;  // of the loader
  std::optional<int64_t> best_step{};
  double best = 0;
  int64_t stale = 0;  // validations since the best
};

class RunFolder {
 public:
  // Makes the folder if need be, and locks it against other runs.
  RunFolder(const std::string& path, const io::Metadata& settings);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  // Gives the task the checkpoint's arrays, or else writes a first checkpoint at `start`. Then opens the logs.
  // Before anything is written, it throws if the folder belongs to a different run or is past `steps`.
  Bookmark resume(const detail::Task& task, const Bookmark& start, int64_t steps);

  void log(const Progress& progress);
  void save_checkpoint(const io::NamedArrays& state, const Bookmark& bookmark);
  void save_best(const io::NamedArrays& model) const;
  void save_model(const io::NamedArrays& model) const;
  void draw_losses() const;

  int64_t saved_step() const { return saved_step_; }
  std::string checkpoint_path() const;

 private:
  std::string path_of(const char* name) const { return folder_.path() + "/" + name; }
  void require_same_settings(const io::Metadata& stored) const;

  io::Descriptor folder_;
  io::Metadata settings_;
  int64_t saved_step_ = 0;
  std::optional<CsvLog> metrics_, validation_;
  std::optional<EventLog> events_;
};

}  // namespace lisse::train
