// Writing each stage of a compilation to the folder that LISSE_DUMP names.
#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace lisse {

// The files of one compilation, in a folder of their own, numbered in order.
class Dump {
 public:
  explicit Dump(std::string_view function_name);

  bool is_on() const { return !folder_.empty(); }
  // Calls `text` only if dumping is on. Throws FileError.
  void write(std::string_view file_name, const std::function<std::string()>& text);

 private:
  std::string folder_;
  int files_ = 0;
};

}  // namespace lisse
