#include "export/native/toolchain.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/context.h"
#include "base/format.h"
#include "io/descriptor.h"
#include "lisse/error.h"

namespace lisse::exporting {

Workshop::Workshop() {
  const char* parent = std::getenv("TMPDIR");
  std::string path = fmt::format("{}/lisse-XXXXXX", parent != nullptr && *parent != '\0' ? parent : "/tmp");
  if (mkdtemp(path.data()) == nullptr) io::throw_system_error("make the folder", path);
  folder_ = std::filesystem::absolute(path);
}

Workshop::~Workshop() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

void Workshop::write(const std::string& file, std::string_view bytes) const {
  io::Descriptor(folder_ / file, O_WRONLY | O_CREAT | O_TRUNC).write(bytes);
}

std::string Workshop::read(const std::string& file) const {
  const io::Descriptor input(folder_ / file, O_RDONLY);
  return input.read(0, input.size());
}

std::string Workshop::run(const std::vector<std::string>& command) const {
  std::vector<char*> words(command.size() + 1);
  for (size_t i = 0; i < command.size(); ++i) words[i] = const_cast<char*>(command[i].c_str());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addchdir_np(&actions, folder_.c_str());
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "log", O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw FileError(fmt::format("compile_to cannot start '{}': {}", command[0], std::strerror(failure)),
                    {.hint = "it links with the system's tools. On Debian or Ubuntu: sudo apt-get install g++"});
  }
  int status = 0;
  {
    const BlockingScope unlocked;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
  }
  constexpr size_t kMostShown = 4000;
  std::string output = read("log");
  if (status != 0)
    throw FileError(fmt::format("'{}' failed in compile_to", command[0]), {.detail = output.substr(0, kMostShown)});
  return output;
}

std::string runtime_archive() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&runtime_archive), &library);
  const auto path = std::filesystem::absolute(library.dli_fname).replace_filename("liblisse_runtime.a");
  if (access(path.c_str(), R_OK) != 0) io::throw_system_error("read Lisse's runtime", path);
  return path;
}

}  // namespace lisse::exporting
