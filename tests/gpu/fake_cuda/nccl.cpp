// NCCL. A call waits for its stream, passes bytes through mailboxes, and queues the writing of its result. Sums are of
// float32.

#include <nccl.h>

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "common.h"

struct ncclComm {
  struct Group {
    std::mutex mutex;
    std::condition_variable changed;
    std::map<std::pair<int, int>, std::deque<std::string>> mail;
  };
  std::shared_ptr<Group> group;
  int rank, size;

  void send(const void* data, size_t bytes, int peer, CUstream stream) {
    cuStreamSynchronize(stream);
    const std::lock_guard lock(group->mutex);
    group->mail[{rank, peer}].emplace_back(static_cast<const char*>(data), bytes);
    group->changed.notify_all();
  }
  std::string receive(int peer) {
    std::unique_lock lock(group->mutex);
    std::deque<std::string>& box = group->mail[{peer, rank}];
    group->changed.wait(lock, [&] { return !box.empty(); });
    std::string bytes = std::move(box.front());
    box.pop_front();
    return bytes;
  }
  void receive_into(void* output, int peer, CUstream stream) {
    queue(stream, [output, bytes = receive(peer)] { bytes.copy(static_cast<char*>(output), bytes.size()); });
  }
  ncclResult_t sum(const void* input, size_t stride, void* output, size_t count, ncclDataType_t type, CUstream stream) {
    require(type == ncclFloat32, "only float32 is summed");
    for (int peer = 0; peer < size; ++peer)
      send(static_cast<const float*>(input) + peer * stride, 4 * count, peer, stream);
    queue(stream, [=] { memset(output, 0, 4 * count); });
    for (int peer = 0; peer < size; ++peer) {
      queue(stream, [=, terms = receive(peer)] {
        for (size_t i = 0; i < count; ++i)
          static_cast<float*>(output)[i] += reinterpret_cast<const float*>(terms.data())[i];
      });
    }
    return ncclSuccess;
  }
};

static thread_local std::vector<std::function<void()>> receptions;

const char* ncclGetErrorString(ncclResult_t) { return "a fake error"; }
ncclResult_t ncclCommInitAll(ncclComm_t* ends, int count, const int*) {
  const auto group = std::make_shared<ncclComm::Group>();
  for (int rank = 0; rank < count; ++rank) ends[rank] = new ncclComm{group, rank, count};
  return ncclSuccess;
}
ncclResult_t ncclAllReduce(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t,
                           ncclComm_t end, cudaStream_t stream) {
  return end->sum(input, 0, output, count, type, stream);
}
ncclResult_t ncclReduceScatter(const void* input, void* output, size_t count, ncclDataType_t type, ncclRedOp_t,
                               ncclComm_t end, cudaStream_t stream) {
  return end->sum(input, count, output, count, type, stream);
}
ncclResult_t ncclAllGather(const void* input, void* output, size_t bytes, ncclDataType_t, ncclComm_t end,
                           cudaStream_t stream) {
  for (int peer = 0; peer < end->size; ++peer) end->send(input, bytes, peer, stream);
  for (int peer = 0; peer < end->size; ++peer)
    end->receive_into(static_cast<char*>(output) + peer * bytes, peer, stream);
  return ncclSuccess;
}
ncclResult_t ncclSend(const void* input, size_t bytes, ncclDataType_t, int peer, ncclComm_t end, cudaStream_t stream) {
  return end->send(input, bytes, peer, stream), ncclSuccess;
}
ncclResult_t ncclRecv(void* output, size_t, ncclDataType_t, int peer, ncclComm_t end, cudaStream_t stream) {
  receptions.push_back([=] { end->receive_into(output, peer, stream); });
  return ncclSuccess;
}
ncclResult_t ncclGroupStart() { return ncclSuccess; }
ncclResult_t ncclGroupEnd() {
  for (const auto& receive : std::exchange(receptions, {})) receive();
  return ncclSuccess;
}
