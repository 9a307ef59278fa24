// A compiled program: steps to run in order, and where each array that they touch lives.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "lisse/shape.h"
#include "runtime/buffer.h"
#include "runtime/timeline.h"

namespace lisse {

class Step {
 public:
  virtual ~Step() = default;
  // `data` has the address of each of the step's arrays.
  virtual void run(std::byte* const* data) const = 0;
};

// Calls compiled C++.
std::unique_ptr<Step> host_step(std::function<void(std::byte* const*)> routine);
// Copies data[1] to data[0], unless they are the same memory.
std::unique_ptr<Step> copy_step(size_t bytes);

// A buffer of one run, and an offset in it. The buffers are numbered: the arguments, the constants, the results, and
// last the arena, which holds every temporary.
struct Address {
  int32_t buffer = 0;
  size_t offset = 0;
};

struct Executable {
  struct Instruction {
    std::unique_ptr<const Step> step;
    std::vector<Address> arrays;
    StepDescriptionPtr description{};  // for profiles
  };
  struct Result {
    ArrayType type;
    size_t bytes = 0;
    int32_t donor = -1;  // an argument whose memory the result takes, if nothing else holds it
  };
  struct Output {
    ArrayType type;
    int32_t buffer = 0;
  };

  size_t arguments = 0;
  std::vector<Buffer> constants;
  std::vector<Result> results;
  size_t arena_bytes = 0;
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;
  int64_t kernels = 0;  // how many of the instructions are kernels
  int64_t work = 0;     // roughly the instructions that a run takes

  using Buffers = std::vector<Buffer>;
  // Takes the arguments' buffers and appends the others, so that output i is in buffers[outputs[i].buffer].
  // An argument is overwritten only if it is a result's donor and `buffers` has its only handle.
  void run(Buffers& buffers) const;
  // Runs the steps on memory that the caller has laid out, with one address for each buffer.
  void run_steps(std::byte* const* buffers) const;
};

}  // namespace lisse
