// Compiling for a library, and not for this process.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "compiler/cpu/code_cache.h"
#include "compiler/cpu/target.h"
#include "runtime/buffer.h"

namespace lisse::cpu {

// While one of these lives, its thread compiles for another target, keeps object files rather than loading them, and
// makes recipes in place of steps. The rest of the compiler is unaware of it, so a library gives the bits that jit
// does.
class AheadOfTime {
 public:
  explicit AheadOfTime(Target target);
  AheadOfTime(const AheadOfTime&) = delete;
  AheadOfTime& operator=(const AheadOfTime&) = delete;
  ~AheadOfTime();

  // Or null.
  static AheadOfTime* current();

  // For what must run here and now, such as the folding of a constant.
  class Pause {
   public:
    Pause();
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;
    ~Pause();

   private:
    AheadOfTime* paused_;
  };

  const Target& target() const { return target_; }
  // What find_code does meanwhile. Each Code points to the number of its object.
  std::vector<Code> compile(const std::vector<CodeRequest>& requests);
  size_t number_of(const Buffer& constant);

  // Object i defines the function kernel_name(i).
  const std::vector<std::string>& objects() const { return objects_; }
  static std::string kernel_name(size_t number);
  const std::vector<Buffer>& constants() const { return constants_; }

 private:
  Target target_;
  AheadOfTime* outer_;
  std::vector<std::string> objects_;
  std::map<std::string, size_t> object_numbers_;
  std::vector<Buffer> constants_;
  std::map<std::pair<const std::byte*, size_t>, size_t> constant_numbers_;
};

}  // namespace lisse::cpu
