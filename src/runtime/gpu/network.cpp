#include "runtime/gpu/network.h"

#include <map>
#include <mutex>

#include "base/axes.h"
#include "base/format.h"
#include "base/layout.h"
#include "runtime/buffer.h"
#include "runtime/gpu/cuda.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/settings.h"

namespace lisse::gpu {
namespace {

using namespace cuda;

// Both kinds stand on the network between the devices' threads.
class GpuCommunicator : public Communicator {
 public:
  GpuCommunicator(Mesh mesh, Communicator& threads)
      : mesh_(mesh), threads_(threads), gpu_(Gpu::of(mesh.devices()[threads.position()])) {}
  int64_t position() const final { return threads_.position(); }

 protected:
  Mesh mesh_;
  Communicator& threads_;
  Gpu& gpu_;
};

class StagedCommunicator final : public GpuCommunicator {
 public:
  using GpuCommunicator::GpuCommunicator;

  void start(const Exchange& exchange, const std::byte* input, std::byte* output) override {
    const size_t members = span_of(mesh_, exchange.axes);
    const size_t bytes = exchange.kind == ExchangeKind::kAllGather       ? exchange.bytes * members
                         : exchange.kind == ExchangeKind::kReduceScatter ? exchange.bytes / members
                                                                         : exchange.bytes;
    const Staged& staged = started_[output] = {Buffer(exchange.bytes), Buffer(bytes), output};
    gpu_.download(staged.input.data(), input, exchange.bytes);
    threads_.start(exchange, staged.input.data(), staged.output.data());
  }

  void finish(const std::byte* output) override {
    const Staged& staged = started_.at(output);
    threads_.finish(staged.output.data());
    gpu_.upload(staged.destination, staged.output.data(), staged.output.size());
    gpu_.count(&DeviceStats::host_steps);
    started_.erase(output);
  }

 private:
  struct Staged {
    Buffer input, output;
    std::byte* destination = nullptr;
  };
  std::map<const std::byte*, Staged> started_;
};

const NcclApi* nccl() {
  static const NcclApi* const functions = load_optional<NcclApi>();
  return functions;
}

void require(int status) {
  if (status != 0) throw InternalError(fmt::format("NCCL failed: {}", nccl()->ncclGetErrorString(status)));
}

// NCCL's communicator for one member of a group of devices. The first to ask makes them all, for good.
void* end_of(const std::vector<int>& ordinals, int64_t rank) {
  static std::mutex mutex;
  static auto& groups = *new std::map<std::vector<int>, std::vector<void*>>;
  const std::lock_guard lock(mutex);
  if (!groups.contains(ordinals)) {
    std::vector<void*> ends(ordinals.size());
    require(nccl()->ncclCommInitAll(ends.data(), static_cast<int>(ends.size()), ordinals.data()));
    groups[ordinals] = std::move(ends);
  }
  return groups[ordinals][rank];
}

// Exchanges have a stream of their own, so the kernels between start() and finish() run beside them.
class NcclCommunicator final : public GpuCommunicator {
 public:
  using GpuCommunicator::GpuCommunicator;

  // After a failure, the memory of an unfinished exchange goes back to the cache.
  ~NcclCommunicator() override {
    try {
      while (!ends_.empty()) finish(ends_.begin()->first);
    } catch (const Error&) {
      return;  // the device has failed too, and runs nothing more
    }
  }

  void start(const Exchange& exchange, const std::byte* input, std::byte* output) override {
    const int64_t rank = rank_along(mesh_, exchange.axes, position());
    const std::vector<int> group = ordinals_of_group(exchange.axes);
    void* end = end_of(group, rank);
    meet_the_others();

    const Context& context = context_of(gpu_.driver());
    const Context::Scope scope(context);
    void* stream = context.side_stream(Context::kExchanges);
    const Event& event = ends_[output];
    event.mark(context.stream());
    event.hold_up(stream);
    queue(exchange, input, output, {end, rank, std::ssize(group)}, stream);
    event.mark(stream);
    gpu_.count(&DeviceStats::library_calls);
  }

  void finish(const std::byte* output) override {
    const Context& context = context_of(gpu_.driver());
    const Context::Scope scope(context);
    ends_.at(output).hold_up(context.stream());
    ends_.erase(output);
  }

 private:
  struct Member {
    void* end;
    int64_t rank, of;
  };

  static void queue(const Exchange& exchange, const std::byte* input, std::byte* output, Member member, void* stream) {
    const auto [end, rank, members] = member;
    const DType dtype = exchange.dtype;
    const int code = dtype == float32 ? kFloat32 : dtype == float64 ? kFloat64 : dtype == int32 ? kInt32 : kInt64;
    const size_t bytes = exchange.bytes, piece = bytes / members;
    switch (exchange.kind) {
      case ExchangeKind::kAllReduce:
        return require(nccl()->ncclAllReduce(input, output, bytes / itemsize(dtype), code, kSum, end, stream));
      case ExchangeKind::kReduceScatter:
        return require(nccl()->ncclReduceScatter(input, output, piece / itemsize(dtype), code, kSum, end, stream));
      case ExchangeKind::kAllGather: return require(nccl()->ncclAllGather(input, output, bytes, kBytes, end, stream));
      default: break;
    }
    const bool is_permute = exchange.kind == ExchangeKind::kPermute;
    if (is_permute && exchange.sources[rank] < 0)
      check(api().cuMemsetD8Async(output, 0, bytes, stream), "cuMemsetD8Async");
    require(nccl()->ncclGroupStart());
    for (int peer = 0; peer < members; ++peer) {
      const size_t offset = is_permute ? 0 : peer * piece, size = is_permute ? bytes : piece;
      if (!is_permute || exchange.sources[peer] == rank)
        require(nccl()->ncclSend(input + offset, size, kBytes, peer, end, stream));
      if (!is_permute || exchange.sources[rank] == peer)
        require(nccl()->ncclRecv(output + offset, size, kBytes, peer, end, stream));
    }
    require(nccl()->ncclGroupEnd());
  }

  std::vector<int> ordinals_of_group(const Axes& axes) const {
    const Axes others = other_axes(axes, std::ssize(mesh_.sizes()));
    std::vector<int> ordinals(span_of(mesh_, axes));
    for (int64_t place = 0; place < mesh_.size(); ++place) {
      if (rank_along(mesh_, others, place) == rank_along(mesh_, others, position()))
        ordinals[rank_along(mesh_, axes, place)] = static_cast<int>(device_info(mesh_.devices()[place]).number);
    }
    return ordinals;
  }

  // A device would wait for ever in an exchange that another never joins, because it has failed, or because it is
  // allocating memory, which may itself wait for this device.
  void meet_the_others() {
    threads_.start(meeting_, reinterpret_cast<const std::byte*>(&sent_), reinterpret_cast<std::byte*>(&received_));
    threads_.finish(reinterpret_cast<std::byte*>(&received_));
  }

  const Exchange meeting_{ExchangeKind::kAllReduce, axis_range(0, std::ssize(mesh_.sizes())), int32, sizeof(int32_t)};
  int32_t sent_ = 0, received_ = 0;
  std::map<const std::byte*, Event> ends_;  // of the exchanges under way, by their outputs
};

class GpuNetwork final : public Network {
 public:
  explicit GpuNetwork(Mesh mesh) : threads_(shared_memory_network(mesh)) {
    const bool is_direct = mesh.size() > 1 && Gpu::of(mesh.devices()[0]).properties().dialect == Dialect::kCuda &&
                           uses_library(true) && nccl() != nullptr;
    for (int64_t position = 0; position < mesh.size(); ++position) {
      Communicator& own = threads_->communicator(position);
      is_direct ? ends_.push_back(std::make_unique<NcclCommunicator>(mesh, own))
                : ends_.push_back(std::make_unique<StagedCommunicator>(mesh, own));
    }
  }

  Communicator& communicator(int64_t position) override { return *ends_[position]; }
  void stop() override { threads_->stop(); }

 private:
  std::vector<std::unique_ptr<Communicator>> ends_;
  std::unique_ptr<Network> threads_;  // goes first, since it may touch the memory of the ends until then
};

}  // namespace

std::unique_ptr<Network> network(Mesh mesh) { return std::make_unique<GpuNetwork>(mesh); }

}  // namespace lisse::gpu
