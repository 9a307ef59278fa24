#include "io/mapping.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>

namespace lisse::io {
namespace {

// Sent to the guard thread alone, so no handler is needed. It would be ignored if it went astray.
constexpr int kNotice = SIGURG;

class Mapping {
 public:
  Mapping(const Descriptor& file, size_t size)
      : file_(fcntl(file.number(), F_DUPFD_CLOEXEC, 0), file.path()),
        size_(size),
        data_(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.number(), 0)) {
    if (data_ == MAP_FAILED) return;
    // The guard inherits this mask, which also leaves the process's signals to other threads.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const auto run = [](void* self) -> void* {
      static_cast<Mapping*>(self)->guard();
      return nullptr;
    };
    has_guard_ = pthread_create(&guard_, nullptr, run, this) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (has_guard_) lease_.wait(Lease::kPending);
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() {
    if (has_guard_ && getpid() == process_) {  // a forked child has no guard
      closing_ = true;
      pthread_kill(guard_, kNotice);
      pthread_join(guard_, nullptr);
    }
    if (data_ != MAP_FAILED) munmap(data_, size_);
  }

  const std::byte* data() const { return data_ == MAP_FAILED ? nullptr : static_cast<const std::byte*>(data_); }
  bool is_guarded() const { return lease_ == Lease::kHeld; }

 private:
  enum class Lease : int { kPending, kHeld, kRefused };

  void guard() {
    const int file = file_.number();
    const f_owner_ex owner{F_OWNER_TID, gettid()};
    const bool held = fcntl(file, F_SETOWN_EX, &owner) == 0 && fcntl(file, F_SETSIG, kNotice) == 0 &&
                      fcntl(file, F_SETLEASE, F_RDLCK) == 0;
    lease_ = held ? Lease::kHeld : Lease::kRefused;
    lease_.notify_one();
    if (!held) return;

    sigset_t notice;
    sigemptyset(&notice);
    sigaddset(&notice, kNotice);
    while (!closing_ && fcntl(file, F_GETLEASE) == F_RDLCK) sigwaitinfo(&notice, nullptr);
    if (!closing_) replace_by_copy();
    fcntl(file, F_SETLEASE, F_UNLCK);
  }

  // Other threads may be reading meanwhile, and see the same bytes throughout.
  void replace_by_copy() {
    void* copy = mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return;
    std::memcpy(copy, data_, size_);
    if (mremap(copy, size_, size_, MREMAP_MAYMOVE | MREMAP_FIXED, data_) == MAP_FAILED) munmap(copy, size_);
  }

  Descriptor file_;
  size_t size_;
  void* data_;
  pid_t process_ = getpid();
  pthread_t guard_{};
  bool has_guard_ = false;
  std::atomic<Lease> lease_{Lease::kPending};
  std::atomic<bool> closing_{false};
};

}  // namespace

std::shared_ptr<const std::byte> map_file(const Descriptor& file, size_t size, bool even_unguarded) {
  const auto mapping = std::make_shared<Mapping>(file, size);
  if (mapping->data() == nullptr || !(mapping->is_guarded() || even_unguarded)) return nullptr;
  return {mapping, mapping->data()};
}

}  // namespace lisse::io
