#include "io/atomic_file.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <memory>

#include "base/context.h"
#include "base/format.h"

namespace lisse::io {
namespace {

constexpr std::string_view kDraftPrefix = ".lisse-draft-";
constexpr int kMostLinks = 40;

// With its final slash.
std::string folder_of(const std::string& path) {
  const size_t slash = path.rfind('/');
  return slash == std::string::npos ? "./" : path.substr(0, slash + 1);
}

// Unlike realpath, this follows a link to a file that doesn't exist yet.
std::string follow_links(const std::string& path) {
  std::string target = path;
  for (int links = 0; links < kMostLinks; ++links) {
    char text[PATH_MAX];
    const ssize_t length = readlink(system_path(target), text, sizeof text);
    if (length <= 0) return target;
    target = (text[0] == '/' ? "" : folder_of(target)) + std::string(text, length);
  }
  errno = ELOOP;
  throw_system_error("write", path);
}

// Where it can be, a draft is nameless until it is complete, so that a killed process leaves nothing behind.
class Draft {
 public:
  Draft(const std::string& folder, const std::string& path)
      : name_(new_name(folder, path)), file_(create(folder, path)) {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (named_) unlink(name_.c_str());
  }

  const Descriptor& file() const { return file_; }

  void rename_to(const std::string& target) {
    if (!named_) {
      const std::string handle = fmt::format("/proc/self/fd/{}", file_.number());
      named_ = linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) == 0;
    }
    if (!named_ || rename(name_.c_str(), target.c_str()) != 0) throw_system_error("write", file_.path());
    named_ = false;
  }

 private:
  static std::string new_name(const std::string& folder, const std::string& path) {
    uint64_t number = 0;
    if (getrandom(&number, sizeof number, 0) < 0) throw_system_error("write", path);
    return fmt::format("{}{}{:016x}", folder, kDraftPrefix, number);
  }

  Descriptor create(const std::string& folder, const std::string& path) {
    constexpr int kFlags = O_WRONLY | O_CLOEXEC;
    int number = access("/proc/self/fd", F_OK) == 0 ? open(folder.c_str(), kFlags | O_TMPFILE, 0666) : -1;
    named_ = number < 0;
    if (named_) number = open(name_.c_str(), kFlags | O_CREAT | O_EXCL, 0666);
    if (number < 0) throw_system_error("write", path);
    return {number, path};
  }

  std::string name_;
  bool named_ = false;
  Descriptor file_;
};

}  // namespace

void write_atomically(const std::string& path, const std::function<void(const Descriptor&)>& write) {
  const std::string target = follow_links(path), folder = folder_of(target);
  struct stat old{};
  const bool replaces = stat(target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    throw FileError(
        fmt::format("cannot write '{}': it is {}", path, S_ISDIR(old.st_mode) ? "a folder" : "a pipe or a device"));
  }
  if (replaces && faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS) != 0) throw_system_error("write", path);
  Draft draft(folder, path);
  if (replaces) fchmod(draft.file().number(), old.st_mode & ACCESSPERMS);
  write(draft.file());

  const BlockingScope blocking;
  draft.file().sync();
  draft.rename_to(target);
  Descriptor(folder, O_RDONLY | O_DIRECTORY).sync();
}

void remove_drafts(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(system_path(folder)), closedir);
  if (listing == nullptr) throw_system_error("open", folder);
  while (const dirent* entry = readdir(listing.get())) {
    if (std::string_view(entry->d_name).starts_with(kDraftPrefix)) unlinkat(dirfd(listing.get()), entry->d_name, 0);
  }
}

}  // namespace lisse::io
