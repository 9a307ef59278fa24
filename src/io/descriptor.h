// An open file of the system's. Every failure is a FileError that names it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace lisse::io {

// "cannot ACTION 'PATH': " and the words for errno.
[[noreturn]] void throw_system_error(const char* action, const std::string& path);
// The system would take a null character for the path's end.
const char* system_path(const std::string& path);

class Descriptor {
 public:
  // `flags` are those of open().
  Descriptor(const std::string& path, int flags);
  // Takes over an open descriptor. `path` is for messages.
  Descriptor(int number, std::string path) : number_(number), path_(std::move(path)) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)), path_(std::move(other.path_)) {}
  ~Descriptor();

  int number() const { return number_; }
  const std::string& path() const { return path_; }

  // Throws unless this is a regular file.
  uint64_t size() const;
  void read(uint64_t offset, void* destination, size_t size) const;
  std::string read(uint64_t offset, size_t size) const;
  void write(std::string_view bytes) const;
  void truncate(uint64_t size) const;
  void sync() const;

 private:
  int number_;
  std::string path_;
};

}  // namespace lisse::io
