#include "base/context.h"

#include <mutex>
#include <unordered_set>
#include <utility>

#include "base/fork.h"
#include "base/format.h"
#include "base/scopes.h"
#include "base/user_code.h"
#include "base/worker.h"

namespace lisse {
namespace {

HostHooks host;
bool (*interrupt_test)(const std::exception&) = nullptr;

thread_local Location noted;
thread_local Location imposed;
thread_local const TransformScope* innermost_transform = nullptr;
thread_local bool host_lock_released = false;
thread_local void* host_lock_token = nullptr;
thread_local const std::atomic<bool>* worker_stop = nullptr;  // null on a user's thread

}  // namespace

void detail::note_caller(Location where) noexcept { noted = where; }

Location current_location() {
  if (imposed.file != nullptr) return imposed;
  if (host.current_location != nullptr) {
    if (const Location where = host.current_location(); where.file != nullptr) return in_current_scope(where);
  }
  return in_current_scope(noted);
}

std::string to_string(Location where) {
  return where.file == nullptr ? "an unknown line" : fmt::format("{}:{}", where.file, where.line);
}

std::string describe_transforms() {
  std::string text;
  for (const TransformScope* scope = innermost_transform; scope != nullptr; scope = scope->outer_) {
    if (scope->name_ != nullptr) text.append(", inside ").append(scope->name_);
  }
  return text;
}

const char* intern_file_name(std::string_view file) {
  static std::mutex& mutex = fork_safe_mutex();
  static auto& names = *new std::unordered_set<std::string>;
  const std::lock_guard lock(mutex);
  return names.emplace(file).first->c_str();
}

LocationScope::LocationScope(Location where) : outer_(std::exchange(imposed, where)) {}
LocationScope::~LocationScope() { imposed = outer_; }

TransformScope::TransformScope(const char* name) : name_(name), outer_(std::exchange(innermost_transform, this)) {}
TransformScope::~TransformScope() { innermost_transform = outer_; }

void set_host_hooks(const HostHooks& hooks) { host = hooks; }

void poll_interrupt() {
  if (worker_stop != nullptr) {
    if (*worker_stop) throw Cancelled();
  } else if (host.poll_interrupt != nullptr) {
    host.poll_interrupt();
  }
}

WorkerScope::WorkerScope(const std::atomic<bool>& stop) { worker_stop = &stop; }
WorkerScope::~WorkerScope() { worker_stop = nullptr; }

BlockingScope::BlockingScope(bool release) {
  if (!release || host.release_lock == nullptr || host_lock_released || worker_stop != nullptr) return;
  token_ = host_lock_token = host.release_lock();
  released_ = host_lock_released = true;
}

BlockingScope::~BlockingScope() {
  if (!released_) return;
  host_lock_released = false;
  host.acquire_lock(token_);
}

HostLockScope::HostLockScope() : reacquired_(std::exchange(host_lock_released, false)) {
  if (reacquired_) host.acquire_lock(host_lock_token);
}

HostLockScope::~HostLockScope() {
  if (!reacquired_) return;
  host_lock_token = host.release_lock();
  host_lock_released = true;
}

void set_interrupt_test(bool (*test)(const std::exception&)) { interrupt_test = test; }

bool is_interrupt(const std::exception& error) { return interrupt_test != nullptr && interrupt_test(error); }

}  // namespace lisse
