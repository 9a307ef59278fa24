#include "train/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/context.h"
#include "base/format.h"
#include "io/atomic_file.h"
#include "io/formats.h"
#include "ir/sharded.h"
#include "ir/stored.h"
#include "lisse/multihost.h"
#include "primitives/placement.h"
#include "runtime/shards.h"
#include "train/loss_curve.h"

namespace lisse::train {
namespace {

constexpr const char* kModel = "model.safetensors";
constexpr const char* kBest = "best.safetensors";
constexpr const char* kMetrics = "metrics.csv";
constexpr const char* kValidation = "validation.csv";
constexpr const char* kEvents = "events.out.tfevents.lisse";
constexpr const char* kCurve = "loss.png";

const std::string kSettingPrefix = "setting.";

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

io::Descriptor open_folder(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    const std::string part = path.substr(0, end);
    if (mkdir(io::system_path(part), 0777) == 0) {
      io::Descriptor(part + "/..", O_RDONLY).sync();
    } else if (const int cause = errno; !exists(part)) {
      errno = cause;
      io::throw_system_error("make the folder", part);
    }
  }
  return {path, O_RDONLY | O_DIRECTORY};
}

io::Metadata with_prefix(const std::string& prefix, const io::Metadata& entries) {
  io::Metadata metadata;
  for (const auto& [name, text] : entries) metadata[prefix + name] = text;
  return metadata;
}

// Every process that holds a part takes part. The array doesn't keep the copy, as it would if it were simply read.
Array made_whole(const Array& x) {
  const Shards* shards = shards_of(x);
  if (shards == nullptr) return x;
  const bool is_here = is_fully_addressable(shards->sharding()) || shards->sharding().is_fully_replicated();
  const Array near = is_here ? x : constrain(x, {shards->sharding().mesh(), {}});
  return stored_array(x.type(), Shards(x.type(), shards_of(near)->sharding(), shards_of(near)->buffers()).whole());
}

}  // namespace

RunFolder::RunFolder(const std::string& path, const io::Metadata& settings, const Team& team)
    : path_(path), team_(team), settings_(with_prefix(kSettingPrefix, settings)) {
  while (path_.size() > 1 && path_.back() == '/') path_.pop_back();
  team_.by_leader("folder", [&] {
    // Any other failure means a file system without locks.
    if (flock(lock_.emplace(open_folder(path_)).number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      throw FileError(fmt::format("another run is training in '{}'", path));
    }
  });
}

// A forked child would otherwise keep the lock.
RunFolder::~RunFolder() {
  if (lock_) flock(lock_->number(), LOCK_UN);
}

void RunFolder::require_same_settings(const io::Metadata& stored) const {
  io::Metadata all = settings_;
  all.insert(stored.begin(), stored.end());
  std::vector<std::string> differences;
  for (const auto& entry : all) {
    const std::string& key = entry.first;
    const auto text_in = [&](const io::Metadata& side) { return side.contains(key) ? side.at(key) : "unset"; };
    if (!key.starts_with(kSettingPrefix) || text_in(stored) == text_in(settings_)) continue;
    differences.push_back(fmt::format("{} was {}, and is now {}", key.substr(kSettingPrefix.size()),
                                      io::quoted(text_in(stored)), io::quoted(text_in(settings_))));
  }
  if (differences.empty()) return;
  throw ValueError(fmt::format("'{}' holds a run with other settings, which won't be overwritten", path_),
                   {.detail = join(differences, "\n  ", [](const std::string& line) { return line; }),
                    .hint = "use its settings to resume it, or name another folder"});
}

Bookmark RunFolder::resume(const detail::Task& task, const Bookmark& start, int64_t steps) {
  Bookmark bookmark = start;
  const bool is_resumed = exists(checkpoint_path());
  team_.require_same("folders", is_resumed ? "a checkpoint" : "no checkpoint", "use a folder that all the hosts share");
  if (is_resumed) {
    Arrays state;
    team_.together("resumption", [&] {
      const Checkpoint checkpoint(path_);
      bookmark = checkpoint.bookmark();
      require_same_settings(checkpoint.metadata());
      if (bookmark.step > steps) {
        throw ValueError(
            fmt::format("'{}' is at step {}, past the {} asked for", checkpoint_path(), bookmark.step, steps));
      }
      state = checkpoint.read_like(task.state());
    });
    team_.require_same("checkpoints", fmt::format("step {}", bookmark.step), "use a folder that all the hosts share");
    task.restore(state, bookmark.position);
    saved_step_ = bookmark.step;
  } else {
    team_.by_leader("first look", [&] {
      // A run starts with its checkpoint, so these would be someone else's.
      for (const char* name : {kModel, kBest, kMetrics, kValidation, kEvents, kCurve}) {
        if (!exists(path_of(name))) continue;
        throw FileError(
            fmt::format("'{}' won't be overwritten, and has no checkpoint beside it to resume", path_of(name)),
            {.hint = "move it away, or name another folder"});
      }
    });
    save_checkpoint(task.state(), start);
  }
  team_.by_leader("logs", [&] {
    io::remove_drafts(path_);
    remove_stale_shards(path_, bookmark.step);
    metrics_.emplace(path_of(kMetrics), bookmark.step);
    if (task.validate) validation_.emplace(path_of(kValidation), bookmark.step);
    events_.emplace(path_of(kEvents), bookmark.step);
  });
  return bookmark;
}

void RunFolder::log(const Progress& progress) {
  if (!team_.is_leader()) return;
  metrics_->add(progress.step, progress.metrics);
  events_->add(progress.step, "train", progress.metrics);
  if (progress.validation.empty()) return;
  validation_->add(progress.step, progress.validation);
  events_->add(progress.step, "validation", progress.validation);
}

void RunFolder::save_checkpoint(const io::NamedArrays& state, const Bookmark& bookmark) {
  {
    // The steps before a checkpoint are never run again, so their logs must be safe first.
    const BlockingScope blocking;
    if (metrics_) metrics_->sync();
    if (validation_) validation_->sync();
    if (events_) events_->sync();
  }
  write_checkpoint(path_, state, bookmark, settings_, team_);
  saved_step_ = bookmark.step;
}

void RunFolder::save_whole(const char* name, const io::NamedArrays& model) const {
  io::NamedArrays whole;
  for (const auto& [path, array] : model) {
    const Array copy = made_whole(array);
    if (team_.is_leader()) whole.emplace_back(path, copy);
  }
  team_.by_leader(name, [&] { io::write_safetensors(path_of(name), whole, settings_, {nullptr}); });
}

void RunFolder::save_best(const io::NamedArrays& model) const { save_whole(kBest, model); }

void RunFolder::save_model(const io::NamedArrays& model) const { save_whole(kModel, model); }

void RunFolder::draw_losses() const {
  team_.by_leader(kCurve, [&] {
    const Array picture = loss_curve(metrics_->losses(), validation_ ? validation_->losses() : std::vector<Point>());
    io::write_png(path_of(kCurve), picture);
  });
}

}  // namespace lisse::train
