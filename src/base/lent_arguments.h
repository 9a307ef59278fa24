// Telling the compiler that a program's arguments belong to another library.
#pragma once

#include <utility>

namespace lisse {

// While one lives, what this thread compiles expects arguments that are lent for one call. No packed copy of those is
// kept, so it prefers methods that read weights as they lie to methods that first rearrange them.
class LentArguments {
 public:
  LentArguments() : were_expected_(std::exchange(flag(), true)) {}
  LentArguments(const LentArguments&) = delete;
  LentArguments& operator=(const LentArguments&) = delete;
  ~LentArguments() { flag() = were_expected_; }

  static bool are_expected() { return flag(); }

 private:
  static bool& flag();

  bool were_expected_;
};

}  // namespace lisse
