// The system's C compiler and binutils, at work in a temporary folder.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lisse::exporting {

class Workshop {
 public:
  Workshop();
  Workshop(const Workshop&) = delete;
  Workshop& operator=(const Workshop&) = delete;
  ~Workshop();

  void write(const std::string& file, std::string_view bytes) const;
  std::string read(const std::string& file) const;
  // With no shell. Gives the program's output, or throws an error that has it.
  std::string run(const std::vector<std::string>& command) const;

 private:
  std::filesystem::path folder_;
};

// The static library of Lisse's runtime, which lies beside the shared one.
std::string runtime_archive();

}  // namespace lisse::exporting
