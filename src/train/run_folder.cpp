#include "train/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>

#include "base/context.h"
#include "base/format.h"
#include "io/atomic_file.h"
#include "io/formats.h"
#include "train/loss_curve.h"

namespace lisse::train {
namespace {

constexpr const char* kCheckpoint = "checkpoint.safetensors";
constexpr const char* kModel = "model.safetensors";
constexpr const char* kBest = "best.safetensors";
constexpr const char* kMetrics = "metrics.csv";
constexpr const char* kValidation = "validation.csv";
constexpr const char* kEvents = "events.out.tfevents.lisse";
constexpr const char* kCurve = "loss.png";

constexpr int64_t kVersion = 1;
const std::string kOwnPrefix = "train.", kSettingPrefix = "setting.";

bool exists(const std::string& path) { return access(path.c_str(), F_OK) == 0; }

io::Descriptor open_folder(std::string path) {
  while (path.size() > 1 && path.back() == '/') path.pop_back();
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
  if (const auto version = number_in<int64_t>(file, "version"); version != kVersion) {
    throw FileError(fmt::format("'{}' is a checkpoint of version {}, and this release reads version {}", file.path(),
                                version, kVersion),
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

io::Metadata with_prefix(const std::string& prefix, const io::Metadata& entries) {
  io::Metadata metadata;
  for (const auto& [name, text] : entries) metadata[prefix + name] = text;
  return metadata;
}

io::Metadata to_metadata(const Bookmark& bookmark) {
  io::Metadata entries{{"version", std::to_string(kVersion)},
                       {"step", std::to_string(bookmark.step)},
                       {"position", std::to_string(bookmark.position)},
                       {"stale", std::to_string(bookmark.stale)}};
  if (bookmark.best_step) {
    entries["best_step"] = std::to_string(*bookmark.best_step);
    entries["best"] = fmt::format("{}", bookmark.best);
  }
  return with_prefix(kOwnPrefix, entries);
}

}  // namespace

RunFolder::RunFolder(const std::string& path, const io::Metadata& settings)
    : folder_(open_folder(path)), settings_(with_prefix(kSettingPrefix, settings)) {
  // Any other failure means a file system without locks.
  if (flock(folder_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw FileError(fmt::format("another run is training in '{}'", path));
  }
}

// A forked child would otherwise keep the lock.
RunFolder::~RunFolder() { flock(folder_.number(), LOCK_UN); }

std::string RunFolder::checkpoint_path() const { return path_of(kCheckpoint); }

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
  throw ValueError(fmt::format("'{}' holds a run with other settings, which won't be overwritten", folder_.path()),
                   {.detail = join(differences, "\n  ", [](const std::string& line) { return line; }),
                    .hint = "use its settings to resume it, or name another folder"});
}

Bookmark RunFolder::resume(const detail::Task& task, const Bookmark& start, int64_t steps) {
  Bookmark bookmark = start;
  if (exists(checkpoint_path())) {
    const io::TensorFile file(checkpoint_path(), {.mmap = false}, {nullptr});
    bookmark = bookmark_in(file);
    require_same_settings(file.metadata());
    if (bookmark.step > steps) {
      throw ValueError(fmt::format("'{}' is at step {}, past the {} asked for", file.path(), bookmark.step, steps));
    }
    task.restore(detail::read_like(file, task.state(), true), bookmark.position);
    saved_step_ = bookmark.step;
  } else {
    // A run starts with its checkpoint, so these would be someone else's.
    for (const char* name : {kModel, kBest, kMetrics, kValidation, kEvents, kCurve}) {
      if (!exists(path_of(name))) continue;
      throw FileError(
          fmt::format("'{}' won't be overwritten, and has no checkpoint beside it to resume", path_of(name)),
          {.hint = "move it away, or name another folder"});
    }
    save_checkpoint(task.state(), start);
  }
  io::remove_drafts(folder_.path());
  metrics_.emplace(path_of(kMetrics), bookmark.step);
  if (task.validate) validation_.emplace(path_of(kValidation), bookmark.step);
  events_.emplace(path_of(kEvents), bookmark.step);
  return bookmark;
}

void RunFolder::log(const Progress& progress) {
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
  io::Metadata metadata = to_metadata(bookmark);
  metadata.insert(settings_.begin(), settings_.end());
  io::write_safetensors(checkpoint_path(), state, metadata, {nullptr});
  saved_step_ = bookmark.step;
}

void RunFolder::save_best(const io::NamedArrays& model) const {
  io::write_safetensors(path_of(kBest), model, settings_, {nullptr});
}

void RunFolder::save_model(const io::NamedArrays& model) const {
  io::write_safetensors(path_of(kModel), model, settings_, {nullptr});
}

void RunFolder::draw_losses() const {
  const Array picture = loss_curve(metrics_->losses(), validation_ ? validation_->losses() : std::vector<Point>());
  io::write_png(path_of(kCurve), picture);
}

}  // namespace lisse::train
