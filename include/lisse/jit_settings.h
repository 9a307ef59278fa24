// Turning jit off, stepping out of it, and asking why it traces.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace lisse {

// For its lifetime, on this thread, jitted functions, loops, branches and checkpoints run one operation at a time.
class DisableJit {
 public:
  explicit DisableJit(bool disable = true);
  DisableJit(const DisableJit&) = delete;
  DisableJit& operator=(const DisableJit&) = delete;
  ~DisableJit();

 private:
  std::optional<bool> outer_;
};

// For its lifetime, on this thread, an operation with no traced operand runs at once, even inside jit or a loop.
// Its result can be read without a graph break.
class EnsureCompileTimeEval {
 public:
  EnsureCompileTimeEval();
  EnsureCompileTimeEval(const EnsureCompileTimeEval&) = delete;
  EnsureCompileTimeEval& operator=(const EnsureCompileTimeEval&) = delete;
  ~EnsureCompileTimeEval();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lisse

namespace lisse::config {

// What this thread's innermost DisableJit says, or else the setting for the process.
bool disable_jit();
void set_disable_jit(bool disabled);

// Whether to log why a jitted function is traced again: which argument changed and how, or where its graph breaks.
bool explain_cache_misses();
void set_explain_cache_misses(bool enabled);
// Where those messages go in place of the standard error stream. Null restores that.
void set_cache_miss_log(void (*write)(const std::string& message));

}  // namespace lisse::config
