#include "base/write_file.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/format.h"

namespace lisse {

void write_file(const std::string& path, std::string_view content) {
  if (path.find('\0') != std::string::npos) throw FileError("cannot write a file whose path holds a null byte");
  static std::atomic<int> drafts{0};
  const std::string draft = fmt::format("{}.lisse-{}-{}.tmp", path.substr(0, path.rfind('/') + 1), getpid(), drafts++);
  std::FILE* file = std::fopen(draft.c_str(), "wb");
  bool written = file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  written = file != nullptr && std::fclose(file) == 0 && written;
  if (written && std::rename(draft.c_str(), path.c_str()) == 0) return;
  const std::string cause = std::strerror(errno);
  std::remove(draft.c_str());
  throw FileError(fmt::format("cannot write {}: {}", path, cause));
}

}  // namespace lisse
