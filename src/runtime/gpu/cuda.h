// What the parts of the CUDA back end share.
#pragma once

#include <mutex>

#include "runtime/gpu/cuda_api.h"
#include "runtime/gpu/driver.h"
#include "runtime/gpu/lifetime.h"

namespace lisse::gpu::cuda {

// Both throw Missing.
const Api& api();
int driver_major_version();

// Throws MemoryError or InternalError unless the driver's status is success.
void check(int status, const char* call);

// A device's primary context, which other libraries in the process share, and our streams in it.
class Context {
 public:
  explicit Context(int device);

  // The context is this thread's for its lifetime, after which another library finds its own again.
  class Scope {
   public:
    explicit Scope(const Context& context) { check(api().cuCtxPushCurrent_v2(context.handle_), "cuCtxPushCurrent"); }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();
  };

  // Where this thread's work goes: to the device, or into a recording.
  void* stream() const;
  // Each works beside stream(), and waits for it only where an Event says so.
  enum Side : uint8_t { kUploads, kDownloads, kExchanges };
  void* side_stream(Side side) const { return side_streams_[side]; }
  // See Driver::record.
  std::function<void()> record(const std::function<void()>& work) const;
  // Keeps out other threads' products and recordings, for work of several kernels that uses cuBLASLt's one workspace.
  std::unique_lock<std::mutex> take_turn() const { return std::unique_lock(turn_); }

 private:
  void *handle_ = nullptr, *stream_ = nullptr, *recording_stream_ = nullptr;
  std::array<void*, 3> side_streams_{};
  mutable std::mutex turn_;
};

// A place in a stream. One that was never marked has been passed. Its context must be current.
class Event {
 public:
  Event();

  // After all that is queued there now.
  void mark(void* stream) const;
  // What is queued in `stream` from now on waits for the latest mark.
  void hold_up(void* stream) const;
  bool is_passed() const;
  void wait() const;

 private:
  std::unique_ptr<void, int (*)(void*)> handle_{nullptr, nullptr};
};

// Of a device that find_cuda_devices has opened.
const Context& context_of(Driver& driver);

// How NVRTC compiles for a device of this compute capability, such as 90. Throws Missing if it can't.
struct Target {
  explicit Target(int capability);
  std::string compile(const std::string& source) const;

  std::vector<std::string> options;
  std::string version;
  bool is_native = true;  // else the driver finishes PTX for an earlier device
};

// See Driver::plan_product. It is empty if cuBLASLt isn't there.
std::function<Routine(const Product&)> product_planner(const Context& context);

// The number 0 or 1, as both libraries take the factors of a result of this dtype.
inline const void* scale_for(DType dtype, int value) {
  static constexpr float kNarrow[] = {0, 1};
  static constexpr double kWide[] = {0, 1};
  return dtype == float64 ? static_cast<const void*>(&kWide[value]) : &kNarrow[value];
}

}  // namespace lisse::gpu::cuda
