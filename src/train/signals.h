// Puts off SIGINT and SIGTERM until a run has saved itself.
#pragma once

namespace lisse::train {

// When the last of these ends, the earlier handlers are put back, and a signal that came meanwhile is raised again.
// So that a stuck step can be ended, a SIGINT that comes over a second after the first signal isn't put off.
class DeferredSignals {
 public:
  DeferredSignals();
  DeferredSignals(const DeferredSignals&) = delete;
  DeferredSignals& operator=(const DeferredSignals&) = delete;
  ~DeferredSignals();

  // The signal that has been put off, or 0.
  static int arrived();
  // Acts as if another process's signal had come to this one too.
  static void adopt(int signal);
};

}  // namespace lisse::train
