// Running kernels on another library's OpenMP threads. Those spin for a long time after each of that library's
// operations, and would take cores from our own threads, as ours would from them.
#pragma once

namespace lisse {

// The entry points of an OpenMP runtime. GCC's, LLVM's and Intel's all have them.
struct OpenMp {
  void (*parallel)(void (*member)(void*), void* data, unsigned threads, unsigned flags) = nullptr;  // GOMP_parallel
  int (*thread_number)() = nullptr;  // omp_get_thread_num
};

// While it lives, this thread's parallel_for runs on an OpenMP team of `threads`, and our workers sleep.
class OnOpenMpThreads {
 public:
  OnOpenMpThreads(const OpenMp& runtime, int threads);
  OnOpenMpThreads(const OnOpenMpThreads&) = delete;
  OnOpenMpThreads& operator=(const OnOpenMpThreads&) = delete;
  ~OnOpenMpThreads();

  // The innermost of this thread, or null.
  static const OnOpenMpThreads* current();

  // Calls work(context, number) on each thread of the team, and returns when all have ended. It must not throw.
  void run(void (*work)(void* context, int number), void* context) const;

 private:
  OpenMp runtime_;
  int threads_;
  const OnOpenMpThreads* outer_;
};

}  // namespace lisse
