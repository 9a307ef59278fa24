// How devices exchange data. A transport implements these two interfaces, and nothing else knows which is in use.
#pragma once

#include <cstddef>
#include <memory>

#include "lisse/mesh.h"

namespace lisse {

// With n members in a group, and a "piece" the n-th part of a block:
enum class ExchangeKind : uint8_t {
  kAllReduce,      // each gets the sum of all the inputs
  kAllGather,      // each gets all the inputs, in order of rank
  kReduceScatter,  // member i gets piece i of the sum
  kAllToAll,       // member i gets piece i of every input, in order of rank
  kPermute,        // member i gets the input of member sources[i], or zeros if that is negative
};
const char* name_of(ExchangeKind kind);  // "all_reduce" and so on

struct Exchange {
  ExchangeKind kind;
  Axes axes;     // the devices that differ only along these mesh axes are a group, ranked in row-major order
  DType dtype;   // a sum is of float32, float64, int32 or int64, and adds in order of rank
  size_t bytes;  // of one input; never 0
  Ints sources{};
};

// One device's end of a network. Every device starts the same exchanges in the same order.
class Communicator {
 public:
  virtual ~Communicator() = default;
  // In the mesh, in row-major order.
  virtual int64_t position() const = 0;
  // Returns at once, and the exchange goes on without this thread. All three arguments must last until finish().
  virtual void start(const Exchange& exchange, const std::byte* input, std::byte* output) = 0;
  // Waits until this output is complete and its input may be overwritten. Throws Cancelled if the network has stopped.
  virtual void finish(const std::byte* output) = 0;
};

// The connections of one run of a program. Once it is destroyed, nothing touches the memory that it was given,
// unless it says otherwise.
class Network {
 public:
  virtual ~Network() = default;
  // Of an addressable position.
  virtual Communicator& communicator(int64_t position) = 0;
  // A device has failed, so no other may go on waiting for it.
  virtual void stop() = 0;
};

// Between devices that are all in this process.
std::unique_ptr<Network> shared_memory_network(Mesh mesh);

}  // namespace lisse
