// The folder of one run: its checkpoint, its logs and its results. docs/training.md lists the files.
#pragma once

#include <optional>
#include <string>

#include "train/checkpoint.h"
#include "train/logs.h"

namespace lisse::train {

// Every member of the team has one, and makes the same calls.
class RunFolder {
 public:
  // Makes the folder if need be, and locks it against other runs.
  RunFolder(const std::string& path, const io::Metadata& settings, const Team& team);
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
  std::string checkpoint_path() const { return checkpoint_in(path_); }

 private:
  std::string path_of(const char* name) const { return path_ + "/" + name; }
  void require_same_settings(const io::Metadata& stored) const;
  void save_whole(const char* name, const io::NamedArrays& model) const;

  std::string path_;
  Team team_;
  io::Metadata settings_;
  int64_t saved_step_ = 0;
  // The leader's alone.
  std::optional<io::Descriptor> lock_;
  std::optional<CsvLog> metrics_, validation_;
  std::optional<EventLog> events_;
};

}  // namespace lisse::train
