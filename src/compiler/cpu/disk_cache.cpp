// An entry is one file, named by the digest of its key: a Header, then the object. It is written under a temporary
// name and renamed, so readers see all of it or none. Nothing is synced: the checksum catches what a crash leaves.
#include "compiler/cpu/disk_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <vector>

#include "base/format.h"

namespace lisse {
namespace {

constexpr int64_t kCacheBytes = int64_t{256} << 20;
constexpr size_t kLargestObject = size_t{32} << 20;
// Pruning lists the whole folder, so it is done about once for every this many bytes stored.
constexpr uint64_t kBytesBetweenPrunings = uint64_t{8} << 20;
constexpr uint64_t kDiskBlock = 4096;
// How finely the time of last use is kept, and how long a temporary file may live.
constexpr time_t kHour = 3600;

constexpr size_t kDigestLetters = 32;
constexpr std::string_view kEntrySuffix = ".kernel";
constexpr std::string_view kTemporarySuffix = ".kernel.tmp";
constexpr std::string_view kUniqueLetters = "XXXXXX";

// Little-endian, with no padding.
struct Header {
  Header(XXH128_hash_t key, std::string_view object)
      : key_high(key.high64),
        key_low(key.low64),
        object_bytes(object.size()),
        checksum(XXH3_64bits(object.data(), object.size())) {}

  std::string_view bytes() const { return {reinterpret_cast<const char*>(this), sizeof *this}; }

  std::array<char, 8> magic = {'L', 'I', 'S', 'S', 'E', 'O', 'B', 'J'};
  uint64_t version = 1;
  uint64_t key_high, key_low;
  uint64_t object_bytes;
  uint64_t checksum;
};
static_assert(sizeof(Header) == 48);

class File {
 public:
  explicit File(int descriptor) : descriptor_(descriptor) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() {
    if (is_open()) close(descriptor_);
  }

  bool is_open() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }
  bool read_all(std::string& data) const { return transfer(read, data.data(), data.size()); }
  bool write_all(std::string_view data) const { return transfer(write, data.data(), data.size()); }

 private:
  template <class Call, class Byte>
  bool transfer(Call call, Byte* data, size_t size) const {
    for (size_t done = 0; done < size;) {
      const ssize_t count = call(descriptor_, data + done, size - done);
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return false;
      done += count;
    }
    return true;
  }

  int descriptor_;
};

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Empty if there is nowhere to keep a cache.
std::string cache_folder() {
  if (std::string folder = environment("LISSE_CACHE_DIR"); !folder.empty()) return folder;
  // The XDG specification says to ignore a relative path.
  if (const std::string base = environment("XDG_CACHE_HOME"); base.starts_with('/')) return base + "/lisse";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/lisse";
}

void make_private_folders(const std::string& path) {
  for (size_t end = 0; end != std::string::npos;) {
    end = path.find('/', end + 1);
    mkdir(path.substr(0, end).c_str(), S_IRWXU);
  }
}

XXH128_hash_t digest_of(std::string_view key) { return XXH3_128bits(key.data(), key.size()); }

std::string path_of(const std::string& folder, XXH128_hash_t key, std::string_view suffix) {
  return fmt::format("{}/{:016x}{:016x}{}", folder, key.high64, key.low64, suffix);
}

// An entry is code that this process will run, so no other user may have had a hand in it.
bool is_trusted(const struct stat& file) {
  return S_ISREG(file.st_mode) && (file.st_uid == geteuid() || file.st_uid == 0) &&
         (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Whether `name` is a digest, then `suffix`, then `extra` more letters. Other files in the folder aren't ours.
bool is_named_like(std::string_view name, std::string_view suffix, size_t extra = 0) {
  return name.size() == kDigestLetters + suffix.size() + extra &&
         name.find_first_not_of("0123456789abcdef") == kDigestLetters &&
         name.substr(kDigestLetters).starts_with(suffix);
}

}  // namespace

std::optional<std::string> load_cached_object(std::string_view key) {
  const std::string folder = cache_folder();
  if (folder.empty()) return std::nullopt;
  const XXH128_hash_t digest = digest_of(key);
  const File file(open(path_of(folder, digest, kEntrySuffix).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file.is_open() || fstat(file.descriptor(), &status) != 0 || !is_trusted(status)) return std::nullopt;
  const auto size = static_cast<size_t>(status.st_size);
  if (size < sizeof(Header) || size > sizeof(Header) + kLargestObject) return std::nullopt;

  std::string entry(size, '\0');
  if (!file.read_all(entry)) return std::nullopt;
  const std::string_view object = std::string_view(entry).substr(sizeof(Header));
  if (!entry.starts_with(Header(digest, object).bytes())) return std::nullopt;
  if (std::time(nullptr) - status.st_mtime > kHour) futimens(file.descriptor(), nullptr);
  return std::string(object);
}

void store_cached_object(std::string_view key, std::string_view object) {
  const std::string folder = cache_folder();
  if (folder.empty() || object.size() > kLargestObject) return;
  if (access(folder.c_str(), F_OK) != 0) make_private_folders(folder);
  const XXH128_hash_t digest = digest_of(key);
  std::string temporary = path_of(folder, digest, kTemporarySuffix).append(kUniqueLetters);
  const File file(mkostemp(temporary.data(), O_CLOEXEC));
  if (!file.is_open()) return;
  if (!file.write_all(std::string(Header(digest, object).bytes()).append(object)) ||
      std::rename(temporary.c_str(), path_of(folder, digest, kEntrySuffix).c_str()) != 0) {
    unlink(temporary.c_str());
  }
  // The digest serves as a random number, so processes need share no count.
  if (digest.low64 % kBytesBetweenPrunings < object.size() + kDiskBlock) prune_cached_objects(kCacheBytes);
}

void prune_cached_objects(int64_t most_bytes) {
  struct Entry {
    time_t last_use;
    int64_t bytes;
    std::string name;
  };
  DIR* folder = opendir(cache_folder().c_str());
  if (folder == nullptr) return;
  const time_t now = std::time(nullptr);
  std::vector<Entry> entries;
  int64_t total = 0;
  while (const dirent* item = readdir(folder)) {
    const bool is_entry = is_named_like(item->d_name, kEntrySuffix);
    if (!is_entry && !is_named_like(item->d_name, kTemporarySuffix, kUniqueLetters.size())) continue;
    struct stat status{};
    if (fstatat(dirfd(folder), item->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(status.st_mode)) continue;
    if (is_entry) {
      const auto bytes = static_cast<int64_t>((status.st_size + kDiskBlock - 1) / kDiskBlock * kDiskBlock);
      entries.push_back({status.st_mtime, bytes, item->d_name});
      total += bytes;
    } else if (now - status.st_mtime > kHour) {
      unlinkat(dirfd(folder), item->d_name, 0);
    }
  }
  if (total > most_bytes) {
    std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.last_use < b.last_use; });
    for (const Entry& entry : entries) {
      if (total <= most_bytes / 4 * 3) break;
      unlinkat(dirfd(folder), entry.name.c_str(), 0);
      total -= entry.bytes;
    }
  }
  closedir(folder);
}

}  // namespace lisse
