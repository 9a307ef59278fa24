#include "linalg/openblas.h"

#include <dlfcn.h>
#include <sched.h>

#include <array>
#include <atomic>

#include "base/fork.h"
#include "base/format.h"

namespace lisse::openblas {
namespace {

// NumPy and SciPy bundle their own OpenBLAS or use the system's 32-bit one, so the settings of this one are ours alone.
constexpr const char* kLibrary = "libopenblas64.so.0";

// OpenBLAS has at least 50 buffers, and a call uses one or two.
const std::array<std::mutex*, 24> kSeats = [] {
  std::array<std::mutex*, 24> seats{};
  for (std::mutex*& seat : seats) seat = &fork_safe_mutex();
  return seats;
}();

[[noreturn]] void throw_unusable(const std::string& detail) {
  throw FileError(fmt::format("linear algebra needs OpenBLAS's {}, in its build for pthreads", kLibrary),
                  {.detail = detail, .hint = "on Debian or Ubuntu: sudo apt-get install libopenblas64-0-pthread"});
}

// As it loads, OpenBLAS starts a thread for every further CPU that the loading thread may use. Its environment variable
// would prevent that too, but setting one isn't safe while other threads run.
void* open_without_threads() {
  cpu_set_t allowed, one;
  CPU_ZERO(&one);
  const int cpu = sched_getcpu();
  if (cpu >= 0) CPU_SET(cpu, &one);
  const bool is_pinned =
      sched_getaffinity(0, sizeof allowed, &allowed) == 0 && sched_setaffinity(0, sizeof one, &one) == 0;
  // Its calls to itself must not reach a BLAS that the program links, whose integers have another width.
  const bool has_rival = dlsym(RTLD_DEFAULT, "dgemm_") != nullptr || dlsym(RTLD_DEFAULT, "lsame_") != nullptr;
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL | (has_rival ? RTLD_DEEPBIND : 0));
  if (is_pinned) sched_setaffinity(0, sizeof allowed, &allowed);
  if (library == nullptr) throw_unusable(dlerror());
  return library;
}

void* symbol(void* library, const std::string& name) {
  void* address = dlsym(library, name.c_str());
  if (address == nullptr) throw_unusable(fmt::format("the one found has no {}", name));
  return address;
}

// Threads may race to load it, which dlopen allows. A lock here could be inherited by a forked child.
void* library() {
  static std::atomic<void*> loaded{nullptr};
  if (void* known = loaded.load()) return known;
  void* opened = open_without_threads();
  constexpr int kPthreads = 1;  // the serial build takes no locks, so two threads can't call it at once
  if (reinterpret_cast<int (*)()>(symbol(opened, "openblas_get_parallel"))() != kPthreads) {
    throw_unusable("the one found is the serial or the OpenMP build");
  }
  reinterpret_cast<void (*)(int)>(symbol(opened, "openblas_set_num_threads"))(1);
  return loaded = opened;
}

}  // namespace

void* find(const std::string& routine) { return symbol(library(), routine + "_"); }

std::unique_lock<std::mutex> enter() {
  for (std::mutex* seat : kSeats) {
    if (std::unique_lock lock(*seat, std::try_to_lock); lock) return lock;
  }
  static std::atomic<size_t> turn{0};
  return std::unique_lock(*kSeats[turn++ % kSeats.size()]);
}

}  // namespace lisse::openblas
