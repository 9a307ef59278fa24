#include "io/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/format.h"

namespace lisse::io {

void throw_system_error(const char* action, const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  throw FileError(fmt::format("cannot {} '{}': {}", action, path, reason));
}

const char* system_path(const std::string& path) {
  if (path.find('\0') != std::string::npos) throw FileError("a file's path cannot hold a null character");
  return path.c_str();
}

// Without O_NONBLOCK, opening a pipe would wait for its other end.
Descriptor::Descriptor(const std::string& path, int flags)
    : number_(open(system_path(path), flags | O_CLOEXEC | O_NONBLOCK, 0666)), path_(path) {
  if (number_ < 0) throw_system_error("open", path_);
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

uint64_t Descriptor::size() const {
  struct stat status{};
  if (fstat(number_, &status) != 0) throw_system_error("read", path_);
  if (!S_ISREG(status.st_mode)) {
    throw FileError(
        fmt::format("'{}' is {}, not a file", path_, S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device"));
  }
  return status.st_size;
}

void Descriptor::read(uint64_t offset, void* destination, size_t size) const {
  for (size_t done = 0; done < size;) {
    const ssize_t count =
        pread(number_, static_cast<char*>(destination) + done, size - done, static_cast<off_t>(offset + done));
    if (count == 0) throw FileError(fmt::format("'{}' is truncated: it ends before byte {}", path_, offset + size));
    if (count < 0 && errno != EINTR) throw_system_error("read", path_);
    if (count > 0) done += count;
  }
}

std::string Descriptor::read(uint64_t offset, size_t size) const {
  std::string bytes(size, '\0');
  read(offset, bytes.data(), size);
  return bytes;
}

void Descriptor::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(number_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) throw_system_error("write", path_);
    if (count > 0) bytes.remove_prefix(count);
  }
}

void Descriptor::truncate(uint64_t size) const {
  if (ftruncate(number_, static_cast<off_t>(size)) != 0) throw_system_error("write", path_);
}

void Descriptor::sync() const {
  // Some file systems have no way to sync a folder.
  if (fsync(number_) != 0 && errno != EINVAL) throw_system_error("write", path_);
}

}  // namespace lisse::io
