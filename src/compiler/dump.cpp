#include "compiler/dump.h"

#include <unistd.h>

#include <atomic>
#include <cctype>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/format.h"

namespace lisse {

Dump::Dump(std::string_view function_name) {
  const char* root = std::getenv("LISSE_DUMP");
  if (root == nullptr || *root == '\0') return;
  static std::atomic<int> compilations{0};
  std::string name(function_name.substr(0, 64));
  for (char& c : name) c = std::isalnum(static_cast<unsigned char>(c)) != 0 ? c : '_';
  folder_ = fmt::format("{}/{}-{:04}-{}", root, getpid(), compilations++, name);
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (error) throw FileError(fmt::format("cannot make the folder {} for LISSE_DUMP: {}", folder_, error.message()));
}

void Dump::write(std::string_view file_name, const std::function<std::string()>& text) {
  if (!is_on()) return;
  const std::string path = fmt::format("{}/{:02}-{}", folder_, files_++, file_name), draft = path + ".tmp",
                    content = text();
  std::FILE* file = std::fopen(draft.c_str(), "wb");
  bool written = file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  written = file != nullptr && std::fclose(file) == 0 && written;
  if (!written || std::rename(draft.c_str(), path.c_str()) != 0) {
    throw FileError(fmt::format("cannot write {} for LISSE_DUMP: {}", path, std::strerror(errno)));
  }
}

}  // namespace lisse
